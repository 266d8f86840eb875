"""Camera poses from the external program MegaSaM."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from lookaway.perception.external_programs import ExternalProgram, read_arrays, validate_poses
from lookaway.perception.measurement import Measurement, Meter
from lookaway.perception.poses import Poses
from lookaway.video import Span, encode_image

_OPENCV_JPEG_QUALITY = 95


def _get_frame_stride(fps: float) -> int:
    return max(1, int(fps / 15))


@dataclass(frozen=True)
class MegaSamPoses(Measurement[Poses]):
    """The camera poses of frames sampled at 15 fps or slightly more."""

    cache_name = "MegaSamPoses"
    method = "MegaSaM"
    program: ExternalProgram

    def meter(self, span: Span) -> Meter[Poses]:
        frame_indices = span.frames[:: _get_frame_stride(span.fps)]
        with tempfile.TemporaryDirectory(prefix="lookaway-") as directory:
            (frame_directory := Path(directory, "frames")).mkdir()
            for file_index, index in enumerate(frame_indices):
                (frame_directory / f"{file_index:05d}.jpg").write_bytes(
                    encode_image((yield index).rgb, quality=_OPENCV_JPEG_QUALITY)
                )
            return validate_poses(
                self.program.process_directory(Path(directory)).get("cam_c2w"), len(frame_indices), "MegaSaM's result"
            )


def read_poses(path: Path, frame_count: int, fps: float) -> Poses:
    """Return the poses in the `.npz` file at `path`, which MegaSaM wrote for `frame_count` frames at `fps`.

    Raises:
        LookawayError: The file is unreadable, or does not contain the expected number of valid poses.
    """
    return validate_poses(
        read_arrays(path, "cam_c2w").get("cam_c2w"), len(range(0, frame_count, _get_frame_stride(fps))), path
    )
