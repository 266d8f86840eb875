"""Score a case from the metric bundle that the original tools wrote for it."""

from pathlib import Path, PureWindowsPath
from typing import Literal, Self

from pydantic import AliasChoices, Field, model_validator

from lookaway.errors import LookawayError
from lookaway.fields import LenientModel, normalise_name
from lookaway.files import read_model, resolve_input_path
from lookaway.runner import CaseContext
from lookaway.suites.harnesseval.camera_actions import list_turns
from lookaway.suites.harnesseval.constants import VIEWPOINT
from lookaway.suites.harnesseval.fields import Count
from lookaway.suites.harnesseval.flags import detect_flickering_flags, detect_length_flags, detect_turn_flags
from lookaway.suites.harnesseval.rollouts import Rollout
from lookaway.suites.harnesseval.skill_result import RolloutResult, SkillResult
from lookaway.video import Clip


class _VideoFingerprint(LenientModel):
    path: str
    size_bytes: Count
    sha256: str | None = None


class _MetricBundle(LenientModel):
    schema_version: Literal["harnesseval.metric_bundle"]
    case_id: str
    model_id: str = Field(validation_alias=AliasChoices("model_id", "model_slug"))
    probe_family: str
    video: _VideoFingerprint
    skill_results: list[SkillResult]

    @model_validator(mode="after")
    def _validate_unique_skills(self) -> Self:
        if len({result.skill_id for result in self.skill_results}) < len(self.skill_results):
            raise ValueError("skill_results has two results for one skill_id")
        return self


async def score_bundle(
    cache_directory: Path, model_id: str, rollout: Rollout, video: Clip, skill_ids: list[str], context: CaseContext
) -> RolloutResult:
    """Return the results of `skill_ids` in the bundle of `model_id` and `rollout` below `cache_directory`.

    Raises `LookawayError` if the bundle is missing or invalid, or was computed from another file than `video`.
    """
    task, clip_info = rollout.task, context.get_clip_info(video)
    path = resolve_input_path(f"bundles/{model_id}/{task.family}/{task.case_id}.metrics.json", cache_directory)
    bundle, expected_keys = read_model(_MetricBundle, path), [normalise_name(model_id), normalise_name(task.case_id)]
    if [
        normalise_name(bundle.model_id),
        normalise_name(bundle.case_id),
    ] != expected_keys or bundle.probe_family != task.family:
        raise LookawayError(f"{path}: this is the bundle of {bundle.model_id}/{bundle.probe_family}/{bundle.case_id}")
    # Compare only the last directories of the path, so that the tree can be moved.
    if list(map(normalise_name, PureWindowsPath(bundle.video.path).parts[-3:-1])) != expected_keys:
        raise LookawayError(f"{path}: video.path names another rollout, {bundle.video.path}")
    expected_sha256 = bundle.video.sha256 or rollout.metadata.video.get("sha256")
    if bundle.video.size_bytes != video.path.stat().st_size or expected_sha256 not in (None, clip_info.sha256):
        raise LookawayError(f"{path}: {video.path} is no longer the video that this bundle was computed from")
    stored_results = {result.skill_id: result for result in bundle.skill_results}
    results = [
        stored_results.get(skill_id) or SkillResult.create_unavailable(skill_id, f"{path} has no result for this skill")
        for skill_id in skill_ids
    ]
    if VIEWPOINT in stored_results:
        stored_results[VIEWPOINT].flags += detect_turn_flags(list_turns(task.action))
    return RolloutResult(
        results, [*detect_flickering_flags(results, task.family), *detect_length_flags(clip_info, task)]
    )
