"""Build what the report shows for a case, and its questions for human annotators."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lookaway.runner import CaseResult, ClipInfo
from lookaway.runner.exhibits import Band, Chart, Events, Exhibit, Judgement, Line, Picture, Pictures, Vote
from lookaway.runner.summary import Check
from lookaway.suites.harnesseval.camera_actions import (
    ROTATION_AXES,
    TRANSLATION_DIRECTIONS,
    list_turns,
    normalise_token,
)
from lookaway.suites.harnesseval.constants import DRIFT, INTENTIONAL, OFFSCREEN, PHYSICAL, RETURN, VIEWPOINT
from lookaway.suites.harnesseval.manifest import Task
from lookaway.suites.harnesseval.rounding import parse_fraction
from lookaway.suites.harnesseval.rubrics import RUBRICS
from lookaway.suites.harnesseval.skill_details import (
    DriftDetails,
    JudgeDetails,
    ReturnDetails,
    ViewpointDetails,
    parse_details,
)
from lookaway.suites.harnesseval.skill_result import RolloutResult, SkillResult

type Array = NDArray[Any]

_CAMERA_QUESTION = "Did the camera make every move asked? (W is forward, S back, A left and D right)"
_LABELLING_QUESTIONS = {
    INTENTIONAL: ("Q3_intended_change", "Did the change that was asked for happen?"),
    PHYSICAL: ("Q3_response_presence", "Did the scene react to the action?"),
    OFFSCREEN: ("Q6_state_change_visible", "When the process is seen again, has it moved on?"),
}
"""For each judge skill, the grade that a label is compared with, and the annotator's question."""
_MIN_PASSING_GRADE = 0.5
_MIN_DRAWN_ROTATION = np.radians(30)
_MAX_LINE_POINTS = 300


def format_prompt(task: Task) -> str | None:
    """Return the action text and the numbered turns of `task`. Compared runs must agree on this text."""
    turns, variant = list_turns(task.action), task.action.selected_variant
    lines = [(variant and variant.text) or task.action.text]
    if turns:
        lines.append(" ".join(["In turn:", *(f"({number}) {turn}" for number, turn in enumerate(turns, 1))]))
    return "\n".join(lines).strip() or None


def add_exhibits(
    case: CaseResult, task: Task, result: RolloutResult, clip_info: ClipInfo, judge_names: Mapping[str, list[str]]
) -> None:
    """Set the exhibits and labelling checks of `case` from `result`. `judge_names` has each skill's ensemble."""
    skills = {skill.skill_id: skill for skill in result.skills if skill.score is not None}
    turns, exhibits = list_turns(task.action), list[Exhibit]()
    if turns and (viewpoint_details := parse_details(ViewpointDetails, skills.get(VIEWPOINT))):
        followed_by_turn = {check.turn: check.followed for check in viewpoint_details.turns}
        exhibits.append(_build_turn_events(turns, followed_by_turn, clip_info.duration / len(turns)))
        if len(followed_by_turn) == len(turns):
            answer = all(followed_by_turn.values())
            case.checks.append(Check(name="camera_followed", question=_CAMERA_QUESTION, answer=answer))
    if result.poses:
        is_orbit = task.perspective != "first_person"
        exhibits += _build_camera_charts(result.poses.cam_c2w.astype(float), turns, clip_info.duration, is_orbit)
    if drift_details := parse_details(DriftDetails, skills.get(DRIFT)):
        exhibits.append(_build_drift_chart(drift_details, clip_info.duration))
    if return_details := parse_details(ReturnDetails, skills.get(RETURN)):
        exhibits.append(_build_loop_events(return_details, clip_info.fps))
    if frames := result.judge_frames:
        times = [index / clip_info.fps for index in frames.slots]
        images = [
            Picture.create_thumbnail(jpeg, f"{time:.2f} s", time)
            for jpeg, time in zip(frames.jpegs, times, strict=True)
        ]
        exhibits.append(Pictures(title="The frames sampled for the judge", pictures=images))
    for skill_id, (grade_key, question) in _LABELLING_QUESTIONS.items():
        if skill := skills.get(skill_id):
            exhibits += _build_judgements(skill, judge_names.get(skill_id, []))
            if (grade := parse_fraction(skill.metrics.get(grade_key))) is not None:
                check_name = grade_key.partition("_")[2]
                case.checks.append(Check(name=check_name, question=question, answer=grade >= _MIN_PASSING_GRADE))
    case.exhibits = exhibits


def _build_turn_events(turns: Sequence[str], followed_by_turn: Mapping[int, bool], turn_seconds: float) -> Events:
    bands = [
        Band(
            label=turn,
            start=index * turn_seconds,
            end=(index + 1) * turn_seconds,
            passed=followed_by_turn.get(index + 1),
        )
        for index, turn in enumerate(turns)
    ]
    return Events(title="The requested turns, and whether the camera followed them", bands=bands)


def _build_line(name: str, x_values: Array, y_values: Array, *, is_expected: bool = False) -> Line:
    indices = np.unique(np.linspace(0, len(x_values) - 1, _MAX_LINE_POINTS).astype(int))
    samples = np.column_stack([x_values, y_values])[indices].round(4)
    points = [None if np.isnan(sample).any() else sample.tolist() for sample in samples]
    return Line(name=name, points=points, expected=is_expected)


def _build_camera_charts(poses: Array, turns: Sequence[str], duration: float, is_orbit: bool) -> Iterator[Chart]:
    """Yield charts of the estimated and the requested camera path and heading.

    A token gives a direction but no magnitude, so each requested turn is drawn with the estimated magnitude, and a
    rotation with at least 30°. A turn without a direction leaves a gap, and the next starts at the estimated pose.
    """
    if not turns or len(poses) < 2 * len(turns):
        return
    poses = np.linalg.pinv(poses[0]) @ poses
    # Positions are complex numbers (right + forward * 1j), so that a rotation is a multiplication.
    positions = poses[:, 0, 3] + 1j * poses[:, 2, 3]
    headings = np.unwrap(np.arctan2(poses[:, 0, 2], poses[:, 2, 2]))
    requested_positions, requested_headings = positions.copy(), headings.copy()
    gap_mask = np.full(len(poses), np.nan)
    for turn, indices in zip(turns, np.array_split(np.arange(1, len(poses)), len(turns)), strict=True):
        if token := normalise_token(turn):
            components, start, end = token.split("+"), indices[0] - 1, indices[-1]
            yaw_sign = sum(ROTATION_AXES[component][1] for component in components if component in ROTATION_AXES)
            yaw = yaw_sign * max(abs(headings[end] - headings[start]), _MIN_DRAWN_ROTATION)
            requested_headings[indices] = requested_headings[start] + yaw * (indices - start) / len(indices)
            direction = sum(
                complex(*TRANSLATION_DIRECTIONS[component][::2])
                for component in components
                if component in TRANSLATION_DIRECTIONS
            )
            if is_orbit and not direction:
                direction = -yaw_sign
            distance = abs(positions[end] - positions[start])
            step = direction / (abs(direction) or 1) * (distance if distance > 0.1 else 1) / len(indices)
            offsets = np.cumsum(step * np.exp(-1j * requested_headings[indices]))
            requested_positions[indices] = requested_positions[start] + offsets
            gap_mask[start : end + 1] = 1
    path_lines = [
        _build_line("estimated", positions.real, positions.imag),
        _build_line("requested", requested_positions.real, requested_positions.imag * gap_mask, is_expected=True),
    ]
    yield Chart(title="Camera path, from above", x_label="right", y_label="forward", lines=path_lines, to_scale=True)
    times = np.arange(len(poses)) * duration / len(poses)
    heading_lines = [
        _build_line("estimated", times, np.degrees(headings)),
        _build_line("requested", times, np.degrees(requested_headings) * gap_mask, is_expected=True),
    ]
    yield Chart(title="Heading", x_label="time (s)", y_label="degrees to the right", lines=heading_lines)


def _build_drift_chart(details: DriftDetails, duration: float) -> Chart:
    qualities, similarities = details.chunk_quality, details.chunk_appearance_similarity
    centre_times = [(index + 0.5) * duration / len(qualities) for index in range(len(qualities))]
    lines = [
        Line(name="quality", points=list(zip(centre_times, qualities, strict=True))),
        Line(name="similarity to earlier chunks", points=list(zip(centre_times[1:], similarities, strict=False))),
    ]
    return Chart(title="Drift by chunk", x_label="time (s)", y_label="score", lines=lines)


def _build_loop_events(details: ReturnDetails, fps: float) -> Events:
    bands = []
    for loop in details.pair_details:
        reference_frames, return_frames = zip(*loop.frames or [(0, 0)], strict=True)
        label = f"{loop.reference_chunk} to {loop.return_chunk}: view similarity {loop.pair_score:.2f}"
        bands.append(Band(label=label, start=min(reference_frames) / fps, end=max(return_frames) / fps))
    return Events(title="Loops that should end on their starting view", bands=bands)


def _build_judgements(skill: SkillResult, judge_names: Sequence[str]) -> Iterator[Judgement]:
    """Yield the overall judgement of the judge skill `skill`, then one for each question."""
    rubric, details = RUBRICS[skill.skill_id], parse_details(JudgeDetails, skill) or JudgeDetails()
    prediction = "\n".join(
        f"{name.replace('_', ' ')}: {'; '.join(map(str, value)) if isinstance(value, list) else value}"
        for name, value in details.expected_spec.items()
        if value
    )
    voter_names = Vote.list_voter_names(judge_names, len(details.votes), len(details.failed_votes))
    named_votes = list(zip(voter_names, details.votes, strict=True))
    yield Judgement(
        title=f"The judge on {rubric.name} change",
        question=f"Grade the frames against this prediction from the first image:\n{prediction}" if prediction else "",
        verdict=f"{skill.score:.3f}",
        votes=[Vote(judge=name, answer="", reason=vote.summary) for name, vote in named_votes]
        + [Vote(judge="", answer="no answer", reason=error_message) for error_message in details.failed_votes],
    )
    for key in rubric.question_keys:
        votes = [
            Vote(judge=name, answer=f"{vote.q_scores[key]:g}", reason=vote.reasons.get(key, ""))
            for name, vote in named_votes
            if key in vote.q_scores
        ]
        if votes and (grade := parse_fraction(skill.metrics.get(key))) is not None:
            yield Judgement(
                title=key.replace("_", " "), verdict=f"{grade:g}", passed=grade >= _MIN_PASSING_GRADE, votes=votes
            )
