"""One video that is being generated, and the files that let a later command resume it."""

from collections import deque
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from lookaway.errors import LookawayError
from lookaway.files import NewerFormatError, fsync_path, read_versioned_model, rename_to_backup, write_atomically
from lookaway.runner.camera_strings import count_camera_frames
from lookaway.runner.generation_tasks import GenerationTask
from lookaway.video import Clip, Video, open_video

_JOB_FILE_BYTES = 1024


class RemoteJob(BaseModel):
    """A job at a hosted service, which may have been paid for."""

    format_version: int = 1
    id: str | None
    """None until the service has replied to the submission."""
    fruitless: bool = False
    """True if the service no longer knows the job, or if its video is unusable."""


def decode_all_frames(path: Path) -> Video:
    """Decode the whole video at `path` and return it. Raise `LookawayError` if any frame fails to decode."""
    video = open_video(Clip(path))
    video.decode_frames(lambda frames: deque(frames, maxlen=0))
    return video


def is_decodable(path: Path) -> bool:
    """Return whether every frame of the video at `path` decodes."""
    with suppress(LookawayError):
        return bool(decode_all_frames(path))
    return False


@dataclass(frozen=True)
class GenerationWorkItem:
    """A generation `task`, and the working `directory` in which the model writes its video."""

    task: GenerationTask
    directory: Path

    @property
    def temporary_path(self) -> Path:
        """The file that the model writes. It is moved to the output directory once it has been validated."""
        return self.directory / Path(self.task.output).name

    @property
    def completion_marker(self) -> Path:
        """An empty file that exists once the model has finished. A video that was closed early may decode too."""
        return self.directory / "done"

    @property
    def timeout_marker(self) -> Path:
        """An empty file that exists if the model has hung on this item."""
        return self.directory / "timed-out"

    @property
    def job_file(self) -> Path:
        return self.directory / "job.json"

    @property
    def inputs(self) -> dict[str, Any]:
        """The task's additional inputs. Paths are absolute, because the model has its own working directory."""
        return {
            name: value.absolute() if isinstance(value, Path) else value for name, value in self.task.inputs.items()
        }

    def get_window_path(self, window_index: int) -> Path:
        """Return the path of the finished window `window_index`. Its working directory has the same stem."""
        return self.directory / f"window-{window_index + 1}.mp4"

    def has_full_length(self, default_frame_count: float) -> bool:
        """Return whether the temporary video is as long as the task's camera string or `seconds` input requires.

        If the task has neither, the video must have at least `default_frame_count` frames.
        """
        try:
            timeline = open_video(Clip(self.temporary_path)).timeline
        except LookawayError:
            return False
        if self.task.camera:
            return len(timeline) >= count_camera_frames(self.task.camera)
        if isinstance(seconds := self.task.inputs.get("seconds"), int | float):
            return len(timeline) >= int(seconds * timeline.fps)
        return len(timeline) >= default_frame_count

    def has_job(self) -> bool:
        """Return whether a job was submitted for this item or for any of its windows."""
        return any(self.directory.rglob(self.job_file.name))

    def read_job(self) -> RemoteJob | None:
        """Return the stored job, or None if none was submitted. A damaged file gives a job with an unknown id."""
        try:
            return read_versioned_model(RemoteJob, self.job_file) if self.job_file.exists() else None
        except NewerFormatError:
            raise
        except LookawayError:
            return RemoteJob(id=None)

    def record_submission(self) -> None:
        """Record that a job is about to be submitted, and reserve disk space for its id."""
        write_atomically(self.job_file, RemoteJob(id=None).model_dump_json().encode().ljust(_JOB_FILE_BYTES))

    def record_job_id(self, job_id: str) -> None:
        """Write `job_id` into the reserved space, which succeeds even if the disk has filled up since."""
        with self.job_file.open("r+b") as file:
            file.write(RemoteJob(id=job_id).model_dump_json().encode().ljust(_JOB_FILE_BYTES))
        fsync_path(self.job_file)

    def mark_job_failed(self) -> None:
        """Record that the stored job cannot give a usable video, so that `--overwrite` submits a new job."""
        if job := self.read_job():
            write_atomically(self.job_file, RemoteJob(id=job.id, fruitless=True).model_dump_json().encode())

    def commit_video(self, target: Path) -> None:
        """Move the finished video to `target`, and delete the record of its job."""
        with suppress(PermissionError):  # A model in a container leaves files that only root may write.
            fsync_path(self.temporary_path)
        self.job_file.unlink(missing_ok=True)
        self.temporary_path.replace(target)

    def reset_state(self, *, back_up_videos: bool) -> None:
        """Prepare this item and its windows for `--overwrite`. A job that can still give a video is retained.

        If `back_up_videos` is true, the temporary video and the finished windows are renamed to backups.
        """
        if (job := self.read_job()) and (job.id is None or job.fruitless):
            self.job_file.unlink()
        window_paths = [self.get_window_path(index) for index in range(len(self.task.windows))]
        if back_up_videos:
            for path in (self.temporary_path, *window_paths):
                rename_to_backup(path)
        for path in window_paths:
            window_item = GenerationWorkItem(replace(self.task, windows=()), path.with_suffix(""))
            window_item.reset_state(back_up_videos=back_up_videos)
