"""The portable pose estimator uses the intrinsics of a stretched or cropped video."""

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.room import build_trajectory, render_view

from lookaway.perception.measurement import run_measurements
from lookaway.perception.poses import MaskedPoses
from lookaway.video import Clip, open_video, write_video

FOCAL_LENGTH = 0.8 * 384


@pytest.mark.long
@pytest.mark.parametrize(
    ("transform", "intrinsics"),
    [
        (lambda image: cv2.resize(image, (288, 216)), (0.75 * FOCAL_LENGTH, FOCAL_LENGTH, 144, 108)),
        (lambda image: cv2.resize(image, (384, 162)), (FOCAL_LENGTH, 0.75 * FOCAL_LENGTH, 192, 81)),
        (lambda image: image[:, 96:], (FOCAL_LENGTH, FOCAL_LENGTH, 96, 108)),
    ],
    ids=["reduced width", "reduced height", "off-centre crop"],
)
def test_stretched_or_cropped_video_gives_the_true_rotation(tmp_path, transform, intrinsics):
    true_poses, path = build_trajectory((15, (12, 20, 0), (0, 0, 1))), tmp_path / "video.mp4"
    write_video(path, [transform(render_view(pose))[..., None].repeat(3, 2) for pose in true_poses], 15)
    (estimate,) = run_measurements(open_video(Clip(path)), [MaskedPoses((0, 15), (intrinsics, intrinsics), ((), ()))])
    rotation = (np.linalg.inv(estimate.cam_c2w[0]) @ estimate.cam_c2w[1])[:3, :3]
    assert np.degrees(Rotation.from_matrix(true_poses[-1, :3, :3].T @ rotation).magnitude()) < 0.5
