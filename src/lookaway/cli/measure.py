"""The `measure` command."""

import json
from typing import Annotated

import typer
from typer import Argument, Option

import lookaway
from lookaway.cli.options import Executor, Fps, Json, RayAddress, Timeout, WeightsRoot, Workers, drop_unset_options
from lookaway.errors import LookawayError, UsageError

app = typer.Typer()

_DIRECTION_LABELS = {True: "higher", False: "lower", None: "neither"}


@app.command()
def measure(
    videos: Annotated[
        list[str] | None, Argument(metavar="VIDEO...", help="Video files, or directories of videos or of frames.")
    ] = None,
    metrics: Annotated[
        list[str] | None, Option(metavar="NAME,...", help="The metrics to compute. Default: flickering,dynamic.")
    ] = None,
    list_metrics: Annotated[bool, Option("--list", help="List the available metrics, and exit.")] = False,
    fps: Fps = None,
    weights_root: WeightsRoot = None,
    allow_unknown_weights: Annotated[
        bool, Option("--allow-unknown-weights", help="Accept weights whose hashes differ from the protocols'.")
    ] = False,
    workers: Workers = None,
    executor: Executor = "local",
    ray_address: RayAddress = None,
    device: Annotated[
        str | None, Option(help="cpu, cuda or cuda:N. Default: the GPUs if a metric uses a protocol's network.")
    ] = None,
    timeout: Timeout = 3600,
    as_json: Json = False,
) -> None:
    """Compute metrics for any videos, without a suite or a judge."""
    from lookaway.cli import terminal

    if list_metrics:
        if videos or metrics:
            raise UsageError("--list takes no videos and no --metrics")
        raise typer.Exit(_print_metric_list(as_json))
    if not videos:
        raise UsageError("missing argument VIDEO: pass at least one video or directory, or --list")
    options = drop_unset_options(
        metrics=metrics,
        fps=fps,
        weights_root=weights_root,
        allow_unknown_weights=allow_unknown_weights,
        workers=workers,
        ray_address=ray_address,
        device=device,
        timeout=timeout,
    )
    with terminal.TerminalProgress() as progress:
        results = lookaway.measure(videos, executor=executor, progress=progress, **options)
    valid_results = [result for result in results if not result.error]
    if as_json:
        for result in valid_results:
            print(json.dumps(result.model_dump(exclude_none=True)))
    elif valid_results:
        terminal.print_measurements(valid_results)
    for result in results:
        if result.error:
            terminal.print_error(result.error)
    raise typer.Exit(0 if len(valid_results) == len(results) else 1)


def _print_metric_list(as_json: bool) -> int:
    """Print every registered metric. Return the exit status, which is 1 if a plug-in's metric cannot be loaded."""
    from rich.console import Console
    from rich.table import Column, Table

    from lookaway.cli import terminal
    from lookaway.perception.metrics import list_metric_names, load_metric

    table, exit_status = (
        Table(Column("metric", no_wrap=True), "meaning", "better", "requires", box=None, pad_edge=False),
        0,
    )
    for name in list_metric_names():
        try:
            metric = load_metric(name)
        except LookawayError as error:
            terminal.print_error(str(error))
            exit_status = 1
            continue
        extra_names = [extra.name for extra in metric.extras]
        requirements = ", ".join([*metric.model_names, *(f"`{extra_name}` extra" for extra_name in extra_names)])
        table.add_row(name, metric.description, _DIRECTION_LABELS[metric.higher_is_better], requirements)
        if as_json:
            fields = {"name": name, "description": metric.description, "higher_is_better": metric.higher_is_better}
            print(json.dumps(fields | {"models": metric.model_names, "extras": extra_names}))
    if not as_json:
        Console(markup=False, emoji=False, highlight=False).print(table)
    return exit_status
