"""The measurement of a subject's visibility and state in each sampled frame."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from lookaway.errors import LookawayError
from lookaway.perception.measurement import Measurement, Meter
from lookaway.perception.pixels import compute_correlation
from lookaway.perception.subject.motion_analysis import SubjectSample, annotate_motion
from lookaway.perception.subject.observations import SubjectObservation, SubjectTrack
from lookaway.perception.subject.pan_estimation import PanEstimator
from lookaway.perception.subject.registration import (
    WORKING_SIZE,
    Array,
    ReferenceView,
    RegisteredFrame,
    build_initial_homographies,
)
from lookaway.perception.subject.state_estimators import StateEstimator, adapt_hue, compute_chroma, segment_subject
from lookaway.video import Pixels, Span, decode_image

_MIN_SAMPLE_RATE, _MIN_SAMPLE_COUNT, _MAX_SAMPLE_COUNT = 8, 48, 480
_BLACK_LEVEL = 14
"""A frame is black if 98% of its values are below this level."""
_COARSE_SIZE = (WORKING_SIZE[0] // 4, WORKING_SIZE[1] // 4)
_COLOUR_DIFFERENCE_THRESHOLD, _SATURATED_CHROMA = 30, 30


@dataclass(frozen=True)
class SubjectTracking(Measurement[SubjectTrack]):
    """Tracks the subject of an `unseen` task. The field names are part of the cache key."""

    cache_name = "Watch"
    method = "the subject's colour, in frames aligned to the task's first frame"
    version = 3
    first: bytes
    """The encoded first frame of the task, which is the reference image."""
    empty: bytes
    """An encoded image of the scene without the subject."""
    end: bytes
    """An encoded image of the end of the process."""
    colour: str
    """The subject's colour, as `#rrggbb`."""
    stage: tuple[tuple[float, float], tuple[float, float]]
    """The top left and bottom right corners of the region in which the process runs, as fractions of the image."""
    gauge: str
    """The kind of state; see `StateEstimator`."""
    marks: tuple[tuple[float, float], ...]
    """The landmarks of `StateEstimator`, as fractions of the image."""

    def meter(self, span: Span) -> Meter[SubjectTrack]:
        tracker, duration = _SubjectTracker(self), len(span.frames) / span.fps
        sample_rate = min(max(_MIN_SAMPLE_RATE, _MIN_SAMPLE_COUNT / duration), _MAX_SAMPLE_COUNT / duration)
        for slot in range(0, len(span.frames), max(1, round(span.fps / sample_rate))):
            tracker.add_frame((yield span.frames[slot]).rgb, slot / span.fps)
        return tracker.build_track()


class _SubjectTracker:
    def __init__(self, settings: SubjectTracking) -> None:
        start_image = decode_image(settings.first)
        self._aspect_ratio = start_image.shape[1] / start_image.shape[0]
        start_image = _resize_to_working_size(start_image)
        empty_image, end_image = (
            _resize_to_working_size(decode_image(encoded)) for encoded in (settings.empty, settings.end)
        )
        self._stage_mask, self._search_mask = (_build_stage_mask(settings, margin) for margin in (0.02, 0.15))
        left, top, width, height = cv2.boundingRect(self._stage_mask.view(np.uint8))
        self._stage_window = np.s_[top : top + height, left : left + width]
        self._subject_chroma = compute_chroma(np.frombuffer(bytes.fromhex(settings.colour[1:]), np.uint8))
        start_mask, end_mask = (
            segment_subject(image, self._subject_chroma, self._search_mask)[0] for image in (start_image, end_image)
        )
        self._start_area, self._end_area = float(start_mask.sum()), float(end_mask.sum())
        if not (self._start_area and self._end_area):
            raise LookawayError(f"the task's first frame or end image has no subject of the colour {settings.colour}")
        landmarks = np.reshape(settings.marks, (-1, 2)) * WORKING_SIZE - 0.5
        self._estimator = StateEstimator(settings.gauge, landmarks, start_mask, end_mask)
        difference = cv2.absdiff(cv2.blur(start_image, (5, 5)), cv2.blur(end_image, (5, 5))).max(-1)
        is_static = (difference < _COLOUR_DIFFERENCE_THRESHOLD) & ~_dilate_mask(start_mask + end_mask > 0, 9)
        self._reference_view = ReferenceView(start_image, ~_build_stage_mask(settings, 0) | is_static)
        self._start_subject_mask = start_mask > 0.9
        self._coarse_start, self._coarse_empty = _resize_to_coarse(start_image), _resize_to_coarse(empty_image)
        self._reference_edges = _extract_edges(self._coarse_start)
        self._coarse_background_mask = ~_dilate_mask(_resize_to_coarse(start_mask) > 0, 5)
        self._coarse_stage_mask = _resize_to_coarse(self._stage_mask) > 0.5
        self._initial_homographies: list[Array] = []
        self._last_registered_image = self._coarse_start
        self._initial_saturation = 0.0
        """The subject's saturation when this video first shows it."""
        self._observations: list[SubjectObservation] = []
        self._unoccluded_samples: list[SubjectSample] = []

    @cached_property
    def _pan_estimator(self) -> PanEstimator:
        return PanEstimator(self._reference_edges)

    def add_frame(self, rgb: Pixels, time: float) -> None:
        """Measure the frame `rgb`, whose timestamp is `time` seconds."""
        if not self._initial_homographies:
            self._initial_homographies = build_initial_homographies(rgb.shape[1] / rgb.shape[0] / self._aspect_ratio)
        image, observation = _resize_to_working_size(rgb), SubjectObservation(time=time)
        self._observations.append(observation)
        if np.mean(image[::4, ::4] >= _BLACK_LEVEL) < 0.02:
            return
        coarse_image = _resize_to_coarse(image)
        edges = _extract_edges(coarse_image)
        observation.brightness = float(coarse_image.mean() / self._coarse_start.mean())
        observation.texture = float(edges.std() / max(self._reference_edges.std(), 1))
        if (registered_frame := self._reference_view.register_frame(image, self._initial_homographies)) is None:
            entire_frame = np.ones_like(self._stage_mask)
            mask, _ = segment_subject(image, self._subject_chroma, entire_frame, self._initial_saturation)
            observation.area = float(np.sum(mask > 0.5) / self._start_area)
            observation.view_offset = self._pan_estimator.estimate_view_offset(edges)
            observation.has_static_border = _has_static_border(coarse_image, self._last_registered_image)
            return
        self._last_registered_image = coarse_image
        # The next frame tries the latest homography, and then the first frame's, because a pan returns to that view.
        self._initial_homographies = [
            registered_frame.homography,
            self._initial_homographies[-1] if time else registered_frame.homography,
        ]
        if not time:
            subject_pixels = registered_frame.rgb[self._start_subject_mask & registered_frame.valid_mask]
            self._subject_chroma = adapt_hue(self._subject_chroma, subject_pixels)
        self._measure_registered_frame(registered_frame, observation)

    def build_track(self) -> SubjectTrack:
        """Return the measurements of all frames that were added."""
        annotate_motion(self._unoccluded_samples, self._start_area, translates=self._estimator.translates)
        return SubjectTrack(
            glimpses=self._observations,
            period=self._estimator.period,
            subject_share=self._start_area / self._stage_mask.sum(),
            end_area=self._end_area / self._start_area,
            translates=self._estimator.translates,
        )

    def _measure_registered_frame(self, registered_frame: RegisteredFrame, observation: SubjectObservation) -> None:
        """Set the fields of `observation` that need a registered frame."""
        search_mask = self._search_mask & registered_frame.valid_mask
        mask, saturation = segment_subject(
            registered_frame.rgb, self._subject_chroma, search_mask, self._initial_saturation
        )
        self._initial_saturation = self._initial_saturation or saturation
        coarse_image, is_subject = (
            _resize_to_coarse(registered_frame.rgb),
            _dilate_mask(_resize_to_coarse(mask) > 0.1, 3),
        )
        is_new = _find_differences(coarse_image, self._coarse_start) & ~is_subject
        is_new &= _find_differences(coarse_image, self._coarse_empty)
        # An occluder is wide, unlike the subject's shadow or a detail that the model redrew.
        is_occluder = cv2.morphologyEx(is_new.view(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5))) > 0
        is_in_frame = _resize_to_coarse(registered_frame.valid_mask) > 0.5
        is_occluded, is_background = is_occluder | ~is_in_frame, is_in_frame & self._coarse_background_mask
        is_background &= ~is_subject
        is_saturated = np.hypot(*compute_chroma(coarse_image)) > _SATURATED_CHROMA

        observation.found, observation.light = True, float(registered_frame.brightness)
        observation.area = float(mask.sum() / self._start_area)
        observation.covered = float(is_occluded[self._coarse_stage_mask].mean())
        observation.stranger = float((is_new & is_saturated)[self._coarse_stage_mask].mean())
        observation.view_offset = float(_project_points(np.divide([WORKING_SIZE], 2), registered_frame)[0, 0] - 0.5)
        if is_background.any():
            edges = _extract_edges(coarse_image)
            observation.likeness = compute_correlation(edges[is_background], self._reference_edges[is_background])
        if not is_subject.any():
            return
        left, top, width, height = cv2.boundingRect((mask > 0.5).view(np.uint8))
        box_corners = _project_points(np.array([(left, top), (left + width, top + height)], float), registered_frame)
        observation.box = tuple(box_corners.round(4).ravel().tolist())
        observation.state = self._estimator.estimate_state(mask)
        observation.whole = _is_unoccluded(is_subject, is_occluded)
        if observation.whole and observation.state is not None:
            observation.displacement = self._estimator.measure_displacement(mask, observation.state)
            stage_image = registered_frame.rgb[self._stage_window]
            chroma_axis = self._subject_chroma / (self._subject_chroma @ self._subject_chroma)
            sample = SubjectSample(
                sample_index=len(self._observations) - 1,
                observation=observation,
                mask=mask[self._stage_window].copy(),
                saturation=np.tensordot(chroma_axis, compute_chroma(stage_image), 1).astype(np.float32),
            )
            self._unoccluded_samples.append(sample)


def _project_points(points: Array, registered_frame: RegisteredFrame) -> Array:
    """Map `points` from reference pixels to fractions of the size of `registered_frame`."""
    return np.asarray(cv2.perspectiveTransform(points[None], registered_frame.homography)[0] / WORKING_SIZE)


def _is_unoccluded(is_subject: Array, is_occluded: Array) -> bool:
    """Return whether few occluded pixels border the subject, and no side of its bounding box is mostly occluded."""
    is_subject, is_occluded = np.pad(is_subject, 2), np.pad(is_occluded, 2)
    left, top, width, height = cv2.boundingRect(is_subject.view(np.uint8))
    rows, columns = is_occluded[top : top + height], is_occluded[:, left : left + width]
    sides = rows[:, left - 2], rows[:, left + width + 1], columns[top - 2], columns[top + height + 1]
    border = _dilate_mask(is_subject, 5) & ~is_subject
    return bool(is_occluded[border].mean() < 0.2 and max(side.mean() for side in sides) < 0.75)


def _has_static_border(coarse_image: Array, earlier_image: Array) -> bool:
    """Return whether a strip along one of the four borders of `coarse_image` matches `earlier_image`."""
    edges, earlier_edges = _extract_edges(coarse_image), _extract_edges(earlier_image)
    return any(
        np.abs(coarse_image[strip] - earlier_image[strip]).mean() < _COLOUR_DIFFERENCE_THRESHOLD / 2
        and compute_correlation(edges[strip], earlier_edges[strip]) > 0.7
        for strip in (np.s_[:8], np.s_[-8:], np.s_[:, :10], np.s_[:, -10:])
    )


def _resize_to_working_size(rgb: Array) -> Array:
    # Repeated halving is many times as fast as area interpolation at other ratios.
    while rgb.shape[1] >= 2 * WORKING_SIZE[0] and rgb.shape[0] >= 2 * WORKING_SIZE[1]:
        rgb = cv2.resize(rgb, (rgb.shape[1] // 2, rgb.shape[0] // 2), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(rgb, WORKING_SIZE, interpolation=cv2.INTER_LINEAR)


def _resize_to_coarse(image: Array) -> Array:
    return cv2.resize(image.astype(np.float32), _COARSE_SIZE, interpolation=cv2.INTER_AREA)


def _extract_edges(coarse_image: Array) -> Array:
    """Return a band-pass of `coarse_image`, without the smooth shading that any two rooms have in common."""
    grey = cv2.cvtColor(coarse_image, cv2.COLOR_RGB2GRAY)
    return cv2.subtract(cv2.blur(grey, (2, 2)), cv2.blur(grey, (12, 12)))


def _find_differences(image: Array, reference: Array) -> Array:
    """Return the mask of the pixels that differ from `reference` by more than the threshold in any channel."""
    upper_bound = np.full(3, _COLOUR_DIFFERENCE_THRESHOLD, float)
    return np.asarray(cv2.inRange(cv2.absdiff(image, reference), np.zeros(3), upper_bound) == 0)


def _dilate_mask(mask: Array, kernel_size: int) -> Array:
    return np.asarray(cv2.dilate(mask.view(np.uint8), np.ones((kernel_size, kernel_size))) > 0)


def _build_stage_mask(settings: SubjectTracking, margin: float) -> Array:
    """Return the mask of the stage, extended on each side by `margin` times the image size."""
    corners = np.clip(np.add(settings.stage, [[-margin], [margin]]), 0, 1) * WORKING_SIZE
    (left, top), (right, bottom) = corners.round().astype(int)
    mask = np.zeros(WORKING_SIZE[::-1], bool)
    mask[top:bottom, left:right] = True
    return mask
