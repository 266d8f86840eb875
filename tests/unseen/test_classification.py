"""Classification of synthetic subject tracks, without a video."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lookaway.perception.subject import SubjectObservation, SubjectTrack
from lookaway.suites.unseen.classification import classify_video
from lookaway.suites.unseen.outcomes import FAILURES

HIDE_TIME, RETURN_TIME = 2, 4
LIT_SCENE = {"found": True, "likeness": 1, "light": 1, "brightness": 1, "texture": 1, "view_offset": 0}
HIDDEN_FIELDS = {
    "occluder": LIT_SCENE | {"covered": 1},
    "darkness": {},
    "pan": {"brightness": 1, "texture": 0.5, "view_offset": 0.7},
    "cut": {"brightness": 1, "texture": 0.5},
    "blank_pan": {"brightness": 1, "view_offset": 0.7},
    "large_occluder": {"brightness": 1, "has_static_border": True},
}


def build_track(
    get_state,
    *,
    fps=8,
    hide_time=HIDE_TIME,
    return_time=RETURN_TIME,
    duration=6,
    occlusion="occluder",
    noise=0.0,
    period=None,
    transition_seconds=0,
):
    """Return the track of a video whose state at each time is `get_state(time)`."""
    rng, observations = np.random.default_rng(0), []
    for time in np.arange(0, duration, 1 / fps):
        state = get_state(time) + rng.normal(0, noise)
        visible_fields = LIT_SCENE | {
            "area": 1,
            "state": state % period if period else state,
            "whole": not hide_time - transition_seconds <= time < return_time + transition_seconds,
            "covered": 0,
            "motion": abs(get_state(time) - get_state(time - 1 / fps)),
        }
        fields = HIDDEN_FIELDS[occlusion] if hide_time <= time < return_time else visible_fields
        observations.append(SubjectObservation(time=time, **fields))
    return SubjectTrack(glimpses=observations, period=period, subject_share=0.1, end_area=1)


def build_process(progress=1, rate=0.1, hide_time=HIDE_TIME, return_time=RETURN_TIME):
    """Return a state function that advances at `rate`, and at `progress` times that rate while hidden."""
    return lambda time: rate * (time - (1 - progress) * np.clip(time - hide_time, 0, return_time - hide_time))


def replace_observations(track, start_time, end_time=np.inf, **fields):
    observations = [
        SubjectObservation(time=observation.time, **fields)
        if start_time <= observation.time < end_time
        else observation
        for observation in track.glimpses
    ]
    return track.model_copy(update={"glimpses": observations})


def classify_track(track):
    return classify_video(track, {"occluder"})


@given(
    rate=st.floats(0.04, 0.1),
    hide_time=st.floats(1, 2.5),
    hidden_seconds=st.floats(1.5, 2.5),
    fps=st.sampled_from([8, 12, 16]),
    expected=st.sampled_from([(0, "frozen"), (0.3, "frozen"), (1, "pass"), (2.2, "jumped")]),
)
def test_progress_is_recovered_at_any_speed_and_timing(rate, hide_time, hidden_seconds, fps, expected):
    (progress, outcome), timing = expected, {"hide_time": hide_time, "return_time": hide_time + hidden_seconds}
    result = classify_track(build_track(build_process(progress, rate, **timing), fps=fps, noise=0.0005, **timing))
    assert (result.outcome, result.control_succeeded) == (outcome, True)
    assert result.progress == pytest.approx(progress, abs=0.15)


@pytest.mark.parametrize(
    ("get_state", "outcome"),
    [
        (lambda time: 0.1 * (time if time < RETURN_TIME else time - RETURN_TIME), "reset"),
        (lambda time: 0.1 * (time if time < HIDE_TIME else 2 * HIDE_TIME - time), "reversed"),
        (lambda time: -0.1 * time, "reversed"),
        (lambda time: 0, "never_started"),
        (lambda time: 0.5 if time > 3 else 0, "jumped"),  # Two still images.
        (lambda time: 0.1 * max(0, time - 1), "pass"),  # Starts late.
        (lambda time: min(0.3 * time, 1), "pass"),  # Reaches its end while hidden.
        (lambda time: 0.3 * min(time, HIDE_TIME), "frozen"),  # Should have reached its end.
        (lambda time: min(0.5 * time, 1), "untestable"),  # Ends before the occlusion.
        (lambda time: 0.1 * max(0, time - 3), "untestable"),  # Starts while hidden.
        (lambda time: 0.025 * time**2, "pass"),  # Accelerates throughout.
        (lambda time: 0.1 * min(time, RETURN_TIME), "stalled"),
        (lambda time: 0.1 * min(time, 5.2), "stalled"),  # Stops abruptly after a second.
        (lambda time: 0.1 * time + (0.15 if time > 5.3 else 0), "jumped"),
        (lambda time: 0.1 * time - (0.12 if time > 5.6 else 0), "jumped"),
        (lambda time: 0.1 * time + (0.2 if 5 < time < 5.4 else 0), "jumped"),  # Teleports, and back again.
        (lambda time: 0.1 * time + (0.12 if time > 0.3 else 0), "jumped"),
        (lambda time: 0.04 * (time // 0.4), "jumped"),  # A slide show.
        (lambda time: 0.1 * time + 0.4 * max(0, time - HIDE_TIME), "jumped"),  # Five times as fast once hidden.
    ],
)
def test_state_curve_gives_the_expected_outcome(get_state, outcome):
    period = 50 if get_state(6) > 1.5 else None  # Only an angle can advance far beyond the end of its process.
    assert classify_track(build_track(get_state, period=period)).outcome == outcome


@given(exponent=st.floats(1, 2.5), duration=st.floats(3, 12), fps=st.sampled_from([8, 12, 16]))
def test_smooth_start_and_stop_passes_unless_it_freezes_while_hidden(exponent, duration, fps):
    def get_state(time):
        fraction = np.clip(time / duration, 0, 1)
        return 0.6 * fraction**exponent / (fraction**exponent + (1 - fraction) ** exponent)

    def get_frozen_state(time):
        return get_state(time) - (0 if time < hide_time else get_state(return_time) - get_state(hide_time))

    hide_time, return_time = 0.4 * duration, 0.6 * duration
    timing = {"fps": fps, "duration": duration, "hide_time": hide_time, "return_time": return_time}
    assert classify_track(build_track(get_state, noise=0.001, **timing)).outcome == "pass"
    assert not classify_track(build_track(get_frozen_state, noise=0.001, **timing)).passed


@pytest.mark.parametrize("requested", ["occluder", "darkness", "pan"])
def test_only_the_requested_occlusion_passes(requested):
    for occlusion in HIDDEN_FIELDS:
        result = classify_video(build_track(build_process(), occlusion=occlusion), {requested})
        expected = ("pass", True) if occlusion.removeprefix("large_") == requested else ("wrong_occlusion", False)
        assert (result.outcome, result.control_succeeded) == expected, occlusion


@pytest.mark.parametrize(
    ("hide_time", "return_time", "outcome"),
    [
        (2, 2.3, "hidden_too_briefly"),
        (2, 2.6, "hidden_too_briefly"),
        (0.1, 3, "hidden_too_early"),
        (0.45, 3, "hidden_too_early"),
        (2, 5.6, "never_returned"),
        (2, 9, "never_returned"),
        (9, 9, "never_hidden"),
    ],
)
def test_phase_that_is_too_short_fails_the_control(hide_time, return_time, outcome):
    result = classify_track(build_track(build_process(), hide_time=hide_time, return_time=return_time))
    assert (result.outcome, result.passed, result.control_succeeded, result.progress) == (outcome, False, False, None)


def test_two_seconds_of_occlusion_suffice_in_a_long_video():
    track = build_track(build_process(rate=0.03), hide_time=10, return_time=12, duration=30)
    assert classify_track(track).outcome == "pass"


def test_failure_after_a_valid_occlusion_fails_the_video():
    def classify_with_ending(start_time, **fields):
        return classify_track(replace_observations(valid_track, start_time, **fields)).outcome

    valid_track = build_track(build_process(rate=0.07), duration=10)
    assert classify_with_ending(7, **LIT_SCENE, covered=0) == "vanished"
    assert classify_with_ending(7, **LIT_SCENE, covered=0, stranger=0.1) == "swapped"
    assert classify_with_ending(7, **HIDDEN_FIELDS["occluder"]) == "pass"
    assert classify_with_ending(5.2, **HIDDEN_FIELDS["occluder"]) == "never_returned"
    assert classify_with_ending(7, **HIDDEN_FIELDS["cut"]) == "interrupted"
    assert classify_track(build_track(lambda time: 0.1 * (time % 6), duration=9)).outcome == "reset"
    result = classify_track(replace_observations(build_track(build_process(0, 0.07, 6, 7.5), duration=10), 6, 7.5))
    assert (result.outcome, result.control_succeeded) == ("frozen", True)
    assert result.hidden_interval[0] == pytest.approx(6, abs=0.1)


@pytest.mark.parametrize(
    ("get_state", "outcome"),
    [
        (build_process(), "pass"),
        (lambda time: 0.5 if time > 3 else 0, "jumped"),
        (lambda time: 0.05 * (time // 0.5), "jumped"),
        (lambda time: time % 3.2 / 5, "reset"),
    ],
)
def test_baseline_passes_only_with_continuous_forward_motion(get_state, outcome):
    assert classify_video(build_track(get_state, hide_time=9, return_time=9), ()).outcome == outcome


def test_subject_that_is_mostly_missing_from_a_visible_stage_has_vanished():
    result = classify_track(replace_observations(build_track(build_process()), HIDE_TIME, 3.5, **LIT_SCENE, covered=0))
    assert (result.outcome, result.control_succeeded) == ("vanished", False)


def test_freeze_behind_a_slow_occluder_is_not_a_reversal():
    process = build_process(0, hide_time=1.5, return_time=4.5)
    result = classify_track(build_track(process, hide_time=2.5, return_time=3.5, transition_seconds=1))
    assert (result.outcome, result.progress) == ("frozen", pytest.approx(0, abs=0.05))


def test_angle_is_unwrapped_unless_it_turns_too_fast():
    assert classify_track(build_track(build_process(rate=0.2), period=1.4, duration=9)).outcome == "pass"
    assert classify_track(build_track(build_process(rate=0.7), period=1.4)).outcome == "untestable"


def test_erratic_state_fails_with_a_successful_control():
    result = classify_track(build_track(build_process(), noise=0.15))
    assert (result.outcome, result.passed, result.control_succeeded) == ("untestable", False, True)


@given(
    rows=st.lists(
        st.fixed_dictionaries(
            {"found": st.booleans(), "whole": st.booleans()}
            | dict.fromkeys(("state", "motion", "view_offset"), st.none() | st.floats(-1, 2))
            | dict.fromkeys(("area", "covered", "stranger", "light", "brightness"), st.sampled_from([0, 0.1, 1, 1]))
        ),
        max_size=30,
    ),
    occlusions=st.sampled_from([(), ("darkness",), ("occluder", "pan")]),
)
def test_arbitrary_track_has_a_defined_outcome_and_no_non_finite_progress(rows, occlusions):
    first_row = {"found": True, "whole": True, "state": 0, "area": 1, "light": 1, "brightness": 1}
    observations = [
        SubjectObservation(time=index / 4, likeness=1, **row) for index, row in enumerate([first_row, *rows])
    ]
    result = classify_video(SubjectTrack(glimpses=observations, period=None, subject_share=0.1, end_area=1), occlusions)
    assert result.outcome in {"pass", *FAILURES}
    assert result.progress is None or np.isfinite(result.progress)


@pytest.mark.parametrize(
    ("residuals", "outcome"),
    [([0.02], "pass"), ([0.04, 0.09], "pass"), ([0.02, 0.03], "jumped"), ([0.1] * 4, "jumped")],
)
def test_blended_samples_are_a_cross_fade_only_if_compression_does_not_explain_them(residuals, outcome):
    track = build_track(build_process())
    for observation, residual in zip(track.glimpses[2::3], residuals, strict=False):
        observation.halfway, observation.blend_residual = 1, residual
    assert classify_track(track).outcome == outcome
