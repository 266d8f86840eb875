"""The `probe` and `calibrate` commands."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import lookaway
from lookaway.cli.judge_options import SPEC_HELP, Concurrency, JudgeOptions, NoProbe, Overwrite
from lookaway.cli.option_groups import expand_option_groups
from lookaway.cli.options import Json, Out, Workers

app = typer.Typer()


@app.command()
@expand_option_groups
def probe(
    judge: Annotated[str, Option(metavar="SPEC", help=SPEC_HELP)],
    out: Out,
    *,
    like: Annotated[
        Path | None,
        Option(metavar="VIDEO", help="Use this video's duration, size and frame rate in the real-length checks."),
    ] = None,
    frames: Annotated[
        int,
        Option(min=3, max=1000, help="The number of images in the real-length checks, if clips are sent as frames."),
    ] = 32,
    gate: Annotated[Path | None, Option(help="A TOML file that names the checks that must pass.")] = None,
    seed: Annotated[
        int | None, Option(help="The seed of the colour sequences. Default: a random seed, which is recorded.")
    ] = None,
    judge_options: JudgeOptions,
    as_json: Json = False,
) -> None:
    """Check that frames reach a judge completely and in order. The exit status is 0 only for PASS."""
    from lookaway.cli import terminal

    (spec,) = judge_options.build_specs([judge])
    with terminal.TerminalProgress() as progress:
        scorecard = lookaway.probe(
            spec,
            out=out,
            like=like,
            frames=frames,
            gate=gate,
            seed=seed,
            rpm=judge_options.rpm,
            max_calls=judge_options.max_calls,
            progress=progress,
        )
    raise typer.Exit(terminal.print_scorecard(scorecard, out, as_json))


@app.command()
@expand_option_groups
def calibrate(
    judge: Annotated[str, Option(metavar="SPEC", help=SPEC_HELP)],
    out: Out,
    *,
    videos: Annotated[
        Path | None, Option(help="A video, or a directory of videos, into which faults are also injected.")
    ] = None,
    count: Annotated[
        int, Option(help="The number of rendered scenes to inject faults into. 0 uses only --videos.")
    ] = 16,
    limit: Annotated[int, Option(help="The maximum number of videos to use from --videos.")] = 16,
    seed: Annotated[int, Option(help="The seed of the rendered scenes.")] = 0,
    only: Annotated[
        list[str] | None, Option(help="Comma-separated suites or questions to calibrate, such as stevo_state.")
    ] = None,
    prompts: Annotated[
        Path | None, Option(help="A directory of templates that override the prompts of the suite in --only.")
    ] = None,
    ensemble_size: Annotated[int, Option(help="The number of votes on each question.")] = 1,
    no_probe: NoProbe = False,
    overwrite: Overwrite = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Render the videos and report the maximum cost, without asking the judge.")
    ] = False,
    judge_options: JudgeOptions,
    concurrency: Concurrency = 16,
    workers: Workers = None,
    as_json: Json = False,
) -> None:
    """Measure a judge's accuracy on injected faults. The exit status is 1 if it is no better than chance."""
    from lookaway.cli import terminal

    (spec,) = judge_options.build_specs([judge])
    with terminal.TerminalProgress() as progress:
        scorecard = lookaway.calibrate(
            spec,
            out=out,
            videos=videos,
            count=count,
            limit=limit,
            seed=seed,
            only=only or (),
            prompts=prompts,
            ensemble_size=ensemble_size,
            probe=not no_probe,
            overwrite=overwrite,
            dry_run=dry_run,
            workers=workers,
            concurrency=concurrency,
            rpm=judge_options.rpm,
            max_calls=judge_options.max_calls,
            progress=progress,
        )
    raise typer.Exit(terminal.print_scorecard(scorecard, out, as_json))
