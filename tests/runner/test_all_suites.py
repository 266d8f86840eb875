"""Rules that hold in every suite, including a plug-in suite that uses none of the shared modules."""

from functools import partial
from statistics import fmean

import numpy as np
import pytest
from support.dataset import HarnessEvalDataset

import lookaway
from lookaway.perception.pixels import Flickering
from lookaway.runner import Benchmark, Case, CaseResult, Metric, Plan, Suite, Summary
from lookaway.video import Clip, write_video


class MinimalSuite(Suite):
    benchmark = Benchmark("minimal", "Minimal", ("steady",), "steady", None, "it has no leaderboard")

    def plan(self, job):
        async def score_video(name, clip, context):
            value = (await context.measure(clip, Flickering()))[Flickering()].value
            return CaseResult(case_id=name, group="all", score=value, parts={"steady": value}, clip=clip)

        def build_summary(execution):
            results = [outcome.result for outcome in execution.outcomes.values() if outcome.result]
            counts = {"sample_count": len(results), "expected_count": len(cases)}
            metric = Metric(metric_id="steady", raw_score=fmean(result.score for result in results), **counts)
            return Summary("minimal", job.videos.name, [metric], cases=results)

        clips = {str(path.relative_to(job.videos)): Clip(path) for path in sorted(job.videos.rglob("*.mp4"))}
        cases = [Case(name, partial(score_video, name, clip), (clip,)) for name, clip in clips.items()]
        return Plan(cases, build_summary)


@pytest.fixture
def run_minimal_suite(tmp_path, monkeypatch):
    monkeypatch.setattr("lookaway.runner.suite.load_plugin", lambda *_: MinimalSuite)
    for model in ("alpha", "beta"):
        for name in ("first", "second"):
            write_video(tmp_path / f"videos/{model}/{name}.mp4", np.zeros((3, 16, 16, 3), np.uint8), 8)

    def run_suite(directory="alpha", **options):
        videos, output_directory = tmp_path / "videos" / directory, tmp_path / "runs" / directory
        return lookaway.run("minimal", videos=videos, out=output_directory, workers=1, **options)

    return run_suite


def test_undecodable_video_is_a_model_failure_in_a_plug_in_suite(run_minimal_suite, tmp_path):
    (tmp_path / "videos/alpha/second.mp4").write_bytes(b"not a video")
    headline = run_minimal_suite("alpha").metrics.headline
    assert (headline.raw_score, headline.score, headline.model_failure_count) == (1, 0.5, 1)
    run_minimal_suite("beta")
    leaderboard = lookaway.compare(tmp_path / "runs/alpha", tmp_path / "runs/beta").leaderboard
    assert [(row.run, row.rank) for row in leaderboard] == [("beta", 1), ("alpha", 2)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"limit": 1}, "--limit cannot have an effect"),
        ({"fps": 2}, "--fps cannot have an effect"),
        ({"max_calls": 2, "prompts": "prompts"}, "--prompts, --max-calls cannot have an effect"),
        ({"ensemble_size": 3, "judge": "openai:unused"}, "does not vote"),
        ({"ensemble_mode": "nonsense"}, "nonsense"),
        ({"directory": ".", "model_id": "alpha"}, "beta/first.mp4 as a video of alpha"),
        ({"directory": "empty"}, "nothing to score"),
    ],
)
def test_ignored_option_or_ambiguous_directory_is_an_error(run_minimal_suite, options, message):
    with pytest.raises(lookaway.LookawayError, match=message):
        run_minimal_suite(**options)


@pytest.mark.parametrize("suite", ["stevo", "harnesseval"])
def test_model_that_crashed_on_every_task_scores_zero(suite, stevo, server, tmp_path):
    def raise_model_error(**_):
        raise RuntimeError("out of memory")

    stevo.add_task("ice_curtain", has_video=False)
    (dataset := HarnessEvalDataset(tmp_path / "data")).add_case("walk")
    tasks, judge = (stevo.task_directory, server.build_spec()) if suite == "stevo" else (dataset.manifest_path, None)
    assert not lookaway.generate(suite, tasks=tasks, out=tmp_path / "generated", config=raise_model_error).ok
    scorecard = lookaway.run(suite, tasks=tasks, videos=tmp_path / "generated", out=tmp_path / "run", judge=judge)
    assert not scorecard.ok and (scorecard.metrics.headline.score, len(scorecard.cases)) == (0, 1)
