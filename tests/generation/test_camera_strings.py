"""Parsing camera strings, and converting them to poses."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import lookaway
from lookaway.generation.lingbot import compute_camera_poses
from lookaway.runner.camera_strings import count_camera_frames, normalise_camera_string, parse_camera_string


def test_frame_count_is_four_per_latent_plus_one():
    assert count_camera_frames("s-3, right-20, left-20") == 173


def test_combined_actions_are_split():
    expected_commands = [(("s", "down"), 1), (("w", "d"), 2), (("right", "up"), 3)]
    assert parse_camera_string("sdown-1, wd-2, rightup-3") == expected_commands


def test_up_action_points_the_camera_towards_negative_y():
    assert compute_camera_poses(parse_camera_string("up-1"))[-1, 1, 2] < 0


@pytest.mark.parametrize("text", ["w-250000000", "w-0," * 10**6, "w-" + "9" * 5000], ids=len)
def test_camera_string_over_a_limit_is_rejected(text):
    with pytest.raises(lookaway.LookawayError, match="camera string"):
        count_camera_frames(text)


@given(st.lists(st.sampled_from(["w", "down", "-", "3", "999999", ",", " ", "../", "x", "\0", "\u0663"])).map("".join))
def test_camera_string_is_rejected_or_normalised_to_a_safe_directory_name(text):
    try:
        normalised = normalise_camera_string(text)
    except lookaway.LookawayError as error:
        assert "camera string" in str(error)
    else:
        assert normalise_camera_string(normalised) == normalised and "/" not in normalised
