"""Camera poses from the external program ViPE, with known intrinsics and with moving objects masked."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from lookaway.errors import LookawayError
from lookaway.perception.external_programs import ExternalProgram, read_arrays, validate_poses
from lookaway.perception.measurement import Measurement, Meter
from lookaway.perception.poses import Poses
from lookaway.video import Pixels, Span

Intrinsics = tuple[float, float, float, float]
"""fx, fy, cx, cy in the video's pixels."""


def rectify_image(rgb: Pixels, source: Intrinsics, target: Intrinsics) -> Pixels:
    """Resample `rgb`, which has the intrinsics `source`, to the image of a camera with the intrinsics `target`."""
    if np.allclose(source, target, rtol=0, atol=1e-7):
        return rgb
    rows, columns = np.indices(rgb.shape[:2])
    x, y = (
        ((coordinates - target[axis + 2]) * source[axis] / target[axis] + source[axis + 2]).astype("f4")
        for axis, coordinates in enumerate((columns, rows))
    )
    return np.asarray(cv2.remap(rgb, x, y, cv2.INTER_LINEAR))


@dataclass(frozen=True)
class VipePoses(Measurement[Poses]):
    """One camera pose for each slot, with the objects that match `phrases` masked.

    ViPE assumes constant intrinsics, so a video that zooms is first resampled to its longest focal length.
    """

    cache_name = "VipePoses"
    method = "ViPE with fixed intrinsics"
    program: ExternalProgram
    intrinsics: tuple[Intrinsics, ...]
    """The intrinsics of each slot. The last entry applies to all later slots."""
    phrases: tuple[str, ...] = ("person",)

    def meter(self, span: Span) -> Meter[Poses]:
        slot_intrinsics = [self.intrinsics[min(slot, len(self.intrinsics) - 1)] for slot in range(len(span.frames))]
        target = (
            max(source[0] for source in slot_intrinsics),
            max(source[1] for source in slot_intrinsics),
            *slot_intrinsics[0][2:],
        )
        with tempfile.TemporaryDirectory(prefix="lookaway-") as directory:
            for slot, (index, source) in enumerate(zip(span.frames, slot_intrinsics, strict=True)):
                np.save(Path(directory, f"{slot:07d}.npy"), rectify_image((yield index).rgb, source, target))
            result = self.program.process_directory(
                Path(directory), fps=span.fps, intrinsics=target, phrases=self.phrases
            )
        return validate_poses(result.get("data"), len(slot_intrinsics), "ViPE's result")


def read_poses(path: Path, count: int) -> Poses:
    """Return the first `count` poses of ViPE's `pose/NAME.npz` file at `path`.

    Raises:
        LookawayError: The file is unreadable, or lacks a valid pose for one of those frames.
    """
    arrays = read_arrays(path, "data", "inds")
    if "data" not in arrays or not np.array_equal(np.ravel(arrays.get("inds", ()))[:count], range(count)):
        raise LookawayError(f"{path}: does not contain ViPE's poses of frames 0 to {count - 1}")
    return validate_poses(np.atleast_1d(arrays["data"])[:count], count, path)
