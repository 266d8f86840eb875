"""The `run` command."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

import lookaway
from lookaway.cli.judge_options import SPEC_HELP, Concurrency, JudgeOptions, NoProbe, Overwrite
from lookaway.cli.option_groups import expand_option_groups
from lookaway.cli.options import (
    OUT,
    ExecutionOptions,
    Fixture,
    Fps,
    Json,
    ModelId,
    NetworkOptions,
    Strict,
    SuiteName,
    Tasks,
    drop_unset_options,
    require_out,
)
from lookaway.cli.suite_options import SuiteArguments, SuiteAwareCommand
from lookaway.errors import UsageError

if TYPE_CHECKING:
    from lookaway.cli.environment import EnvironmentDefaults

app = typer.Typer()

_VIDEOS = Option(
    "--videos",
    "--generated-artifact-dir",
    "--generated-video-dir",
    help="The directory of the model's videos, or one video.",
)


@dataclass
class VotingOptions:
    """The options that configure judge requests and voting. Each field is a keyword of `lookaway.run`."""

    ensemble_size: Annotated[
        int | None, Option(help="Judge: the number of votes on each question. Default: the suite's.")
    ] = None
    ensemble_mode: Annotated[str, Option(help="Judge: how votes are combined: majority, unanimous or any.")] = (
        "majority"
    )
    all_votes: Annotated[
        bool, Option("--all-votes", help="Judge: collect every vote, even after the result is decided.")
    ] = False
    prompts: Annotated[Path | None, Option(help="Judge: a directory of templates that replace the suite's.")] = None
    concurrency: Concurrency = 16
    overwrite: Overwrite = False


@dataclass
class WorldFoundryOptions:
    """The flags that exist so that WorldFoundry's command lines keep working."""

    vlm_provider: Annotated[str | None, Option(hidden=True)] = None
    judge_model: Annotated[str | None, Option(hidden=True)] = None
    run_official: Annotated[bool, Option("--run-official", hidden=True)] = False
    official_results_path: Annotated[Path | None, Option(hidden=True)] = None
    summarize: Annotated[bool, Option("--summarize", hidden=True)] = False  # Every run writes its summary.

    def get_judge_names(self, names: list[str] | None, defaults: EnvironmentDefaults) -> list[str]:
        """Return the `names` of `--judge`, or else the judge that these flags name. "" is the suite's default."""
        if names and (self.vlm_provider or self.judge_model):
            raise UsageError("--vlm-provider and --judge-model cannot have an effect, because --judge is given")
        provider = self.vlm_provider or defaults.get_text("vlm_provider") or "gemini"
        model = self.judge_model or defaults.get_text("judge_model")
        if not names and provider != "gemini" and not model:
            raise UsageError(f"the judge provider is {provider}, so --judge-model must name one of its models")
        return names or [f"{provider}:{model}" if model else ""]

    def get_results_path(self, defaults: EnvironmentDefaults, *, is_run_requested: bool) -> Path | None:
        """Return the results to import instead of scoring videos, or None."""
        if not (is_run_requested or self.run_official):
            return self.official_results_path or defaults.get_path("results_path")
        if self.official_results_path:
            raise UsageError("--official-results-path cannot be combined with --videos, --run-official or --fixture")
        return None


@app.command("run", cls=SuiteAwareCommand)
@expand_option_groups
def run_suite(
    suite: SuiteName,
    *,
    out: Annotated[Path | None, OUT] = None,
    tasks: Annotated[Path | None, Tasks] = None,
    videos: Annotated[Path | None, _VIDEOS] = None,
    model_id: ModelId = None,
    only: Annotated[
        list[str] | None, Option("--only", "--criterion", help="Score only these tasks, groups or metrics: A,B.")
    ] = None,
    limit: Annotated[int | None, Option(help="Score this many tasks, taken evenly from the suite's groups.")] = None,
    fps: Fps = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Check the inputs, and estimate the remaining work.")] = False,
    judge: Annotated[
        list[str] | None, Option(metavar="SPEC", help=f"Judge: {SPEC_HELP} Repeat it for an ensemble.")
    ] = None,
    judge_options: JudgeOptions,
    voting_options: VotingOptions,
    no_probe: NoProbe = False,
    network_options: NetworkOptions,
    execution_options: ExecutionOptions,
    suite_arguments: SuiteArguments,
    worldfoundry_options: WorldFoundryOptions,
    no_report_videos: Annotated[
        bool, Option("--no-report-videos", help="Do not copy the videos into the run directory.")
    ] = False,
    strict: Strict = False,
    fixture: Fixture = False,
    as_json: Json = False,
) -> None:
    """Score videos on a suite. Repeating the command does only the remaining work."""
    from lookaway.cli import terminal
    from lookaway.cli.environment import EnvironmentDefaults

    defaults, suite_options = EnvironmentDefaults(suite), suite_arguments.get_keywords(lookaway.run)
    out, model_id = require_out(out or defaults.get_path("out")), model_id or defaults.get_text("model_id")
    if results_path := worldfoundry_options.get_results_path(defaults, is_run_requested=bool(fixture or videos)):
        scorecard = lookaway.import_results(
            suite, results_path, out=out, model_id=model_id, strict=strict, **suite_options
        )
        raise typer.Exit(terminal.print_scorecard(scorecard, out, as_json))
    if not fixture:
        tasks, videos = tasks or defaults.get_path("tasks"), videos or defaults.get_path("videos")
        default_paths = {name: defaults.get_path(name) for name in ("plan_root", "backend_config")}
        suite_options = drop_unset_options(**default_paths) | suite_options
    with terminal.TerminalProgress() as progress:
        scorecard = lookaway.run(
            suite,
            tasks=tasks,
            videos=videos,
            out=out,
            model_id=model_id,
            only=only or (),
            limit=limit,
            fps=fps,
            dry_run=dry_run,
            judge=judge_options.build_specs(worldfoundry_options.get_judge_names(judge, defaults)),
            rpm=judge_options.rpm,
            max_calls=judge_options.max_calls,
            probe=not no_probe,
            report_videos=not no_report_videos,
            strict=strict,
            fixture=fixture,
            progress=progress,
            **vars(voting_options),
            **vars(execution_options),
            **network_options.get_keywords(),
            **suite_options,
        )
    raise typer.Exit(terminal.print_scorecard(scorecard, out, as_json))
