"""The Typer application. Each command imports its implementation only when it runs, so `--help` is fast."""

from typing import Annotated

import typer
from typer import Option

from lookaway.cli import demo, doctor, download, generate, import_results, judges, measure, results, run

app = typer.Typer(
    help="Evaluate video world models: does a generated video keep its world?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # Pretty tracebacks can show local variables, including API keys.
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
for command_module in (demo, download, run, import_results, measure, generate, judges, results, doctor):
    app.add_typer(command_module.app)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"lookaway {version('lookaway')}")
        raise typer.Exit


@app.callback()
def parse_global_options(
    _: Annotated[bool, Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass
