"""Camera poses estimated from the video alone."""

from bisect import bisect_right
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from lookaway.perception.measurement import Measurement, Meter, Reading
from lookaway.video import Span


class Poses(Reading):
    packed: bytes
    """The matrices of `cam_c2w`, as little-endian float32."""
    lost: int
    """The number of poses that could not be estimated, and that repeat the previous pose."""

    @property
    def cam_c2w(self) -> NDArray[np.float32]:
        """The camera-to-world matrices, with shape (n, 4, 4). The axes are x right, y down and z forward."""
        return np.frombuffer(self.packed, "<f4").reshape(-1, 4, 4)


@dataclass(frozen=True)
class CameraPoses(Measurement[Poses]):
    """The camera poses of frames sampled at 15 fps or slightly more, with an estimated focal length."""

    cache_name = "CameraPoses"
    method = "CPU visual odometry on feature tracks"

    def meter(self, span: Span) -> Meter[Poses]:
        from lookaway.perception.odometry import VisualOdometry  # SciPy is slow to import.

        stride = max(1, int(span.fps // 15))
        odometry = VisualOdometry(span.fps / stride)
        for index in span.frames[::stride]:
            odometry.add_frame((yield index).grey)
        trajectory = odometry.compute_trajectory()
        return Poses(packed=trajectory.cam_c2w.astype("<f4").tobytes(), lost=int((~trajectory.tracked).sum()))


@dataclass(frozen=True)
class MaskedPoses(Measurement[Poses]):
    """The camera poses at `slots`, estimated with known intrinsics and with moving objects masked.

    Lengths are scaled so that the nearest parts of the scene have the depth `odometry.trajectory.NEAR_DEPTH`.
    """

    cache_name = "MaskedPoses"
    method = "CPU visual odometry with a known lens, and moving things masked"
    version = 2
    slots: tuple[int, ...]
    lenses: tuple[tuple[float, float, float, float], ...]
    """fx, fy, cx, cy in the video's pixels, one for each of `slots`."""
    masks: tuple[tuple[tuple[float, float, float, float], ...], ...]
    """For each of `slots`, the boxes to ignore until the next slot, as fractions of the image size."""

    def meter(self, span: Span) -> Meter[Poses]:
        from lookaway.perception.odometry import VisualOdometry

        stride = max(1, int(span.fps // 15))
        sampled_slots = [*range(0, self.slots[-1], stride), self.slots[-1]]
        intrinsics = np.array(
            [np.interp(sampled_slots, self.slots, values) for values in zip(*self.lenses, strict=True)]
        ).T
        odometry, focal = None, float(intrinsics[:, :2].max())
        for slot, (fx, fy, cx, cy) in zip(sampled_slots, intrinsics, strict=True):
            grey = (yield span.frames[slot]).grey
            # The odometry assumes square pixels, a constant focal length and a centred principal point.
            size = np.array(grey.shape[::-1])
            if odometry is None:
                rectified_size = np.round(size * focal / intrinsics[:, :2].max(0))
                odometry = VisualOdometry(span.fps / stride, focal / rectified_size[0])
            scale = focal / np.array([fx, fy])
            shift = rectified_size / 2 - scale * (cx, cy)
            if np.abs([*shift, *(scale * size - size)]).max() > 0.5:
                matrix = np.column_stack([np.diag(scale), shift + (scale - 1) / 2])
                grey = np.asarray(
                    cv2.warpAffine(grey, matrix, rectified_size.astype(int).tolist(), borderMode=cv2.BORDER_REPLICATE)
                )
            boxes = np.reshape(self.masks[bisect_right(self.slots, slot) - 1], (-1, 2, 2))
            odometry.add_frame(grey, ((boxes * size * scale + shift) / rectified_size).reshape(-1, 4))
        assert odometry
        trajectory = odometry.compute_trajectory()
        packed = _interpolate_poses(trajectory.cam_c2w, sampled_slots, self.slots).astype("<f4").tobytes()
        return Poses(packed=packed, lost=round(float((~trajectory.tracked).mean()) * len(self.slots)))


def _interpolate_poses(
    poses: NDArray[np.float32], known_slots: list[int], requested_slots: tuple[int, ...]
) -> NDArray[np.float32]:
    from scipy.spatial.transform import Rotation, Slerp

    interpolated = np.repeat(poses[:1], len(requested_slots), 0)
    if len(known_slots) > 1:
        interpolated[:, :3, :3] = Slerp(known_slots, Rotation.from_matrix(poses[:, :3, :3]))(
            requested_slots
        ).as_matrix()
        interpolated[:, :3, 3] = np.transpose(
            [np.interp(requested_slots, known_slots, coordinates) for coordinates in poses[:, :3, 3].T]
        )
    return interpolated
