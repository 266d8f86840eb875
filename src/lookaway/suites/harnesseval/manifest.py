"""Read the case manifest."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AliasChoices, BeforeValidator, Field, ValidationError, model_validator

from lookaway.errors import LookawayError
from lookaway.fields import CoercedList, LenientModel, SafeName, normalise_name
from lookaway.files import format_validation_error, hash_json, is_file, read_json, resolve_input_path
from lookaway.suites.harnesseval.constants import FAMILIES
from lookaway.suites.harnesseval.fields import FamilyId

MAX_CHUNKS = 1000
"""This also limits the turns of a case, because NavScore may compare every pair of them."""

_MANIFEST_PATHS = ("manifest.json", "data/manifest.json")
"""Where a directory may hold its manifest. The second is the layout of the published download."""
_PUBLIC_CASES_SHA256 = "a2c2bf520638e9bcdc16023312902fbc5bca89bd040b91a5d8a9e43dcd5672a1"
"""The value of `Manifest.compute_sha256` for the 100 cases of the published download."""


@dataclass(frozen=True)
class InputIssue:
    """An error in the inputs of one case. `code` is its name in the original tools' input audit."""

    code: str
    message: str
    case_id: str
    family: str | None = None
    is_model_failure: bool = False
    """If True, the case counts as the worst value. If False, the error is in the tasks or the setup."""


class Taxonomy(LenientModel):
    """The family of a case, and the axis of that family."""

    primary_axis: str
    probe_family: FamilyId

    @model_validator(mode="after")
    def _validate_axis(self) -> Self:
        if self.primary_axis != (expected_axis := FAMILIES[self.probe_family].axis):
            raise ValueError(f"primary_axis must be {expected_axis} for {self.probe_family}, got {self.primary_axis}")
        return self


class Control(LenientModel):
    """One camera control. `action` is its token."""

    type: str = ""
    action: str | None = None


class ChunkAction(Control):
    """The `action` object of a chunk."""

    text: str | None = None
    controls: CoercedList[Control] | None = None


class Chunk(LenientModel):
    """One of the equally long intervals of a rollout."""

    chunk_id: str = ""
    action: ChunkAction = ChunkAction()
    text: str = ""
    controls: CoercedList[Control] | None = None
    actions: CoercedList[Control] = []

    @property
    def effective_text(self) -> str:
        return self.text if self.action.text is None else self.action.text

    @property
    def effective_controls(self) -> list[Control]:
        if self.action.controls is not None:
            return self.action.controls
        if self.action.type == "navigation":
            return [Control(type="navigation", action=self.action.action)]
        return self.actions if self.controls is None else self.controls

    def build_judge_input(self) -> dict[str, Any]:
        """Return this chunk as it appears in a judge prompt."""
        return {
            "chunk_id": self.chunk_id,
            "text": self.effective_text,
            "controls": [control.model_dump() for control in self.effective_controls],
        }


class Variant(LenientModel):
    """One value of the controlled parameter of a physical case."""

    action_id: str | None = None
    text: str = ""


class Action(LenientModel):
    """What the video model is asked to do."""

    type: str | None = None
    action_id: str | None = None
    action: str | None = None
    text: str = ""
    chunks: Annotated[list[Chunk], Field(max_length=MAX_CHUNKS)] = []
    variants: list[Variant] = []
    selected_variant: Variant | None = None
    rollout_horizon: Any = None
    evolvable_elements: Any = Field(
        default=None, validation_alias=AliasChoices("evolvable_elements", "evolvable_element")
    )

    @model_validator(mode="after")
    def _assign_chunk_ids(self) -> Self:
        for number, chunk in enumerate(self.chunks, 1):
            chunk.chunk_id = chunk.chunk_id or f"c{number:02d}"
        if len({chunk.chunk_id for chunk in self.chunks}) < len(self.chunks):
            raise ValueError("chunks has a repeated chunk_id")
        if sum(len(chunk.effective_controls) or 1 for chunk in self.chunks) > MAX_CHUNKS:
            raise ValueError(f"chunks exceeds the limit of {MAX_CHUNKS} turns")
        return self


class Interaction(LenientModel):
    """The `interaction` object of a case."""

    action: Action = Action()


class InitialObservation(LenientModel):
    """The first image of a case."""

    type: str = "image"
    path: str = ""


def _wrap_bare_path(value: object) -> object:
    return {"path": value} if isinstance(value, str) else value


class World(LenientModel):
    """The scene of a case."""

    initial_observation: Annotated[InitialObservation, BeforeValidator(_wrap_bare_path)] = InitialObservation()
    source_tags: dict[str, Any] = {}


class ReturnWindow(LenientModel):
    """Two chunks that should show the same view."""

    reference_chunk: str = Field("", validation_alias=AliasChoices("reference_chunk", "start_chunk", "source_chunk"))
    return_chunk: str = Field("", validation_alias=AliasChoices("return_chunk", "end_chunk", "target_chunk"))


class ReturnWindows(LenientModel):
    """The three spellings of return windows, which a case has at its top level or in `non_model_facing`."""

    return_windows: CoercedList[ReturnWindow] = []
    closed_loop_pairs: CoercedList[ReturnWindow] = []
    return_window: ReturnWindow | None = None


class VisibilityPlan(LenientModel):
    """The chunk ids before, during and after the offscreen interval."""

    pre_visible: CoercedList[str] = []
    offscreen: CoercedList[str] = []
    return_visible: CoercedList[str] = []


class OffscreenWindow(LenientModel):
    """The chunks in which the process leaves the view and reappears."""

    leave_chunk: str = ""
    return_chunk: str = ""


class EvolutionSpec(LenientModel):
    """The process that should continue while it is offscreen."""

    target_process: Any = None
    evolvable_elements: Any = None
    expected_evolution: Any = []
    failure_modes: Any = []


class PhysicsEngine(LenientModel):
    """The physics engine that defines the laws of a case."""

    model_id: str = ""
    sample_id: str = ""


class EvaluationSpec(ReturnWindows):
    """The part of a case that the video model never receives."""

    expected_outcome: Any = []
    protected_anchors: Any = []
    negative_constraints: Any = []
    stable_anchors: Any = []
    evolvable_elements: Any = None
    offscreen_evolution_spec: EvolutionSpec = EvolutionSpec()
    visibility_plan: VisibilityPlan | None = None
    offscreen_window: OffscreenWindow | None = None
    physical_engine: PhysicsEngine = Field(
        default=PhysicsEngine(), validation_alias=AliasChoices("physical_engine", "law_engine")
    )
    initial_observation_localization: dict[str, Any] = {}


class Task(ReturnWindows):
    """One case of the manifest."""

    case_id: SafeName
    taxonomy: Taxonomy
    world: World = World()
    interaction: Interaction = Interaction()
    non_model_facing: EvaluationSpec = EvaluationSpec()

    @property
    def family(self) -> str:
        return self.taxonomy.probe_family

    @property
    def action(self) -> Action:
        return self.interaction.action

    @property
    def chunk_ids(self) -> list[str]:
        return [chunk.chunk_id for chunk in self.action.chunks]

    @property
    def scene(self) -> str | None:
        """The cases of one scene form a cluster in the statistics."""
        return str(self.world.source_tags.get("scene") or getattr(self.world, "world_id", "")) or None

    @property
    def perspective(self) -> str:
        return str(self.world.source_tags.get("perspective") or "first_person")


@dataclass(frozen=True)
class Manifest:
    """A parsed manifest file."""

    path: Path
    document: dict[str, Any]
    tasks: list[Task]
    """The valid cases, sorted by id."""
    issues: list[InputIssue]
    """One issue for each invalid case, and one for each repeated id."""

    @cached_property
    def is_public_set(self) -> bool:
        """True if the cases are exactly those of the published download."""
        return not self.issues and self.compute_sha256({task.case_id for task in self.tasks}) == _PUBLIC_CASES_SHA256

    @cached_property
    def case_hashes(self) -> dict[str, str]:
        """The hash of each case's JSON object, by case id."""
        return {str(case.get("case_id")): hash_json(case) for case in self.document["cases"] if isinstance(case, dict)}

    def find_first_image(self, task: Task, assets_root: Path | None = None) -> Path:
        """Return the path of the first image of `task`, which is relative to `assets_root` or else to the manifest.

        Raises `LookawayError` if `task` names no existing file.
        """
        localization = task.non_model_facing.initial_observation_localization
        declared_paths = [
            task.world.initial_observation.path,
            *map(localization.get, ("localized_path", "source_path", "original_path")),
        ]
        candidates = []
        for declared_path in map(str, filter(None, declared_paths)):
            base_directory = assets_root or self.path.parent
            # The download's paths start with `data/`, which is the directory that holds its manifest.
            candidates += [
                resolve_input_path(path, base_directory)
                for path in (declared_path, declared_path.removeprefix("data/"))
            ]
            # In the authors' repository, paths start at its root, and the manifest can be in any subdirectory.
            if declared_path.startswith("benchmark/") and assets_root is None:
                candidates += [resolve_input_path(declared_path, parent) for parent in self.path.absolute().parents]
        if not candidates:
            raise LookawayError(f"{self.path}: the case has no world.initial_observation")
        if image_path := next(filter(is_file, candidates), None):
            return image_path
        raise LookawayError(f"{candidates[1 if candidates[1].parent.is_dir() else 0]}: no such file")

    def build_subset(self, case_ids: set[str]) -> dict[str, Any]:
        """Return a manifest document that holds only `case_ids`."""
        cases = [
            case for case in self.document["cases"] if isinstance(case, dict) and str(case.get("case_id")) in case_ids
        ]
        overrides = {"cases": cases, "summary": {"case_count": len(cases)}}
        return {"schema_version": "harnesseval.case_manifest", **self.document, **overrides}

    def compute_sha256(self, case_ids: set[str]) -> str:
        """Return a hash of the cases `case_ids` that does not depend on their order in the file."""
        return hash_json(sorted(self.build_subset(case_ids)["cases"], key=lambda case: str(case["case_id"])))


def find_manifest(directory: Path) -> Path | None:
    """Return the path of the manifest in `directory`, or None if it has none."""
    return next(filter(is_file, (directory / name for name in _MANIFEST_PATHS)), None)


def read_manifest(path: Path) -> Manifest:
    """Return the manifest at `path`, which is the file, its directory, or the root of the published download.

    An invalid case becomes an entry of `Manifest.issues`. Raises `LookawayError` if the file is missing, is not JSON
    or has no list of cases.
    """
    manifest_path = find_manifest(path) if path.is_dir() else path
    if manifest_path is None:
        raise LookawayError(f"{path}: holds neither {' nor '.join(_MANIFEST_PATHS)}")
    document = read_json(manifest_path)
    if not isinstance(document, dict) or not isinstance(document.get("cases"), list) or not document["cases"]:
        raise LookawayError(f'{manifest_path}: not a manifest: "cases" must be a non-empty list')
    tasks, issues = [], []
    for number, case in enumerate(document["cases"], 1):
        try:
            tasks.append(Task.model_validate(case))
        except ValidationError as error:
            issues.append(_build_invalid_case_issue(manifest_path, number, case, error))
    tasks.sort(key=lambda task: task.case_id)
    # Ids are compared as file names are, because videos and plans are matched to them in that way.
    id_counts = Counter(map(normalise_name, [task.case_id for task in tasks] + [issue.case_id for issue in issues]))
    repeated_tasks = {key: task for task in reversed(tasks) if id_counts[key := normalise_name(task.case_id)] > 1}
    for key, task in repeated_tasks.items():
        message = f"{manifest_path}: case_id {task.case_id} is used {id_counts[key]} times, ignoring letter case"
        issues.append(InputIssue("duplicate_case_id", message, task.case_id, task.family))
    unique_tasks = [task for task in tasks if normalise_name(task.case_id) not in repeated_tasks]
    return Manifest(manifest_path, document, unique_tasks, issues)


def _build_invalid_case_issue(path: Path, number: int, case: object, error: ValidationError) -> InputIssue:
    fields = case if isinstance(case, dict) else {}
    case_id, taxonomy = fields.get("case_id"), fields.get("taxonomy")
    family = str(taxonomy.get("probe_family")) if isinstance(taxonomy, dict) else None
    code = "invalid_taxonomy" if error.errors()[0]["loc"][:1] == ("taxonomy",) else "invalid_case"
    label = f"case {number} ({case_id!s:.200})" if case_id else f"case {number}"
    message = f"{path}: {label}: {format_validation_error(error)}"
    return InputIssue(code, message, str(case_id or label), family if family in FAMILIES else None)
