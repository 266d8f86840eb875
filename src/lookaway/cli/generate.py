"""The `worlds` and `generate` commands."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import lookaway
from lookaway.cli.option_groups import expand_option_groups
from lookaway.cli.options import Executor, Json, ModelId, RayAddress, SuiteName, Tasks, Workers
from lookaway.cli.suite_options import SuiteArguments, SuiteAwareCommand

app = typer.Typer()


@app.command("worlds", cls=SuiteAwareCommand)
@expand_option_groups
def create_worlds(
    suite: Annotated[str, Argument(metavar="SUITE", help="prowbench or unseen.")],
    out: Annotated[Path, Option("--out", "--output-dir", help="The output directory.")],
    *,
    seed: Annotated[int, Option(help="The random seed. The same seed gives the same tasks.")] = 0,
    count: Annotated[int | None, Option(help="The number of tasks or episodes. Default for prowbench: 170.")] = None,
    planted: Annotated[bool, Option("--planted", help="Also write videos with injected faults.")] = False,
    suite_arguments: SuiteArguments,
    workers: Workers = None,
    executor: Executor = "local",
    ray_address: RayAddress = None,
    as_json: Json = False,
) -> None:
    """Create new tasks from a random seed. Repeating the command creates only the missing tasks."""
    from lookaway.cli import terminal

    with terminal.TerminalProgress() as progress:
        result = lookaway.worlds(
            suite,
            out=out,
            seed=seed,
            count=count,
            planted=planted,
            workers=workers,
            executor=executor,
            ray_address=ray_address,
            progress=progress,
            **suite_arguments.get_keywords(lookaway.worlds),
        )
    count_summary = f"{len(result.made)} created, {len(result.kept)} existing"
    lines = [count_summary, *(f"tasks: {directory}" for directory in result.tasks)]
    print(result.model_dump_json() if as_json else "\n".join(lines))
    terminal.print_problems(result.problems)
    raise typer.Exit(0 if result.ok else 1)


@app.command("generate", cls=SuiteAwareCommand)
@expand_option_groups
def generate_videos(
    suite: SuiteName,
    config: Annotated[Path, Option(help="The models.yaml file that describes the model.")],
    out: Annotated[Path, Option("--out", "--output-dir", help="The directory for this model's videos.")],
    *,
    tasks: Annotated[Path | None, Tasks] = None,
    model_id: ModelId = None,
    only: Annotated[list[str] | None, Option(help="Select these task ids or task groups: A,B.")] = None,
    pattern: Annotated[str | None, Option(metavar="GLOB", help="Select the task ids that match GLOB.")] = None,
    limit: Annotated[int | None, Option(help="Select this many tasks, the same tasks as `run --limit`.")] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Back up the selected videos, and generate them again.")
    ] = False,
    assume_same_model: Annotated[
        bool, Option("--assume-same-model", help="Continue --out although the model's settings or script have changed.")
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Check the inputs, and count the missing videos.")] = False,
    suite_arguments: SuiteArguments,
    timeout: Annotated[
        float | None, Option(help="Stop a model that makes no progress for this many seconds. Default: 3600.")
    ] = None,
    workers: Annotated[
        int | None, Option(help="The number of concurrent hosted jobs (default: 4), or of Ray workers.")
    ] = None,
    executor: Executor = "local",
    ray_address: RayAddress = None,
    as_json: Json = False,
) -> None:
    """Generate a suite's videos with a video model. Repeating the command generates only the missing videos."""
    from lookaway.cli import terminal

    with terminal.TerminalProgress() as progress:
        result = lookaway.generate(
            suite,
            tasks=tasks,
            config=config,
            out=out,
            model_id=model_id,
            only=only or (),
            pattern=pattern,
            limit=limit,
            overwrite=overwrite,
            assume_same_model=assume_same_model,
            dry_run=dry_run,
            timeout=timeout,
            workers=workers,
            executor=executor,
            ray_address=ray_address,
            progress=progress,
            **suite_arguments.get_keywords(lookaway.generate),
        )
    count_summary = f"{len(result.made)} generated, {len(result.kept)} existing, {len(result.left)} missing"
    print(result.model_dump_json() if as_json else count_summary)
    terminal.print_problems(result.problems)
    raise typer.Exit(0 if result.ok else 1)
