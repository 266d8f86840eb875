"""Divide a record into phases, and describe what a camera's subject does in each phase."""

from typing import NamedTuple

import numpy as np

from lookaway.world.record import PhaseSpan, Record, SceneEvent, compute_phase_spans
from lookaway.world.scene.validation import is_fact_true

_MIN_PHASE_SECONDS = 0.3
_MAX_STATIONARY_METRES = 0.2


class PhaseDescription(NamedTuple):
    """The description of a subject's activity during one phase."""

    phase_span: PhaseSpan
    sentence: str
    event: SceneEvent | None
    """The subject's event that covers most of the phase, or None if the subject is idle."""


def get_main_subject(record: Record) -> str | None:
    """Return the id of the main subject of `record`, or None if it has none."""
    subjects = [*record.actors, *(camera.subject for camera in record.cameras.values())]
    foreground_actors = [event.actor for event in record.events if not event.background]
    return next(filter(None, [*subjects, *foreground_actors, *record.entities.keys() & {"player"}]), None)


def get_subject_events(record: Record, subject: str | None) -> list[SceneEvent]:
    """Return the foreground events of `record` in which `subject` participates."""
    return [event for event in record.events if subject in event.participants and not event.background]


def get_other_events(record: Record, subject: str | None) -> list[SceneEvent]:
    """Return the foreground events of `record` without `subject`, except those of actors with a dedicated view."""
    return [
        event
        for event in record.events
        if not (event.background or subject in event.participants or event.actor in record.actors)
    ]


def compute_phases(record: Record) -> list[str]:
    """Return a phase name for each frame of `record`.

    Each action of the main subject is a phase, and so is each pause that is longer than `_MIN_PHASE_SECONDS`.
    """
    phases = ["start"] * record.frame_count
    used_names = set[str]()
    events = get_subject_events(record, get_main_subject(record))
    for event in events:
        numbered_names = (f"{event.action}-{number}" for number in range(2, len(used_names) + 2))
        name = next(candidate for candidate in (event.action, *numbered_names) if candidate not in used_names)
        used_names.add(name)
        min_pause_end = event.end_frame + round(_MIN_PHASE_SECONDS * record.fps)
        start = event.start_frame if event.start_frame >= _MIN_PHASE_SECONDS * record.fps or len(used_names) > 1 else 0
        stop = min(
            (other_event.start_frame for other_event in events if other_event.start_frame > event.start_frame),
            default=record.frame_count,
        )
        phases[start:stop] = [name] * (stop - start)
        if stop > min_pause_end:
            phases[event.end_frame + 1 : stop] = [f"after-{name}"] * (stop - event.end_frame - 1)
    return phases


def count_overlapping_frames(phase_span: PhaseSpan, event: SceneEvent) -> int:
    """Return the overlap of `phase_span` and `event` in frames. The result is not positive if they are disjoint."""
    return min(phase_span.stop, event.end_frame) - max(phase_span.start, event.start_frame)


def is_active_during(phase_span: PhaseSpan, event: SceneEvent, fps: float) -> bool:
    """Return whether `event` overlaps `phase_span` for long enough, at `fps`, to be described as part of it."""
    shorter_frame_count = min(phase_span.stop - phase_span.start, event.end_frame - event.start_frame)
    return count_overlapping_frames(phase_span, event) >= max(1, min(_MIN_PHASE_SECONDS * fps, shorter_frame_count / 2))


def describe_event(phase_span: PhaseSpan, event: SceneEvent) -> str:
    """Return the sentence of `event`, marked as partial unless `phase_span` covers 90% of the event.

    The distances in a sentence apply only to the complete event.
    """
    covers_event = count_overlapping_frames(phase_span, event) >= 0.9 * (event.end_frame - event.start_frame)
    return event.sentence if covers_event else f"Partly in this time: {event.sentence}"


def describe_phases(record: Record, subject: str | None) -> list[PhaseDescription]:
    """Return a description of `subject` for each phase of `record`. If `subject` is None, use the main subject."""
    if (subject := subject or get_main_subject(record)) is None:
        return []
    events, descriptions = get_subject_events(record, subject), []
    for phase_span in compute_phase_spans(record.phases):
        if active_events := [event for event in events if is_active_during(phase_span, event, record.fps)]:
            overlaps = [count_overlapping_frames(phase_span, event) for event in active_events]
            main_event = active_events[int(np.argmax(overlaps))]
            sentence = " ".join(describe_event(phase_span, event) for event in active_events)
        else:
            main_event = None
            sentence = _describe_pause(record, subject, phase_span, events)
        descriptions.append(PhaseDescription(phase_span, sentence, main_event))
    return descriptions


def _describe_pause(record: Record, subject: str, phase_span: PhaseSpan, events: list[SceneEvent]) -> str:
    """Return a sentence about an idle phase of `subject`.

    The previous event's outcome is appended if it still holds and states more than the subject's position.
    """
    entity = record.entities[subject]
    positions = entity.positions[entity.get_row_index(phase_span.start) : phase_span.stop]
    verb = "stays in one place" if np.ptp(positions, axis=0).max() < _MAX_STATIONARY_METRES else "moves"
    sentence = f"{entity.name[0].upper()}{entity.name[1:]} {verb}."
    for last_event in [event for event in events if event.end_frame <= phase_span.start][-1:]:
        is_informative = any((fact.subject, fact.predicate) != (subject, "at") for fact in last_event.end_state)
        if is_informative and all(
            is_fact_true(record, fact, frame)
            for fact in last_event.end_state
            for frame in (phase_span.start, phase_span.stop - 1)
        ):
            return f"{sentence} {last_event.outcome}"
    return sentence
