"""The `doctor` command."""

import json
from typing import Annotated

import typer
from typer import Argument

import lookaway
from lookaway.cli import options

app = typer.Typer()


@app.command()
def doctor(
    suite: Annotated[
        str | None, Argument(help="harnesseval or prowbench. Exit with status 1 unless its official profile can run.")
    ] = None,
    weights_root: options.WeightsRoot = None,
    program: options.Programs = None,
    as_json: options.Json = False,
) -> None:
    """Check which features this machine can run, and print how to install the others."""
    checks = lookaway.doctor(suite, weights_root=weights_root, programs=options.parse_programs(program))
    if as_json:
        print(json.dumps([check.model_dump() for check in checks]))
    else:
        name_width = max(len(check.name) for check in checks)
        for check in checks:  # A table would wrap the install commands, which must be copied as one line.
            status = typer.style("ok     ", fg="green") if check.ok else typer.style("missing", fg="yellow")
            detail = check.detail if check.ok else f"for {check.needed_for}: {check.detail}"
            typer.echo(f"{status}  {check.name:{name_width}}  {detail}")
    raise typer.Exit(int(any(check.required and not check.ok for check in checks)))
