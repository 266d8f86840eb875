"""The `demo` command."""

from pathlib import Path
from typing import Annotated

import typer

import lookaway
from lookaway.cli.options import Json

app = typer.Typer()


@app.command("demo")
def run_demo(
    out: Annotated[Path, typer.Option("--out", "--output-dir", help="The output directory.")] = Path("runs/demo"),
    as_json: Json = False,
) -> None:
    """Score and compare three sets of rendered videos. It needs no API key, weights or GPU."""
    from lookaway.api.demo import VIDEO_SETS
    from lookaway.cli import terminal

    with terminal.TerminalProgress() as progress:
        faithful_scorecard = lookaway.demo(out, progress=progress)
    if as_json:
        raise typer.Exit(terminal.print_scorecard(faithful_scorecard, out / VIDEO_SETS[0], as_json))
    scorecards = {name: lookaway.load(out / name) for name in VIDEO_SETS}
    print("\nEach video hides a running process for a while. Did the process continue while it was hidden?\n")
    for name, scorecard in scorecards.items():
        metrics = scorecard.metrics
        outcomes = ", ".join(f"{count} {outcome}" for outcome, count in metrics.summary["outcomes"].items())
        scores = (f"{metric} {metrics.leaderboard.get(metric, 0):5.2f}" for metric in ("state_success", "progress"))
        print(f"  {name:10}{'   '.join(scores)}   {outcomes}")
    print(f"\nReport: {out / 'report.html'}")
    print("To score your own model, create tasks with `lookaway worlds unseen --out tasks`, generate a video for each,")
    print("and run `lookaway run unseen --tasks tasks --videos DIR --out runs/mine`.")
    terminal.print_problems([problem for scorecard in scorecards.values() for problem in scorecard.run.problems])
    raise typer.Exit(max(scorecard.run.returncode for scorecard in scorecards.values()))
