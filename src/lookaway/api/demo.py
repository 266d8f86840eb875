"""The demo: render tasks, then score one set of correct videos and two sets with an injected fault."""

from pathlib import Path

from lookaway.api.compare import compare
from lookaway.api.dataset_build import render_tasks
from lookaway.api.run import StrPath, run
from lookaway.files import remove_stale_temporary_files
from lookaway.results import RunDirectory, Scorecard
from lookaway.results.run_directory import SCORECARD_FILE
from lookaway.runner import Progress
from lookaway.world.unseen.simulation import TaskSpec
from lookaway.world.unseen.tasks import TaskFiles

VIDEO_SETS = ("faithful", "frozen", "reset")
_TASK_COUNT = 8


def demo(out: StrPath = "runs/demo", *, progress: Progress | None = None) -> Scorecard:
    """Score each of `VIDEO_SETS` into `out/NAME`, compare them in `out/report.html`, and return the first scorecard.

    `progress` receives progress updates. Raises `LookawayError` if the machine has no OpenGL driver.
    """
    out, progress = Path(out), progress or Progress()
    task_directory = out / "worlds"
    progress.notice(f"rendering {_TASK_COUNT} tasks, each as a correct, a frozen and a reset video")
    task_specs = [TaskSpec.from_number(0, index, ("occluder", "darkness", "pan")) for index in range(_TASK_COUNT)]
    render_tasks([TaskFiles(task_directory.absolute(), spec, VIDEO_SETS) for spec in task_specs], progress)
    remove_stale_temporary_files(task_directory, recursive=True)
    scorecards = [
        run("unseen", tasks=task_directory, videos=task_directory / "planted" / name, out=out / name, progress=progress)
        for name in VIDEO_SETS
    ]
    if (out / SCORECARD_FILE).exists():  # The comparison must not replace a run.
        RunDirectory(out).move_run_to_backup()
    compare([out / name for name in VIDEO_SETS], out=out)
    return scorecards[0]
