"""Select the frames of a time window that a judge receives, and the region of them that is enlarged."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from lookaway.perception.boxes import Boxes
from lookaway.perception.judge_frames import CropBox, ZoomTiles
from lookaway.suites.prowbench.alignment import Alignment, is_present
from lookaway.suites.prowbench.protocol import JudgedEvent, ProtocolFiles, Segment

EVENT_FRAME_COUNT, SEGMENT_FRAME_COUNT, STATE_FRAME_COUNT, MAX_FRAME_COUNT = 8, 12, 6, 16
_SEGMENT_PADDING_SECONDS, _MIN_SEGMENT_SECONDS = 0.3, 0.2


@dataclass(frozen=True)
class JudgeWindow:
    """The frames of one question. `start` and `end` are in seconds, and `zoom_box` is in the record's pixels."""

    start: float
    end: float
    frame_indices: tuple[int, ...]
    zoom_box: CropBox

    def build_tiles(self, alignment: Alignment) -> ZoomTiles:
        """Return the measurement that extracts this window's images from the video of `alignment`."""
        video_box = alignment.normalise_boxes(np.array(self.zoom_box, float)) * alignment.video_size
        return ZoomTiles(self.frame_indices, truncate_box(video_box))


def truncate_box(box: Boxes) -> CropBox:
    """Return `box` with its coordinates truncated to integers."""
    left, top, right, bottom = map(int, box)
    return left, top, right, bottom


def pad_person_box(box: Boxes) -> Boxes:
    """Return `box` extended on each side by 15% of its width and 8% of its height."""
    return np.asarray(box + np.tile(box[2:] - box[:2], 2) * (-0.15, -0.08, 0.15, 0.08))


def compute_zoom_box(boxes: Boxes, width: int, height: int) -> CropBox:
    """Return the padded union of `boxes`, at least a quarter of `width` by `height`, and clipped to that frame.

    The result is the entire frame if `boxes` is empty.
    """
    if not len(boxes):
        return 0, 0, width, height
    frame_size = np.array([width, height])
    minimum, maximum = boxes[:, :2].min(0), boxes[:, 2:].max(0)
    centre, half_size = (
        (minimum + maximum) / 2,
        np.maximum((maximum - minimum) * 0.85 + 0.02 * frame_size, frame_size / 8),
    )
    return truncate_box(np.clip(np.concatenate([centre - half_size, centre + half_size]), 0, np.tile(frame_size, 2)))


def compute_frame_indices(alignment: Alignment, times: Iterable[float]) -> tuple[int, ...]:
    """Return the sorted, distinct indices of the video frames of `alignment` that are nearest to `times`."""
    geometry = alignment.geometry
    return tuple(sorted({min(round(geometry.fps * time), geometry.frame_count - 1) for time in times}))


def build_window(
    alignment: Alignment,
    start: float,
    end: float,
    frame_count: int,
    entity_ids: Iterable[str] = (),
    extra_times: Iterable[float] = (),
) -> JudgeWindow:
    """Return a window of `frame_count` evenly spaced frames from `start` to `end`, plus the frames at `extra_times`.

    The zoom box covers the entities `entity_ids` throughout the window.
    """
    truth, geometry = alignment.truth, alignment.geometry
    end = min(end, (geometry.frame_count - 1) / geometry.fps)
    record_times = np.arange(truth.record.frame_count) / truth.record.fps
    excluded_ids = truth.wearer_ids if truth.view.group.excludes_wearer_from_zoom else ()
    entity_boxes = [
        truth.boxes[entity_id][(start <= record_times) & (record_times <= end)]
        for entity_id in entity_ids
        if entity_id in truth.boxes and entity_id not in excluded_ids
    ]
    boxes = np.vstack([np.zeros((0, 4)), *entity_boxes])
    frame_indices = compute_frame_indices(alignment, [*np.linspace(start, end, frame_count).tolist(), *extra_times])
    zoom_box = compute_zoom_box(boxes[is_present(boxes)], truth.record.width, truth.record.height)
    return JudgeWindow(start, end, frame_indices, zoom_box)


def build_event_window(alignment: Alignment, protocol: ProtocolFiles, event: JudgedEvent) -> JudgeWindow:
    """Return the window of `event`. Raises `LookawayError` if the event names a phase that the record lacks."""
    start, end = protocol.compute_event_span(alignment.truth, event)
    if event.end_state_seconds is None:
        return build_window(alignment, start, end, EVENT_FRAME_COUNT, event.participants)
    # An event from `lookaway worlds` gets a frame at its end state, and a frame per second if it is long.
    frame_count = int(np.clip(round(end - start), EVENT_FRAME_COUNT, MAX_FRAME_COUNT - 1))
    return build_window(alignment, start, end, frame_count, event.participants, [event.end_state_seconds])


def build_segment_windows(alignment: Alignment, timeline: list[Segment]) -> dict[int, JudgeWindow]:
    """Return the window of each judged segment, by its index in `timeline`."""
    record, windows = alignment.truth.record, {}
    entity_ids = [entity.id for entity in record.tracked]
    for index, segment in enumerate(timeline):
        end = min(segment.end_seconds, record.seconds)
        if end - segment.start_seconds >= _MIN_SEGMENT_SECONDS and segment.description.strip() and segment.shown:
            start = max(0, segment.start_seconds - _SEGMENT_PADDING_SECONDS)
            windows[index] = build_window(
                alignment, start, end + _SEGMENT_PADDING_SECONDS, SEGMENT_FRAME_COUNT, entity_ids
            )
    return windows
