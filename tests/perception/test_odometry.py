import pickle
from collections.abc import Iterable, Iterator, Sequence

import av
import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.reference import REFERENCE_DIRECTORY, needs_reference
from support.room import GreyImage, Poses, build_trajectory, render_view

from lookaway.perception.odometry import CameraTrajectory, VisualOdometry

ZERO_VECTOR = (0, 0, 0)
MIRROR_MATRIX = np.diag([-1.0, 1, 1, 1])
BLANK_FRAME = np.full((216, 384), 90, np.uint8)


def compute_rotation_errors(poses, reference_poses):
    """Return the angle in degrees between the rotations of each pair of corresponding poses."""
    return np.degrees(Rotation.from_matrix(poses[:, :3, :3].swapaxes(1, 2) @ reference_poses[:, :3, :3]).magnitude())


def estimate_trajectory(frames: Iterable[GreyImage], fps: float = 24) -> CameraTrajectory:
    """Return the trajectory of `frames`, after asserting the invariants that hold for every video."""
    odometry, frame_count = VisualOdometry(fps), 0
    for frame in frames:
        odometry.add_frame(frame)
        frame_count += 1
    trajectory = odometry.compute_trajectory()
    assert trajectory.cam_c2w.shape == (frame_count, 4, 4) and trajectory.cam_c2w.dtype == np.float32
    assert trajectory.tracked.shape == (frame_count,)
    assert np.isfinite(trajectory.cam_c2w).all() and trajectory.focal > 0
    assert (trajectory.cam_c2w[:1] == np.eye(4)).all()
    rotations = trajectory.cam_c2w[:, :3, :3]
    assert np.allclose(rotations @ rotations.swapaxes(1, 2), np.eye(3), atol=1e-5)
    return trajectory


def add_noise(frames: Iterable[GreyImage], sigma: float = 2) -> Iterator[GreyImage]:
    rng = np.random.default_rng(0)
    return ((frame + rng.normal(0, sigma, frame.shape)).clip(0, 255).astype(np.uint8) for frame in frames)


def compute_position_error(trajectory: CameraTrajectory, poses: Poses) -> float:
    """Return the largest distance from the true path `poses`, after scaling both paths to length 1."""
    paths = [pose[:, :3, 3] for pose in (trajectory.cam_c2w, poses)]
    estimated_path, true_path = (path / np.linalg.norm(np.diff(path, axis=0), axis=1).sum() for path in paths)
    return float(np.linalg.norm(estimated_path - true_path, axis=1).max())


@pytest.mark.parametrize(
    ("rotation", "focal"), [((0, 40, 0), 0.8), ((0, -40, 0), 0.55), ((0, 30, 0), 1.3), ((25, 0, 0), 0.7)]
)
def test_pure_rotation_recovers_the_angle_and_the_focal_length(rotation: Sequence[float], focal: float) -> None:
    poses = build_trajectory((20, rotation, ZERO_VECTOR))
    trajectory = estimate_trajectory(add_noise(render_view(pose, focal=focal) for pose in poses))
    assert compute_rotation_errors(trajectory.cam_c2w, poses)[-1] < 1.5
    assert trajectory.focal == pytest.approx(focal, rel=0.06)
    assert not trajectory.cam_c2w[:, :3, 3].any()
    assert trajectory.tracked.all()


@pytest.mark.parametrize("translation", [(0, 0, 2), (0, 0, -2), (1.5, 0, 0), (-1.5, 0, 0), (1, 0, 1)])
def test_pure_translation_recovers_the_direction_without_rotation(translation: Sequence[float]) -> None:
    poses = build_trajectory((24, ZERO_VECTOR, translation))
    trajectory = estimate_trajectory(add_noise(render_view(pose) for pose in poses))
    assert compute_rotation_errors(trajectory.cam_c2w, poses).max() < 0.6
    assert compute_position_error(trajectory, poses) < 0.04


def test_orbit_is_distinguished_from_pure_rotation() -> None:
    poses = build_trajectory((30, (0, -25, 0), (2.5, 0, 0)))
    trajectory = estimate_trajectory(add_noise(render_view(pose) for pose in poses))
    assert compute_rotation_errors(trajectory.cam_c2w, poses).max() < 2
    assert compute_position_error(trajectory, poses) < 0.04


def test_scale_is_stable_while_the_scene_depth_falls_to_a_third() -> None:
    poses = build_trajectory((80, ZERO_VECTOR, (0, 0, 7)))
    speeds = np.diff(estimate_trajectory(render_view(pose) for pose in poses).cam_c2w[:, 2, 3])
    assert speeds.max() / speeds.min() < 1.15


def test_scale_is_stable_across_a_pause_and_a_rotation() -> None:
    poses = build_trajectory(
        (20, ZERO_VECTOR, (0, 0, 2)),
        (15, ZERO_VECTOR, ZERO_VECTOR),
        (15, (0, 25, 0), ZERO_VECTOR),
        (20, ZERO_VECTOR, (-1.5, 0, 0)),
    )
    trajectory = estimate_trajectory(add_noise(render_view(pose) for pose in poses), fps=12)
    assert compute_rotation_errors(trajectory.cam_c2w, poses).max() < 1.5
    assert compute_position_error(trajectory, poses) < 0.08


def test_scale_is_normalised_to_a_nearest_surface_depth_of_half_a_unit() -> None:
    nearest_depth = 1.5 * 0.8 * 384 / 100  # The depth of the floor near the bottom of the frame.
    trajectory = estimate_trajectory(render_view(pose) for pose in build_trajectory((24, ZERO_VECTOR, (0, 0, 2))))
    assert trajectory.cam_c2w[-1, 2, 3] == pytest.approx(2 * 0.5 / nearest_depth, rel=0.15)


def test_noise_adds_less_than_one_degree_of_cumulative_rotation() -> None:
    poses = estimate_trajectory(
        add_noise((render_view(pose) for pose in build_trajectory((36, ZERO_VECTOR, (0, 0, 2)))), sigma=6)
    ).cam_c2w
    assert compute_rotation_errors(poses[1:], poses[:-1]).sum() < 1


def test_static_camera_has_the_identity_pose_despite_noise_and_a_moving_ball() -> None:
    trajectory = estimate_trajectory(
        add_noise((render_view(np.eye(4), spheres=[(x, 0.3, 4, 1.1)]) for x in np.linspace(-1, 1, 30)), sigma=4)
    )
    assert (trajectory.cam_c2w == np.eye(4)).all()
    assert trajectory.tracked.all()


def test_pan_that_follows_a_moving_ball_has_no_translation() -> None:
    poses = build_trajectory((24, (0, 30, 0), ZERO_VECTOR))
    trajectory = estimate_trajectory(
        render_view(pose, spheres=[(index / 12, 0.5, 4, 1)]) for index, pose in enumerate(poses)
    )
    assert compute_rotation_errors(trajectory.cam_c2w, poses).max() < 1
    assert not trajectory.cam_c2w[:, :3, 3].any()


def test_translation_is_recovered_when_an_object_moves_with_the_camera() -> None:
    poses = build_trajectory((24, ZERO_VECTOR, (0, 0, 2)))
    trajectory = estimate_trajectory(render_view(pose, spheres=[(0, 0.6, pose[2, 3] + 3, 0.8)]) for pose in poses)
    assert compute_rotation_errors(trajectory.cam_c2w, poses).max() < 0.6
    assert compute_position_error(trajectory, poses) < 0.04


@pytest.mark.parametrize(("fps", "degrees"), [(8, 96), (60, 30)])
def test_rotation_is_recovered_at_low_and_high_frame_rates(fps: int, degrees: float) -> None:
    poses = build_trajectory((fps, (0, degrees, 0), ZERO_VECTOR))
    trajectory = estimate_trajectory((render_view(pose) for pose in poses), fps)
    assert compute_rotation_errors(trajectory.cam_c2w, poses).max() < 1.5
    assert trajectory.tracked.all()


@pytest.mark.parametrize(("size", "scale"), [((192, 108), 1), ((217, 385), 1), ((384, 216), 10)])
def test_rotation_is_recovered_from_small_portrait_and_4k_frames(size: tuple[int, int], scale: int) -> None:
    poses, focal = build_trajectory((8, (0, 12, 0), ZERO_VECTOR)), 0.8 * max(size) / size[0]
    trajectory = estimate_trajectory(
        np.asarray(cv2.resize(render_view(pose, size, focal), None, fx=scale, fy=scale)) for pose in poses
    )
    assert compute_rotation_errors(trajectory.cam_c2w, poses).max() < 1
    assert trajectory.focal == pytest.approx(focal, rel=0.08)


@pytest.mark.parametrize("shape", [(16, 16), (16, 4000), (4000, 16), (216, 384)])
def test_pure_noise_of_any_shape_gives_valid_poses(shape: tuple[int, int]) -> None:
    estimate_trajectory(np.random.default_rng(0).integers(0, 256, (6, *shape), np.uint8))


@pytest.mark.parametrize("sigma", [0, 2, 10])
def test_untextured_video_has_untracked_identity_poses(sigma: float) -> None:
    trajectory = estimate_trajectory(add_noise([BLANK_FRAME] * 6, sigma))
    assert (trajectory.cam_c2w == np.eye(4)).all()
    assert not trajectory.tracked.any()


def test_blank_frames_repeat_the_last_pose_and_tracking_resumes() -> None:
    frames = [render_view(pose) for pose in build_trajectory((20, (0, 20, 0), ZERO_VECTOR))]
    trajectory = estimate_trajectory([BLANK_FRAME, *frames[:11], BLANK_FRAME, BLANK_FRAME, *frames[10:]])
    assert np.flatnonzero(~trajectory.tracked).tolist() == [0, 1, 12, 13, 14]
    assert (trajectory.cam_c2w[12:15] == trajectory.cam_c2w[11]).all()
    assert compute_rotation_errors(trajectory.cam_c2w[-1:], build_trajectory((1, (0, 20, 0), ZERO_VECTOR))[-1:]) < 1


def test_frame_after_a_cut_repeats_the_last_pose() -> None:
    poses = build_trajectory((8, ZERO_VECTOR, (0, 0, 1)))
    trajectory = estimate_trajectory(render_view(pose, seed=seed) for seed in (0, 1) for pose in poses)
    assert np.flatnonzero(~trajectory.tracked).tolist() == [9]
    assert (trajectory.cam_c2w[9] == trajectory.cam_c2w[8]).all()
    assert trajectory.cam_c2w[-1, 2, 3] == pytest.approx(2 * trajectory.cam_c2w[8, 2, 3], rel=0.15)


@pytest.mark.parametrize("frame_count", [0, 1, 2])
def test_videos_of_at_most_two_frames_give_correct_poses(frame_count: int) -> None:
    poses = build_trajectory((1, (0, 2, 0), ZERO_VECTOR))[:frame_count]
    trajectory = estimate_trajectory(render_view(pose) for pose in poses)
    assert trajectory.tracked.all()
    assert np.allclose(trajectory.cam_c2w, poses, atol=0.003)


@pytest.mark.parametrize("fps", [0, -1, np.nan, np.inf])
def test_non_positive_or_non_finite_fps_is_rejected(fps: float) -> None:
    with pytest.raises(ValueError, match="fps"):
        VisualOdometry(fps)


def test_poses_do_not_depend_on_earlier_runs_or_the_opencv_seed() -> None:
    frames = [
        render_view(pose) for pose in build_trajectory((6, (0, 5, 0), (0.3, 0, 0.5)), (2, (0, 30, 0), ZERO_VECTOR))
    ]
    first = estimate_trajectory(frames)
    cv2.setRNGSeed(7)
    estimate_trajectory(frames[::-1])
    assert (estimate_trajectory(frames).cam_c2w == first.cam_c2w).all()


@pytest.mark.long
def test_odometry_state_grows_only_by_the_size_of_the_poses() -> None:
    frames = [render_view(pose) for pose in build_trajectory((5, ZERO_VECTOR, (0.5, 0, 0)))]
    odometry, sizes = VisualOdometry(2), []
    for _ in range(8):
        for frame in frames[:-1] + frames[:0:-1]:
            odometry.add_frame(frame)
        sizes.append(len(pickle.dumps(odometry)))
    assert sizes[-1] - sizes[3] < 40 * 500  # The tracks of a single frame take 7 kB.


def read_reference_frames(case: str) -> Iterator[GreyImage]:
    (path,) = REFERENCE_DIRECTORY.glob(f"generation/outputs/*/*/*/*_{case}_*/output.mp4")
    with av.open(path) as container:
        yield from (np.asarray(frame.to_ndarray(format="gray"), np.uint8) for frame in container.decode(video=0))


@needs_reference
@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("case", ["exploratory", pytest.param("drift", marks=pytest.mark.long)])
@pytest.mark.long
def test_generated_videos_agree_with_megasam(case: str, mirrored: bool) -> None:
    trajectory = estimate_trajectory(frame[:, ::-1] if mirrored else frame for frame in read_reference_frames(case))
    (path,) = REFERENCE_DIRECTORY.glob(f"metric_cache/skills/viewpoint_trajectory/*/*/*_{case}_*.pose.npz")
    poses = np.load(path)["cam_c2w"].astype(np.float64)
    poses = np.linalg.inv(poses[0]) @ poses
    if mirrored:
        poses = MIRROR_MATRIX @ poses @ MIRROR_MATRIX
    assert trajectory.tracked.all()
    assert compute_rotation_errors(trajectory.cam_c2w, poses).mean() < 3
    assert compute_position_error(trajectory, poses) < 0.05
    assert np.linalg.norm(trajectory.cam_c2w[-1, :3, 3]) == pytest.approx(np.linalg.norm(poses[-1, :3, 3]), rel=0.3)


@needs_reference
@pytest.mark.parametrize("case", ["intentional", "physical"])
def test_generated_videos_with_a_fixed_camera_have_identity_poses(case: str) -> None:
    assert np.allclose(estimate_trajectory(read_reference_frames(case)).cam_c2w, np.eye(4), atol=0.005)
