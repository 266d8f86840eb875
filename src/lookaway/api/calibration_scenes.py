"""Create the videos with injected faults on which a judge is calibrated."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from lookaway.api.dataset_build import build_missing_targets, render_tasks
from lookaway.calibration.cases import SceneVideos
from lookaway.errors import LookawayError
from lookaway.files import read_yaml, walk_directory
from lookaway.runner import Progress
from lookaway.runner.calibration_cases import CalibrationQuestion, CalibrationScene
from lookaway.video import Clip, is_video_file
from lookaway.world.unseen.compositing import CompositedVideos, UnsuitableVideoError
from lookaway.world.unseen.simulation import TaskSpec
from lookaway.world.unseen.task_metadata import OcclusionType, get_first_frame_name
from lookaway.world.unseen.tasks import TaskFiles

_OCCLUSION_TYPES: tuple[OcclusionType, ...] = ("pan", "occluder", "pan", "darkness")
"""Half of the scenes have a pan, because some questions apply to no other occlusion."""
_GENERATED_DIRECTORIES = ("worlds", "footage", "report")


class PreparedFootage(NamedTuple):
    """The scenes of the usable videos, the errors of the invalid ones, and the scorecard's description of them."""

    scenes: list[SceneVideos]
    problems: list[str]
    dataset: dict[str, Any]


def render_scenes(
    output_directory: Path,
    seed: int,
    count: int,
    questions: Sequence[CalibrationQuestion],
    progress: Progress,
    workers: int | None,
) -> list[SceneVideos]:
    """Render the videos that `questions` need of the first `count` tasks of `seed`, unless they already exist.

    Returns the scenes to which a question applies. Raises `LookawayError` if rendering fails.
    """
    targets = []
    for task_spec in (TaskSpec.from_number(seed, number, _OCCLUSION_TYPES) for number in range(count)):
        applicable_questions = (
            question for question in questions if question.is_applicable("engine", task_spec.occlusion_type)
        )
        if kinds := sorted({kind for question in applicable_questions for kind in question.kinds}):
            targets.append(TaskFiles(output_directory / "worlds", task_spec, kinds))
    if pending_count := sum(not target.is_made() for target in targets):
        progress.notice(f"rendering {pending_count} of {len(targets)} scenes with injected faults")
    render_tasks(targets, progress, workers)
    return [SceneVideos(_read_scene(target), target.get_video_path) for target in targets]


def _read_scene(target: TaskFiles) -> CalibrationScene:
    """Read the scene from the task file of `target`, because an earlier release may have written other prompts."""
    path = target.directory / f"{target.id}.yaml"
    match read_yaml(path):
        case {
            "prompts": {"video_WM": str(prompt), "camera_WM": str(action)},
            "evaluation": {"init2final_edit_prompt": str(expected_change)},
        }:
            return CalibrationScene(
                id=target.id,
                occlusion_type=target.spec.occlusion_type,
                prompt=prompt,
                first_frame=target.directory / get_first_frame_name(target.id),
                action=action,
                expected_change=expected_change,
                task_directory=target.directory,
            )
    raise LookawayError(f"{path}: a prompt is missing; delete {target.directory} to render the task again")


def prepare_footage(
    video_path: Path, output_directory: Path, limit: int, progress: Progress, workers: int | None
) -> PreparedFootage:
    """Inject faults into up to `limit` videos at `video_path`, which is a file or a directory.

    Raises `LookawayError` if none of the videos is usable.
    """
    paths = _find_videos(video_path, output_directory)
    if len(paths) > limit:
        progress.notice(f"{video_path}: using {limit} of its {len(paths)} videos; raise --limit to use more")
    # A scene is named after its content, so a replaced video is processed again and a copy counts once.
    paths_by_id = {Clip(path).compute_content_hash()[:12]: path.absolute() for path in paths[:limit]}
    targets = [
        CompositedVideos(path, output_directory / "footage" / scene_id, int(scene_id, 16) % 2 == 1)
        for scene_id, path in paths_by_id.items()
    ]
    errors = build_missing_targets(targets, progress, workers)
    if len(errors) == len(targets):
        raise LookawayError(f"none of the videos can be used. {next(iter(errors.values()))}")
    skip_reasons = [str(error) for error in errors.values() if isinstance(error, UnsuitableVideoError)]
    for reason in skip_reasons:
        progress.notice(f"skipped {reason}")
    return PreparedFootage(
        scenes=[_describe_footage(target) for target in targets if target.id not in errors],
        problems=[str(error) for error in errors.values() if not isinstance(error, UnsuitableVideoError)],
        dataset={"footage": {scene_id: path.name for scene_id, path in paths_by_id.items()}, "left_out": skip_reasons},
    )


def _find_videos(video_path: Path, output_directory: Path) -> list[Path]:
    excluded_directories = [(output_directory / name).resolve() for name in _GENERATED_DIRECTORIES]
    files = (
        [video_path] if video_path.is_file() else [file for _, _, files in walk_directory(video_path) for file in files]
    )
    videos = [
        file
        for file in files
        if is_video_file(file) and not any(map(file.resolve().is_relative_to, excluded_directories))
    ]
    if not videos:
        cause = "contains no videos" if video_path.exists() else "no such file or directory"
        raise LookawayError(f"{video_path}: {cause}")
    return videos


def _describe_footage(target: CompositedVideos) -> SceneVideos:
    scene = CalibrationScene(
        id=target.id,
        occlusion_type="darkness" if target.uses_darkness else "occluder",
        prompt=target.prompt,
        first_frame=target.first_frame,
    )
    return SceneVideos(scene, target.get_video_path)
