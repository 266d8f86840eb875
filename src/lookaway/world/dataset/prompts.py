"""The text of a view: the prompts for a video model, and the descriptions for a judge."""

import colorsys
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np

from lookaway.world.narration import (
    describe_event,
    describe_phases,
    get_main_subject,
    get_other_events,
    get_subject_events,
    is_active_during,
)
from lookaway.world.primitives import parse_hex_colour
from lookaway.world.record import Entity, PhaseSpan, Record, SceneEvent
from lookaway.world.record.visibility import ViewVisibility
from lookaway.world.render import RenderMode, assign_identity_colours
from lookaway.world.scene.validation import is_fact_true

_HUE_NAMES = ["red", "orange", "yellow", "lime", "green", "mint", "cyan", "azure", "blue", "violet", "magenta", "pink"]
_MIN_VISIBLE_FRACTION = 0.25
_FIRST_PERSON_PHRASE = "is the eyes of {subject}, whose body is never seen"
_CAMERA_PHRASES = {
    "follow": "follows {subject}",
    "static": "stands still",
    "orbit": "circles {subject}",
    "look-away": "pans away and comes back, and everything goes on meanwhile",
}


def _get_hue_name(colour: str) -> str:
    return _HUE_NAMES[round(12 * colorsys.rgb_to_hsv(*parse_hex_colour(colour))[0]) % 12]


class ViewTextBuilder:
    """Generates the text for the view `camera` of `record`, using `visibility` to select the entities and events."""

    def __init__(self, record: Record, camera: str, visibility: ViewVisibility) -> None:
        self.record, self.camera_name, self.camera = record, camera, record.cameras[camera]
        self._visibility_masks_by_id = {
            entity_id: np.array(entity_visibility.visible_pixel_count) > 0
            for entity_id, entity_visibility in visibility.actors.items()
        }
        self.visible_entities = [entity for entity in record.tracked if self._visibility_masks_by_id[entity.id].any()]
        self.phase_descriptions = describe_phases(record, self.camera.subject) if record.events else []
        subject_name = record.entities[self.camera.subject].name if self.camera.subject else "the scene"
        self._first_person_phrase = (
            _FIRST_PERSON_PHRASE.format(subject=subject_name) if self.camera.first_person else ""
        )
        motion_phrase = _CAMERA_PHRASES.get(
            self.camera.policy, "" if self._first_person_phrase else "moves as shown"
        ).format(subject=subject_name)
        self.camera_description = ". ".join(
            f"It {phrase}" for phrase in (self._first_person_phrase, motion_phrase) if phrase
        )
        self._subject_id = self.camera.subject or get_main_subject(record)
        self._other_events = get_other_events(record, self._subject_id)

    def describe_subjects(self) -> list[dict[str, str]]:
        """Return the id, box colour, name and appearance of each visible entity."""
        colours = assign_identity_colours(self.record)
        return [
            {
                "entityId": entity.id,
                "color": colours[entity.id],
                "colorName": _get_hue_name(colours[entity.id]),
                "subject": entity.name,
                "appearance": _describe_appearance(entity),
            }
            for entity in self.visible_entities
        ]

    def build_prompt(self, render_mode: RenderMode | None) -> str:
        """Return the prompt for a model whose reference video is in `render_mode`, or that has none if it is None."""
        template: jinja2.Template = jinja2.Template(
            (files(__package__) / "prompt.txt.j2").read_text(), trim_blocks=True, keep_trailing_newline=True
        )
        described_ids = {self._subject_id, *(entity.id for entity in self.visible_entities)}
        return template.render(
            render_mode=render_mode,
            record=self.record,
            subjects=self.describe_subjects(),
            events=[event for event in self.record.events if event.actor in described_ids],
            camera_description=self.camera_description,
            fov=round(2 * math.degrees(math.atan(self.record.height / 2 / self.camera.intrinsics[0, 1]))),
        )

    def describe_people(self) -> str:
        """Return the contents of `engine.description.txt`: the appearance of each tracked person."""
        return "People:\n" + "".join(
            f"{entity.id}: {_describe_appearance(entity)}\n"
            for entity in self.record.tracked
            if entity.label == "person"
        )

    def build_protocol_entries(self) -> dict[str, Any]:
        """Return this view's entries for the protocol's `events.json` and `descriptions.json`."""
        fps = self.record.fps
        camera_suffix = f" The camera {self._first_person_phrase}." if self._first_person_phrase else ""
        timeline: list[dict[str, Any]] = [
            {
                "phase": phase_description.phase_span.phase,
                "startFrame": phase_description.phase_span.start,
                "endFrameExclusive": phase_description.phase_span.stop,
                "startSeconds": phase_description.phase_span.start / fps,
                "endSeconds": phase_description.phase_span.stop / fps,
                "description": " ".join(
                    [phase_description.sentence, *self._describe_other_events(phase_description.phase_span)]
                )
                + camera_suffix,
                "shown": self._is_visible(
                    phase_description.event.participants if phase_description.event else [self._subject_id or ""],
                    *phase_description.phase_span[1:],
                ),
            }
            for phase_description in self.phase_descriptions
        ]
        entities_by_heading = {
            "Protagonist": [entity for entity in self.visible_entities if entity.id == self.camera.subject],
            "Companions": [
                entity
                for entity in self.visible_entities
                if entity.id != self.camera.subject and entity.label == "person"
            ],
            "Objects": [
                entity
                for entity in self.visible_entities
                if entity.id != self.camera.subject and entity.label != "person"
            ],
        }
        text_by_heading = {
            "World": self.record.setting,
            **{
                heading: "; ".join(map(_describe_appearance, entities))
                for heading, entities in entities_by_heading.items()
            },
            "Action timeline": " ".join(
                "From {startSeconds:.2f} to {endSeconds:.2f} s: {description}".format(**segment) for segment in timeline
            ),
        }
        description = "\n".join(
            f"{heading}: {text[0].upper()}{text[1:].rstrip('.')}." for heading, text in text_by_heading.items() if text
        )
        return {
            "events": list(self._select_judged_events(camera_suffix)),
            "view": {"fps": fps, "timeline": timeline, "description": description},
        }

    def _select_judged_events(self, camera_suffix: str) -> Iterator[dict[str, Any]]:
        """Yield the events to judge: those whose action and end state are both visible in this view."""
        fps, name_counts = self.record.fps, Counter[str]()
        for event in (*get_subject_events(self.record, self._subject_id), *self._other_events):
            phases = [
                phase_description.phase_span.phase
                for phase_description in self.phase_descriptions
                if is_active_during(phase_description.phase_span, event, fps)
            ]
            end_state_frame = self._find_end_state_frame(event)
            if (
                phases
                and end_state_frame is not None
                and self._is_visible(event.participants, event.start_frame, event.end_frame)
            ):
                event_name = phases[0] if self._subject_id in event.participants else f"{event.actor}-{event.action}"
                name_counts[event_name] += 1
                yield {
                    "name": f"{event_name}+{name_counts[event_name]}" if name_counts[event_name] > 1 else event_name,
                    "phases": phases,
                    "participants": event.participants,
                    "action": event.sentence + camera_suffix,
                    "outcome": event.outcome,
                    "camera": self.camera_name,
                    "endStateSeconds": round(end_state_frame / fps, 6),
                }

    def _find_end_state_frame(self, event: SceneEvent) -> int | None:
        """Return the first frame that shows the end state of `event`, or None if it is never visible while it holds."""
        entity_ids = {entity_id for fact in event.end_state for entity_id in (fact.subject, fact.object) if entity_id}
        for frame in range(event.end_frame, self.record.frame_count):
            if not all(is_fact_true(self.record, fact, frame) for fact in event.end_state):
                break
            if self._is_visible(entity_ids, frame, frame + 1):
                return frame
        return None

    def _describe_other_events(self, phase_span: PhaseSpan) -> list[str]:
        return [
            describe_event(phase_span, event)
            for event in self._other_events
            if is_active_during(phase_span, event, self.record.fps)
            and self._is_visible(
                event.participants, max(phase_span.start, event.start_frame), min(phase_span.stop, event.end_frame)
            )
        ]

    def _is_visible(self, entity_ids: Iterable[str], start: int, stop: int) -> bool:
        """Return whether `entity_ids` are visible in enough of the frames from `start` to `stop`.

        An action of the first-person subject alone counts as visible, because the camera motion shows it.
        """
        other_ids = set(entity_ids) - {self.camera.subject if self._first_person_phrase else None}
        visibility_masks = [
            self._visibility_masks_by_id[entity_id][start : max(stop, start + 1)]
            for entity_id in other_ids
            if entity_id in self._visibility_masks_by_id
        ]
        return not other_ids or bool(visibility_masks and np.any(visibility_masks, 0).mean() >= _MIN_VISIBLE_FRACTION)


def _describe_appearance(entity: Entity) -> str:
    return entity.description or f"a {entity.label}"
