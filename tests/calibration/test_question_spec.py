"""A plug-in suite declares a question once, and gets its requests, its dry run and its calibration from that."""

import json
from dataclasses import replace

import pytest
from pydantic import BaseModel
from support.clips import create_indexed_frames, render_camera_path
from support.judge_server import ReceivedMedia

import lookaway
from lookaway.judges import JudgeEnsemble
from lookaway.perception.pixels import Snapshots
from lookaway.runner import Benchmark, Case, CaseResult, Plan, QuestionSpec, Suite, Summary
from lookaway.runner.calibration_cases import CalibrationAnswer, CalibrationQuestion
from lookaway.video import Clip, write_video


class DaylightAnswer(BaseModel):
    is_daylight: bool


DAYLIGHT_QUESTION = QuestionSpec(
    "Is it day?", DaylightAnswer, Snapshots(count=3, long_side=64, quality=80), lambda answer: [answer.is_daylight]
)


class DaylightSuite(Suite):
    benchmark = Benchmark("daylight", "Daylight", (), "day", None, "it has no leaderboard")

    def plan(self, job):
        question = DAYLIGHT_QUESTION.bind(job.panel(job.judges), Clip(job.videos))

        def build_summary(execution):
            result = execution.outcomes["video"].result
            cases = [CaseResult(case_id="video", group="all", score=result.grades[0])] if result else []
            return Summary("daylight", "model", cases=cases)

        return Plan([Case("video", question.vote, question.clips, question.askings)], build_summary)

    def list_calibration_questions(self):
        return [CalibrationQuestion("day", "Is it day?", ("never_hidden",), supports_footage=True)]

    def build_calibration_cases(self, videos, ensemble, prompts):
        def build_case(video):
            question = replace(DAYLIGHT_QUESTION, template="daylight").bind(ensemble, video.clip, prompts=prompts)

            async def collect_answers(context):
                return {"day": CalibrationAnswer(bool((await question.vote(context)).grades[0]), "")}

            return Case(video.case_id, collect_answers, question.clips, question.askings)

        return list(map(build_case, videos))


@pytest.fixture
def plugin_judge(tmp_path, monkeypatch, server):
    """Register `DaylightSuite` as the entry point `daylight`, and return a judge that always answers yes."""
    files = {
        "daylight-1.dist-info/METADATA": "Name: daylight\nVersion: 1\n",
        "daylight-1.dist-info/entry_points.txt": f"[lookaway.suites]\ndaylight = {__name__}:DaylightSuite\n",
        "prompts/system.txt": "Reply in JSON.",
        "prompts/daylight.txt": "Is it day?",
    }
    for name, text in files.items():
        (path := tmp_path / "plugin" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    monkeypatch.syspath_prepend(tmp_path / "plugin")
    monkeypatch.setattr(DaylightSuite, "prompt_directory", tmp_path / "plugin/prompts")
    server.respond = lambda body: json.dumps({"is_daylight": True})
    return server.build_spec()


def test_dry_run_predicts_the_requests_of_a_question_spec(plugin_judge, server, tmp_path):
    write_video(video_path := tmp_path / "video.mp4", create_indexed_frames(9), 8)
    options = {"videos": video_path, "out": tmp_path / "out", "judge": plugin_judge, "probe": False, "workers": 1}
    options |= {"ensemble_size": 3, "all_votes": True}
    assert lookaway.run("daylight", dry_run=True, **options).run.work["calls"] == 3 and not server.requests
    assert lookaway.run("daylight", **options).cases[0].score == 1 and len(server.requests) == 3
    parts = server.parse_messages(server.requests[0])[-1]
    assert parts[::2] == ["Frame 1 (0.00 s):", "Frame 2 (0.50 s):", "Frame 3 (1.00 s):", "Is it day?"]
    assert all(isinstance(part, ReceivedMedia) for part in parts[1::2])


def test_question_without_grades_is_declared_only_for_the_first_judge(server):
    ensemble = JudgeEnsemble.from_judges([server.build_spec(model="first"), server.build_spec(model="second")], 3)
    assert len(DAYLIGHT_QUESTION.bind(ensemble).askings) == 3
    (asking,) = replace(DAYLIGHT_QUESTION, extract_grades=None).bind(ensemble).askings
    assert asking.judge == ensemble.members[0]


def test_plugin_suite_is_calibrated_through_its_entry_point(plugin_judge, tmp_path):
    write_video(
        video_path := tmp_path / "footage.mp4", [frame[:32, :48].copy() for frame in render_camera_path("W")], 2
    )
    scorecard = lookaway.calibrate(
        plugin_judge, only="daylight", videos=video_path, count=0, out=tmp_path / "out", probe=False, workers=1
    )
    assert scorecard.metrics.leaderboard == {
        "questions_passed": 0,
        "footage_daylight_day_sensitivity": 0,
        "footage_daylight_day_specificity": 1,
    }
