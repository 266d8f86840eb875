"""Select the tracker, pose estimator and quality models of a run: the protocol's, or their portable substitutes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np

from lookaway.errors import LookawayError
from lookaway.perception import detr, met3r, model_registry, sam2, sam3, vipe
from lookaway.perception.colour_tracking import ColourTracks
from lookaway.perception.dinov2 import DINOV2
from lookaway.perception.frame_prefix import FramePrefix
from lookaway.perception.measurement import Derivation, Measurement
from lookaway.perception.odometry.trajectory import NEAR_DEPTH
from lookaway.perception.poses import MaskedPoses, Poses
from lookaway.perception.tracks import Tracks
from lookaway.perception.view_consistency import DepthReprojectionDistance, Viewpoint
from lookaway.runner.resources import ModelResources
from lookaway.suites.prowbench.alignment import Alignment, is_present
from lookaway.suites.prowbench.camera import Trajectory
from lookaway.suites.prowbench.external_outputs import read_vipe_trajectory
from lookaway.suites.prowbench.frame_selection import compute_frame_indices
from lookaway.suites.prowbench.ground_truth import GroundTruth
from lookaway.suites.prowbench.matching import FIRST_SEEDED_TRACK_ID
from lookaway.suites.prowbench.metric_definitions import MEASUREMENTS, EvidenceKind
from lookaway.video import check_image
from lookaway.weights import MODELS_EXTRA, Weights
from lookaway.world.primitives import parse_hex_colour
from lookaway.world.record.visibility import (
    DEPTH_SAMPLES_FILE,
    DEPTH_SIZE,
    DEPTH_UNITS_PER_METRE,
    get_depth_sample_times,
)
from lookaway.world.render.render_modes import assign_identity_colours

Tracker = Literal["detr", "sam2", "colour", "sam3", "sam3-seeded"]
_TRACKER_METHODS = {
    "detr": "DETR and DINOv2",
    "sam2": "SAM 2.1, started from DETR's boxes",
    "colour": "identity colours",
    "sam3": "SAM 3",
    "sam3-seeded": "SAM 3, and SAM 2.1 from the true box where it finds nothing",
}
SAM2_TINY = "facebook/sam2.1-hiera-tiny"
_PROGRAMS = {"camera": model_registry.VIPE, "met3r": model_registry.MET3R}
_OFFICIAL_REQUIREMENTS: dict[
    EvidenceKind, tuple[model_registry.NetworkSpec | model_registry.ExternalProgramSpec, ...]
] = {
    **{kind: (program,) for kind, program in _PROGRAMS.items()},
    **{kind: measurement.networks for kind, measurement in MEASUREMENTS.items()},
}
_PORTABLE_METHODS = {
    "camera": "CPU visual odometry",
    "met3r": "colour features and the record's depth",
    **{kind: measurement.portable_method for kind, measurement in MEASUREMENTS.items() if measurement.portable},
}
_PHRASES = {
    "crate": "wooden crate",
    "parcel": "wooden box",
    "cart": "handcart",
    **dict.fromkeys(("zipline", "cable"), "zipline cable"),
    "handle": "zipline trolley handle",
    "target": "archery target",
    "obstacle": "fallen log",
    "control-panel": "control panel switch",
    "checkpoint": "start gate arch",
    "barrier": "guard rail",
    "machine": "arcade claw machine",
    "prize": "plush toy",
    "tool": "comb",
    "sculpture": "statue",
}
_SHORT_DATASET_PHRASES = _PHRASES | {"obstacle": "barricade", "cable": "tow cable", "weapon": "rifle"}
_MASK_MARGIN = 0.01


def _get_phrase(truth: GroundTruth, label: str) -> str:
    """Return the protocol's text prompt for entities with `label`."""
    is_short_dataset = truth.view.group.name in ("verified_ff_40", "unverified_ff_90", "gunfight")
    return (_SHORT_DATASET_PHRASES if is_short_dataset else _PHRASES).get(label, label.replace("-", " "))


def _round_to_tuples(array: Any) -> Any:
    """Return a 2D `array` as hashable tuples, rounded so that floating-point noise does not change a cache key."""
    return tuple(map(tuple, np.round(array, 4).tolist()))


@dataclass
class MeasurementBackends:
    """Builds the measurements of a view for the selected profile and tracker."""

    resources: ModelResources
    is_official: bool
    tracker: Tracker
    embedder: str | None = None
    output_directories: dict[EvidenceKind, Path] = field(default_factory=dict)
    """The directories whose output files are read instead of running an external program."""
    _tracker_weights: dict[str, Weights] = field(default_factory=dict)

    @property
    def uses_detr(self) -> bool:
        """Whether the tracker starts from DETR's detections."""
        return self.tracker in ("detr", "sam2")

    @property
    def uses_sam3(self) -> bool:
        """Whether the tracker is the protocol's."""
        return self.tracker in ("sam3", "sam3-seeded")

    @property
    def methods(self) -> dict[EvidenceKind, str]:
        """The description of the back end of each kind of measured evidence."""
        official_methods = {
            kind: " and ".join(requirement.name for requirement in requirements)
            for kind, requirements in _OFFICIAL_REQUIREMENTS.items()
        }
        return {
            "tracks": _TRACKER_METHODS[self.tracker],
            **(official_methods if self.is_official else _PORTABLE_METHODS),
        }

    @property
    def substituted_kinds(self) -> frozenset[EvidenceKind]:
        """The kinds of evidence that are not measured with the protocol's models."""
        kinds = frozenset(() if self.is_official else _PORTABLE_METHODS)
        return kinds if self.uses_sam3 else kinds | {"tracks"}

    def fetch_models(self, kinds: frozenset[EvidenceKind]) -> None:
        """Locate or download the weights and programs for `kinds`. Raises `LookawayError` if one is missing."""
        official_kinds = sorted(kinds & _OFFICIAL_REQUIREMENTS.keys()) if self.is_official else []
        requirements = [requirement for kind in official_kinds for requirement in _OFFICIAL_REQUIREMENTS[kind]]
        if "tracks" in kinds and self.uses_sam3:
            requirements += (
                [model_registry.SAM3, model_registry.SAM2] if self.tracker == "sam3-seeded" else [model_registry.SAM3]
            )
        self.resources.fetch_resources(*requirements)
        for kind, program in _PROGRAMS.items():
            if kind in official_kinds and (directory := self.resources.get_output_directory(program)):
                self.output_directories[kind] = directory
        if "tracks" in kinds and self.uses_detr:
            MODELS_EXTRA.check_installed(
                f"--tracker {self.tracker} (for videos of coloured boxes, --tracker colour needs no extra)"
            )
            self._tracker_weights = {
                "detr": self.resources.fetch_model(detr.DETR, "detr"),
                "dinov2": self.resources.fetch_model(self.embedder or DINOV2, "dinov2"),
            }
            if self.tracker == "sam2":
                self._tracker_weights["sam2"] = self.resources.fetch_model(SAM2_TINY, "sam2_video")

    def is_detectable(self, label: str) -> bool:
        """Return whether the tracker can detect entities with `label`."""
        return not self.uses_detr or label in detr.COCO_CLASSES_BY_LABEL

    def build_tracking(self, alignment: Alignment) -> Measurement[Tracks]:
        """Return the measurement that tracks the evaluated entities of `alignment`."""
        truth, frame_indices = alignment.truth, tuple(alignment.video_frames.tolist())
        labels = tuple(dict.fromkeys(entity.label for entity in truth.evaluated_entities))
        if self.tracker == "colour":
            colours = assign_identity_colours(truth.record)
            targets = tuple((parse_hex_colour(colours[entity.id]), entity.label) for entity in truth.record.tracked)
            return ColourTracks(targets, frame_indices)
        if self.uses_detr:
            weights = self._tracker_weights
            return detr.DetectedTracks(weights["detr"], weights["dinov2"], labels, frame_indices)
        phrases = tuple((label, _get_phrase(truth, label)) for label in labels)
        return FramePrefix(
            sam3.PhraseTracks(self.resources[model_registry.SAM3], phrases), alignment.decoded_frame_count
        )

    def build_second_pass(self, alignment: Alignment, tracks: Tracks) -> Measurement[Tracks] | None:
        """Return the SAM 2.1 measurement that depends on the first pass's `tracks`, or None if there is none."""
        if self.tracker == "sam2":
            # The frames are iterated in reverse, so that the first detection of each track overwrites the others.
            seeds = {
                detection.track_id: sam2.TrackSeed(
                    detection.track_id, detection.label, frame_index, detection.box, true=False
                )
                for frame_index in sorted(tracks.frames, reverse=True)
                for detection in tracks.frames[frame_index]
            }
            sorted_seeds, frame_indices = tuple(map(seeds.__getitem__, sorted(seeds))), alignment.video_frames.tolist()
            return sam2.BoxTracks(self._tracker_weights["sam2"], sorted_seeds, tuple(frame_indices)) if seeds else None
        if self.tracker == "sam3-seeded" and (true_seeds := list_true_seeds(alignment, tracks)):
            return FramePrefix(
                sam2.BoxTracks(self.resources[model_registry.SAM2], true_seeds), alignment.decoded_frame_count
            )
        return None

    def build_pose_estimation(self, alignment: Alignment) -> Measurement[Poses] | None:
        """Return the measurement of the camera poses of `alignment`, or None if ViPE's output files are read."""
        if "camera" in self.output_directories:
            return None
        truth, record = alignment.truth, alignment.truth.record
        dynamic_entities = [entity for entity in record.tracked if entity.dynamic]
        if self.is_official:
            frame_count = alignment.decoded_frame_count
            # The protocol uses the intrinsics of frame 0, except in multi-view scenes, whose cameras may zoom.
            video_frames = np.arange(frame_count) if record.actors else np.zeros(frame_count)
            record_frames = np.round(video_frames * record.fps / alignment.geometry.fps).astype(int)
            intrinsics = _round_to_tuples(
                alignment.compute_intrinsics(np.minimum(record_frames, record.frame_count - 1))
            )
            phrases = tuple(
                dict.fromkeys(["person", *(_get_phrase(truth, entity.label) for entity in dynamic_entities)])
            )
            return FramePrefix(vipe.VipePoses(self.resources[model_registry.VIPE], intrinsics, phrases), frame_count)
        hidden_ids = {*truth.wearer_ids, *truth.camera.hidden[0]}
        boxes = alignment.compute_true_boxes([entity for entity in dynamic_entities if entity.id not in hidden_ids])
        next_boxes = np.concatenate([boxes[:, 1:], boxes[:, -1:]], 1)
        minima, maxima = np.fmin(boxes, next_boxes)[..., :2], np.fmax(boxes, next_boxes)[..., 2:]
        masks_by_instant = np.concatenate([minima - _MASK_MARGIN, maxima + _MASK_MARGIN], -1).swapaxes(0, 1)
        return MaskedPoses(
            tuple(alignment.video_frames.tolist()),
            _round_to_tuples(alignment.compute_intrinsics(alignment.record_frames)),
            tuple(_round_to_tuples(masks[is_present(masks)]) for masks in masks_by_instant),
        )

    def get_trajectory(self, alignment: Alignment, poses: Poses | None, file_stem: str) -> Trajectory:
        """Return the trajectory of the measured `poses`, or if they are None, of ViPE's output file `file_stem`."""
        if poses is None:
            return read_vipe_trajectory(self.output_directories["camera"], file_stem, alignment)
        if self.is_official:
            return Trajectory.from_opencv(poses.cam_c2w[alignment.video_frames])
        return Trajectory.from_opencv(poses.cam_c2w, NEAR_DEPTH)

    def build_metric_measurement(self, alignment: Alignment, metric_id: str) -> Measurement[Any]:
        """Return the measurement of the measured metric `metric_id` for the video of `alignment`."""
        definition = MEASUREMENTS[metric_id]
        if definition.portable and not self.is_official:
            return definition.portable(alignment)
        return definition.official(alignment, *(self.resources[network] for network in definition.networks))

    def build_view_comparison(
        self, alignments: Sequence[Alignment], pngs_by_view: Sequence[list[bytes]]
    ) -> Derivation[met3r.DistanceReading]:
        """Return the derivation of `met3r` between all pairs of the views `alignments`, from their sampled frames."""
        views: Sequence[Any] = pngs_by_view
        if not self.is_official:
            views = list(map(_read_viewpoints, alignments, pngs_by_view, strict=True))
        pairs = tuple(pair for first, second in combinations(views, 2) for pair in zip(first, second, strict=True))
        return (
            met3r.Met3rDistance(self.resources[model_registry.MET3R], pairs)
            if self.is_official
            else DepthReprojectionDistance(pairs)
        )


def build_met3r_frames(alignment: Alignment) -> met3r.Met3rFrames:
    """Return the measurement that extracts the frames that `met3r` compares from the video of `alignment`."""
    times = get_depth_sample_times(alignment.truth.record.seconds)
    return met3r.Met3rFrames(tuple(compute_frame_indices(alignment, [time])[0] for time in times))


def list_true_seeds(alignment: Alignment, tracks: Tracks) -> tuple[sam2.TrackSeed, ...]:
    """Return the protocol's fallback seeds: the first true box of each entity whose label is not among `tracks`."""
    if alignment.truth.view.group.name == "long_horizon":
        return ()
    detected_labels = {detection.label for detections in tracks.frames.values() for detection in detections}
    seeds = []
    for index, (entity, boxes) in enumerate(
        zip(alignment.truth.evaluated_entities, alignment.published_boxes, strict=True)
    ):
        if entity.label not in detected_labels and is_present(boxes).any():
            instant = is_present(boxes).argmax()
            box = tuple((boxes[instant] * alignment.video_size).tolist())
            seeds.append(
                sam2.TrackSeed(FIRST_SEEDED_TRACK_ID + index, entity.label, int(alignment.video_frames[instant]), box)
            )
    return tuple(seeds)


def _read_viewpoints(alignment: Alignment, pngs: list[bytes]) -> list[Viewpoint]:
    truth, record = alignment.truth, alignment.truth.record
    frame_size, stacked_depths = (record.width, record.height) * 2, None
    if path := truth.view.find_file(DEPTH_SAMPLES_FILE):
        check_image(path)
        stacked_depths = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if stacked_depths is None or stacked_depths.shape != (DEPTH_SIZE[1] * len(pngs), DEPTH_SIZE[0]):
        raise LookawayError(f"{truth.view.episode_directory}: {truth.view.camera} has no readable {DEPTH_SAMPLES_FILE}")
    record_frames = record.get_frame_indices(get_depth_sample_times(record.seconds))
    return [
        Viewpoint(
            png,
            tuple(np.divide(alignment.crop, frame_size).tolist()),
            (depth / DEPTH_UNITS_PER_METRE).astype(np.float32).tobytes(),
            tuple((truth.camera.intrinsics[frame] / frame_size).tolist()),
            tuple(truth.camera.to_world[frame].ravel().tolist()),
        )
        for png, frame, depth in zip(pngs, record_frames, np.split(stacked_depths, len(pngs)), strict=True)
    ]
