"""Files of earlier releases are loaded, and files of a newer format are rejected."""

import json
import shutil
from pathlib import Path

import pytest
from support.dataset import edit_json, get_case_scores

import lookaway
from lookaway.judges.hosted import HostedJudge
from lookaway.results import RunDirectory, load_exhibits

SAMPLES = Path(__file__).with_name("samples")


@pytest.mark.parametrize(
    ("suite", "tasks", "videos", "judge"),
    [
        pytest.param("stevo", "tasks", "videos", "gemini", marks=pytest.mark.long),
        # Its store has DINOv2 measurements, whose keys include the hash of the weights.
        pytest.param("harnesseval", "tasks/manifest.json", "tasks/generation", "openai", marks=pytest.mark.models),
    ],
)
def test_run_of_release_0_1_0_is_repeated_without_requests(tmp_path, monkeypatch, server, suite, tasks, videos, judge):
    """The scripted judge's answers are stored as the official service's, because a server's port is in their key."""
    get_identity = HostedJudge.identity
    monkeypatch.setattr(HostedJudge, "identity", lambda self: get_identity(self) | {"server": "official"})
    shutil.unpack_archive(SAMPLES / "0.1.0.zip", tmp_path)
    monkeypatch.setenv("LOOKAWAY_CACHE", str(tmp_path / "store"))
    monkeypatch.chdir(tmp_path / suite)
    earlier = shutil.copytree("out", "earlier")
    scorecard = lookaway.run(
        suite, tasks=tasks, videos=videos, out="out", judge=server.build_spec(judge), probe=False, workers=1
    )
    assert not server.requests
    assert scorecard.ok and get_case_scores(scorecard) == get_case_scores(lookaway.load(earlier)) != {}
    # The sample's HarnessEval-W videos are frozen, which release 0.1.0 corrected more leniently.
    expected_ranks = [1, 1] if suite == "stevo" else [1, None]
    assert [row.rank for row in lookaway.compare(earlier, "out").leaderboard] == expected_ranks


def test_interrupted_transaction_is_completed_and_its_manifest_is_read(tmp_path):
    run = shutil.copytree(SAMPLES / "cut-short", tmp_path / "run")
    directory = RunDirectory(run)
    assert {path.name: path.read_text() for path in run.glob("[!.]*")} == {"a.txt": "new\n", "a.txt.1.old": "old\n"}
    directory.move_run_to_backup()
    assert sorted(path.name for path in run.glob("[!.]*")) == ["a.txt.1.old", "results.1.old"]


@pytest.mark.parametrize(
    ("sample", "pattern", "read_sample"),
    [
        ("labelled", "scorecard.json", lookaway.load),
        ("labelled", "scorecard.json", lambda run: lookaway.import_results("stevo", out=run, fixture=True)),
        ("labelled", "checks.json", lookaway.agreement),
        ("labelled", "report/*.js", lambda run: load_exhibits(run, lookaway.load(run).cases[0])),
        ("compared", "comparison.json", lookaway.view),
        ("cut-short", ".lookaway-next/moves.json", RunDirectory),
        ("cut-short", ".lookaway-next/new/.lookaway-files.json", RunDirectory),
    ],
)
def test_newer_format_is_rejected(tmp_path, sample, pattern, read_sample):
    run = shutil.copytree(SAMPLES / sample, tmp_path / "run")
    before, key, after = (path := next(run.glob(pattern))).read_text().partition('"format_version":')
    path.write_text(f"{before}{key}9{after.lstrip()}")
    with pytest.raises(lookaway.LookawayError, match=rf"{path.name}: format 9\d is newer .* upgrade it"):
        read_sample(run)


def test_label_of_a_newer_format_is_skipped_with_a_note(tmp_path):
    run = shutil.copytree(SAMPLES / "labelled", tmp_path / "run")
    edit_json(next(run.glob("labels/*/*.json")), format_version=2)
    assert "format 2 is newer" in lookaway.agreement(run).notes[0]


def test_journal_cannot_move_files_outside_its_directory(tmp_path):
    run = shutil.copytree(SAMPLES / "cut-short", tmp_path / "run")
    (tmp_path / "outside").touch()
    (run / "link").symlink_to(tmp_path)
    moves = [[source, ".lookaway-next/0"] for source in ("../outside", "link/outside", str(tmp_path / "outside"))]
    (run / ".lookaway-next/moves.json").write_text(json.dumps({"moves": [*moves, ["a.txt", "link/a.txt"]]}))
    RunDirectory(run)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["outside", "run"]
