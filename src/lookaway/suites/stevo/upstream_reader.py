"""Read run directories in the layout of the original tools."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

from lookaway.errors import LookawayError
from lookaway.fields import normalise_name
from lookaway.files import files_below, is_file, read_json
from lookaway.runner.exhibits import Judgement
from lookaway.suites.stevo.exhibits import build_judgement
from lookaway.suites.stevo.questions import VERDICTS, VERDICTS_BY_CRITERION
from lookaway.suites.stevo.task_record import TaskRecord
from lookaway.suites.stevo.tasks import parse_level
from lookaway.suites.stevo.upstream_export import CRITERIA_BY_REPORT_PREFIX, REPORT_KEYS_BY_VERDICT, slugify_judge
from lookaway.video import Clip, is_video_file

_JUDGE_REPORT_NAME = re.compile(r"(control|physics|se)_report(?:__(.+))?\.json")
_HUMAN_REPORT_NAME = re.compile(r"human_(.+)_report\.json")
_BOOLEANS_BY_TEXT = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_UNNAMED_JUDGE = "unnamed"
_SUMMARY_SOURCE = "summary_json"


class _Report(NamedTuple):
    judge_slug: str
    path: Path
    data: dict[str, Any]


@dataclass
class UpstreamRun:
    """The verdicts, reports and human labels in the files of one run."""

    conflicts: list[str] = field(default_factory=list)
    """The verdicts on which two files disagree."""
    errors: list[str] = field(default_factory=list)
    _ids_by_key: dict[str, str] = field(default_factory=dict)
    _levels_by_id: dict[str, int | str | None] = field(default_factory=dict)
    """The level of every task, including the tasks that the run lists without a verdict."""
    _records_by_judge: dict[str, dict[str, TaskRecord]] = field(default_factory=dict)
    _labels_by_id: dict[str, dict[str, dict[str, bool]]] = field(default_factory=dict)
    _reports_by_id: dict[str, list[_Report]] = field(default_factory=dict)

    @property
    def has_verdicts(self) -> bool:
        """Whether any file holds a judge's verdict."""
        return bool(self._records_by_judge)

    def read_file(self, path: Path) -> None:
        """Add the summary or report at `path`. If it is invalid, add a message to `errors`."""
        try:
            data = read_json(path)
            if not isinstance(data, dict):
                raise LookawayError(f"{path}: not a JSON object")
            if match := _JUDGE_REPORT_NAME.fullmatch(path.name):
                self._add_report(path, data, CRITERIA_BY_REPORT_PREFIX[match[1]], match[2])
            elif match := _HUMAN_REPORT_NAME.fullmatch(path.name):
                self._add_labels(self._get_task_id(data, path), {match[1]: data})
            else:
                self._add_summary(path, data)
        except LookawayError as error:
            self.errors.append(str(error))

    def collect_records(self) -> dict[str, list[TaskRecord]]:
        """Return a record of every task for each judge slug. Judges with disjoint verdicts are merged into one."""
        slugs = sorted(self._records_by_judge.keys() - {_UNNAMED_JUDGE})
        verdict_sets = [
            {verdict for record in self._records_by_judge[slug].values() for verdict in record.verdicts}
            for slug in slugs
        ]
        if slugs and all(first.isdisjoint(second) for first, second in combinations(verdict_sets, 2)):
            unmerged_records, self._records_by_judge = self._records_by_judge, {}
            for records in unmerged_records.values():
                for record in records.values():
                    self._merge_record("+".join(slugs), record)
        for records in self._records_by_judge.values():
            for task_id, level in self._levels_by_id.items():
                records.setdefault(task_id, TaskRecord(task_id)).level = level
        return {
            slug: [records[task_id] for task_id in self._levels_by_id]
            for slug, records in self._records_by_judge.items()
        }

    def list_report_values[T](self, judge_slug: str, key: str, value_type: type[T]) -> list[T]:
        """Return the values of `key` in the reports of `judge_slug` that are instances of `value_type`."""
        reports = (report for task_id in self._reports_by_id for report in self._list_reports(task_id, judge_slug))
        return [value for report in reports if isinstance(value := report.data.get(key), value_type)]

    def add_report_details(self, record: TaskRecord, judge_slug: str) -> None:
        """Add to `record` its human labels, and the votes, the prompt and the video in the reports of `judge_slug`."""
        record.labels = self._labels_by_id.get(record.task_id, {})
        report_paths_by_video: dict[Path, Path] = {}
        for report in reversed(self._list_reports(record.task_id, judge_slug)):
            record.exhibits += [_build_judgement(report, *item) for item in _parse_verdicts(report.data).items()]
            record.prompt = str(report.data.get("video_WM_prompt") or "") or record.prompt
            report_paths_by_video.setdefault(Path(str(report.data.get("wm_video"))), report.path.absolute())
        candidate_paths = (
            directory / video_path
            for video_path, report_path in report_paths_by_video.items()
            for directory in (*report_path.parents, Path())
        )
        record.clip = next((Clip(path) for path in candidate_paths if is_file(path) and is_video_file(path)), None)

    def _list_reports(self, task_id: str, judge_slug: str) -> list[_Report]:
        slugs = (_UNNAMED_JUDGE, judge_slug, *judge_slug.split("+"))
        return [report for report in self._reports_by_id.get(task_id, []) if report.judge_slug in slugs]

    def _get_task_id(self, data: dict[str, Any], path: Path) -> str:
        """Return the first spelling of the task's id, so that letter case and Unicode form do not split a task."""
        task_id = str(data.get("task_id") or path.absolute().parent.name).strip()
        return self._ids_by_key.setdefault(normalise_name(task_id), task_id)

    def _add_summary(self, path: Path, data: dict[str, Any]) -> None:
        if not isinstance(entries := data.get("tasks"), list):
            raise LookawayError(f'{path}: not a summary: it has no list under "tasks"')
        for number, entry in enumerate(entries, 1):
            if not isinstance(entry, dict) or not entry.get("task_id"):
                self.errors.append(f"{path}: task {number} has no task_id")
                continue
            task_id, evaluations = self._get_task_id(entry, path), entry.get("llm_evals")
            self._levels_by_id[task_id] = parse_level(entry.get("task_level"))
            self._add_labels(task_id, entry.get("annotations"))
            if not (isinstance(evaluations, dict) and evaluations):
                evaluations = {_UNNAMED_JUDGE: entry}
            for slug, evaluation in evaluations.items():
                verdicts = _parse_verdicts(evaluation)
                self._merge_record(slug, TaskRecord(task_id, None, verdicts, slug, str(path), _SUMMARY_SOURCE))

    def _add_report(self, path: Path, data: dict[str, Any], criterion: str, slug: str | None) -> None:
        if not slug:
            has_judge = data.get("provider") and data.get("model")
            slug = slugify_judge(f"{data['provider']}:{data['model']}") if has_judge else _UNNAMED_JUDGE
        task_id, verdicts = self._get_task_id(data, path), _parse_verdicts(data, VERDICTS_BY_CRITERION[criterion])
        self._levels_by_id.setdefault(task_id, None)
        self._reports_by_id.setdefault(task_id, []).append(_Report(slug, path, data))
        self._merge_record(slug, TaskRecord(task_id, None, verdicts, slug, str(path)))

    def _add_labels(self, task_id: str, annotations: object) -> None:
        for annotator, annotation in annotations.items() if isinstance(annotations, dict) else ():
            for verdict, value in _parse_verdicts(annotation).items():
                labels = self._labels_by_id.setdefault(task_id, {}).setdefault(verdict, {})
                labels.setdefault(annotator.strip().lower(), value)

    def _merge_record(self, slug: str, new_record: TaskRecord) -> None:
        """Merge `new_record` into the records of the judge `slug`. In a conflict, the summary takes precedence."""
        if not new_record.verdicts:
            return
        records, task_id = self._records_by_judge.setdefault(slug, {}), new_record.task_id
        primary, secondary = sorted(
            (records.get(task_id, new_record), new_record), key=lambda record: record.source_kind != _SUMMARY_SOURCE
        )
        self.conflicts += [
            f"{task_id} ({verdict})"
            for verdict, value in secondary.verdicts.items()
            if primary.verdicts.get(verdict, value) != value
        ]
        primary.verdicts = secondary.verdicts | primary.verdicts
        primary.judge_slug = None if slug == _UNNAMED_JUDGE else slug
        records[task_id] = primary


def read_runs(path: Path) -> Iterator[tuple[str, UpstreamRun]]:
    """Yield the name and the content of each run at `path`, which is a directory, a summary or a report."""
    files = [file for file in files_below(path, ".json") if file.name == "summary.json" or _is_task_report(file)]
    runs_by_directory: dict[Path, UpstreamRun] = {}
    for file in sorted(files, key=lambda file: file.name != "summary.json") if path.is_dir() else [path]:
        directory = file.absolute().parent
        if _is_task_report(file):
            directory = directory.parent.parent if directory.parent.name == "per_task" else directory.parent
        runs_by_directory.setdefault(directory, UpstreamRun()).read_file(file)
    for directory, run in runs_by_directory.items():
        is_subdirectory = path.absolute() in directory.parents
        yield directory.relative_to(path.absolute()).as_posix() if is_subdirectory else directory.resolve().name, run


def _is_task_report(path: Path) -> bool:
    return bool(_JUDGE_REPORT_NAME.fullmatch(path.name) or _HUMAN_REPORT_NAME.fullmatch(path.name))


def _parse_verdicts(data: object, names: Collection[str] = VERDICTS) -> dict[str, bool]:
    """Return the verdicts `names` of `data` that are a boolean, a number or a text such as `yes`."""
    verdicts = {}
    for name in names:
        value = data.get(name) if isinstance(data, dict) else None
        if isinstance(value, int | float):
            verdicts[name] = bool(value)
        elif isinstance(value, str) and value.strip().lower() in _BOOLEANS_BY_TEXT:
            verdicts[name] = _BOOLEANS_BY_TEXT[value.strip().lower()]
    return verdicts


def _build_judgement(report: _Report, verdict: str, value: bool) -> Judgement:
    data, (prefix, prompt_key) = report.data, REPORT_KEYS_BY_VERDICT[verdict]
    entries = data.get(f"{prefix}responses")
    responses = [entry for entry in entries if isinstance(entry, dict)] if isinstance(entries, list) else []
    # A report of a single vote has no list of responses.
    responses = responses or [{verdict: value, "raw_text": data.get(f"{prefix}raw_text") or data.get("notes")}]
    return build_judgement(verdict, value, data.get(prompt_key), responses, [report.judge_slug] * len(responses))
