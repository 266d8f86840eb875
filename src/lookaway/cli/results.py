"""The `compare`, `view` and `agreement` commands."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from lookaway.cli.options import Json
from lookaway.errors import UsageError

app = typer.Typer()

RunDirectories = Annotated[list[Path], Argument(metavar="DIR...", help="Run directories.")]


@app.command()
def compare(
    runs: RunDirectories,
    output_directory: Annotated[
        Path | None, Option("--out", "--output-dir", help="The directory for the page and the tables.")
    ] = None,
    metric: Annotated[
        str | None, Option(help="The metric whose corrected score ranks the runs. Default: the headline metric.")
    ] = None,
    classes: Annotated[
        list[str] | None,
        Option("--class", metavar="NAME=RUN,RUN", help="A class of runs to test. Repeat it for each class."),
    ] = None,
    published: Annotated[bool, Option("--published", help="Add the paper's results, for context.")] = False,
    common_cases: Annotated[
        bool, Option("--common-cases", help="Rank incomplete runs too, on only the cases that all runs have.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Rank runs, and test which differences are significant."""
    from lookaway.api import compare
    from lookaway.cli import terminal

    runs_by_class: dict[str, list[str]] = {}
    for argument in classes or ():
        class_name, _, run_names = argument.partition("=")
        if not (class_name and run_names):
            raise UsageError(f"--class must have the form NAME=RUN,RUN, got {argument!r}")
        runs_by_class.setdefault(class_name, []).extend(name.strip() for name in run_names.split(","))
    comparison = compare.compare(
        runs, out=output_directory, metric=metric, classes=runs_by_class, published=published, common_cases=common_cases
    )
    terminal.print_comparison(comparison, output_directory, as_json)
    if not comparison.ranked_rows:
        terminal.print_error("no run can be ranked, because none has a score for every case")
        raise typer.Exit(1)


@app.command()
def view(
    directory: Annotated[Path, Argument(metavar="DIR", help="The directory of a run or a comparison.")],
    port: Annotated[int, Option(help="The TCP port. Default: any free port.", show_default=False)] = 0,
    blind: Annotated[bool, Option("--blind", help="Serve only the labelling page, and no results.")] = False,
) -> None:
    """Serve a run on localhost, to browse it and to label its cases without seeing the judge's verdicts."""
    from lookaway.api import view

    with view.view(directory, port=port, blind=blind) as viewer, suppress(KeyboardInterrupt):
        print(f"Serving at {viewer.url} until Ctrl-C", flush=True)
        viewer.wait()


@app.command()
def agreement(
    runs: RunDirectories,
    annotators: Annotated[
        list[str] | None, Option("--annotator", help="Use only this annotator's labels. Repeatable.")
    ] = None,
    group: Annotated[str | None, Option(help="Use only this group's cases, such as 'level 2'.")] = None,
    as_json: Json = False,
) -> None:
    """Measure the judge's agreement with the labels, and correct its rates."""
    from lookaway.api import view
    from lookaway.cli import terminal

    result = view.agreement(runs, annotators=annotators or (), group=group)
    terminal.print_agreement(result, as_json)
    if not result.annotators:
        terminal.print_error("there are no labels yet; add some with `lookaway view DIR`")
        raise typer.Exit(1)
