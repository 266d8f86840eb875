"""PROWBench runs with pretrained trackers, and with tiny versions of a local judge and of the official networks."""

import numpy as np
import pytest
from support import official, tiny_networks
from support.hub import serve_hub
from support.reference import REFERENCE_DIRECTORY, needs_reference
from support.small_models import link_half_resolution_sam2
from support.worlds import get_raw_scores, render_dataset, simulate_episode

import lookaway
from lookaway.perception import model_registry
from lookaway.perception.detr import DETR, DetectedTracks
from lookaway.perception.dinov2 import DINOV2
from lookaway.perception.measurement import run_measurements
from lookaway.scenes import Script, actions, cameras, layouts, person
from lookaway.suites.prowbench.metric_definitions import BENCHMARK
from lookaway.video import Clip, open_video
from lookaway.weights import fetch_weights

pytestmark = pytest.mark.models


def stage_position_swap(scene):
    """Stage two people who swap positions while the camera looks away."""
    for entity_id, side, depth in (("player", -1, 0), ("other", 1, -0.8)):
        walker = person(scene, (side, depth), 180, id=entity_id)
        walker.wait(0.7)
        actions.walk(walker, (-side, depth), seconds=1)
        actions.turn(walker, side * -90, 0.2)
    scene.cameras["look-away"] = cameras.LookAway(cameras.Static(angle=180), 0.16, 0.87, pan_seconds=0.1)


def stage_pair(scene):
    for entity_id, offset in (("player", -0.6), ("other", 0.6)):
        walker = person(scene, (offset, 0), id=entity_id)
        actions.walk(walker, (offset, -1), seconds=scene.frame_count / scene.fps)
        scene.cameras[f"follow-{entity_id}"] = cameras.Follow(entity_id, distance=3)
    scene.actors.append(scene.objects["player"])


@pytest.fixture(scope="module")
def two_view_dataset(tmp_path_factory):
    record = simulate_episode(Script(stage_pair), layouts.park, seconds=1, fps=3, size=(640, 360))
    return render_dataset(tmp_path_factory.mktemp("pair"), record, also="shaded")


def score_shaded_render(tasks, output_directory, **options):
    options |= {"videos": tasks / "episodes", "representation": "shaded", "workers": 1}
    scorecard = lookaway.run("prowbench", tasks=tasks, out=output_directory, **options)
    assert scorecard.ok, scorecard.run.problems
    return scorecard


def test_default_tracker_detects_rendered_people_and_reidentifies_them_after_an_absence(tmp_path):
    record = simulate_episode(Script(stage_position_swap), layouts.desert, seconds=2.5, fps=8, size=(640, 360))
    scorecard = score_shaded_render(render_dataset(tmp_path, record, also="shaded"), tmp_path / "out", only="iou")
    values = get_raw_scores(scorecard)
    assert scorecard.provenance["settings"]["tracker"] == "detr"
    assert values["visible_iou"] > 0.7 and values["same_re_iou"] > 0.7 and values["id_switches"] == 0


@needs_reference
def test_default_tracker_keeps_one_id_for_a_bus_in_a_generated_video():
    (path,) = REFERENCE_DIRECTORY.glob("generation/outputs/*/*/*/*_return_*/output.mp4")
    weights = fetch_weights(DETR, "detr"), fetch_weights(DINOV2, "dinov2")
    (tracks,) = run_measurements(open_video(Clip(path)), [DetectedTracks(*weights, ("person", "vehicle"), (0, 3, 6))])
    detections = [detection for frame_detections in tracks.frames.values() for detection in frame_detections]
    buses = [detection for detection in detections if detection.label == "vehicle" and detection.box[0] > 700]
    assert [bus.track_id for bus in buses] == [1] * 3


def test_local_judge_answers_the_event_timeline_and_appearance_questions(two_view_dataset, tmp_path):
    judge = f"local:{tiny_networks.save_qwen_judge(tmp_path / 'judge')}"
    scorecard = score_shaded_render(
        two_view_dataset, tmp_path / "out", only="isr,lra,compliance", judge=judge, probe=False
    )
    assert (
        scorecard.run.work["answers"] >= 7 and {"isr", "lra", "appearance_coverage"} <= get_raw_scores(scorecard).keys()
    )


def test_official_profile_reports_the_metrics_under_their_published_names(
    two_view_dataset, tmp_path, server, monkeypatch
):
    requirements = model_registry.REQUIREMENTS_BY_SUITE["prowbench"]
    networks = [
        network
        for network in requirements
        if isinstance(network, model_registry.NetworkSpec) and network != model_registry.SAM2
    ]
    weights_root = tiny_networks.save_networks(tmp_path / "weights", *networks)
    poses = np.tile(np.eye(4, dtype="f4"), (3, 1, 1))
    poses[:, 2, 3] = np.arange(3)
    (tmp_path / "vipe/pose").mkdir(parents=True)
    for entity_id in ("player", "other"):
        np.savez(tmp_path / f"vipe/pose/stage-pair__follow-{entity_id}__shaded.npz", data=poses, inds=np.arange(3))
    programs = {
        "vipe": tmp_path / "vipe",
        "met3r": official.create_interpreter(tmp_path / "met3r", official.FAKE_MET3R_MODULES, [("met3r", "1.0")]),
    }
    # No entity reappears within one second, and the flow of a random RAFT fails the consistency check of warp.
    metric_ids = [metric_id for metric_id in BENCHMARK.metric_ids if metric_id not in ("re_iou", "re_state", "warp")]
    (tmp_path / "hub").mkdir()
    with serve_hub(tmp_path / "hub", monkeypatch, tmp_path / "cache"):
        scorecard = score_shaded_render(
            two_view_dataset,
            tmp_path / "out",
            only=metric_ids,
            profile="official",
            weights_root=weights_root,
            allow_unknown_weights=True,
            programs=programs,
            judge=server.build_spec(),
            probe=False,
        )
    leaderboard = scorecard.metrics.leaderboard
    assert set(metric_ids) - {"cerr"} <= leaderboard.keys() and scorecard.run.work["decodes"] == 2
    assert leaderboard["rot"] < 1 and leaderboard["trans"] < 0.4, "ViPE's camera looks along +Z"
    assert any("not known to be the protocol's" in blocker for blocker in scorecard.evaluation.comparability_blockers)


def test_sam2_starts_from_true_boxes_only_with_the_seeded_tracker(two_view_dataset, tmp_path, monkeypatch):
    from safetensors.numpy import load_file, save_file

    def run_tracker(tracker, **options):
        only = "iou,stage-pair/follow-player"
        scorecard = score_shaded_render(two_view_dataset, tmp_path / tracker, tracker=tracker, only=only, **options)
        return get_raw_scores(scorecard), {flag.code for flag in scorecard.evaluation.flags}

    sam2_directory = link_half_resolution_sam2(tmp_path / "weights" / model_registry.SAM2.relative_path)
    monkeypatch.setattr("lookaway.suites.prowbench.backends.SAM2_TINY", str(sam2_directory))
    values, flag_codes = run_tracker("sam2")
    assert values["visible_iou"] > 0.6 and "seeded" not in flag_codes

    weights_root = tiny_networks.save_networks(tmp_path / "weights", model_registry.SAM3)
    tensors = load_file(path := weights_root / model_registry.SAM3.relative_path / "model.safetensors")
    # A large negative bias makes SAM 3 detect nothing.
    biases = {name: tensor - 50 for name, tensor in tensors.items() if "presence_head" in name and tensor.shape == (1,)}
    save_file(tensors | biases, path, {"format": "pt"})
    (tmp_path / "hub").mkdir()
    with serve_hub(tmp_path / "hub", monkeypatch, tmp_path / "cache"):
        values, flag_codes = run_tracker("sam3", weights_root=weights_root, allow_unknown_weights=True)
        assert values["iou"] == 0 and "not_seeded" in flag_codes
        values, flag_codes = run_tracker("sam3-seeded", weights_root=weights_root, allow_unknown_weights=True)
        assert values["iou"] > 0.3 and values["visible_iou"] == 0 and "seeded" in flag_codes
