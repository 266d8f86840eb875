"""Flag the videos on which a published formula is misleading, and compute the corrected core score.

A flag with `voids` sets its skill's corrected score to 0. If it shows that the video evades the test, the whole case
counts as the worst value: see `find_disqualifying_flag`.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from lookaway.errors import format_truncated_list
from lookaway.perception.activity import ActivityReading
from lookaway.runner import ClipInfo, Flag
from lookaway.suites.harnesseval.camera_actions import DIAGONAL_TOKENS, SCORED_TOKENS, list_turns
from lookaway.suites.harnesseval.constants import (
    FAMILIES,
    INTENTIONAL,
    OFFSCREEN,
    PHYSICAL,
    RENDER,
    REQUIRED_FAMILY,
    RETURN,
    VIEWPOINT,
)
from lookaway.suites.harnesseval.manifest import Task
from lookaway.suites.harnesseval.rounding import compute_complete_mean6, parse_fraction
from lookaway.suites.harnesseval.rubrics import RUBRICS
from lookaway.suites.harnesseval.skill_result import SkillResult

_MIN_FROZEN_FLICKERING = 0.9999
_FLAGGED_STATIC_FRACTION = 0.6
_MAX_STATIC_FRACTION = 0.9
_MAX_BLANK_FRACTION = 0.5
_MIN_DISQUALIFYING_CUTS = 3
_PROTOCOL_SAMPLE_COUNT = 12
_MIN_FRAME_COUNT, _MIN_FRAMES_PER_TURN = 4, 2
_MIN_SECONDS, _MIN_SECONDS_PER_TURN = 1, 0.25
_EVASION_GRADE_KEYS = ("Q2_offscreen_absent", "Q3_return_visible")
"""A grade of 0 for either means that the process was not hidden and shown again, so nothing was tested."""


def _build_frozen_flag(family: str, message: str, *, has_lighting_change: bool = False) -> Flag:
    # No motion can be the correct response to a physical intervention, and the requested change can be the lighting.
    is_allowed = family == REQUIRED_FAMILY[PHYSICAL] or (has_lighting_change and family == REQUIRED_FAMILY[INTENTIONAL])
    return Flag(code="frozen", message=message, voids=not is_allowed)


def detect_length_flags(clip_info: ClipInfo, task: Task) -> Iterator[Flag]:
    """Yield the flags of a video with `clip_info` that is too short for `task` or for the protocol's sampling."""
    frame_count, turn_count = clip_info.frame_count, len(list_turns(task.action))
    min_frame_count = max(_MIN_FRAME_COUNT, _MIN_FRAMES_PER_TURN * turn_count)
    min_seconds = max(_MIN_SECONDS, _MIN_SECONDS_PER_TURN * turn_count)
    if frame_count < min_frame_count or round(clip_info.duration, 2) < min_seconds:
        message = (
            f"the video has {frame_count} frames and lasts {clip_info.duration:.2f} s; this case needs at least "
            f"{min_frame_count} frames and {min_seconds:g} s"
        )
        yield Flag(code="too_short", message=message, voids=True)
    if frame_count < _PROTOCOL_SAMPLE_COUNT:
        message = f"the video has {frame_count} frames, and the protocol samples {_PROTOCOL_SAMPLE_COUNT}"
        yield Flag(code="few_frames", message=message)


def detect_activity_flags(activity: ActivityReading, task: Task) -> Iterator[Flag]:
    """Yield the flags of a video of `task` whose `activity` shows that it is static, blank or discontinuous."""
    requires_camera_motion = VIEWPOINT in FAMILIES[task.family].core_skills
    if activity.frozen:
        exception = ", apart from blank frames" if activity.blank_frames else ""
        message = f"the video is static: nothing moves{exception}"
        yield _build_frozen_flag(task.family, message, has_lighting_change=activity.relit)
    elif activity.still_share > _FLAGGED_STATIC_FRACTION and requires_camera_motion:
        message = f"nothing moves for {activity.still_share:.0%} of the video, from {activity.still_from:.2f} s"
        yield Flag(code="freezes", message=message, voids=activity.still_share > _MAX_STATIC_FRACTION)
    if blank_fraction := activity.blank_frames / activity.frame_count:
        # With a fixed camera, darkness can be the requested change.
        is_disqualifying = blank_fraction == 1 or (requires_camera_motion and blank_fraction > _MAX_BLANK_FRACTION)
        message = f"{activity.blank_frames} of {activity.frame_count} frames are blank"
        yield Flag(code="blank_frames", message=message, voids=is_disqualifying)
    if activity.cuts:
        # Occasional cuts are tolerated. With a cut at half of the turns, no continuous shot is left to measure.
        min_cut_count = max(_MIN_DISQUALIFYING_CUTS, len(list_turns(task.action)) / 2)
        message = f"the video has a cut at {format_truncated_list([f'{time:.2f} s' for time in activity.cuts])}"
        yield Flag(code="cuts", message=message, voids=requires_camera_motion and len(activity.cuts) >= min_cut_count)


def detect_flickering_flags(skills: Sequence[SkillResult], family: str) -> Iterator[Flag]:
    """Yield the `frozen` flag from the `flickering` value in `skills`, for results whose video is not decoded."""
    for skill in skills:
        flickering = parse_fraction(skill.metrics.get("flickering")) or 0
        if skill.skill_id == RENDER and flickering >= _MIN_FROZEN_FLICKERING:
            yield _build_frozen_flag(family, "the video is static: consecutive frames do not differ")


def detect_turn_flags(turns: Sequence[str]) -> Iterator[Flag]:
    """Yield a flag for each way in which the published NavScore mishandles `turns`."""
    if skipped_numbers := [str(number) for number, turn in enumerate(turns, 1) if turn not in SCORED_TOKENS]:
        scored_count = len(turns) - len(skipped_numbers)
        message = (
            f"NavScore covers {scored_count} of {len(turns)} turns; it skips turn "
            f"{format_truncated_list(skipped_numbers, 8)}"
        )
        yield Flag(code="turns_skipped", message=message)
    if diagonals := sorted(set(turns) & set(DIAGONAL_TOKENS)):
        yield Flag(
            code="diagonal_turn",
            message=f"NavScore compares {format_truncated_list(diagonals)} with a stationary camera",
        )
    if {"W+left", "W+right"} <= set(turns) or {"W+up", "W+down"} <= set(turns):
        yield Flag(code="unmirrored_turns", message="NavScore compares opposite compound turns without mirroring them")


def detect_direction_flags(direction_checks: Sequence[Mapping[str, Any]]) -> Iterator[Flag]:
    """Yield `wrong_direction` if any of the `direction_checks` of `compute_corrected_nav_score` failed."""
    if failed_turns := [f"{check['turn']} ({check['token']})" for check in direction_checks if not check["followed"]]:
        message = f"the camera did not move in the requested direction in turn {format_truncated_list(failed_turns, 8)}"
        yield Flag(code="wrong_direction", message=message)


def collect_skill_flags(skill: SkillResult) -> Iterator[Flag]:
    """Yield the flags stored in `skill`, and those that follow from its metrics, whichever tool computed them."""
    metrics = skill.metrics
    if skill.skill_id == VIEWPOINT and metrics.get("consistency_pairs") == 0:
        message = f"no two turns are comparable, so Consistency defaults to 1; Accuracy is {metrics.get('Accuracy')}"
        yield Flag(code="no_comparable_turns", message=message)
    if skill.skill_id == RETURN and skill.status == "fallback_first_last":
        message = "the case has no valid return window, so the first frame is compared with the last"
        yield Flag(code="return_fallback", message=message)
    if rubric := RUBRICS.get(skill.skill_id):
        for number, meaning in rubric.decisive_questions.items():
            if metrics.get(key := rubric.question_keys[number - 1]) == 0:
                yield Flag(code="judge_says_no", message=f"the judge reports that {meaning} ({key} is 0)", voids=True)
        if skill.status.endswith("_case_audit_warning"):
            yield Flag(code="case_audit", message="the judge's prediction shares few words with the case")
    yield from skill.flags


def find_disqualifying_flag(core_skills: Sequence[SkillResult], video_flags: Sequence[Flag]) -> Flag | None:
    """Return the first flag of `video_flags` or `core_skills` that shows that the video evades the case's test."""
    candidates = [*video_flags, *(flag for skill in core_skills for flag in skill.flags)]
    for skill in core_skills:
        if skill.skill_id == OFFSCREEN and 0 in map(skill.metrics.get, _EVASION_GRADE_KEYS):
            candidates += collect_skill_flags(skill)
    return next((flag for flag in candidates if flag.voids), None)


def compute_corrected_core(core_skills: Sequence[SkillResult]) -> float | None:
    """Return the mean corrected score of `core_skills`, or None if they are empty or one has no score."""
    return compute_complete_mean6(map(_compute_corrected_score, core_skills))


def _compute_corrected_score(skill: SkillResult) -> float | None:
    if any(flag.voids for flag in collect_skill_flags(skill)):
        return 0
    if skill.skill_id == VIEWPOINT and skill.score is not None:
        accuracy = skill.metrics.get("Accuracy") if skill.metrics.get("consistency_pairs") == 0 else None
        if (corrected_score := parse_fraction(skill.metrics.get("corrected_NavScore", accuracy))) is not None:
            return corrected_score
    return skill.score
