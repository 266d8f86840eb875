"""The HTTP endpoints of a comparison, and of each of its runs."""

from dataclasses import replace
from pathlib import Path

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import BaseRoute, Mount, Route

from lookaway.errors import LookawayError, format_truncated_list
from lookaway.files import encode_file, hash_json, read_versioned_model
from lookaway.results.agreement import measure_agreement
from lookaway.results.comparison import COMPARISON_FILE, Comparison
from lookaway.results.html import render_comparison
from lookaway.results.run_directory import SCORECARD_FILE
from lookaway.results.run_site import RunSite, redirect_to_labelling, serve_file
from lookaway.results.runs import check_comparable
from lookaway.results.tables import render_table_files


class ComparisonSite:
    """Serves the comparison in `directory`, and under `runs/` each of its runs that has not been moved."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._comparison = read_versioned_model(Comparison, directory / COMPARISON_FILE)
        # Neither a run's URL nor its position reveals its name or rank to an annotator.
        rows = sorted(self._comparison.leaderboard, key=lambda row: hash_json(row.run))
        self._run_sites = {
            row.run: RunSite(run_directory, is_blind_only=False)
            for row in rows
            if ((run_directory := (directory / row.folder).resolve()) / SCORECARD_FILE).is_file()
        }
        self._run_paths = {name: f"runs/{hash_json(name)[:12]}" for name in self._run_sites}
        self.routes: list[BaseRoute] = [
            *(Mount(f"/{self._run_paths[name]}", routes=site.routes) for name, site in self._run_sites.items()),
            Route("/{relative_path:path}", self._serve_path),
        ]

    def _serve_path(self, request: Request) -> Response:
        if (run_name := self._find_blocking_run(request)) is not None:
            return redirect_to_labelling(request, f"/{self._run_paths[run_name]}/")
        relative_path = request.path_params["relative_path"]
        if relative_path in ("", "report.html"):
            links = {name: f"{path}/" for name, path in self._run_paths.items()}
            return HTMLResponse(render_comparison(self._refresh_agreement(), links))
        if relative_path == COMPARISON_FILE:
            content = encode_file(COMPARISON_FILE, self._refresh_agreement().model_dump(mode="json"))
            return Response(content, media_type="application/json")
        return serve_file(self._directory, relative_path, relative_path in render_table_files(self._comparison))

    def _find_blocking_run(self, request: Request) -> str | None:
        """Return the name of a run whose labelling hides the comparison from this request, or None.

        The comparison shows no per-case verdicts. So a browser that has sent a name is blocked only by the runs that
        it is labelling, and need not send the name again for every run that others are labelling.
        """
        opened_sites = {name: site for name, site in self._run_sites.items() if site.get_annotator(request)}
        sites = opened_sites or self._run_sites
        return next((name for name, site in sites.items() if site.are_results_hidden(request)), None)

    def _refresh_agreement(self) -> Comparison:
        """Return the comparison, with its agreement computed from the labels that its runs have now."""
        runs = [
            replace(self._run_sites[row.run].run, name=row.run)
            for row in self._comparison.leaderboard
            if row.run in self._run_sites
        ]
        if not any(run.has_labels for run in runs):
            return self._comparison
        agreement = measure_agreement(runs)
        stored_labels = self._comparison.agreement.labels if self._comparison.agreement else []
        if missing_names := sorted({record["run"] for record in stored_labels} - self._run_sites.keys()):
            available_labels = [record for record in stored_labels if record["run"] in self._run_sites]
            if set(map(hash_json, agreement.labels)) == set(map(hash_json, available_labels)):
                return self._comparison  # No label has changed, and the stored agreement covers more runs.
            agreement.notes.append(
                f"The labels of these runs are omitted, as they have moved: {format_truncated_list(missing_names)}."
            )
        try:
            check_comparable(runs)
        except LookawayError as error:  # A run has been repeated with other settings since the comparison was written.
            agreement.judge = []
            agreement.notes.append(f"The judge's agreement is not pooled: {error}")
        return self._comparison.model_copy(update={"agreement": agreement})
