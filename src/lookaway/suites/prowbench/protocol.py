"""Read the protocol files, which list the events and the timeline that a judge is asked about."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import ConfigDict, Field
from pydantic.alias_generators import to_camel

from lookaway.errors import LookawayError
from lookaway.fields import CoercedList, LenientModel
from lookaway.files import hash_json, read_model
from lookaway.suites.prowbench.dataset import Group, View
from lookaway.suites.prowbench.ground_truth import GroundTruth
from lookaway.world.record import PhaseSpan, compute_phase_spans

_Seconds = Annotated[float, Field(ge=0, le=1e6)]
_MIN_PHASE_FRAMES = 3


class _CamelCaseModel(LenientModel):
    model_config = ConfigDict(alias_generator=to_camel)


class JudgedEvent(_CamelCaseModel):
    """An entry of `events.json`. Its field names are part of `protocol_sha256`."""

    name: str
    phases: CoercedList[str]
    participants: CoercedList[str] = []
    action: str
    outcome: str
    camera: str | None = None
    end_state_seconds: _Seconds | None = None
    """The time at which `outcome` is true in the record. Only `lookaway worlds` writes it."""


class Segment(_CamelCaseModel):
    """A timeline entry of `descriptions.json`. Its field names are part of `protocol_sha256`."""

    phase: str = ""
    start_seconds: _Seconds
    end_seconds: _Seconds
    description: str = ""
    shown: bool = True
    """False if the segment happens out of view. Only `lookaway worlds` writes it."""


class _EventsFile(LenientModel):
    window_pad_seconds: _Seconds = 0.15
    episodes: dict[str, list[JudgedEvent]]


class _ViewDescription(LenientModel):
    timeline: list[Segment] = []


class _DescriptionsFile(LenientModel):
    episodes: dict[str, dict[str, _ViewDescription]]


@dataclass(frozen=True)
class ProtocolFiles:
    """The contents of one dataset's `events.json` and `descriptions.json`. `views` are the dataset's views."""

    directory: Path
    events_file: _EventsFile
    descriptions_file: _DescriptionsFile
    views: Sequence[View]

    def get_events(self, view: View) -> list[JudgedEvent]:
        """Return the events of `view`. Raises `LookawayError` if they are not listed or name an unknown camera."""
        path = self.directory / "events.json"
        if view.episode not in self.events_file.episodes:
            raise LookawayError(f"{path}: does not list {view.episode}")
        events = self.events_file.episodes[view.episode]
        if view.group.has_published_name:  # The protocol asks every view about every event, and ignores `camera`.
            return events
        valid_cameras = {None, *self.descriptions_file.episodes.get(view.episode, ())}
        valid_cameras |= {sibling.camera for sibling in self.views if sibling.episode == view.episode}
        if invalid_event := next((event for event in events if event.camera not in valid_cameras), None):
            raise LookawayError(f"{path}: {view.episode} has no camera {invalid_event.camera!r}")
        return [event for event in events if event.camera in (None, view.camera)]

    def get_timeline(self, view: View) -> list[Segment]:
        """Return the timeline of `view`. Raises `LookawayError` if it is not listed."""
        if view.camera not in self.descriptions_file.episodes.get(view.episode, {}):
            raise LookawayError(f"{self.directory / 'descriptions.json'}: does not list {view.id}")
        return self.descriptions_file.episodes[view.episode][view.camera].timeline

    def hash_view(self, view: View) -> str | None:
        """Return the hash of the events and timeline of `view`, or None after an error, which scoring reports."""
        try:
            entries = [entry.model_dump(mode="json") for entry in (*self.get_events(view), *self.get_timeline(view))]
        except LookawayError:
            return None
        return hash_json([self.events_file.window_pad_seconds, entries])

    def find_foil(self, view: View) -> str | None:
        """Return a sentence that is false of `view`, or None if the dataset has none.

        It comes from the first episode with another scene type and no sentence in common. The search starts at the
        opposite position in the sorted list of episodes, and wraps around.
        """
        episodes, timeline = sorted(self.descriptions_file.episodes), self.get_timeline(view)
        sentences, phases = {segment.description for segment in timeline}, {segment.phase for segment in timeline}
        start_index = (episodes.index(view.episode) + len(episodes) // 2) % len(episodes)
        for episode in episodes[start_index:] + episodes[:start_index]:
            descriptions = self.descriptions_file.episodes[episode].values()
            segments = [segment for entry in descriptions for segment in entry.timeline if segment.description]
            has_common_sentence = any(segment.description in sentences for segment in segments)
            if has_common_sentence or _get_scene_type(episode) == _get_scene_type(view.episode):
                continue
            candidates = [
                segment
                for segment in segments
                if segment.phase not in phases and not segment.phase.startswith(("after-", "start"))
            ]
            if candidates:
                return max(candidates, key=lambda segment: segment.end_seconds - segment.start_seconds).description
        return None

    def compute_event_span(self, truth: GroundTruth, event: JudgedEvent) -> tuple[float, float]:
        """Return the padded start and end of `event` in seconds.

        The phase `name#k` is the k-th run of frames with that name, and `name` alone is the last run. Raises
        `LookawayError` if `truth` has no such run.
        """
        runs_by_name, run_counts = dict[str, PhaseSpan](), Counter[str]()
        for run in self._compute_phase_runs(truth):
            run_counts[run.phase] += 1
            runs_by_name[run.phase] = runs_by_name[f"{run.phase}#{run_counts[run.phase]}"] = run
        if not event.phases or set(event.phases) - runs_by_name.keys():
            raise LookawayError(
                f"{self.directory / 'events.json'}: the phases of `{event.name}` must be among those of "
                f"{truth.view.episode} ({', '.join(run_counts)}), got {event.phases}"
            )
        runs = [runs_by_name[phase] for phase in event.phases]
        fps, padding = truth.record.fps, self.events_file.window_pad_seconds
        return max(0, min(run.start for run in runs) / fps - padding), max(run.stop for run in runs) / fps + padding

    def _compute_phase_runs(self, truth: GroundTruth) -> list[PhaseSpan]:
        """Return the phases as PROWBench's preparation script rewrites them, because the events refer to those."""
        view, phases, midpoint = truth.view, list(truth.record.phases), truth.record.frame_count // 2
        if view.has_download_layout and view.group.name in ("verified_ff_40", "unverified_ff_90"):
            phases = _merge_short_runs(phases)
            if len(compute_phase_spans(phases)) == 1:
                phases[midpoint:] = [f"{phases[0]}-continued"] * (len(phases) - midpoint)
        elif view.has_download_layout and view.group.name == "multi4" and len(compute_phase_spans(phases)) == 1:
            names = [phase for event in self.get_events(view) for phase in event.phases]
            phases = names[:1] * midpoint + names[-1:] * (len(phases) - midpoint)
        return compute_phase_spans(phases)


def _merge_short_runs(phases: list[str]) -> list[str]:
    """Return `phases` with each short run merged into the next run, or into the previous run if it is the last."""
    phases = list(phases)
    while len(runs := compute_phase_spans(phases)) > 1:
        index = next((index for index, run in enumerate(runs) if run.stop - run.start < _MIN_PHASE_FRAMES), None)
        if index is None:
            break
        run, adjacent_run = runs[index], runs[index + 1 if index + 1 < len(runs) else -2]
        phases[run.start : run.stop] = [adjacent_run.phase] * (run.stop - run.start)
    return phases


def _get_scene_type(episode: str) -> str:
    return re.sub(r"^\w+-\d+-", "", episode)


def read_protocol(group: Group, views: Sequence[View], protocol_directory: Path | None) -> ProtocolFiles:
    """Read the protocol files of `group` from `protocol_directory`, or by default from in or near the group's root.

    `views` are all views of the dataset. Raises `LookawayError` if a file is missing or invalid.
    """
    if protocol_directory:
        candidates = [protocol_directory, protocol_directory / group.name]
    else:
        ancestors = [directory for parent in group.root.parents[:3] for directory in (parent, parent / "eval")]
        candidates = [group.root / "protocol", group.root, *(path / "protocol" / group.name for path in ancestors)]
    if (directory := next((path for path in candidates if (path / "events.json").exists()), None)) is None:
        raise LookawayError(
            f"{protocol_directory or group.root}: no events.json for {group.name}. For PROWBench's data, run "
            f"`lookaway download prowbench`, or pass the eval/protocol directory of its repository as --protocol"
        )
    events_file = read_model(_EventsFile, directory / "events.json")
    return ProtocolFiles(directory, events_file, read_model(_DescriptionsFile, directory / "descriptions.json"), views)
