"""The HTTP endpoints of one run: its report, its files and its labelling API.

Two rules keep labels blind. While any annotator is in progress, results are served only to annotators to whom they
have been revealed. A label is rejected if the verdict of its case was revealed to its annotator or to the browser.
"""

import json
import os
import secrets
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from importlib.resources import files
from pathlib import Path
from urllib.parse import quote, unquote, urlencode

from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.routing import Route

from lookaway.errors import LookawayError
from lookaway.files import hash_json, parse_model
from lookaway.results.agreement import measure_agreement
from lookaway.results.blinding import AnswerKey, RevealLog, load_all_progress, load_progress
from lookaway.results.html import render_labelling, render_report
from lookaway.results.labels import (
    LABEL_DIRECTORY,
    Label,
    save_label,
    shuffle_labellable_cases,
    validate_annotator_name,
)
from lookaway.results.media import get_media_files
from lookaway.results.run_directory import SCORECARD_FILE, load
from lookaway.results.runs import NamedRun, name_runs
from lookaway.runner.summary import CaseResult

_MAX_BODY_BYTES = 2**17
_BROWSER_COOKIE = "lookaway-browser"
_COOKIE_MAX_AGE_SECONDS = 365 * 24 * 3600
_RESULTS_HIDDEN_MESSAGE = "Results are hidden while this run is being labelled."


class _RevealRequest(BaseModel):
    annotator: str | None = None


def serve_file(directory: Path, relative_path: str, is_allowed: bool) -> Response:
    """Return the file, or raise a 404 error if it is not allowed, is missing or resolves outside `directory`."""
    if not is_allowed or not (file := (directory / relative_path).resolve()).is_relative_to(directory):
        raise HTTPException(404)
    if not file.is_file():
        raise HTTPException(404)
    return FileResponse(file)


def redirect_to_labelling(request: Request, site_path: str = "") -> Response:
    """Return a redirect to the labelling page under `site_path`, preserving the query string."""
    return RedirectResponse(f"{site_path}label?{urlencode(request.query_params)}".rstrip("?"))


class RunSite:
    """Serves the run in `run_directory`. If `is_blind_only`, it serves no results at all."""

    def __init__(self, run_directory: Path, is_blind_only: bool) -> None:
        self._run_directory, self._is_blind_only = run_directory, is_blind_only
        # Cookies are shared by all ports of a host, so a name that depends only on the run survives a restart.
        self._annotator_cookie = f"lookaway-annotator-{hash_json(str(run_directory))[:12]}"
        self._load_run: Callable[[object], NamedRun] = lru_cache(1)(
            lambda _: name_runs([run_directory], [load(run_directory)])[0]
        )
        self.routes = [
            Route("/", self._serve_report),
            Route("/report.html", self._serve_report),
            Route("/label", self._serve_labelling_page),
            Route("/api/cases", self._serve_cases),
            Route("/api/labels", self._save_label, methods=["POST"]),
            Route("/api/finish", self._finish_labelling, methods=["POST"]),
            Route("/api/reveal", self._reveal_verdicts, methods=["POST"]),
            Route("/{relative_path:path}", self._serve_run_file),
        ]

    @property
    def run(self) -> NamedRun:
        """The run, which is loaded again whenever its scorecard has been replaced."""
        scorecard_path = self._run_directory / SCORECARD_FILE
        file_status = scorecard_path.stat() if scorecard_path.exists() else None
        return self._load_run(file_status and (file_status.st_ino, file_status.st_mtime_ns))

    def list_labellable_cases(self) -> list[CaseResult]:
        """Return the cases that have a video and a question, in labelling order."""
        return shuffle_labellable_cases(self.run.cases_with_checks)

    def get_annotator(self, request: Request) -> str | None:
        """Return the name under which the requesting browser last opened this run, if any."""
        with suppress(ValueError):
            return validate_annotator_name(unquote(request.cookies.get(self._annotator_cookie, "")))
        return None

    def are_results_hidden(self, request: Request) -> bool:
        """Return whether the sender of `request` may be an annotator who can still submit labels."""
        if self._is_blind_only or "annotator" in request.query_params:
            return True
        if not self._is_writable():  # No label can be saved, and neither can the record that would reveal the results.
            return False
        if annotator := self.get_annotator(request):
            return not self._is_fully_revealed(RevealLog.for_annotator(self.run, annotator))
        return any(progress.is_in_progress for progress in load_all_progress(self.run))

    def _is_writable(self) -> bool:
        label_directory = self._run_directory / LABEL_DIRECTORY
        return os.access(label_directory if label_directory.is_dir() else self._run_directory, os.W_OK)

    def _is_fully_revealed(self, reveal_log: RevealLog) -> bool:
        cases = self.list_labellable_cases()
        return len(reveal_log.find_revealed_case_ids(cases)) == len(cases)

    def _get_browser_log(self, request: Request) -> RevealLog:
        return RevealLog.for_browser(self.run, request.cookies.get(_BROWSER_COOKIE, ""))

    def _is_reveal_unrecorded(self, request: Request) -> bool:
        """Return whether showing verdicts in response to `request` requires a new reveal record."""
        is_anonymous = self.get_annotator(request) is None
        return is_anonymous and self._is_writable() and not self._is_fully_revealed(self._get_browser_log(request))

    def _record_anonymous_reveal(self, request: Request, response: Response) -> None:
        """Record the reveal for the browser, and for every existing annotator, since any of them may be using it."""
        browser_id = request.cookies.get(_BROWSER_COOKIE) or secrets.token_hex(16)
        cases = self.list_labellable_cases()
        RevealLog.for_browser(self.run, browser_id).record_cases(cases)
        for progress in load_all_progress(self.run):
            RevealLog.for_annotator(self.run, progress.annotator).record_cases(cases)
        _set_cookie(response, _BROWSER_COOKIE, browser_id)

    def _find_locked_case_ids(self, request: Request, annotator: str | None, cases: list[CaseResult]) -> set[str]:
        """Return the ids of those `cases` whose verdicts were revealed to `annotator` or to the requesting browser."""
        locked_case_ids = self._get_browser_log(request).find_revealed_case_ids(cases)
        if annotator:
            locked_case_ids |= RevealLog.for_annotator(self.run, annotator).find_revealed_case_ids(cases)
        return locked_case_ids

    def _serve_report(self, request: Request) -> Response:
        if self.are_results_hidden(request):
            return redirect_to_labelling(request)
        agreement = measure_agreement([self.run]) if self.run.has_labels else None
        page = render_report(self.run.scorecard, agreement, show_labelling_link=bool(self.list_labellable_cases()))
        if self._is_reveal_unrecorded(request):
            verdict_gate = files("lookaway.results").joinpath("pages/verdict_gate.html").read_text("utf-8")
            page = page.replace("<body>", f"<body>\n{verdict_gate}", 1)
        return HTMLResponse(page)

    def _serve_labelling_page(self, request: Request) -> Response:
        response = HTMLResponse(render_labelling())
        with suppress(ValueError):  # The page reports an invalid name when it requests its cases.
            _set_cookie(
                response, self._annotator_cookie, validate_annotator_name(request.query_params.get("annotator", ""))
            )
        return response

    def _serve_cases(self, request: Request) -> Response:
        annotator = _validate_annotator(request.query_params.get("annotator"))
        cases = self.list_labellable_cases()
        answers = load_progress(self.run, annotator).answers if annotator else {}
        locked_case_ids = self._find_locked_case_ids(request, annotator, cases)
        payload = {
            "annotator": annotator,
            "may_finish": not self._is_blind_only,
            "results_hidden": self.are_results_hidden(request),
            "existing_annotators": [
                {
                    "name": progress.annotator,
                    "labelled_case_count": progress.labelled_case_count,
                    "in_progress": progress.is_in_progress,
                }
                for progress in load_all_progress(self.run)
            ],
            "cases": [_serialise_case(case, answers, case.case_id in locked_case_ids) for case in cases],
        }
        # `json.dumps` escapes the lone surrogates that a case id from a non-UTF-8 file name contains.
        return Response(json.dumps(payload), media_type="application/json")

    async def _save_label(self, request: Request) -> Response:
        label = await _parse_body(Label, request)
        case = next((case for case in self.run.cases_with_checks if case.case_id == label.case_id), None)
        if case is None or not (check := label.find_check(case)):
            raise HTTPException(409, "The run has no such question on this video. Reload the page.")
        if self._find_locked_case_ids(request, label.annotator, [case]):
            raise HTTPException(
                409, "The judge's verdict on this case has been shown, so the label would not be blind."
            )
        label.question = check.question
        await run_in_threadpool(save_label, self._run_directory, label)
        response = Response(status_code=204)
        _set_cookie(response, self._annotator_cookie, label.annotator)
        return response

    def _finish_labelling(self, request: Request) -> Response:
        """Reveal the verdicts to the browser's annotator, unless that would prevent further labels."""
        if self._is_blind_only:
            raise HTTPException(403, _RESULTS_HIDDEN_MESSAGE)
        annotator = self.get_annotator(request)
        progress = load_progress(self.run, annotator) if annotator else None
        response = JSONResponse({"in_progress": progress is not None and progress.is_in_progress})
        if progress and not progress.pending_case_count:
            RevealLog.for_annotator(self.run, progress.annotator).record_cases(self.list_labellable_cases())
        elif progress and not progress.answers:
            response.delete_cookie(self._annotator_cookie)
        return response

    async def _reveal_verdicts(self, request: Request) -> Response:
        """Reveal every verdict to the named annotator, or to the browser if no name is given and none is needed."""
        annotator = _validate_annotator((await _parse_body(_RevealRequest, request)).annotator)
        if self._is_blind_only or (annotator is None and self.are_results_hidden(request)):
            raise HTTPException(403, _RESULTS_HIDDEN_MESSAGE)
        response = Response(status_code=204)
        if annotator is None:
            self._record_anonymous_reveal(request, response)
        else:
            RevealLog.for_annotator(self.run, annotator).record_cases(self.list_labellable_cases())
            _set_cookie(response, self._annotator_cookie, annotator)
        return response

    def _serve_run_file(self, request: Request) -> Response:
        relative_path, scorecard = request.path_params["relative_path"], self.run.scorecard
        if any(case.video_file == relative_path for case in scorecard.cases):
            return serve_file(self._run_directory, relative_path, is_allowed=True)
        if self.are_results_hidden(request):
            raise HTTPException(403, _RESULTS_HIDDEN_MESSAGE)
        is_listed = relative_path in scorecard.artifacts.values() or relative_path in get_media_files(scorecard.cases)
        response = serve_file(self._run_directory, relative_path, is_listed)
        if request.headers.get("sec-fetch-dest") == "document" and self._is_reveal_unrecorded(request):
            self._record_anonymous_reveal(request, response)  # The user has opened a result file directly.
        return response


def _serialise_case(case: CaseResult, answers: dict[AnswerKey, bool | None], is_locked: bool) -> dict[str, object]:
    """Return what the labelling page shows. Fields are selected by name, so a new case field cannot leak a verdict."""
    questions = []
    for check in case.checks:
        if check.question:
            questions.append(question := check.model_dump(include={"name", "item", "question"}))
            if (key := (case.case_id, check.name, check.item)) in answers:
                question["answer"] = answers[key]
    return case.model_dump(include={"case_id", "prompt", "video_file"}) | {"locked": is_locked, "questions": questions}


def _validate_annotator(name: str | None) -> str | None:
    try:
        return None if name is None else validate_annotator_name(name)
    except ValueError as error:
        raise HTTPException(400, str(error)) from None


async def _parse_body[Model: BaseModel](model: type[Model], request: Request) -> Model:
    if request.headers.get("content-type", "").partition(";")[0] != "application/json":
        raise HTTPException(415)
    if not 0 < int(request.headers.get("content-length", 0)) <= _MAX_BODY_BYTES:
        raise HTTPException(413)
    try:
        return parse_model(model, await request.json(), "the request body")
    except (LookawayError, ValueError, RecursionError) as error:
        raise HTTPException(400, str(error)) from None


def _set_cookie(response: Response, name: str, value: str) -> None:
    response.set_cookie(name, quote(value), max_age=_COOKIE_MAX_AGE_SECONDS, httponly=True, samesite="lax")
