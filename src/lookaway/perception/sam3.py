"""SAM 3 tracks of every object that matches a given phrase (the `models` extra)."""

from dataclasses import dataclass
from typing import Any

from lookaway.perception.measurement import Measurement, Meter, clamp_slots
from lookaway.perception.runtime import cache_model
from lookaway.perception.sam2 import build_detections, load_tracker, preprocess_frame
from lookaway.perception.tracks import Tracks
from lookaway.video import Span
from lookaway.weights import Weights

_DETECTION_THRESHOLD = 0.2


@cache_model
def _load_model(weights: Weights) -> tuple[Any, Any]:
    from transformers.models.sam3_video import modeling_sam3_video

    # If the `kernels` package is installed, transformers downloads code that prunes and fills masks.
    # PROWBench's environment lacks that package, and tracks must not depend on what else is installed.
    modeling_sam3_video.cv_utils_kernel = False
    processor, model = load_tracker("Sam3", weights)
    model.score_threshold_detection = _DETECTION_THRESHOLD
    return processor, model


@dataclass(frozen=True)
class PhraseTracks(Measurement[Tracks]):
    """Tracks of the objects that match `phrases`, in the frames at `slots`, or in every frame if `slots` is None.

    SAM 3 uses later frames to discard spurious tracks, so all the frames stay in memory, at 6 MB each.
    """

    cache_name = "PhraseTracks"
    method = "SAM 3 from phrases"
    weights: Weights
    phrases: tuple[tuple[str, str], ...]
    """Pairs of a label and its phrase. If several labels have the same phrase, its tracks get the last label."""
    slots: tuple[int, ...] | None = None

    def meter(self, span: Span) -> Meter[Tracks]:
        import torch

        slots, labels_by_phrase = clamp_slots(span, self.slots), {phrase: label for label, phrase in self.phrases}
        tracks = Tracks(frames={slot: [] for slot in slots})
        if not labels_by_phrase or not slots:
            return tracks
        processor, model = _load_model(self.weights)
        session = processor.init_video_session(
            inference_device=model.device, video_storage_device="cpu", dtype=model.dtype
        )
        for slot in slots:
            session.add_new_frame(preprocess_frame(processor, frame := (yield span.frames[slot])))
        session.video_height, session.video_width = frame.rgb.shape[:2]
        with torch.inference_mode():
            processor.add_text_prompt(session, list(labels_by_phrase))
            for output in model.propagate_in_video_iterator(session):
                result = processor.postprocess_outputs(session, output)
                labels_by_object_id = {
                    object_id: labels_by_phrase[phrase]
                    for phrase, object_ids in result["prompt_to_obj_ids"].items()
                    for object_id in object_ids
                }
                tracks.frames[slots[output.frame_idx]] = build_detections(
                    (object_id + 1, labels_by_object_id[object_id], mask)
                    for object_id, mask in zip(result["object_ids"].tolist(), result["masks"], strict=True)
                )
        return tracks
