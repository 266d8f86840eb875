"""The plug-in packages of docs/extending.md, and of that page in release 0.2.0, work as those pages say."""

import json
import sys
from pathlib import Path
from typing import override

import numpy as np
import pytest
from support.dataset import run_cli
from support.documentation import REPOSITORY_ROOT, install_plugin_package, list_commands, write_named_files
from support.video_service import VIDEO_BASE64, JsonRequestHandler, start_video_service

import lookaway
from lookaway.video import write_video

CURRENT_PAGE = REPOSITORY_ROOT / "docs/extending.md"
RELEASED_PAGE = REPOSITORY_ROOT / "tests/compatibility/extending-0.2.0.md"
"""An unmodified copy of the page as it was released. Do not update it."""

pytestmark = pytest.mark.long


@pytest.fixture
def install_page(tmp_path, monkeypatch):
    """Return a function that installs a page's package. The working directory has two bright videos and a dim one."""
    monkeypatch.chdir(tmp_path)
    for name, grey_level in {"beach": 200, "park": 150, "street": 70}.items():
        write_video(Path(f"videos/{name}.mp4"), np.full((4, 48, 64, 3), grey_level, np.uint8), 4)

    def install_package(page_path):
        install_plugin_package(page_path, tmp_path / "site", monkeypatch)
        write_named_files(page_path, tmp_path)

    yield install_package
    sys.modules.pop("my_package", None)


def run_page_commands(page_path):
    """Run the commands of the page, assert that each succeeds, and return their standard output by command name."""
    outputs = {}
    for arguments in list_commands(page_path):
        result = run_cli(*arguments)
        assert result.returncode == 0, result.stderr
        outputs[arguments[0]] = result.stdout
    return outputs


def run_daylight(output_directory, **options):
    inputs = {"tasks": "tasks.yaml", "videos": "videos", "judge": "brightness:100", "probe": False, "workers": 1}
    return lookaway.run("daylight", out=output_directory, **inputs | options)


def test_page_commands_use_the_metric_suite_judge_and_script(install_page):
    install_page(CURRENT_PAGE)
    assert "0.78" in run_page_commands(CURRENT_PAGE)["measure"]
    assert lookaway.load("runs/daylight").metrics.leaderboard == pytest.approx({"daylight": 2 / 3, "bright": 2 / 3})
    assert len(list(Path("worlds/short/episodes").glob("*stroll*"))) == 1


def test_example_suite_counts_missing_and_undecodable_videos_as_failures(install_page):
    install_page(CURRENT_PAGE)
    assert run_daylight("complete", dry_run=True).run.work["decodes"] == 3
    assert run_daylight("complete").run.work["decodes"] == 3
    Path("videos/street.mp4").unlink()
    Path("videos/park.mp4").write_bytes(b"not a video")
    scorecard = run_daylight("incomplete")
    assert sorted(problem.partition(":")[0] for problem in scorecard.run.problems) == ["park", "street"]
    headline = scorecard.metrics.headline
    assert (headline.score, headline.raw_score, headline.model_failure_count) == (pytest.approx(1 / 3), 1, 2)
    assert not any(scorecard.run.work.values())
    comparison = lookaway.compare("incomplete", "complete")
    assert [row.scores["daylight"].value for row in comparison.ranked_rows] == pytest.approx([2 / 3, 1 / 3])

    run_daylight("stricter", threshold=0.5)
    with pytest.raises(lookaway.LookawayError, match="threshold"):
        lookaway.compare("incomplete", "stricter")


def test_example_hosted_model_generates_a_video(install_page, stevo):
    class AcmeHandler(JsonRequestHandler):
        @override
        def do_POST(self):
            self.server.jobs.append(self.read_json())
            self.send_json({"id": "job-1"})

        @override
        def do_GET(self):
            self.send_json({"status": "done", "video": VIDEO_BASE64})

    install_page(CURRENT_PAGE)
    stevo.add_task("ice_00")
    with start_video_service(AcmeHandler) as server:
        entry = {"type": "api", "provider": "acme", "base_url": server.url, "guidance": 7, "poll_interval": 0.01}
        Path("models.yaml").write_text(json.dumps({"models": {"acme": entry}}))
        assert lookaway.generate("stevo", tasks=stevo.task_directory, config="models.yaml", out="generated").ok
    assert [job["guidance"] for job in server.jobs] == [7] and Path("generated/ice_00.mp4").is_file()


def test_released_page_commands_still_work(install_page):
    install_page(RELEASED_PAGE)
    run_page_commands(RELEASED_PAGE)
    assert [case.case_id.count("stroll") for case in lookaway.load("runs/daylight").cases] == [1, 1, 1]


def test_released_suite_validates_options_and_reports_an_undecodable_video(install_page):
    install_page(RELEASED_PAGE)
    for option, expected_text in {"most=1": "most", "least": "NAME=VALUE", "workers=1": "not a suite's own"}.items():
        result = run_cli(
            "run", "daylight", "--videos", "videos", "--judge", "meter:100", "--out", "run", "--option", option
        )
        assert result.returncode == 2 and expected_text in result.stderr
    Path("videos/broken.mp4").write_bytes(b"not a video")
    scorecard = run_daylight("scored", tasks=None, judge="meter:100", least=0.5)
    assert not scorecard.ok and "broken.mp4" in scorecard.run.error
    assert (scorecard.metrics.headline.score, scorecard.metrics.headline.model_failure_count) == (0.5, 1)
    assert scorecard.metrics.leaderboard == pytest.approx({"day": 2 / 3, "lit": 2 / 3})
    assert scorecard.provenance["settings"] == {"least": 0.5}
