"""SAM 2.1 tracks that start from given boxes (the `models` extra)."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from lookaway.perception.inference import load_pretrained
from lookaway.perception.measurement import Measurement, Meter, clamp_slots
from lookaway.perception.runtime import cache_model
from lookaway.perception.tracks import Detection, Tracks
from lookaway.video import Frame, Span
from lookaway.weights import Weights

_MIN_PIXEL_COUNT = 4


def load_tracker(architecture: str, weights: Weights) -> tuple[Any, Any]:
    """Return the processor and the video model of `architecture`, which is "Sam2" or "Sam3".

    The model uses bfloat16 only on a GPU, because many CPUs emulate it slowly.
    """
    import transformers

    model = load_pretrained(f"{architecture}VideoModel", weights, "bfloat16" if weights.on_gpu else "float32")
    return getattr(transformers, f"{architecture}VideoProcessor").from_pretrained(weights.path), model


def preprocess_frame(processor: Any, frame: Frame) -> Any:
    """Return `frame` as the input tensor that `processor` produces."""
    return processor.video_processor(videos=[frame.rgb], return_tensors="pt").pixel_values_videos[0]


def build_detections(tracked_masks: Iterable[tuple[int, str | None, Any]]) -> list[Detection]:
    """Return the bounding box of each track id, label and mask in `tracked_masks`, omitting nearly empty masks."""
    detections = []
    for track_id, label, mask in tracked_masks:
        if mask.sum() >= _MIN_PIXEL_COUNT:
            (x0, x1), (y0, y1) = (mask.any(axis).nonzero()[[0, -1], 0].tolist() for axis in (0, 1))
            detections.append(Detection(track_id=track_id, label=label, box=(x0, y0, x1 + 1, y1 + 1)))
    return detections


@cache_model
def _load_model(weights: Weights) -> tuple[Any, Any]:
    return load_tracker("Sam2", weights)


@dataclass(frozen=True)
class TrackSeed:
    """The box at `slot` from which a track starts."""

    track_id: int
    label: str | None
    slot: int
    box: tuple[float, float, float, float]
    true: bool = True
    """Whether the box is ground truth rather than a detection."""


@dataclass(frozen=True)
class BoxTracks(Measurement[Tracks]):
    """Tracks each of `seeds` forwards from its slot, through `slots`, or through every frame if `slots` is None."""

    cache_name = "BoxTracks"
    method = "SAM 2.1 from boxes"
    weights: Weights
    seeds: tuple[TrackSeed, ...]
    slots: tuple[int, ...] | None = None

    def meter(self, span: Span) -> Meter[Tracks]:
        import torch

        seeds_by_slot: dict[int, list[TrackSeed]] = {}
        for seed in self.seeds:
            seeds_by_slot.setdefault(min(seed.slot, len(span.frames) - 1), []).append(seed)
        tracks = Tracks(frames={}, seeded=[seed.track_id for seed in self.seeds if seed.true])
        sessions: list[tuple[Any, list[TrackSeed]]] = []
        for session_frame_index, slot in enumerate(sorted({*clamp_slots(span, self.slots), *seeds_by_slot})):
            tracks.frames[slot] = []
            if not sessions and slot not in seeds_by_slot:
                continue
            frame = yield span.frames[slot]
            with torch.inference_mode():
                if slot in seeds_by_slot:
                    sessions.append(
                        (self._start_session(session_frame_index, frame, seeds_by_slot[slot]), seeds_by_slot[slot])
                    )
                    sessions[-1][0].cache = sessions[0][0].cache  # Encode each frame only once.
                tracks.frames[slot] = self._track_frame(session_frame_index, frame, sessions)
        return tracks

    def _start_session(self, session_frame_index: int, frame: Frame, seeds: list[TrackSeed]) -> Any:
        """Return a new session for the `seeds` of one frame, since a prompt alters the memory of a session's tracks."""
        processor, model = _load_model(self.weights)
        session = processor.init_video_session(inference_device=model.device, dtype=model.dtype)
        processor.add_inputs_to_inference_session(
            session,
            session_frame_index,
            list(range(len(seeds))),
            input_boxes=[[list(seed.box) for seed in seeds]],
            original_size=frame.rgb.shape[:2],
        )
        return session

    def _track_frame(
        self, session_frame_index: int, frame: Frame, sessions: list[tuple[Any, list[TrackSeed]]]
    ) -> list[Detection]:
        processor, model = _load_model(self.weights)
        pixels, detections = preprocess_frame(processor, frame), []
        for session, seeds in sessions:
            logits = model(session, frame_idx=session_frame_index, frame=pixels).pred_masks
            (masks,) = processor.post_process_masks([logits], original_sizes=[list(frame.rgb.shape[:2])])
            detections += build_detections(
                (seed.track_id, seed.label, mask[0]) for seed, mask in zip(seeds, masks, strict=True)
            )
            # The model never reads older outputs, so discarding them bounds the memory use.
            session.processed_frames.clear()
            for outputs in session.output_dict_per_obj.values():
                outputs["non_cond_frame_outputs"].pop(
                    session_frame_index - model.config.max_object_pointers_in_encoder, None
                )
        return detections
