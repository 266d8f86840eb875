"""Checking that runs were scored with the same settings and on the same inputs.

Every recorded setting and hash is compared, so a new option needs no change here. A setting that a run did not record
is unknown, and does not count as a difference.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Any

from lookaway.errors import format_truncated_list
from lookaway.results.migrations import RecordedCrop, read_recorded_crops
from lookaway.results.scorecard import Scorecard

_JUDGE_TRANSPORT_KEYS = ("server", "wire_api")
"""Connection settings, which are not compared: a server that was restarted on another port is the same judge."""
_SETTING_SECTIONS = {"weights": "weights of", "programs": "version of", "settings": "setting"}
_HASH_SUFFIX = "_sha256"
_EXCLUDED_HASHES = ("tasks", "prompts", "results", "video", "videos")
"""Tasks and prompts are checked separately. The others are the model's output, which differs between runs."""
_HASH_TITLES = {"protocol": "judged events"}


@dataclass(frozen=True)
class RunInputs:
    """Everything that determines the scores of a run, other than its videos."""

    name: str
    scorecard: Scorecard
    directory: Path | None = None
    """The run directory, or None if the run has not been written yet."""

    @cached_property
    def _hashes(self) -> dict[str, Any]:
        """The `*_sha256` entries of the provenance, by title."""
        entries = self.scorecard.provenance.items()
        hashes = {key.removesuffix(_HASH_SUFFIX): value for key, value in entries if key.endswith(_HASH_SUFFIX)}
        return {
            _HASH_TITLES.get(name, name.replace("_", " ")): value
            for name, value in hashes.items()
            if value and name not in _EXCLUDED_HASHES
        }

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The values that apply to all cases, by title."""
        scorecard, provenance, kind = self.scorecard, self.scorecard.provenance, self.scorecard.evaluation.kind
        settings: dict[str, Any] = {"suite": scorecard.benchmark["name"]}
        if not scorecard.cases and not scorecard.evaluation.scored:  # It failed before it recorded its settings.
            return settings
        settings |= {
            "protocol revision": scorecard.evaluation.upstream_revision,
            "origin": "a synthetic fixture" if kind == "fixture" else "real results",
            "analysis": provenance.get("analysis", "unnamed") if kind == "analysis" else "none",
            "profile": provenance.get("profile", "imported" if scorecard.normalizer_only else "default"),
        }
        if judges := scorecard.get_judges():
            settings["judge"] = [
                {key: value for key, value in judge.items() if key not in _JUDGE_TRANSPORT_KEYS and value is not None}
                for judge in judges
            ]
            settings["prompts"] = provenance.get("prompts_sha256", "unknown")
            if provenance.get("ensemble"):
                settings["judge's ensemble"] = provenance["ensemble"]
        for section, title in _SETTING_SECTIONS.items():
            settings |= {f"{title} {name}": value for name, value in (provenance.get(section) or {}).items()}
        return settings | {title: value for title, value in self._hashes.items() if not isinstance(value, dict)}

    @cached_property
    def case_inputs(self) -> dict[str, dict[str, Any]]:
        """The values that apply to single cases, by title and then by case id."""
        cases = self.scorecard.cases
        inputs = {title: value for title, value in self._hashes.items() if isinstance(value, dict)}
        inputs["tasks"] = {case.case_id: case.task_sha256 for case in cases}
        if not self.scorecard.normalizer_only:
            # A task may have one prompt for each kind of model.
            model_kind = getattr(self.scorecard.evaluation, "model_kind", None)
            title = f"task prompts for {model_kind}-conditioned models" if model_kind else "task prompts"
            inputs[title] = {case.case_id: case.prompt for case in cases}
        return {
            title: {case.case_id: values[case.case_id] for case in cases if values.get(case.case_id)}
            for title, values in inputs.items()
        }

    @cached_property
    def crops(self) -> dict[str, RecordedCrop]:
        return read_recorded_crops(self.directory, self.scorecard) if self.directory else {}


def _format_setting(value: Any) -> str:
    if isinstance(value, list):
        separator = " + " if any(isinstance(item, dict) for item in value) else ","
        return separator.join(map(_format_setting, value))
    if isinstance(value, dict):
        fields = (f"{key} {_format_setting(item)}" for key, item in value.items() if key != "name")
        return ", ".join(filter(None, [str(value.get("name", "")), *fields]))
    text = str(value)
    is_sha256 = len(text) == 64 and text.isalnum()
    return text[:12] if is_sha256 else text


def _find_setting_differences(runs: Sequence[RunInputs]) -> Iterator[str]:
    names_by_value: dict[str, dict[str, list[str]]] = {}
    for run in runs:
        for title, value in run.settings.items():
            # 24 and 24.0 are the same setting, and so are a tuple and the list that it is stored as.
            stored_value = json.loads(json.dumps(value, default=str), parse_float=_parse_number)
            serialised_value = json.dumps(stored_value, sort_keys=True)
            names_by_value.setdefault(title, {}).setdefault(serialised_value, []).append(run.name)
    for title, values in names_by_value.items():
        if len(values) > 1:
            descriptions = (
                f"{_format_setting(json.loads(value))} in {format_truncated_list(names)}"
                for value, names in values.items()
            )
            yield f"{title}: {', but '.join(descriptions)}"


def _parse_number(text: str) -> float:
    return int(number) if (number := float(text)).is_integer() else number


def _find_network_difference(runs: Sequence[RunInputs]) -> Iterator[str]:
    """Yield a difference if two runs each use a network that the other does not. A subset is allowed."""
    for first, second in combinations(runs, 2):
        first_networks, second_networks = (
            set(run.scorecard.provenance.get("weights") or ()) for run in (first, second)
        )
        first_only, second_only = sorted(first_networks - second_networks), sorted(second_networks - first_networks)
        if first_only and second_only:
            yield (
                f"networks: {format_truncated_list(first_only)} in {first.name}, but "
                f"{format_truncated_list(second_only)} in {second.name}"
            )
            return


def _find_case_differences(runs: Sequence[RunInputs]) -> Iterator[str]:
    first_values: dict[tuple[str, str], tuple[Any, str]] = {}
    differing_ids: dict[tuple[str, str, str], list[str]] = {}
    for run in runs:
        for title, values in run.case_inputs.items():
            for case_id, value in values.items():
                first_value, first_name = first_values.setdefault((title, case_id), (value, run.name))
                if first_value != value:
                    differing_ids.setdefault((title, first_name, run.name), []).append(case_id)
    for (title, first_name, second_name), case_ids in differing_ids.items():
        yield f"{title}: {format_truncated_list(case_ids)} in {first_name} against {second_name}"
    for first, second in _find_unverified_task_pairs(runs):
        first_ids, second_ids = ({case.case_id for case in run.scorecard.cases} for run in (first, second))
        if first_ids == second_ids and first.scorecard.ok and second.scorecard.ok:
            yield f"tasks: {first.name} and {second.name} have the same case ids, but not the same task files"
            return


def _find_crop_difference(runs: Sequence[RunInputs]) -> Iterator[str]:
    """Compare the recorded crops of each pair in which a run did not record the `--crop` option itself."""
    for first, second in combinations(runs, 2):
        if "setting crop" in first.settings and "setting crop" in second.settings:
            continue
        for case_id in sorted(first.crops.keys() & second.crops.keys()):
            if not first.crops[case_id].is_compatible_with(second.crops[case_id]):
                regions = [",".join(f"{value:g}" for value in run.crops[case_id].crop_xywh) for run in (first, second)]
                yield f"crop of {case_id}: {regions[0]} in {first.name}, but {regions[1]} in {second.name}"
                return


def _find_unverified_task_pairs(runs: Sequence[RunInputs]) -> Iterator[tuple[RunInputs, RunInputs]]:
    """Yield the pairs whose task sets differ, and whose scored cases do not all have a task hash to compare."""
    hashed_runs = {
        run.name for run in runs if all(case.task_sha256 or not case.parts for case in run.scorecard.cases)
    } & {run.name for run in runs if run.case_inputs["tasks"]}
    for first, second in combinations(runs, 2):
        hashes = {run.scorecard.provenance.get("tasks_sha256") for run in (first, second)} - {None}
        if len(hashes) > 1 and not {first.name, second.name} <= hashed_runs:
            yield first, second


def find_differences(runs: Sequence[RunInputs]) -> Iterator[str]:
    """Yield a description of each setting or input in which `runs` are known to differ."""
    setting_differences = list(_find_setting_differences(runs))
    if len({run.settings["suite"] for run in runs}) > 1:
        yield setting_differences[0]
        return
    yield from setting_differences
    yield from _find_network_difference(runs)
    yield from _find_case_differences(runs)
    yield from _find_crop_difference(runs)


def list_unverified_inputs(runs: Sequence[RunInputs]) -> list[str]:
    """Return a note for each way in which `runs` might differ although `find_differences` reports nothing."""
    notes = []
    if imported_names := [run.name for run in runs if run.settings.get("profile") == "imported"]:
        notes.append(
            "Imported results do not record all their settings, so those were not checked: "
            f"{format_truncated_list(imported_names)}."
        )
    if unverified_names := dict.fromkeys(run.name for pair in _find_unverified_task_pairs(runs) for run in pair):
        notes.append(
            "Cases were matched by id alone, because some have no task hash: "
            f"{format_truncated_list(unverified_names)}."
        )
    judge_lists = filter(None, (run.scorecard.get_judges() for run in runs))
    if len({tuple(judge.get("server") for judge in judges) for judges in judge_lists}) > 1:
        notes.append("The judge has the same name in all runs, but its URL differs between them.")
    return notes
