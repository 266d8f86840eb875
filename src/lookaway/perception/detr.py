"""Tracks objects by associating DETR detections with DINOv2 features (the `models` extra)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from lookaway.perception.boxes import Boxes, FloatArray, compute_area, compute_intersection_area, compute_iou
from lookaway.perception.dinov2 import IMAGENET_STATISTICS, compute_class_tokens
from lookaway.perception.inference import load_pretrained, normalise_images, to_channels_first
from lookaway.perception.measurement import Measurement, Meter, clamp_slots
from lookaway.perception.pixels import compute_scaled_size
from lookaway.perception.runtime import cache_model
from lookaway.perception.track_association import CandidateDetection, TrackAssociator
from lookaway.perception.tracks import Tracks
from lookaway.video import Frame, Pixels, Span
from lookaway.weights import Weights

DETR = "facebook/detr-resnet-50"
COCO_CLASSES_BY_LABEL: Mapping[str, tuple[str, ...]] = {
    **{label: (label,) for label in ("person", "dog", "cat", "horse", "bird", "bench", "chair", "boat", "cup")},
    **dict.fromkeys(("vehicle", "car"), ("car", "truck", "bus")),
    "ball": ("sports ball", "frisbee"),
    "duck": ("bird",),
    "table": ("dining table",),
    "animal": ("dog", "cat", "horse", "bird", "sheep", "cow", "bear", "zebra", "elephant", "giraffe"),
}
"""The COCO class names of each label that can be detected."""

_LONG_SIDE, _CROP_SIZE = 864, (56, 112)
_CONFIDENT_SCORE, _MIN_SCORE = 0.85, 0.5
_MAX_DETECTION_COUNT = 40


@cache_model
def _load_detector(weights: Weights) -> Any:
    return load_pretrained("DetrForObjectDetection", weights, "float32")


@dataclass(frozen=True)
class DetectedTracks(Measurement[Tracks]):
    """Tracks of the objects with `labels`, in the frames at `slots`, or in every frame if `slots` is None."""

    cache_name = "DetectedTracks"
    method = "DETR detections, linked by place and DINOv2 features"
    detector: Weights
    embedder: Weights
    labels: tuple[str, ...]
    slots: tuple[int, ...] | None = None

    def meter(self, span: Span) -> Meter[Tracks]:
        tracks, associator = Tracks(frames={}), TrackAssociator()
        for slot in clamp_slots(span, self.slots):
            frame = yield span.frames[slot]
            tracks.frames[slot] = associator.assign_tracks(
                slot / span.fps, self._detect_objects(frame) if self.labels else []
            )
        return tracks

    def _detect_objects(self, frame: Frame) -> list[CandidateDetection]:
        import torch

        height, width = frame.rgb.shape[:2]
        model = _load_detector(self.detector)
        image = frame.get_resized_pixels(compute_scaled_size(width, height, _LONG_SIDE))
        with torch.inference_mode():
            output = model(normalise_images(to_channels_first(image[None], self.detector), *IMAGENET_STATISTICS))
            probabilities = output.logits[0].softmax(-1).cpu().numpy()
            x, y, box_width, box_height = output.pred_boxes[0].cpu().numpy().T
            boxes = np.clip(
                np.stack([x - box_width / 2, y - box_height / 2, x + box_width / 2, y + box_height / 2], -1), 0, 1
            ) * ((width, height) * 2)
            class_ids = {name: class_id for class_id, name in model.config.id2label.items()}
            scores = np.stack(
                [
                    probabilities[:, [class_ids[name] for name in COCO_CLASSES_BY_LABEL[label]]].sum(1)
                    for label in self.labels
                ],
                -1,
            )
            if not (selected_rows := _suppress_duplicates(boxes, scores)):
                return []
            crops = np.stack([_crop_box(frame.rgb, boxes[row]) for row in selected_rows])
            features = compute_class_tokens(self.embedder, crops)
        return [
            CandidateDetection(
                self.labels[scores[row].argmax()],
                boxes[row],
                _build_appearance_vector(feature, crop),
                scores[row].max() >= _CONFIDENT_SCORE,
            )
            for row, feature, crop in zip(selected_rows, features, crops, strict=True)
        ]


def _suppress_duplicates(boxes: Boxes, scores: FloatArray) -> list[int]:
    """Return the rows that remain after non-maximum suppression, in descending order of score."""
    selected_rows: list[int] = []
    for row in np.argsort(-scores.max(1), kind="stable").tolist():
        same_label_boxes = boxes[
            [other_row for other_row in selected_rows if scores[other_row].argmax() == scores[row].argmax()]
        ]
        is_duplicate = (compute_iou(same_label_boxes, boxes[row]) > 0.6) | (
            compute_intersection_area(same_label_boxes, boxes[row]) > 0.9 * compute_area(boxes[row])
        ) & (scores[row].max() < _CONFIDENT_SCORE)
        if scores[row].max() >= _MIN_SCORE and (boxes[row, 2:] - boxes[row, :2]).min() >= 2 and not is_duplicate.any():
            selected_rows.append(row)
    return selected_rows[:_MAX_DETECTION_COUNT]


def _crop_box(rgb: Pixels, box: Boxes) -> Pixels:
    x0, y0, x1, y1 = box.round().astype(int)
    return np.asarray(cv2.resize(rgb[y0:y1, x0:x1], _CROP_SIZE, interpolation=cv2.INTER_AREA))


def _build_appearance_vector(feature: Any, crop: Pixels) -> FloatArray:
    """Return a unit vector that gives equal weight to the DINOv2 `feature` and to colour histograms of `crop`.

    DINOv2 is insensitive to the colour of clothes, so the histograms cover the upper and the lower body.
    """
    central_region = crop[crop.shape[0] // 8 : -crop.shape[0] // 8, crop.shape[1] // 4 : -crop.shape[1] // 4]
    histograms = [
        cv2.calcHist([half], [0, 1, 2], None, [5] * 3, [0, 256] * 3).ravel()
        for half in np.array_split(central_region, 2)
    ]
    colour_features = np.sqrt(np.concatenate(histograms) / np.sum(histograms))
    return np.asarray(np.concatenate([feature, colour_features]) / np.sqrt(2))
