"""Importing score files and reports."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.dataset import build_case, run_cli, write_json

import lookaway
from lookaway.suites.harnesseval.constants import FAMILIES, METRIC_IDS, OBSERVATION_SKILLS, RENDER
from lookaway.suites.harnesseval.importer import import_results
from lookaway.suites.harnesseval.report import build_leaderboard_files, build_report
from lookaway.suites.harnesseval.score_files import ScoreRecord

EXPLORATORY_FAMILY = "exploratory_transition"


def build_record(family=EXPLORATORY_FAMILY, model="a", case_id=None, core=0.6, observation=0.8, **overrides):
    return {
        "schema_version": "harnesseval.skill_eval",
        "case_id": case_id or family,
        "model_id": model,
        "taxonomy": {"probe_family": family},
        "case_score": {"score": core},
        "observation_quality": {"dimensions": dict.fromkeys(OBSERVATION_SKILLS, observation)},
    } | overrides


def build_family_records(model="a", **fields):
    """Return one record for each family."""
    return [build_record(family, model, **fields) for family in FAMILIES]


def build_report_document(records):
    return build_report([ScoreRecord.model_validate(record) for record in records])


def build_modified_report(row_overrides=None, **overrides):
    """Return a report of the models a and b. `row_overrides` change the row of b, which no test selects."""
    document = build_report_document(build_family_records("a") + build_family_records("b", core=0.2)) | overrides
    document["leaderboard"][1] |= row_overrides or {}
    return document


def build_conflicting_records(first_provenance, second_provenance):
    return [build_record(provenance=first_provenance), build_record(model="b", provenance=second_provenance)]


@pytest.fixture
def import_document(tmp_path):
    def import_json(document, **options):
        path = write_json(tmp_path / "in.json", document)
        return lookaway.import_results("harnesseval", path, out=tmp_path / "out", **options)

    return import_json


@pytest.mark.parametrize("command", ["import", "run"])
@pytest.mark.long
def test_fixture_scorecard_has_the_worldfoundry_layout(tmp_path, command):
    assert run_cli(command, "harnesseval", "--fixture", "--output-dir", tmp_path).returncode == 0
    scorecard = json.loads((tmp_path / "scorecard.json").read_text())
    assert scorecard["metrics"]["leaderboard"]["overall_macro"] == 0.7
    assert scorecard["metrics"]["summary"] == {"sample_count": 6, "metric_count": 11, "available_metrics": 11}
    assert (scorecard["schema_version"], scorecard["leaderboard_valid"]) == ("worldfoundry-scorecard", False)
    assert (scorecard["evaluation"]["kind"], scorecard["evaluation"]["model_id"]) == ("fixture", "synthetic-fixture")
    rows = list(map(json.loads, (tmp_path / "raw_metric_table.jsonl").read_text().splitlines()))
    assert tuple(row["metric_id"] for row in rows) == METRIC_IDS
    required_keys = "raw_score score available reason higher_is_better sample_count expected_count interval method"
    assert all(set(required_keys.split()) <= row.keys() for row in scorecard["metrics"]["per_metric"].values())
    assert all((tmp_path / name).is_file() for name in scorecard["artifacts"].values())


@pytest.mark.parametrize("layout", ["list", "files", "summary.json", "leaderboard_latest.json"])
def test_every_result_layout_gives_the_same_score(tmp_path, layout):
    input_path, records = tmp_path / "in", build_family_records()
    if layout == "list":
        input_path = write_json(tmp_path / "list.json", records)
    elif layout == "files":
        write_json(input_path / "summary.json", build_report_document(build_family_records(core=0)))
        for record in records:
            write_json(input_path / "nested" / f"{record['case_id']}.scores.json", record)
    else:
        write_json(input_path / layout, build_report_document(records))
    scorecard = lookaway.import_results("harnesseval", input_path, out=tmp_path / "out", strict=True)
    assert scorecard.ok and scorecard.metrics.leaderboard["overall_macro"] == 0.7
    assert lookaway.load(tmp_path / "out") == scorecard


def test_single_record_scores_its_family_and_fails_only_with_strict(import_document):
    scorecard = import_document(build_record())
    assert scorecard.ok and scorecard.metrics.leaderboard == {EXPLORATORY_FAMILY: 0.7}
    assert not import_document(build_record(), strict=True).ok


def test_case_that_one_model_lacks_is_dropped_from_raw_scores_and_is_zero_in_its_corrected_score(import_document):
    records = [*build_family_records("a"), *build_family_records("b"), build_record(case_id="extra", core=0)]
    scorecard = import_document(records, model_id="a")
    metric = scorecard.metrics.per_metric[EXPLORATORY_FAMILY]
    assert (metric.raw_score, metric.sample_count, metric.expected_count, scorecard.ok) == (0.7, 1, 2, False)
    assert (metric.corrected_score, metric.model_failure_count) == (0.55, 0)
    assert scorecard.evaluation.dropped_cases == [{"family": EXPLORATORY_FAMILY, "case_id": "extra", "lacking": ["b"]}]
    assert scorecard.metrics.summary["sample_count"] == 7
    for document in (records, build_report_document(records)):
        metric = import_document(document, model_id="b").metrics.per_metric[EXPLORATORY_FAMILY]
        assert (metric.raw_score, metric.corrected_score, metric.model_failure_count) == (0.7, 0.35, 1)


def test_family_that_one_model_lacks_is_zero_only_in_its_corrected_macro(import_document):
    records = [*build_family_records("a"), *build_family_records("b", core=1, observation=1)[1:]]
    assert import_document(records, model_id="a").metrics.per_metric["overall_macro"].corrected_score == 0.7
    for document in (records, build_report_document(records)):
        metric = import_document(document, model_id="b").metrics.per_metric["overall_macro"]
        assert (metric.raw_score, metric.corrected_score) == (None, 0.833333)


def test_case_in_the_selected_manifest_without_a_score_file_is_zero_in_the_corrected_score(tmp_path):
    write_json(tmp_path / "run/selected_manifest.json", {"cases": [build_case("scored"), build_case("omitted")]})
    write_json(tmp_path / "run/evaluation/rollout_scores/scored.scores.json", build_record(case_id="scored"))
    for path in (tmp_path / "run", tmp_path / "run/evaluation"):
        scorecard = lookaway.import_results("harnesseval", path, out=tmp_path / "out")
        metric = scorecard.metrics.per_metric[EXPLORATORY_FAMILY]
        assert (metric.raw_score, metric.corrected_score, scorecard.ok) == (0.7, 0.35, False)


@settings(max_examples=25)
@given(st.lists(st.tuples(st.floats(0, 1), st.booleans()), min_size=12, max_size=12))
def test_omitting_cases_never_raises_the_corrected_macro(tmp_path_factory, cases):
    path, families = tmp_path_factory.mktemp("results") / "in.json", list(FAMILIES) * 2
    records = [build_record("drift_resistance", model, "shared") for model in ("complete", "partial")]
    for index, (core, is_omitted) in enumerate(cases):
        models = ["complete"] if is_omitted else ["complete", "partial"]
        records += [build_record(families[index], model, str(index), core) for model in models]
    complete, partial = (
        import_results(write_json(path, records), model).metrics[0] for model in ("complete", "partial")
    )
    assert partial.corrected_score <= complete.corrected_score


@pytest.mark.parametrize(("plan", "corrected_score"), [({}, 0.425), ({"observation_skill_ids": [RENDER]}, 0.8)])
def test_omitted_observation_score_is_skipped_as_published_and_is_zero_if_planned(
    import_document, plan, corrected_score
):
    dimensions = {RENDER: 1, OBSERVATION_SKILLS[1]: None}
    scorecard = import_document(build_record(observation_quality={"dimensions": dimensions}, skill_plan=plan))
    metric = scorecard.metrics.per_metric[EXPLORATORY_FAMILY]
    assert (metric.raw_score, metric.corrected_score, metric.flags) == (0.8, corrected_score, ["incomplete_dimensions"])


def test_case_mean_is_reported_in_addition_to_the_macro(import_document):
    records = build_family_records() + [build_record(case_id=name, core=1, observation=1) for name in "abcd"]
    for document in (records, build_report_document(records)):
        metrics = import_document(document).metrics
        assert (metrics.leaderboard["overall_macro"], metrics.beside[0].raw_score) == (0.74, 0.82)


@pytest.mark.parametrize(
    ("document", "expected_message"),
    [
        ({"schema_version": "other"}, "schema_version"),
        ([], "empty"),
        ([3], "schema_version"),
        (build_record(model_id=None), "model_id"),
        (build_record(model_id=""), "model_id"),
        (build_record("flying"), "unknown family"),
        ([build_record(), build_record()], "repeats case"),
        ([build_record(case_id="é"), build_record(case_id="E\u0301")], "repeats case"),
        (build_record(provenance={"judges": 3}), "provenance.judges"),
        *[(build_record(core=score), "case_score.score") for score in (True, "0.5", 1.01, -0.1, float("nan"))],
        ([build_record(), build_record(model="b", observation=2)], "dimensions"),
        (build_record(core=None), "no metric"),
        (build_record(model="b"), "has no model a"),
        (build_conflicting_records({}, {"profile": "portable"}), "differ in profile"),
        (build_conflicting_records({"judges": [{"name": "x"}]}, {"judges": [{"name": "y"}]}), "differ in judges"),
        (build_conflicting_records({"weights": {"CLIP": "1"}}, {"weights": {"CLIP": "2"}}), "differ in weights.CLIP"),
        (build_conflicting_records({"task_sha256": "1"}, {"task_sha256": "2"}), "differ in the task_sha256"),
        (build_modified_report(scoring_policy={"name": "other"}), "scoring_policy"),
        (build_modified_report(common_case_counts={EXPLORATORY_FAMILY: -1}), "common_case_counts"),
        (build_modified_report(common_case_counts={EXPLORATORY_FAMILY: 1.5}), "common_case_counts"),
        (build_modified_report(common_case_counts=dict.fromkeys(FAMILIES, 0)), "0 common cases"),
        (build_modified_report({"coverage": dict.fromkeys(FAMILIES, 0)}), "coverage"),
        (build_modified_report({"overall_macro": 0.50001}), "families' mean"),
        (build_modified_report({"overall_core_macro": "high"}), "overall_core_macro"),
        (build_modified_report({"model_id": "a"}), "two rows"),
    ],
)
def test_invalid_results_are_rejected_with_a_failed_scorecard(import_document, tmp_path, document, expected_message):
    with pytest.raises(lookaway.LookawayError, match=rf"in\.json.*{expected_message}"):
        import_document(document, model_id="a")
    assert lookaway.load(tmp_path / "out").run.status == "failed"
    assert (tmp_path / "out/benchmark_contract.json").is_file()


def test_results_of_several_models_require_a_model_id(import_document):
    with pytest.raises(lookaway.LookawayError, match="--model-id from: a, b"):
        import_document(build_modified_report())


def test_report_rows_are_sorted_by_score_then_in_the_published_order():
    records = build_family_records("z", core=1)
    records += [record for model in ("b", "a", "seedance-2.0-standard") for record in build_family_records(model)]
    model_ids = [row["model_id"] for row in build_report_document(records)["leaderboard"]]
    assert model_ids == ["z", "seedance-2.0-standard", "a", "b"]


@given(st.lists(st.tuples(st.sampled_from(list(FAMILIES)), st.none() | st.floats(0, 1)), min_size=1), st.integers())
def test_report_does_not_depend_on_record_order(cases, seed):
    records = [build_record(family, case_id=str(index), core=core) for index, (family, core) in enumerate(cases)]
    assert build_report_document(random.Random(seed).sample(records, len(records))) == build_report_document(records)


def test_ids_are_escaped_in_html_csv_markdown_and_the_terminal(tmp_path):
    name = "=1+1<script>[red]\x1b[2J"
    input_path = write_json(tmp_path / "in.json", build_record(model=name, case_id=name))
    stdout = run_cli("import", "harnesseval", input_path, "--out", tmp_path / "out").stdout
    assert "[red]" in stdout and "\x1b" not in stdout
    assert "<script>" not in (tmp_path / "out/report.html").read_text()
    files = build_leaderboard_files(build_report_document(build_family_records(name)))
    assert f"\n'{name}" in files["leaderboard_latest.csv"] and "<script>" not in files["LEADERBOARD.md"]


def test_import_option_of_another_suite_is_rejected(tmp_path):
    with pytest.raises(lookaway.UsageError, match="--first-person-filter"):
        lookaway.import_results("harnesseval", tmp_path, out=tmp_path / "out", first_person_filter="off")


def test_compare_ranks_imported_models_on_all_cases_although_one_model_lacks_a_case(tmp_path):
    records = [*build_family_records("a"), build_record(case_id="extra", core=0), *build_family_records("b", core=0.62)]
    input_path = write_json(tmp_path / "in.json", records)
    for model_id in "ab":
        lookaway.import_results("harnesseval", input_path, out=tmp_path / model_id, model_id=model_id)
    rows = lookaway.compare(tmp_path / "b", tmp_path / "a").leaderboard
    assert [row.rank for row in rows] == [1, 2]
    assert [row.scores["overall_macro"].value for row in rows] == pytest.approx([0.675, 0.650833], abs=1e-5)
