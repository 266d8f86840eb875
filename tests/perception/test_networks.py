"""Compares each back end's real loading and inference code with the computation of its upstream implementation."""

import asyncio
import os
import sys
import types
import typing
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from pydantic import BaseModel
from support import tiny_networks

from lookaway import LookawayError
from lookaway.files import hash_file
from lookaway.judges import CallBudget, Image, JudgeClient, JudgeSpec, Question, open_judge
from lookaway.perception import amt, clip_model, hpsv3, inference, model_registry, musiq, raft, sam2, sam3
from lookaway.perception.measurement import MeasurementFailure, SegmentMeasurement, run_measurements
from lookaway.perception.plausibility import Plausibility
from lookaway.perception.runtime import cache_model
from lookaway.perception.torchscript import read_torchscript_tensors
from lookaway.video import Clip, open_video, read_frames, write_video
from lookaway.weights import Weights, disable_hub_kernels, fetch_weights, load_strict

pytestmark = pytest.mark.models


@pytest.fixture(scope="module")
def create_weights(tmp_path_factory):
    root = tmp_path_factory.mktemp("weights")
    return lambda network: tiny_networks.create_weights(root, network)


def write_panning_video(directory, frame_count, size=(250, 140), fps=2):
    """Write a video of a panning texture, and return its path and its decoded frames."""
    texture = cv2.resize(np.random.default_rng(0).integers(0, 256, (40, 70, 3), np.uint8), (size[0] + 200, size[1]))
    write_video(
        path := directory / f"{frame_count}.mp4",
        [texture[:, 5 * index : 5 * index + size[0]].copy() for index in range(frame_count)],
        fps,
    )
    return path, read_frames(path, np.arange(frame_count) / fps)


def measure_video(path, *measurements):
    readings = run_measurements(open_video(Clip(path)), measurements)
    assert not any(isinstance(reading, MeasurementFailure) for reading in readings), readings
    return readings


@pytest.fixture
def import_vbench(monkeypatch):
    """Return an importer of VBench's modules, with empty stubs for the libraries that only its file reading uses."""
    for name, attribute in {
        "decord": "VideoReader cpu",
        "clip": "",
        "omegaconf": "OmegaConf",
        "imageio": "imread imwrite",
    }.items():
        monkeypatch.setitem(sys.modules, name, stub := types.ModuleType(name))
        vars(stub).update(dict.fromkeys(attribute.split()))
    return amt.import_vbench_module


def test_clip_agrees_with_transformers_preprocessing_and_embeds_each_frame_once(create_weights, tmp_path, monkeypatch):
    import open_clip
    import PIL.Image
    import torch

    clip_weights, (path, frames) = (
        create_weights(model_registry.CLIP_B32),
        write_panning_video(tmp_path, 40, (333, 250)),
    )
    model, batch_sizes = clip_model._load_model(clip_weights), []
    preprocess = open_clip.image_transform(224, is_train=False)
    with torch.inference_mode():
        expected = model.encode_image(
            torch.stack([preprocess(PIL.Image.fromarray(frame)) for frame in frames]), True
        ).numpy()
        text = model.encode_text(open_clip.tokenize(["a street"]), True)[0].numpy()
    hook = model.visual.register_forward_hook(lambda _, inputs, __: batch_sizes.append(len(inputs[0])))
    background_consistency = clip_model.BackgroundConsistency(clip_weights)
    full_video, second_half, text_similarity = measure_video(
        path,
        background_consistency,
        SegmentMeasurement(background_consistency, 1, 2),
        clip_model.TextSimilarity(clip_weights, "a street", (3, 99)),
    )
    hook.remove()

    assert batch_sizes == [2, 8, 8, 8, 8, 6]
    similarities = [
        (expected[index] @ expected[index - 1] + expected[index] @ expected[0]) / 2 for index in range(1, 40)
    ]
    assert full_video.consistency == pytest.approx(np.mean(similarities), abs=1e-6) and full_video.consistency < 0.9999
    embedding_sum = expected[20:].sum(axis=0)
    assert second_half.mean_embedding == pytest.approx(embedding_sum / np.linalg.norm(embedding_sum), abs=1e-5)
    assert text_similarity.value == pytest.approx((expected[[3, 39]] @ text).mean(), abs=1e-6)


def test_aesthetic_and_imaging_match_vbench(create_weights, tmp_path, import_vbench, monkeypatch):
    import torch

    path, frames = write_panning_video(tmp_path, 3, (640, 360), fps=24)
    clip_weights, head, musiq_weights = map(
        create_weights, (model_registry.CLIP_L14, model_registry.AESTHETIC_HEAD, model_registry.MUSIQ_SPAQ)
    )
    aesthetic, imaging = measure_video(
        path, clip_model.AestheticQuality(clip_weights, head), musiq.ImagingQuality(musiq_weights)
    )

    for name in ("aesthetic_quality", "imaging_quality"):
        monkeypatch.setattr(import_vbench(name), "load_video", lambda _: torch.Tensor(frames).permute(0, 3, 1, 2))
    linear = import_vbench("aesthetic_quality").get_aesthetic_model(str(head.path.parent))
    with torch.no_grad():
        upstream, _ = import_vbench("aesthetic_quality").laion_aesthetic(
            linear, clip_model._load_model(clip_weights), [path], "cpu"
        )
        assert aesthetic.value == pytest.approx(upstream, abs=1e-6)
        upstream, _ = import_vbench("imaging_quality").technical_quality(
            musiq._load_model(musiq_weights), [path], "cpu"
        )
        assert imaging.value == pytest.approx(100 * upstream, abs=1e-4)


def test_smoothness_matches_vbench(create_weights, tmp_path, import_vbench):
    (path, _), amt_weights = write_panning_video(tmp_path, 6), create_weights(model_registry.AMT)
    upstream = object.__new__(import_vbench("motion_smoothness").MotionSmoothness)
    upstream.device, upstream.niters, upstream.model = "cpu", 1, amt._load_model(amt_weights)
    upstream.initialization()
    (actual,) = measure_video(path, amt.Smoothness(amt_weights))
    assert actual.value == pytest.approx(upstream.motion_score(str(path)), abs=1e-5) and actual.frames_used == 5
    (failure,) = run_measurements(open_video(Clip(write_panning_video(tmp_path, 2)[0])), [amt.Smoothness(amt_weights)])
    assert "requires at least 3 sampled frames, got 2" in failure.reason


@pytest.mark.filterwarnings("ignore")
def test_torchvision_raft_matches_the_original_network(create_weights, tmp_path, monkeypatch):
    import torch

    raft_weights, (path, frames) = (
        create_weights(model_registry.RAFT),
        write_panning_video(tmp_path, 9, (164, 130), fps=8),
    )
    upstream = tiny_networks.build_original_raft()
    upstream.load_state_dict(inference.load_checkpoint(raft_weights))
    pair = torch.from_numpy(frames[:2]).permute(0, 3, 1, 2).float()
    padder = amt.import_vbench_module("third_party.RAFT.core.utils_core.utils").InputPadder(pair.shape)
    with torch.inference_mode():
        flow = upstream(*padder.pad(pair[:1], pair[1:]), iters=20, test_mode=True)[1][0]
        actual, (speed,) = (
            raft.compute_flows(raft_weights, frames[None, :2])[0],
            raft._compute_speeds(raft_weights, frames[None, :2]),
        )
    assert actual == pytest.approx(padder.unpad(flow).permute(1, 2, 0).numpy(), abs=1e-2) and np.abs(actual).max() > 1
    top_magnitude_mean = flow.norm(dim=0).flatten().topk(flow[0].numel() // 20).values.mean().item()
    assert speed == pytest.approx(top_magnitude_mean / (6 * 130 / 256), rel=1e-4)

    monkeypatch.setattr(raft, "_ITERATION_COUNT", 1)  # One iteration gives small flows, which are consistent.
    monkeypatch.setattr("lookaway.perception.warp._FRAME_SIZE", (160, 128))
    dynamic_degree, warp = measure_video(path, raft.RaftDynamic(raft_weights), raft.RaftWarpError(raft_weights))
    assert (dynamic_degree.value, dynamic_degree.needed_pairs, dynamic_degree.examined_pairs) == (0, 2, 7)
    assert warp.value > 0 and warp.pairs_used == 8


def test_hpsv3_reward_is_independent_of_the_batch(create_weights, tmp_path):
    preference = hpsv3.HumanPreference(create_weights(model_registry.HPSV3), create_weights(model_registry.HPSV3_BASE))
    path, _ = write_panning_video(tmp_path, 2)
    (both_frames,), (first,), (second,) = (
        measure_video(path, measurement)
        for measurement in (preference, SegmentMeasurement(preference, 0, 2), SegmentMeasurement(preference, 1, 2))
    )
    assert first.value != second.value and both_frames.value == pytest.approx(
        (first.value + second.value) / 2, abs=1e-3
    )
    assert "Textual prompt - \n" in hpsv3._read_prompt() and hpsv3._read_prompt().count("<|Reward|>") == 1


def test_plausibility_matches_the_result_with_the_transformers_video_reader(create_weights, tmp_path):
    import torch
    from transformers.video_utils import load_video

    from lookaway.perception import plausibility

    reward_weights, (path, _) = create_weights(model_registry.PLAUSIBILITY), write_panning_video(tmp_path, 37, fps=12)
    (actual,) = measure_video(path, Plausibility(reward_weights, "How real?"))
    processor, model = plausibility._load_model(reward_weights)
    video, metadata = load_video(str(path), backend="pyav")
    message = {"role": "user", "content": [{"type": "video", "video": video}, {"type": "text", "text": "How real?"}]}
    settings = {"tokenize": True, "add_generation_prompt": True, "return_dict": True, "return_tensors": "pt"}
    inputs = processor.apply_chat_template([message], processor_kwargs={"video_metadata": [metadata]}, **settings)
    output = model.generate(**inputs, max_new_tokens=1, output_logits=True, return_dict_in_generate=True)
    probabilities = output.logits[0][0, [51041, 15216, 60795, 84103, 17082]].softmax(0)
    assert actual.value == pytest.approx(float(probabilities @ torch.tensor([5.0, 4, 3, 2, 1])), abs=1e-4)
    assert actual.frames_used == 6


def test_sam3_boxes_match_a_session_on_the_whole_video(create_weights, tmp_path):
    import torch

    model, (path, frames) = create_weights(model_registry.SAM3), write_panning_video(tmp_path, 3)
    (tracks,) = measure_video(path, sam3.PhraseTracks(model, (("crate", "wooden crate"), ("person", "person"))))
    processor, network = sam3._load_model(model)
    session = processor.add_text_prompt(processor.init_video_session(list(frames)), ["wooden crate", "person"])
    with torch.inference_mode():
        for output in network.propagate_in_video_iterator(session):
            result = processor.postprocess_outputs(session, output)
            expected = {}
            for object_id, mask in zip(result["object_ids"].tolist(), result["masks"].numpy(), strict=True):
                x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
                expected |= {object_id + 1: (x, y, x + width, y + height)} if mask.sum() >= 4 else {}
            assert {detection.track_id: detection.box for detection in tracks.frames[output.frame_idx]} == expected
    assert {detection.label for detection in tracks.frames[0]} == {"crate", "person"}


def test_sam2_tracks_objects_from_seed_boxes_with_real_weights(tmp_path):
    frames = np.full((3, 180, 320, 3), 110, np.uint8)
    for index, frame in enumerate(frames):
        cv2.rectangle(frame, (30 + 20 * index, 40), (79 + 20 * index, 119), (220, 30, 30), -1)
        cv2.circle(frame, (260, 60 + 15 * index), 25, (30, 60, 230), -1)
    write_video(path := tmp_path / "shapes.mp4", frames, 8)
    seeds = (
        sam2.TrackSeed(7, "crate", 0, (30, 40, 80, 120)),
        sam2.TrackSeed(8, "ball", 1, (235, 50, 286, 101), true=False),
    )
    (tracks,) = measure_video(path, sam2.BoxTracks(fetch_weights("facebook/sam2.1-hiera-tiny", "sam2_video"), seeds))
    assert tracks.seeded == [7] and [len(tracks.frames[slot]) for slot in range(3)] == [1, 2, 2]
    crate, ball = tracks.frames[2]
    assert crate.box == pytest.approx((70, 40, 120, 120), abs=2) and ball.box == pytest.approx(
        (235, 65, 286, 116), abs=2
    )


def test_gpu_precision_and_padded_batches_match_cpu_results(create_weights, tmp_path):
    """PyTorch runs `cpu:0` on the CPU, while lookaway treats every device other than `cpu` as a GPU."""
    import torch

    path, _ = write_panning_video(tmp_path, 3)
    full_precision = (
        clip_model.BackgroundConsistency(create_weights(model_registry.CLIP_B32)),
        amt.Smoothness(create_weights(model_registry.AMT)),
    )
    half_precision = [
        replace(measurement, weights=replace(measurement.weights, device="cpu:0")) for measurement in full_precision
    ]
    tracks = sam3.PhraseTracks(
        replace(create_weights(model_registry.SAM3), device="cpu:0"), (("crate", "crate"),), (0, 1)
    )
    embedding, smoothness, half_precision_embedding, batched_smoothness, tracked = measure_video(
        path, *full_precision, *half_precision, tracks
    )
    assert clip_model._load_model(half_precision[0].weights).visual.conv1.weight.dtype == torch.float16
    assert half_precision_embedding.mean_embedding == pytest.approx(embedding.mean_embedding, abs=1e-3)
    assert batched_smoothness.value == pytest.approx(smoothness.value, abs=1e-5) and tracked.frames[0]


class MovementAnswer(BaseModel):
    moved: bool


def test_qwen_judge_gives_the_same_answer_after_unloading(tmp_path):
    image = Image(cv2.imencode(".jpg", np.zeros((64, 64, 3), np.uint8))[1].tobytes())
    judge = open_judge(JudgeSpec(f"local:{tiny_networks.save_qwen_judge(tmp_path)}"))

    def ask_judge():
        return asyncio.run(
            JudgeClient(judge, CallBudget(), 1).ask(Question("", (image, "Did it move?"), MovementAnswer))
        )[0]

    first = ask_judge()
    judge.unload_model()
    assert judge._model is None and ask_judge() == first


def test_checkpoint_of_another_network_fails_with_its_path(create_weights, tmp_path):
    mismatched_weights = Weights("RAFT Things", create_weights(model_registry.AMT).path, "wrong")
    (failure,) = run_measurements(
        open_video(Clip(write_panning_video(tmp_path, 3, fps=8)[0])), [raft.RaftDynamic(mismatched_weights)]
    )
    assert "amt-s.pth does not load as RAFT Things" in failure.reason


def test_checkpoint_with_pickled_objects_loads_only_with_the_trusted_hash(create_weights, tmp_path, monkeypatch):
    import torch

    content = {"state_dict": inference.load_checkpoint(create_weights(model_registry.AMT)), "optim": typing.OrderedDict}
    torch.save(content, path := tmp_path / "amt-s.pth")
    with pytest.raises(LookawayError, match="does not load as AMT-S"):
        amt._load_model(Weights("AMT-S", path, "untrusted"))
    monkeypatch.setattr(amt, "AMT", replace(model_registry.AMT, sha256=hash_file(path)))
    assert amt._load_model(Weights("AMT-S", path, "trusted")).state_dict().keys() == content["state_dict"].keys()


def test_clip_layer_norms_stay_in_single_precision_on_a_gpu(create_weights, monkeypatch):
    import torch

    monkeypatch.setattr(Weights, "on_gpu", True)
    model = clip_model._load_model(replace(create_weights(model_registry.CLIP_B32), sha256="in half precision"))
    assert model.visual.conv1.weight.dtype == torch.float16
    assert {module.weight.dtype for module in model.modules() if isinstance(module, torch.nn.LayerNorm)} == {
        torch.float32
    }


def test_torchscript_reader_returns_the_tensors_of_an_archive_saved_by_pytorch():
    """PyTorch 2.13 traced and saved the sample. Its `projection` is a transposed view at an offset in its storage."""
    import torch

    tensors = read_torchscript_tensors(Path(__file__).with_name("torchscript-sample.pt"))
    assert {name: (tensor.dtype, tensor.tolist()) for name, tensor in tensors.items()} == {
        "projection": (torch.float16, [[2, 4], [3, 5]]),
        "input_resolution": (torch.int64, 224),
        "blocks.0.weight": (torch.float32, [[1, 2], [3, 4]]),
    }


def test_clip_rejects_a_checkpoint_of_another_format(create_weights):
    with pytest.raises(LookawayError, match="does not load as CLIP: it is not a TorchScript archive"):
        clip_model._load_model(Weights("CLIP", create_weights(model_registry.AMT).path, "not torchscript"))


def test_models_load_without_hub_kernels_whichever_library_loads_them(tmp_path, monkeypatch):
    import transformers

    monkeypatch.setenv("USE_HUB_KERNELS", "YES")
    directory, model_class = tiny_networks.save_qwen_judge(tmp_path), transformers.AutoModelForImageTextToText
    assert model_class.from_pretrained(directory).use_kernels, "transformers no longer enables them by default"
    judge = open_judge(JudgeSpec(f"local:{directory}"))
    asyncio.run(judge.check())
    load_in_other_library = cache_model(lambda weights: model_class.from_pretrained(weights.path))
    with disable_hub_kernels():
        directly_loaded_model = model_class.from_pretrained(directory)
    models = (
        judge._model,
        directly_loaded_model,
        load_strict("AutoModelForImageTextToText", directory),
        load_in_other_library(Weights("Qwen", directory, "kernels")),
    )
    assert not any(model.use_kernels for model in models) and os.environ["USE_HUB_KERNELS"] == "YES"
