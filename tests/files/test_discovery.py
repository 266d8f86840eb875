from lookaway.files import files_below


def test_search_skips_backups_and_video_copies_of_a_run(tmp_path):
    root = tmp_path / "results.1.old"
    expected = [root / "report/a.mp4", root / "run/b.mp4"]
    skipped = [root / "run/report/c.mp4", root / "run/report.2.old/d.mp4", root / ".hidden/e.mp4"]
    for path in (*expected, *skipped, root / "run/scorecard.json"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    assert files_below(root, ".mp4") == expected
