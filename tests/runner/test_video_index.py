"""Matching videos to tasks, selecting tasks and aggregating metrics. These never open a video."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import lookaway
from lookaway.runner import (
    CaseResult,
    Execution,
    MetricSpec,
    Outcome,
    Selection,
    Summary,
    TaskEntry,
    aggregate_metric,
    build_name_parser,
    build_video_index,
    mark_model_failure,
    select_tasks,
)

TASK_IDS = ["ice", "fire", "ball"]


def index_files(root, names, model_id=None, fps=None):
    for name in names.split():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    parse_path = build_name_parser(lambda name: name.lower() if name.lower() in TASK_IDS else None)
    return build_video_index(
        root, model_id=model_id, fps=fps, parse_path=parse_path, task_ids=TASK_IDS, group_names=["hot", "cold"]
    )


@pytest.mark.parametrize(
    ("files", "model_id", "expected"),
    [
        ("ice.mp4 FIRE.MP4 montage.mp4", "mine", "FIRE.MP4 ice.mp4"),
        ("alpha/ice.mp4 beta/ice.mp4 beta/fire.mp4 montage.mp4", "alpha", "alpha/ice.mp4"),
        ("alpha/ice.mp4 fire.mp4", "Alpha", "alpha/ice.mp4"),
        ("hot/alpha/fire.mp4 cold/alpha/ice.mp4 hot/beta/ball.mp4", "alpha", "cold/alpha/ice.mp4 hot/alpha/fire.mp4"),
        ("org/alpha/ice.mp4 org/beta/ice.mp4", "org/alpha", "org/alpha/ice.mp4"),
        ("hot/fire.mp4 cold/ice.mp4 outputs/ball.mp4", "mine", "cold/ice.mp4 hot/fire.mp4 outputs/ball.mp4"),
        ("monday/fire.mp4 tuesday/ice.mp4", None, "monday/fire.mp4 tuesday/ice.mp4"),
        ("ice.mp4 fire.mp4 old/ice.mp4", None, "fire.mp4 ice.mp4"),
        ("ice.mp4 run/scorecard.json run/report/fire.mp4", None, "ice.mp4"),
    ],
)
def test_index_contains_only_the_videos_of_the_selected_model(tmp_path, files, model_id, expected):
    videos = index_files(tmp_path, files, model_id).videos
    assert sorted(str(path.relative_to(tmp_path)) for paths in videos.values() for path in paths) == expected.split()


@pytest.mark.parametrize(
    ("files", "model_id", "message"),
    [
        ("alpha/ice.mp4 beta/fire.mp4", "alhpa", "Did you mean alpha"),
        ("alpha/ice.mp4 beta/fire.mp4 ball.mp4", "gamma", "matches none of the subdirectories"),
        ("alpha/ice.mp4", "beta", "matches none of the subdirectories"),
        ("alpha/ice.mp4 beta/ice.mp4 beta/fire.mp4", None, "several sets of videos"),
        ("ice.mp4 old/ice.mp4 old/fire.mp4", None, "several sets of videos"),
        ("alpha/seed1/ice.mp4 alpha/seed2/ice.mp4", "alpha", "seed1 and seed2"),
        ("alpha/notes.txt beta/ice.mp4", "alpha", "alpha: holds no videos"),
        ("ice_00001.mp4", None, "ice_00001.mp4 is the video of ice, rename it to ice.mp4"),
    ],
)
def test_ambiguous_or_unmatched_videos_are_an_error(tmp_path, files, model_id, message):
    with pytest.raises(lookaway.LookawayError, match=message):
        index_files(tmp_path, files, model_id)


def test_only_a_missing_video_is_the_models_failure(tmp_path):
    index = index_files(tmp_path, "ice.mp4 ice.webm fire/1.png fire/2.png ball_00001.mp4")
    duplicate, frames, missing = map(index.get_clip, TASK_IDS)
    assert [error.is_model_failure for error in (duplicate, frames, missing)] == [False, False, True]
    assert "--fps" in frames.message and "ball_00001.mp4" in missing.message
    assert index_files(tmp_path, "", fps=8).get_clip("fire").path == tmp_path / "fire"


@given(st.lists(st.tuples(st.sampled_from("abc"), st.booleans()), min_size=1, max_size=12), st.integers(1, 14))
def test_larger_limit_selects_a_superset_and_prefers_readable_tasks(tasks, limit):
    entries = [
        TaskEntry(f"t{index}", group, is_readable=is_readable) for index, (group, is_readable) in enumerate(tasks)
    ]
    smaller, larger = (set(select_tasks(entries, Selection(limit=count))) for count in (limit, limit + 1))
    readable_ids = {entry.id for entry in entries if entry.is_readable}
    assert smaller <= larger and len(smaller) == min(limit, len(entries))
    assert smaller <= readable_ids or readable_ids <= smaller


@given(
    st.lists(st.tuples(st.sampled_from("ab"), st.floats(0, 1)), min_size=1, max_size=8),
    st.sampled_from(["cases", "groups", "clusters"]),
    st.booleans(),
)
def test_failing_a_case_never_improves_the_corrected_score(values, aggregation, higher_is_better):
    spec = MetricSpec(id="value", aggregation=aggregation, higher_is_better=higher_is_better)
    cases = [
        CaseResult(case_id=str(index), group=group, cluster=group, parts={"value": value})
        for index, (group, value) in enumerate(values)
    ]
    before = aggregate_metric(spec, cases)
    cases[0].parts = {}
    mark_model_failure(cases[0], "no video", [spec])
    after = aggregate_metric(spec, cases)
    assert (after.corrected_score - before.corrected_score) * (1 if higher_is_better else -1) <= 1e-12
    assert (after.sample_count, after.model_failure_count, after.expected_count) == (len(cases) - 1, 1, len(cases))


def test_problem_reported_by_the_suite_does_not_hide_failed_cases():
    summary = Summary("plugin", problems=["a task file is odd", "b: undecodable"])
    Execution(outcomes={"a": Outcome(problem="no answer"), "b": Outcome(problem="undecodable")}).merge_into_summary(
        summary
    )
    assert summary.problems == ["a task file is odd", "b: undecodable", "a: no answer"]
