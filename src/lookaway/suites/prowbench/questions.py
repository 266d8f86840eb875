"""Build the yes-or-no questions about a view: its events, its timeline, and people's states and orientations."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from lookaway.judges import Image, JudgeEnsemble, PromptTemplates, labelled
from lookaway.perception.boxes import Boxes
from lookaway.perception.judge_frames import SubjectCrop, ZoomTiles
from lookaway.perception.measurement import Measurement
from lookaway.perception.pixels import Snapshots
from lookaway.runner import BoundQuestion, QuestionSpec
from lookaway.runner.questions import JudgeMedia
from lookaway.suites.prowbench import frame_selection
from lookaway.suites.prowbench.alignment import Alignment
from lookaway.suites.prowbench.answers import (
    ComplianceAnswer,
    DescribedAnswer,
    EventAnswer,
    FacingAnswer,
    SegmentAnswer,
    StateAnswer,
    build_consistency_answer_type,
)
from lookaway.suites.prowbench.metric_definitions import EvidenceKind
from lookaway.suites.prowbench.protocol import JudgedEvent, ProtocolFiles
from lookaway.suites.prowbench.reappearance import STATE_SECONDS, Reappearance, find_reappearances
from lookaway.suites.prowbench.view_result import ViewResult
from lookaway.video import Clip
from lookaway.world.geometry import compute_yaw, wrap_degrees

_BEARINGS_BY_DIRECTION = {"away": 0, "left": 90, "toward": 180, "right": -90}
_MAX_BEARING_ERROR_DEGREES, _MIN_FACING_HEIGHT, _MAX_FACING_QUESTIONS = 25, 0.15, 2


def _define_question[Answer: DescribedAnswer](
    template: str, answer_type: type[Answer], image_count: int, is_passing: Callable[[Answer], bool] | None
) -> QuestionSpec[Any]:
    """Return a question spec. Its frame sampler only gives the probe the number and size of the cropped images."""
    return QuestionSpec(
        template,
        answer_type,
        Snapshots(image_count, long_side=848, quality=88),
        (lambda answer: [is_passing(answer)]) if is_passing else None,
        text_tokens=500,
    )


EVENT_QUESTION = _define_question(
    "event",
    EventAnswer,
    frame_selection.EVENT_FRAME_COUNT,
    lambda answer: answer.action_seen == answer.end_state_reached == "yes",
)
SEGMENT_QUESTION = _define_question(
    "segment", SegmentAnswer, frame_selection.SEGMENT_FRAME_COUNT, lambda answer: answer.same_action == "yes"
)


@dataclass(frozen=True)
class ProwBenchJudgeConfig:
    """The judge ensemble and the prompt templates of a run."""

    ensemble: JudgeEnsemble
    prompts: PromptTemplates

    def bind_question(
        self, spec: QuestionSpec[Any], clip: Clip | None, image_count: int, variables: Mapping[str, object]
    ) -> BoundQuestion[Any]:
        """Return the question `spec` about `image_count` images of `clip`, rendered with `variables`."""
        spec = replace(spec, frame_sampler=replace(spec.frame_sampler, count=image_count))
        return spec.bind(self.ensemble, clip, prompts=self.prompts, variables=variables)

    def bind_appearance_question(self, clip: Clip | None, view_count: int, appearance: str = "") -> BoundQuestion[Any]:
        """Return the question whether a person in one view matches `appearance`, or agrees across several views."""
        variables: dict[str, object]
        if view_count == 1:
            spec, variables = _define_question("compliance", ComplianceAnswer, 1, None), {"appearance": appearance}
        else:
            spec = _define_question("consistency", build_consistency_answer_type(view_count), view_count, None)
            variables = {"count": view_count}
        return self.bind_question(replace(spec, requires_all_images=True), clip, view_count, variables)

    def build_media(self, jpegs: Sequence[bytes], times: Sequence[float] = ()) -> JudgeMedia:
        """Return the images `jpegs` for every judge, labelled with their `times` in seconds if there are any."""
        parts = labelled([Image(jpeg) for jpeg in jpegs], [f"{time:.2f} s" for time in times])
        return dict.fromkeys(self.ensemble.members, parts)


@dataclass(frozen=True, eq=False, kw_only=True)
class BinaryQuestion:
    """A question whose answer passes or fails. `span` is its start and end in seconds."""

    kind: EvidenceKind
    title: str
    spec: QuestionSpec[Any]
    variables: Mapping[str, str] = field(default_factory=dict)
    frames: ZoomTiles | SubjectCrop
    span: tuple[float, float]
    labelling_text: str = ""
    """The wording for a human annotator. It is empty if the question is not offered for labelling."""
    is_foil: bool = False
    """True if the claim comes from another episode, so that the correct verdict is a failure."""

    @property
    def frame_indices(self) -> tuple[int, ...]:
        """The indices of the video frames that the judge receives."""
        return self.frames.slots if isinstance(self.frames, ZoomTiles) else (self.frames.slot,)

    def bind_to_judges(self, judge_config: ProwBenchJudgeConfig, clip: Clip | None = None) -> BoundQuestion[Any]:
        """Return this question for the judges of `judge_config`. Only its `askings` depend on `clip`."""
        return judge_config.bind_question(self.spec, clip, len(self.frame_indices), self.variables)


class _FacingCandidate(NamedTuple):
    height: float
    entity_id: str
    instant: int
    direction: str
    box: Boxes


class ViewQuestionSet:
    """The questions of the evidence `kinds` about the view of `alignment`, built before its video is decoded.

    An error in `protocol` is recorded in `result`, and affects only the questions that depend on it.
    """

    def __init__(
        self,
        alignment: Alignment,
        kinds: frozenset[EvidenceKind],
        protocol: ProtocolFiles | None,
        prompts: PromptTemplates,
        result: ViewResult,
    ) -> None:
        self.alignment, self._prompts = alignment, prompts
        self.events, self.segments, self.foils = list[BinaryQuestion](), list[BinaryQuestion](), list[BinaryQuestion]()
        self.foil_sentence: str | None = None
        if protocol and "isr" in kinds:
            with result.capture_error("isr"):
                events = protocol.get_events(alignment.truth.view)
                self.events = [self._build_event_question(protocol, event) for event in events]
        if protocol and "lra" in kinds:
            with result.capture_error("lra"):
                self._add_segment_questions(protocol)
        candidates = self._find_facing_candidates() if "facing" in kinds else []
        self.facings = list(map(self._build_facing_question, candidates))
        self.states = {
            event: self._build_state_question(event)
            for event in (find_reappearances(alignment) if "re_state" in kinds else ())
            if event.entity.label == "person"
            and (event.has_unchanged_state(alignment) or not event.is_passenger(alignment))
        }

    @property
    def questions(self) -> list[BinaryQuestion]:
        """All questions. A state question is asked only if the tracker detects the person."""
        return [*self.events, *self.segments, *self.foils, *self.facings, *self.states.values()]

    @property
    def measurements(self) -> list[Measurement[Any]]:
        """The distinct measurements that extract the questions' images."""
        return list(dict.fromkeys(question.frames for question in self.questions))

    def _build_window_question(
        self,
        window: frame_selection.JudgeWindow,
        spec: QuestionSpec[Any],
        variables: dict[str, str],
        claim: str,
        **fields: Any,
    ) -> BinaryQuestion:
        variables = {"start": f"{window.start:.2f}", "end": f"{window.end:.2f}", **variables}
        self._prompts.render(spec.template, **variables)  # An invalid template is a gap in this kind of evidence only.
        return BinaryQuestion(
            spec=spec,
            variables=variables,
            frames=window.build_tiles(self.alignment),
            span=(window.start, window.end),
            labelling_text=f"Between {window.start:.1f} and {window.end:.1f} s, does this happen? {claim}",
            **fields,
        )

    def _build_event_question(self, protocol: ProtocolFiles, event: JudgedEvent) -> BinaryQuestion:
        entities = self.alignment.truth.record.entities
        names = (entities[entity_id].name if entity_id in entities else entity_id for entity_id in event.participants)
        return self._build_window_question(
            frame_selection.build_event_window(self.alignment, protocol, event),
            EVENT_QUESTION,
            {"action": event.action, "outcome": event.outcome, "participants": ", ".join(names)},
            f"{event.action} And then: {event.outcome}",
            kind="isr",
            title=f"Event: {event.name}",
        )

    def _add_segment_questions(self, protocol: ProtocolFiles) -> None:
        """Add a question for each judged segment, and a foil question about the longest segment."""
        timeline = protocol.get_timeline(self.alignment.truth.view)
        padded_sentences = ["", *(segment.description for segment in timeline), ""]
        segment_windows = frame_selection.build_segment_windows(self.alignment, timeline)

        def build_question(index: int, title: str, sentence: str, *, is_foil: bool = False) -> BinaryQuestion:
            return self._build_window_question(
                segment_windows[index],
                SEGMENT_QUESTION,
                {"sentence": sentence, "before": padded_sentences[index], "after": padded_sentences[index + 2]},
                sentence,
                kind="lra",
                title=title,
                is_foil=is_foil,
            )

        self.segments = [
            build_question(index, f"Segment: {timeline[index].phase}", timeline[index].description)
            for index in segment_windows
        ]
        self.foil_sentence = protocol.find_foil(self.alignment.truth.view)
        if self.foil_sentence and segment_windows:
            longest_index = max(
                segment_windows, key=lambda index: segment_windows[index].end - segment_windows[index].start
            )
            self.foils = [
                build_question(longest_index, "Foil: another episode's sentence", self.foil_sentence, is_foil=True)
            ]

    def _find_facing_candidates(self) -> list[_FacingCandidate]:
        """Return the tallest appearances of people who are upright, entirely in frame and near a cardinal direction."""
        alignment, candidates = self.alignment, []
        camera_positions = alignment.truth.camera.to_world[alignment.record_frames, :3, 3]
        for entity, boxes in zip(alignment.truth.evaluated_entities, alignment.visible_boxes[0], strict=True):
            poses = entity.matrices[np.minimum(alignment.record_frames, len(entity.matrices) - 1)]
            bearings = compute_yaw(-poses[:, :3, 2]) - compute_yaw(poses[:, :3, 3] - camera_positions)
            bearing_errors = np.abs(wrap_degrees(bearings[:, None] - list(_BEARINGS_BY_DIRECTION.values())))
            is_in_frame = (boxes[:, :2].min(1) > 0) & (boxes[:, 2:].max(1) < 1)
            is_eligible = is_in_frame & (bearing_errors.min(1) < _MAX_BEARING_ERROR_DEGREES) & (poses[:, 1, 1] > 0.9)
            # The first second is excluded, because the model may have copied it from the first frame.
            heights = np.where(is_eligible & (alignment.times >= 1), boxes[:, 3] - boxes[:, 1], 0)
            if entity.label == "person" and heights.max() >= _MIN_FACING_HEIGHT:
                instant = int(heights.argmax())
                direction = list(_BEARINGS_BY_DIRECTION)[bearing_errors[instant].argmin()]
                candidates.append(_FacingCandidate(heights[instant], entity.id, instant, direction, boxes[instant]))
        return sorted(candidates, key=lambda candidate: -candidate.height)[:_MAX_FACING_QUESTIONS]

    def _build_facing_question(self, candidate: _FacingCandidate) -> BinaryQuestion:
        time = float(self.alignment.times[candidate.instant])
        box = frame_selection.truncate_box(
            np.clip(frame_selection.pad_person_box(candidate.box), 0, 1) * self.alignment.video_size
        )
        return BinaryQuestion(
            kind="facing",
            title=f"{candidate.entity_id} should face {candidate.direction}",
            spec=_define_question("facing", FacingAnswer, 1, lambda answer: answer.facing == candidate.direction),
            frames=SubjectCrop(int(self.alignment.video_frames[candidate.instant]), box, ""),
            span=(time, time),
        )

    def _build_state_question(self, event: Reappearance) -> BinaryQuestion:
        _, expected_state = event.compute_states(self.alignment)
        span = (event.return_time, event.return_time + STATE_SECONDS)
        return BinaryQuestion(
            kind="re_state",
            title=f"{event.entity.id} should reappear {expected_state}",
            spec=_define_question(
                "state", StateAnswer, frame_selection.STATE_FRAME_COUNT, lambda answer: answer.state == expected_state
            ),
            frames=ZoomTiles(
                frame_selection.build_window(self.alignment, *span, frame_selection.STATE_FRAME_COUNT).frame_indices,
                None,
            ),
            span=span,
        )
