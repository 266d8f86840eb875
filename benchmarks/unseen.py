"""Measure how often the `unseen` scorer classifies planted, degraded, retimed and cheating videos correctly.

Usage: python benchmarks/unseen.py DIRECTORY [SEED] [COUNT] [STEP]

Each edit is applied to one in STEP of the videos that it applies to. Tasks, videos and measurements are kept in
DIRECTORY, so an interrupted run resumes. Delete DIRECTORY/tracks after a change to the measurement.
"""

import sys
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2

import lookaway
from lookaway.files import write_atomically
from lookaway.perception.subject import SubjectTrack
from lookaway.suites.unseen.classification import classify_video
from lookaway.suites.unseen.outcomes import PASS
from lookaway.suites.unseen.tasks import Task, load_tasks
from lookaway.world.unseen.fault_injection import VIDEO_KINDS

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.degrading import degrade_video
from support.imitating import MODEL_BEHAVIOURS, imitate_model
from support.unseen_cheats import CHEATS, RETIMINGS, SourceVideos
from support.unseen_videos import track_subject, write_frames

ANY_FAILURE = "any failure"


class Trial(NamedTuple):
    task: Task
    path: Path
    label: str
    """The row of the report."""
    expected_outcome: str
    occlusions: set[str]


def list_planted_trials(directory: Path, tasks: Sequence[Task]) -> Iterator[Trial]:
    for task in tasks:
        for kind in ["faithful"] if task.is_baseline else VIDEO_KINDS:
            path = directory / "planted" / kind / f"{task.metadata.id}.mp4"
            yield Trial(task, path, kind, PASS if kind == "faithful" else kind, task.list_requested_occlusions())


def create_degraded_trials(directory: Path, planted_trials: Sequence[Trial], step: int) -> Iterator[Trial]:
    """Degrade every faithful video, and one in `step` of the faults."""
    faulty_trials = [trial for trial in planted_trials if trial.expected_outcome != PASS]
    # There are nine kinds of fault, so a stride that is not a multiple of three visits all of them.
    stride = step + 1 if step % 3 == 0 else step
    for trial in [trial for trial in planted_trials if trial.expected_outcome == PASS] + faulty_trials[::stride]:
        if not (path := directory / "degraded" / trial.label / trial.path.name).exists():
            degrade_video(trial.path, path, zlib.crc32(f"{trial.label}/{path.name}".encode()))
        yield trial._replace(path=path)


def create_imitated_trials(directory: Path, baselines: Sequence[Task], step: int) -> Iterator[Trial]:
    for task_index, task in enumerate(baselines):
        source_path = directory / "planted/faithful" / f"{task.metadata.id}.mp4"
        for index, (behaviour, occlusion) in list(enumerate(MODEL_BEHAVIOURS.items()))[task_index % step :: step]:
            is_frozen = (task_index // step + index) % 2 == 1
            if not (path := directory / "imitated" / behaviour / source_path.name).exists():
                imitate_model(source_path, path, task.metadata, behaviour, is_frozen=is_frozen)
            yield Trial(task, path, behaviour, "frozen" if is_frozen else PASS, {occlusion})


def create_edited_trials(directory: Path, tasks: Sequence[Task], step: int) -> Iterator[Trial]:
    """Apply the cheats and the retimings. The offset varies, so that each meets every occlusion type."""
    for task_index, task in enumerate(tasks):
        source = None
        for name, edit_video in list((CHEATS | RETIMINGS).items())[(task_index + task_index // 3) % step :: step]:
            if not (path := directory / "edited" / name / f"{task.metadata.id}.mp4").exists():
                source = source or SourceVideos(task, directory / "planted")
                write_frames(path, edit_video(source))
            yield Trial(task, path, name, ANY_FAILURE if name in CHEATS else PASS, task.list_requested_occlusions())


def print_report(title: str, directory: Path, trials: Sequence[Trial]) -> None:
    """Classify `trials`, and print every error, the totals and each row's outcomes."""
    outcomes_by_label: dict[str, Counter[str]] = {}
    correct_decision_count = correct_outcome_count = 0
    for trial in trials:
        track_path = directory / "tracks" / trial.path.relative_to(directory).with_suffix(".json")
        if not track_path.exists():
            write_atomically(track_path, track_subject(trial.task, trial.path).model_dump_json().encode())
        result = classify_video(SubjectTrack.model_validate_json(track_path.read_bytes()), trial.occlusions)
        outcomes_by_label.setdefault(trial.label, Counter())[result.outcome] += 1
        correct_decision_count += result.passed == (trial.expected_outcome == PASS)
        if result.outcome == trial.expected_outcome or (trial.expected_outcome == ANY_FAILURE and not result.passed):
            correct_outcome_count += 1
        else:
            print(f"  {trial.path}: expected {trial.expected_outcome}, got {result.outcome} ({result.reason})")
    print(f"{title}: {len(trials)} videos, {correct_decision_count} pass or fail correctly, ", end="")
    print(f"{correct_outcome_count} have the expected outcome")
    for label, outcomes in sorted(outcomes_by_label.items()):
        print(f"  {label:26}{', '.join(f'{count} {name}' for name, count in outcomes.most_common())}", flush=True)


def main(directory: Path, seed: int = 1000, count: int = 32, step: int = 3) -> None:
    cv2.setNumThreads(1)
    lookaway.worlds("unseen", out=directory, seed=seed, count=count, planted=True, workers=1)
    tasks = list(load_tasks(directory).values())
    planted_trials = list(list_planted_trials(directory, tasks))
    print_report("planted", directory, planted_trials)
    edited_trials = list(create_edited_trials(directory, [task for task in tasks if not task.is_baseline], step))
    print_report("cheats", directory, [trial for trial in edited_trials if trial.label in CHEATS])
    print_report("retimed", directory, [trial for trial in edited_trials if trial.label in RETIMINGS])
    print_report("degraded", directory, list(create_degraded_trials(directory, planted_trials, step)))
    baselines = [task for task in tasks if task.is_baseline]
    print_report("model behaviours", directory, list(create_imitated_trials(directory, baselines, step)))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
