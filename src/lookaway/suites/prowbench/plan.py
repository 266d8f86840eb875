"""Convert a run's configuration into cases: one for each view, and one for each multi-view scene."""

import difflib
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from lookaway.errors import LookawayError, UsageError
from lookaway.fields import normalise_name
from lookaway.files import hash_file, hash_json
from lookaway.judges import PromptTemplates
from lookaway.plugins import build_unknown_name_error
from lookaway.runner import Asking, Case, Execution, Outcome, Plan, RunConfig, Summary, TaskError, select_tasks
from lookaway.suites.prowbench.alignment import MIN_CROP_FRACTION, Alignment, check_crop
from lookaway.suites.prowbench.appearance import list_question_subjects, read_appearances
from lookaway.suites.prowbench.backends import MeasurementBackends, Tracker
from lookaway.suites.prowbench.dataset import Dataset, View, find_dataset, list_groups
from lookaway.suites.prowbench.ground_truth import GroundTruth, read_ground_truths
from lookaway.suites.prowbench.metric_definitions import (
    JUDGED_KINDS,
    METRICS,
    PROMPT_DIRECTORY,
    SCENE_KINDS,
    list_computable_metrics,
)
from lookaway.suites.prowbench.options import EvidenceSelection, RunOptions, check_options_have_effect
from lookaway.suites.prowbench.protocol import read_protocol
from lookaway.suites.prowbench.questions import ProwBenchJudgeConfig, ViewQuestionSet
from lookaway.suites.prowbench.scoring import Scorer, ViewInput
from lookaway.suites.prowbench.summary import CEILING_PREFIX, MetricSelection, build_summary, describe_unofficial_groups
from lookaway.suites.prowbench.videos import (
    OutputMetadata,
    check_single_model,
    find_foreign_videos,
    find_submission,
    parse_crop,
    read_output_metadata,
)
from lookaway.suites.prowbench.view_result import ViewResult, list_undefined_metrics
from lookaway.video import Clip
from lookaway.world.record.visibility import DEPTH_SAMPLES_FILE

_PROTOCOL_JUDGE = "Qwen3.6-27B"
_MAX_ERROR_NOTICES = 5
_INCOMPLETE_SCENE = Outcome[list[ViewResult]](problem="another view of the scene could not be scored")

type _ViewExecution = Execution[list[ViewResult]]


class ProwBenchRunPlan:
    """Reads and checks the inputs of `run_config`. The constructor raises `LookawayError` if the run cannot start."""

    def __init__(self, run_config: RunConfig) -> None:
        self._run_config, self._options, self._notices = run_config, run_config.parse_options(RunOptions), list[str]()
        self._crop_mode = parse_crop(self._options.crop)
        self._dataset = find_dataset(run_config.tasks, self._options)
        views = _select_views(run_config, self._dataset)
        self._submission = find_submission(run_config, self._dataset, self._options.representation)
        if self._submission.index.is_single_file:
            views = [view for view in views if view.id in self._submission.index.videos] or views
        self._truths = dict(read_ground_truths(views))
        self._readable_truths = [truth for truth in self._truths.values() if isinstance(truth, GroundTruth)]
        self._evidence_selection = EvidenceSelection(run_config, self._dataset, self._truths)
        kinds, tracker = self._evidence_selection.kinds, self._options.tracker or self._select_default_tracker()
        self._backends = MeasurementBackends(
            run_config.kit, run_config.profile == "official", tracker, self._options.embedder
        )
        self._check_options()
        self._judge_config = (
            ProwBenchJudgeConfig(
                run_config.panel(run_config.judges), PromptTemplates(PROMPT_DIRECTORY, run_config.judge_config.prompts)
            )
            if run_config.judges
            else None
        )
        self._protocols = {
            group: read_protocol(group, self._dataset.views, self._options.protocol)
            for group in (list_groups(views) if kinds & {"isr", "lra"} else ())
        }
        self._inputs = {view: self._build_view_input(view, truth) for view, truth in self._truths.items()}
        self._reject_foreign_videos()
        self._valid_inputs = [view_input for view_input in self._inputs.values() if isinstance(view_input, ViewInput)]
        check_single_model({entry.clip.path: entry.metadata for entry in self._valid_inputs}, run_config.model_id)
        self._backends.fetch_models(kinds)
        if self._options.ceiling and self._backends.output_directories:
            raise UsageError(
                "--ceiling measures the engine's videos, so --program must name a Python interpreter, not output files"
            )
        self._ceiling_inputs = list(map(self._build_ceiling_input, self._valid_inputs)) if self._options.ceiling else []
        self._blockers = self._exclude_undetectable_entities()
        self._scorer = Scorer(self._backends, self._judge_config)
        self._question_sets: dict[View, ViewQuestionSet] = {}
        self._expected_metrics = {
            view: list_computable_metrics(self._evidence_selection.kinds_by_view[view]) for view in views
        }
        for truth in self._readable_truths:
            self._expected_metrics[truth.view] -= self._find_undefined_metrics(truth)

    def build_plan(self) -> Plan[list[ViewResult]]:
        """Return the cases, and the notices that are shown before any work starts."""
        cases = [*self._list_cases("", self._valid_inputs), *self._list_cases(CEILING_PREFIX, self._ceiling_inputs)]
        groups = list_groups(self._truths)
        notices = [*describe_unofficial_groups(groups, self._readable_truths), *self._submission.index.notices]
        if not self._run_config.judges and not self._evidence_selection.requested_ids:
            notices.append("no --judge was given, so isr, lra and the other judged metrics are not computed")
        groups_with_videos = list_groups(view_input.truth.view for view_input in self._valid_inputs)
        if groups_with_videos and len(groups_with_videos) < len(groups):
            names = ",".join(group.name for group in groups_with_videos)
            notices.append(f"some datasets have no videos, and count as failures; to skip them, pass --only {names}")
        errors = [f"{view.id}: {error.message}" for view, error in self._inputs.items() if isinstance(error, TaskError)]
        return Plan(
            cases, self._summarise_run, [*notices, *self._notices, *self._blockers, *errors[:_MAX_ERROR_NOTICES]]
        )

    def _select_default_tracker(self) -> Tracker:
        if self._run_config.profile == "official":
            return "sam3"
        # A model that only copies its proxy must not be scored as if it had generated people.
        videos = self._submission.index.videos
        if self._submission.representation == "colored-obb" and all(
            _is_engine_render(view, path) for view in self._dataset.views for path in videos.get(view.id, ())
        ):
            if "tracks" in self._evidence_selection.kinds:
                self._notices.append(
                    "the videos are the engine's renders of coloured boxes, so they are tracked by colour"
                )
            return "colour"
        return "detr"

    def _check_options(self) -> None:
        check_options_have_effect(
            self._run_config, self._options, self._evidence_selection.kinds, uses_detr=self._backends.uses_detr
        )
        if isinstance(self._crop_mode, tuple):
            for truth in self._readable_truths:
                try:
                    check_crop(self._crop_mode, truth.record.width, truth.record.height)
                except LookawayError as error:
                    raise UsageError(f"--crop does not fit {truth.view.episode}: {error}") from None
                *_, width, height = self._crop_mode
                if width * height < MIN_CROP_FRACTION * truth.record.width * truth.record.height:
                    raise UsageError(
                        f"--crop must cover at least {MIN_CROP_FRACTION:.0%} of the {truth.record.width}x"
                        f"{truth.record.height} frame of {truth.view.episode}, got {width:g}x{height:g}"
                    )

    def _reject_foreign_videos(self) -> None:
        outputs = {
            view: (entry.clip, entry.metadata) for view, entry in self._inputs.items() if isinstance(entry, ViewInput)
        }
        self._inputs |= find_foreign_videos(outputs, self._dataset.views, self._submission.representation)

    def _build_view_input(self, view: View, truth: GroundTruth | TaskError) -> ViewInput | TaskError:
        if isinstance(truth, TaskError):
            return truth
        if isinstance(clip := self._submission.index.get_clip(view.id), TaskError):
            return clip
        if isinstance(metadata := read_output_metadata(clip), TaskError):
            return metadata
        return ViewInput(
            truth=truth,
            clip=clip,
            metadata=metadata,
            crop_mode=self._crop_mode,
            representation=self._submission.representation,
            kinds=self._evidence_selection.kinds_by_view[view],
            protocol=self._protocols.get(view.group),
        )

    def _build_ceiling_input(self, view_input: ViewInput) -> ViewInput:
        view = view_input.truth.view
        representations = ("colored-obb",) if self._backends.tracker == "colour" else ("shaded", "white")
        if (path := view.find_file(*(f"{name}/video.mp4" for name in representations))) is None:
            raise LookawayError(f"{view.id}: --ceiling needs the view's {' or '.join(representations)} video")
        return replace(
            view_input, clip=Clip(path), metadata=OutputMetadata(), crop_mode="full", representation=path.parent.name
        )

    def _exclude_undetectable_entities(self) -> list[str]:
        """Remove the entities that DETR has no class for, which every model would fail, and return the blockers."""
        excluded_labels = set()
        for truth in self._readable_truths:
            labels = {
                entity.label for entity in truth.evaluated_entities if not self._backends.is_detectable(entity.label)
            }
            truth.evaluated_entities = [entity for entity in truth.evaluated_entities if entity.label not in labels]
            excluded_labels |= labels
        if not excluded_labels or "tracks" not in self._evidence_selection.kinds:
            return []
        return [f"the tracking metrics exclude labels that DETR has no class for: {', '.join(sorted(excluded_labels))}"]

    def _find_undefined_metrics(self, truth: GroundTruth) -> set[str]:
        """Return the ids of the metrics that are undefined for the view, and store the view's questions.

        The questions are built for the record's size and frame rate, which have little effect on their number.
        """
        view, alignment = truth.view, Alignment.from_record(truth)
        kinds = self._evidence_selection.kinds_by_view[view]
        undefined_ids = list_undefined_metrics(alignment, has_estimated_depth=not self._backends.is_official)
        if not self._judge_config:
            return undefined_ids
        # Scoring reports any error in the protocol files again, as a gap in the affected metrics.
        trial_result = ViewResult(view)
        question_set = ViewQuestionSet(
            alignment, kinds, self._protocols.get(view.group), self._judge_config.prompts, trial_result
        )
        self._question_sets[view] = question_set
        is_defined = {
            ("isr", "gisr"): question_set.events or "isr" in trial_result.evidence_errors,
            ("lra", "glra"): question_set.segments or "lra" in trial_result.evidence_errors,
            ("foil_rate", "lra_margin"): question_set.foils,
            ("facing",): question_set.facings,
        }
        if "appearance" in kinds:
            subject_sizes = set(map(len, self._list_appearance_subjects(view.episode)))
            is_defined[("compliance", "strict_compliance", "appearance_coverage")] = (
                1 in subject_sizes or not truth.visibility
            )
            is_defined[("consistency", "strict_consistency")] = bool(subject_sizes - {1}) or not truth.visibility
        return undefined_ids.union(*(metric_ids for metric_ids, condition in is_defined.items() if not condition))

    def _list_appearance_subjects(self, episode: str) -> Sequence[Sequence[object]]:
        truths = (truth for truth in self._readable_truths if truth.view.episode == episode)
        return list_question_subjects(map(Alignment.from_record, truths))

    def _group_scenes(self, view_inputs: Iterable[ViewInput]) -> dict[str, list[ViewInput]]:
        """Return the inputs of each multi-view scene for which `view_inputs` has every view, by episode id."""
        scenes: dict[str, list[ViewInput]] = {}
        for view_input in view_inputs:
            if view_input.kinds & SCENE_KINDS:
                scenes.setdefault(view_input.truth.view.episode, []).append(view_input)
        incomplete_episodes = {view.episode for view, entry in self._inputs.items() if isinstance(entry, TaskError)}
        return {episode: inputs for episode, inputs in scenes.items() if episode not in incomplete_episodes}

    def _list_cases(self, prefix: str, view_inputs: Collection[ViewInput]) -> Iterator[Case[list[ViewResult]]]:
        for view_input in view_inputs:
            view, askings = view_input.truth.view, list[Asking]()
            if self._judge_config:
                for question in self._question_sets[view].questions:
                    askings += question.bind_to_judges(self._judge_config, view_input.clip).askings
            yield Case(
                prefix + view.id, partial(self._scorer.score_view, view_input), (view_input.clip,), tuple(askings)
            )
        for episode, scene_inputs in self._group_scenes(view_inputs).items():
            clips, askings = tuple(view_input.clip for view_input in scene_inputs), []
            if self._judge_config and "appearance" in self._evidence_selection.kinds:
                largest_question = self._judge_config.bind_appearance_question(clips[0], len(clips))
                askings = list(largest_question.askings) * len(self._list_appearance_subjects(episode))
            yield Case(prefix + episode, partial(self._scorer.score_scene, scene_inputs), clips, tuple(askings))

    def _collect_results(
        self, execution: _ViewExecution, prefix: str, inputs: dict[View, ViewInput | TaskError]
    ) -> list[ViewResult]:
        """Return the result of each view in `inputs`, merged with the result of its scene."""
        results: dict[View, ViewResult] = {}
        for view, view_input in inputs.items():
            if isinstance(view_input, TaskError):
                result = ViewResult(view, error=view_input)
            elif (outcome := execution.outcomes[prefix + view.id]).result:
                (result,) = outcome.result
            else:
                is_model_failure = bool(outcome.get_model_failure(view_input.clip))
                result = ViewResult(
                    view, error=TaskError(outcome.problem, is_model_failure) if outcome.problem else None
                )
            truth = self._truths[view]
            result.truth, result.expected_metrics = (
                truth if isinstance(truth, GroundTruth) else None,
                self._expected_metrics[view],
            )
            results[view] = result
        for episode in dict.fromkeys(
            view.episode for view in inputs if self._evidence_selection.kinds_by_view[view] & SCENE_KINDS
        ):
            scene_results = [result for view, result in results.items() if view.episode == episode]
            outcome = execution.outcomes.get(prefix + episode, _INCOMPLETE_SCENE)
            if outcome.result:
                for scene_result in outcome.result:
                    results[scene_result.view].merge_scene_result(scene_result)
            elif outcome.problem and not any(result.model_failure for result in scene_results):
                # After a model failure the scene's metrics get neither a value nor a gap, so they count as failed.
                for result in scene_results:
                    result.evidence_errors |= dict.fromkeys(
                        self._evidence_selection.kinds & SCENE_KINDS, outcome.problem
                    )
        return list(results.values())

    def _get_model_id(self) -> str:
        index, recorded_ids = self._submission.index, (entry.metadata.method for entry in self._valid_inputs)
        is_engine = any(index.directory.absolute() == group.root / "episodes" for group in list_groups(self._truths))
        candidates = (self._run_config.model_id, *recorded_ids, self._submission.subdirectory_model_id)
        return next(filter(None, candidates), "engine" if is_engine else index.model_id)

    def _summarise_run(self, execution: _ViewExecution) -> Summary:
        judge_names = " + ".join(judge.name for judge in self._run_config.judges)
        selection = MetricSelection(
            kinds=self._evidence_selection.kinds,
            skip_reasons=self._evidence_selection.skip_reasons,
            methods=self._backends.methods | dict.fromkeys(JUDGED_KINDS, judge_names),
            substituted_kinds=self._backends.substituted_kinds,
            requested_ids=self._evidence_selection.requested_ids,
        )
        ceiling_inputs: dict[View, ViewInput | TaskError] = {entry.truth.view: entry for entry in self._ceiling_inputs}
        summary = build_summary(
            kind="plan" if execution.dry_run else "official_python",
            model_id=self._get_model_id(),
            dataset=self._dataset,
            selection=selection,
            representation=self._submission.representation,
            results=self._collect_results(execution, "", self._inputs),
            ceiling_results=self._collect_results(execution, CEILING_PREFIX, ceiling_inputs),
        )
        model_inputs = sorted({entry.metadata.inputs for entry in self._valid_inputs if entry.metadata.inputs})
        summary.provenance |= {
            "profile": self._run_config.profile,
            "inputs": " / ".join(model_inputs) or None,
            "judges": execution.judges,
        }
        summary.provenance |= self._hash_inputs()
        summary.provenance["settings"]["crop"] = (
            self._crop_mode if isinstance(self._crop_mode, str) else list(self._crop_mode)
        )
        if "tracks" in self._evidence_selection.kinds:
            summary.provenance["settings"]["tracker"] = self._backends.tracker
        summary.blockers += self._blockers
        if self._judge_config:
            ensemble, prompts = self._judge_config.ensemble, self._judge_config.prompts
            summary.provenance |= prompts.provenance | {
                "ensemble": {"size": len(ensemble.members), "mode": ensemble.mode}
            }
            summary.blockers.append(prompts.blocker)
            if len(ensemble.members) > 1 or not ensemble.members[0].name.endswith(_PROTOCOL_JUDGE):
                summary.blockers.append(f"the judge is not the protocol's single {_PROTOCOL_JUDGE}")
        if execution.dry_run:
            summary.metrics, summary.beside, summary.cases, summary.records = [], [], [], []
            summary.overview.pop("datasets", None)
        return summary

    def _hash_inputs(self) -> dict[str, dict[str, str | None]]:
        """Return the hashes of the inputs that `task_sha256` omits, by provenance key and then by view id."""
        hashes: dict[str, dict[str, str | None]] = {}
        for truth in self._readable_truths:
            view, kinds = truth.view, self._evidence_selection.kinds_by_view[truth.view]
            view_hashes: dict[str, str | None] = {}
            if protocol := self._protocols.get(view.group):
                view_hashes["protocol_sha256"] = protocol.hash_view(view)
            if "isr" in kinds:
                questions = self._question_sets[view].events
                view_hashes["event_windows_sha256"] = hash_json([question.span for question in questions])
            if "lra" in kinds:
                view_hashes["foils_sha256"] = hash_json(self._question_sets[view].foil_sentence)
            if "met3r" in kinds and (depth_path := view.find_file(DEPTH_SAMPLES_FILE)) and depth_path.is_file():
                view_hashes["depth_sha256"] = hash_file(depth_path)
            with suppress(LookawayError):  # Scoring reports this error.
                if "appearance" in kinds:
                    view_hashes["appearances_sha256"] = hash_json(read_appearances(truth))
            with suppress(LookawayError):  # A dataset can be scored without its generation prompts.
                view_hashes["generation_prompts_sha256"] = hash_json(view.read_prompts("colored-obb"))
            for key, sha256 in view_hashes.items():
                hashes.setdefault(key, {})[view.id] = sha256
        return hashes


def _select_views(run_config: RunConfig, dataset: Dataset) -> list[View]:
    """Return the views that `--only` and `--limit` select. `--only` may also name metrics."""
    metric_names = [name for name in run_config.selection.only if name.removeprefix("portable_") in METRICS]
    entries = [view.to_task_entry() for view in dataset.views]
    valid_names = {name for view in dataset.views for name in (view.id, *view.aliases)}
    valid_keys = set(map(normalise_name, (*valid_names, *metric_names)))
    if unknown_names := [name for name in run_config.selection.only if normalise_name(name) not in valid_keys]:
        close_names = difflib.get_close_matches(unknown_names[0], valid_names, n=6, cutoff=0)
        raise build_unknown_name_error("metric, dataset, episode or view", unknown_names[0], [*METRICS, *close_names])
    selected_ids = set(select_tasks(entries, run_config.build_selection(exclude_names=metric_names)))
    return [view for view in dataset.views if view.id in selected_ids]


def _is_engine_render(view: View, path: Path) -> bool:
    """Return whether `path` is the dataset's file and not a copy of it, which a model could have produced."""
    proxy_path, resolved_path = view.find_file("colored-obb/video.mp4"), path.resolve()
    is_planted = resolved_path.is_relative_to(view.group.root.resolve() / "planted")
    return is_planted or bool(proxy_path and proxy_path.resolve() == resolved_path)
