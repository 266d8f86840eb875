"""The `import` command."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import lookaway
from lookaway.cli.option_groups import expand_option_groups
from lookaway.cli.options import OUT, Fixture, Json, ModelId, Strict, SuiteName, require_out
from lookaway.cli.suite_options import SuiteArguments, SuiteAwareCommand

app = typer.Typer()


@app.command("import", cls=SuiteAwareCommand)
@expand_option_groups
def import_results(
    suite: SuiteName,
    *,
    out: Annotated[Path | None, OUT] = None,
    path: Annotated[Path | None, Argument(help="A results file or directory.")] = None,
    official_results_path: Annotated[Path | None, Option(hidden=True)] = None,
    model_id: ModelId = None,
    suite_arguments: SuiteArguments,
    strict: Strict = False,
    fixture: Fixture = False,
    as_json: Json = False,
) -> None:
    """Score the results that a suite's original tools wrote."""
    from lookaway.cli import terminal
    from lookaway.cli.environment import EnvironmentDefaults

    defaults = EnvironmentDefaults(suite)
    out, model_id = require_out(out or defaults.get_path("out")), model_id or defaults.get_text("model_id")
    path = path or official_results_path or (None if fixture else defaults.get_path("results_path"))
    options = suite_arguments.get_keywords(lookaway.import_results)
    scorecard = lookaway.import_results(
        suite, path, out=out, model_id=model_id, strict=strict, fixture=fixture, **options
    )
    raise typer.Exit(terminal.print_scorecard(scorecard, out, as_json))
