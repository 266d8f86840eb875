"""The time spans of the events in `events.json`."""

from types import SimpleNamespace

import pytest
from support.dataset import write_json

from lookaway import LookawayError
from lookaway.suites.prowbench.dataset import Group, View
from lookaway.suites.prowbench.protocol import read_protocol


def compute_spans(root, dataset_name, phase_lengths, *event_phases, padding=0):
    """Return the span in frames of an event for each of `event_phases`, in a downloaded episode at 1 fps."""
    events = [
        {"name": "e", "phases": phases, "action": "a", "outcome": "o", "camera": "other"} for phases in event_phases
    ]
    write_json(root / "events.json", {"window_pad_seconds": padding, "episodes": {"episode": events}})
    write_json(root / "descriptions.json", {"episodes": {}})
    view = View("episode", "follow", root, Group(dataset_name, root))
    phases = [phase for phase, frame_count in phase_lengths for _ in range(frame_count)]
    truth = SimpleNamespace(view=view, record=SimpleNamespace(phases=phases, frame_count=len(phases), fps=1))
    protocol = read_protocol(view.group, [view], None)
    return [protocol.compute_event_span(truth, event) for event in protocol.get_events(view)]


@pytest.mark.parametrize(
    ("dataset_name", "phase_lengths", "expected_spans"),
    [
        ("long_horizon", [("a", 2), ("b", 5), ("a", 4)], {"a#1": (0, 2), "a#2": (7, 11), "a": (7, 11)}),
        ("verified_ff_40", [("a", 2), ("b", 5), ("c", 4), ("d", 1)], {"b": (0, 7), "c": (7, 12)}),
        ("unverified_ff_90", [("a", 4), ("b", 1), ("a", 4)], {"a": (0, 4), "a-continued": (4, 9)}),
        ("multi4", [("walk", 9)], {"approach": (0, 4), "pass": (4, 9)}),
    ],
)
def test_published_events_use_rewritten_phases_and_apply_to_every_camera(
    tmp_path, dataset_name, phase_lengths, expected_spans
):
    assert compute_spans(tmp_path, dataset_name, phase_lengths, *expected_spans) == list(expected_spans.values())


@pytest.mark.parametrize("phases", ["a#0", "a#2", "a#last", [], ["a", "b"]])
def test_event_with_an_unknown_phase_is_rejected(tmp_path, phases):
    with pytest.raises(LookawayError, match=r"must be among those of episode \(a\)"):
        compute_spans(tmp_path, "gunfight", [("a", 9)], phases)


@pytest.mark.parametrize("padding", [float("nan"), 1e308, -1])
def test_padding_out_of_range_is_rejected(tmp_path, padding):
    with pytest.raises(LookawayError, match="window_pad_seconds"):
        compute_spans(tmp_path, "gunfight", [("a", 9)], "a", padding=padding)
