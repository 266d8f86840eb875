"""The `download` command."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import lookaway

app = typer.Typer()


@app.command()
def download(
    suite: Annotated[str, Argument(metavar="SUITE", help="stevo, harnesseval, prowbench, or a plug-in.")],
    output_directory: Annotated[
        Path | None,
        Option("--out", "--output-dir", help="The output directory. Default: the Hugging Face cache."),
    ] = None,
    groups: Annotated[
        list[str] | None,
        Option(
            "--group",
            "--groups",
            metavar="A,B",
            help="The groups to download. PROWBench has verified_first_frame, unverified_first_frame, gunfight, "
            "long_video and multi_view. Default: all.",
        ),
    ] = None,
) -> None:
    """Download a benchmark's tasks, and print their directory. Repeat the command to resume."""
    print(lookaway.download(suite, out=output_directory, groups=groups))
