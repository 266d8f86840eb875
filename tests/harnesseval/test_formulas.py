"""The skills' formulas, on synthetic inputs."""

import json
from itertools import product

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.clips import render_camera_path
from support.dataset import build_case
from support.room import build_trajectory

from lookaway.judges.question import Question, UnreadableReplyError
from lookaway.perception.activity import Activity
from lookaway.perception.flow import MotionSignalsReading
from lookaway.perception.measurement import run_measurements
from lookaway.perception.pixels import FrameSimilarity
from lookaway.runner import ClipInfo
from lookaway.suites.harnesseval import flags, physical_laws, questions, revisit
from lookaway.suites.harnesseval.camera_actions import SCORED_TOKENS, list_turns, normalise_token, parse_phrase
from lookaway.suites.harnesseval.constants import INTENTIONAL, MOTION, OFFSCREEN, PHYSICAL
from lookaway.suites.harnesseval.drift import compute_segment_starts, score_drift
from lookaway.suites.harnesseval.manifest import Task
from lookaway.suites.harnesseval.navigation import compute_corrected_nav_score, compute_nav_score
from lookaway.suites.harnesseval.observation import score_observation
from lookaway.suites.harnesseval.rubrics import RUBRICS
from lookaway.suites.harnesseval.skill_result import InvalidSegmentsError, SkillError, SkillResult
from lookaway.video import Clip, open_video, write_video

ZERO_VECTOR = (0, 0, 0)


def build_task(*arguments, **fields):
    return Task.model_validate(build_case("a", *arguments, **fields))


def compute_nav_scores(turns, *motions):
    """Return the published and the corrected NavScore of `motions`, each a rotation and a translation."""
    poses, tokens = build_trajectory(*((30, *motion) for motion in motions))[1:].astype(np.float32), turns.split()
    return compute_nav_score(poses, tokens, "first_person")["NavScore"], compute_corrected_nav_score(
        poses, tokens, "first_person"
    )[0]


def parse_grades(grades, field_name="q_scores"):
    judgment = Question("", (), RUBRICS[INTENTIONAL].judgment_type).parse_answer(json.dumps({field_name: grades}))
    return list(judgment.q_scores.model_dump().values())


@pytest.mark.parametrize(
    ("text", "token"),
    [
        ("Walk  slowly FORWARD", "W"),
        ("Advance.", "W"),
        ("back away", "S"),
        ("Go ahead and turn to the left", "W+left"),
        ("tilt upward", "up"),
        ("step to the right", "D"),
        ("Move on. Forward is north", None),
        ("turn left, then turn right", None),
        ("Remove the straightener", None),
    ],
)
def test_phrase_rule_maps_text_to_a_token(text, token):
    assert parse_phrase(text) == token


def test_turns_are_parsed_from_every_control_syntax():
    control = {"type": "navigation", "action": "A"}
    chunks = [
        {"action": {"controls": [control] * 2}},
        {"action": control},
        {"controls": control},
        {"text": "pause"},
        {},
    ]
    assert list_turns(build_task(chunks=chunks).action) == ["A", "A", "A", "A", "pause"]
    assert list_turns(build_task(chunks=[], action="W").action) == ["W"]


def test_nonstandard_token_spellings_are_normalised():
    expected_tokens = {"w": "W", "forward": "W", "A+S": "S+A", "cam_left, W": "W+left", "W+S": None, "pause": None}
    assert {turn: normalise_token(turn) for turn in expected_tokens} == expected_tokens


def test_navscore_of_a_correct_trajectory_is_near_one():
    assert (
        compute_nav_scores("W A right", (ZERO_VECTOR, (0, 0, 2)), (ZERO_VECTOR, (-2, 0, 0)), ((0, 40, 0), ZERO_VECTOR))[
            1
        ]
        > 0.9
    )
    assert compute_nav_scores("W S", (ZERO_VECTOR, (0, 0, 2)), (ZERO_VECTOR, (0, 0, -2))) == pytest.approx(
        (1, 1), abs=0.01
    )


@pytest.mark.parametrize(
    ("turn", "translation", "published_score"),
    [
        ("W", (0, 0, -2), 0.75),
        ("W", (2, 0, 0), 0.82),
        ("W", ZERO_VECTOR, 0.75),
        ("W+A", ZERO_VECTOR, 1),
        ("W+A", (2, 0, -2), 0.875),
    ],
)
def test_wrong_direction_keeps_its_published_navscore_and_is_corrected_to_zero(turn, translation, published_score):
    assert compute_nav_scores(turn, (ZERO_VECTOR, translation)) == (pytest.approx(published_score, abs=0.005), 0)


def test_corrected_navscore_handles_diagonals_and_opposite_compound_turns():
    assert compute_nav_scores("W+A", (ZERO_VECTOR, (-2, 0, 2))) == pytest.approx((0.875, 1), abs=0.001)
    published, corrected = compute_nav_scores("W+left W+right", ((0, -40, 0), (0, 0, 2)), ((0, 40, 0), (0, 0, 2)))
    assert published < 0.75 and corrected > 0.98
    flag_codes = {flag.code for flag in flags.detect_turn_flags(["W+A", "W+left", "W+right", "w"])}
    assert flag_codes == {"diagonal_turn", "unmirrored_turns", "turns_skipped"}


@given(
    st.lists(st.sampled_from(sorted(SCORED_TOKENS)), min_size=1, max_size=6),
    st.integers(0, 40),
    st.tuples(*[st.integers(-400, 400)] * 3),
    st.tuples(*[st.integers(-5, 5)] * 3),
    st.sampled_from(["first_person", "third_person"]),
)
def test_navscore_of_any_trajectory_is_in_the_unit_interval(tokens, frame_count, rotation, translation, perspective):
    poses = (build_trajectory((frame_count, rotation, translation)) if frame_count else build_trajectory()).astype(
        np.float32
    )
    assert 0 <= compute_nav_score(poses, tokens, perspective)["NavScore"] <= 1
    assert 0 <= compute_corrected_nav_score(poses, tokens, perspective)[0] <= 1


@pytest.mark.parametrize("invalid_value", [None, True, 1.5, "1", float("nan")])
def test_observation_skill_with_an_invalid_component_has_no_score(invalid_value):
    result = score_observation(MOTION, {"dynamic": invalid_value, "smoothness": 0.9})
    assert (result.status, result.score) == ("invalid", None)
    assert score_observation(MOTION, {"dynamic": 1, "smoothness": 0.9}).score == 0.95


def test_drift_score_is_the_weighted_sum_of_its_components():
    assert score_drift([0.5] * 3, [[1, 0]] * 3).score == 0.925
    assert score_drift([0.8, 0.4], [[1, 0], [0, 2]]).score == pytest.approx(0.15 * (0.5 + 0.4 + 0.6))


def test_segment_lengths_are_accepted_only_if_they_sum_to_the_frame_count_with_at_most_one_shared_frame():
    assert (compute_segment_starts([5, 5], 10), compute_segment_starts([5, 5], 9)) == ([0, 5], [0, 4])
    with pytest.raises(InvalidSegmentsError, match="10 frames"):
        compute_segment_starts([5, 5], 7)


def test_return_windows_select_samples_or_fall_back_to_first_and_last():
    def select_loops(window, frame_count=100):
        return revisit.select_loops(build_task("return", "W W S S", {"return_windows": [window]}), frame_count)

    assert select_loops({"start_chunk": "C1", "end_chunk": "c04"}).sample_pairs == tuple(
        product((0, 1, 2), (9, 10, 11))
    )
    fallback = select_loops({"reference_chunk": "c01", "return_chunk": "c09"})
    assert (fallback.sample_pairs, fallback.dropped_windows, fallback.is_fallback) == (((0, 11),), ["c01 to c09"], True)
    assert select_loops({"start_chunk": "c01", "end_chunk": "c04"}, frame_count=1).sample_pairs == ((0, 0),)


@pytest.mark.parametrize(
    ("ending", "cut_count", "expected_frame"), [("return", 0, None), ("reset", 1, 109), ("other", 1, None)]
)
def test_only_a_cut_back_to_the_reference_view_is_a_return_by_cut(tmp_path, ending, cut_count, expected_frame):
    outbound_frames = render_camera_path("left left left", frames_per_move=36)
    frames = {
        "return": render_camera_path("left left right right", frames_per_move=36),
        "reset": [*outbound_frames, *outbound_frames[12::-1], *[outbound_frames[0]] * 23],
        "other": [*outbound_frames, *render_camera_path("right", seed=5, frames_per_move=35)],
    }[ending]
    # The blur removes fine texture, which makes consecutive frames of a pan as different as those of a cut.
    write_video(tmp_path / "video.mp4", [cv2.GaussianBlur(frame, (0, 0), 3) for frame in frames], 12)
    views, activity = run_measurements(open_video(Clip(tmp_path / "video.mp4")), [FrameSimilarity(), Activity()])
    task = build_task("return", "left left right right", {"return_window": {"start_chunk": "c01", "end_chunk": "c04"}})
    cut_frames = [round(time * 12) for time in activity.cuts]
    assert len(cut_frames) == cut_count
    assert revisit.find_cut_to_reference(revisit.select_loops(task, len(frames)), views, cut_frames) == expected_frame


@pytest.mark.parametrize(
    ("frame_count", "duration", "turn_count", "is_too_short"),
    [(1, 8, 0, True), (23, 0.96, 0, True), (24, 1, 0, False), (8, 4, 2, False), (15, 8, 8, True), (36, 1.5, 8, True)],
)
def test_minimum_video_length_grows_with_the_turn_count(frame_count, duration, turn_count, is_too_short):
    clip_info = ClipInfo(
        sha256="", width=8, height=8, frame_count=frame_count, duration=duration, fps=frame_count / duration
    )
    length_flags = flags.detect_length_flags(clip_info, build_task(turns="W " * turn_count))
    assert any(flag.voids for flag in length_flags) == is_too_short


@settings(max_examples=30)
@given(st.lists(st.tuples(st.floats(0, 1e6), st.none() | st.floats(0, 1), st.floats(0, 1)), max_size=30))
def test_every_law_returns_a_unit_interval_score_or_no_signal(samples):
    magnitudes, x_values, y_values = ([sample[index] for sample in samples] for index in range(3))
    signals = MotionSignalsReading(
        motion=magnitudes, cx=x_values, cy=y_values, left_vy=y_values, right_vy=[-value for value in y_values]
    )
    for engine_id in " ".join(physical_laws.ENGINE_IDS_BY_LAW.values()).split():
        result = physical_laws.score_laws(engine_id, "", signals)
        assert 0 <= result.score <= 1 if len(samples) >= 2 else result.status == "no_signal"


def test_engine_id_and_sample_id_select_the_law():
    assert physical_laws.score_laws("billiards_collision_2d", "", None).status == "flow_not_applicable"
    crossing_signals = MotionSignalsReading(motion=[1, 1], onset_col=[index / 12 for index in range(12)])
    results = [
        physical_laws.score_laws("domino_gap_stop", sample_id, crossing_signals) for sample_id in ("gap", "cross")
    ]
    assert [result.score for result in results] == [0.5, 1]


def test_grades_are_rounded_to_quarters_under_any_key_alias():
    grades = {f"Q{number}": value for number, value in enumerate([0, 0.124, 0.125, 0.375, 0.6, 0.875, 1], 1)}
    assert parse_grades(grades | {"judgeable": 0.7}, "scores") == [0, 0, 0.25, 0.5, 0.5, 1, 1, 0.75]


@pytest.mark.parametrize("invalid_grade", [None, "0", True, 3, -0.1, float("nan")])
def test_judgment_with_a_missing_or_invalid_grade_is_rejected(invalid_grade):
    valid_grades = {f"Q{number}": 1 for number in (1, 2, 4, 5, 6, 7, 8)}
    with pytest.raises(UnreadableReplyError, match="Q3"):
        parse_grades(valid_grades | ({} if invalid_grade is None else {"Q3": invalid_grade}))


@pytest.mark.parametrize(
    ("skill_id", "grades", "published_score", "is_disqualifying"),
    [
        (INTENTIONAL, [1, 0, 0, 0, 0, 1, 1, 1], 0.25, False),
        (PHYSICAL, [1, 0, 0, 0, 0, 1, 1, 1], 0.125, False),
        (OFFSCREEN, [1, 1, 1, 1, 1, 0, 0, 1], 0.35, False),
        (OFFSCREEN, [1, 0, 1, 1, 1, 1, 1, 1], 0.666667, True),
        (OFFSCREEN, [1, 1, 0, 1, 1, 1, 1, 1], 0.666667, True),
    ],
)
def test_decisive_zero_grade_keeps_the_published_score_and_corrects_it_to_zero(
    skill_id, grades, published_score, is_disqualifying
):
    rubric = RUBRICS[skill_id]
    assert rubric.formula(grades)["final_score"] == published_score
    result = SkillResult(
        skill_id=skill_id, score=published_score, metrics=dict(zip(rubric.question_keys, grades, strict=True))
    )
    assert flags.compute_corrected_core([result]) == 0
    assert (flags.find_disqualifying_flag([result], []) is not None) == is_disqualifying


def test_visibility_plan_is_derived_from_the_offscreen_window():
    process = {"offscreen_evolution_spec": {"target_process": "fire"}}
    window = {"offscreen_window": {"leave_chunk": "c02", "return_chunk": "c05"}}
    spec = questions.build_case_spec(OFFSCREEN, build_task("offscreen", "W " * 5, process | window))
    assert spec["visibility_plan"] == {"pre_visible": ["c01"], "offscreen": ["c03", "c04"], "return_visible": ["c05"]}
    with pytest.raises(SkillError, match="visibility_plan"):
        questions.build_case_spec(OFFSCREEN, build_task("offscreen", "W " * 5, process))
