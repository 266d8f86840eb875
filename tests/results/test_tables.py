"""The tables and the page that `compare` writes."""

import csv
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.runs import create_case, write_aggregated_run, write_run

import lookaway
from lookaway.files import read_versioned_model
from lookaway.results.comparison import Comparison
from lookaway.results.html import render_comparison
from lookaway.results.tables import render_table_files
from lookaway.runner.summary import Published


def test_model_names_are_escaped_in_every_format(tmp_path):
    name = "=cmd|'/c calc'!A1 <b>_50% & [x]\n\\input{y}"
    published_results = Published(
        source="a paper", note="Other judge.", rows={"Zed": {"iou": 0.9}, "@Alpha": {"iou": 0.1}}
    )
    runs = (
        write_run(tmp_path / "a", [0.1, 0.3], name, published=published_results),
        write_run(tmp_path / "b", [0.2, 0.3]),
    )
    lookaway.compare(runs, out=(output_directory := tmp_path / "out"), published=True)
    records = list(csv.DictReader((output_directory / "leaderboard.csv").open(newline="")))
    assert [(record["run"], record["rank"], record["iou_raw_score"]) for record in records[1:]] == [
        (f"'{name}", "2", "0.2"),
        ("Zed (published)", "", "0.9"),
        ("'@Alpha (published)", "", "0.1"),
    ]
    assert float(next(csv.DictReader((output_directory / "pairs.csv").open(newline="")))["interval_low"]) < 0
    markdown, latex = ((output_directory / f"leaderboard.{suffix}").read_text() for suffix in ("md", "tex"))
    assert r"=cmd\|'/c calc'!A1 &lt;b&gt;\_50% &amp; \[x\] \\input{y} |" in markdown
    assert r"\_50\% \& {[}x{]} \textbackslash{}input\{y\} &" in latex
    assert "<b>_50" not in (output_directory / "report.html").read_text()


def test_small_difference_is_printed_with_a_significant_digit(tmp_path):
    lookaway.compare(write_run(tmp_path / "a", [0.5002]), write_run(tmp_path / "b", [0.5]), out=tmp_path / "out")
    assert "+0.0002" in (tmp_path / "out/pairs.md").read_text()
    assert "1 case in 1 scene\n" in (tmp_path / "out/leaderboard.md").read_text()
    with pytest.raises(lookaway.LookawayError, match="not a lookaway scorecard"):
        lookaway.compare(tmp_path / "out/comparison.json")


def test_released_comparison_is_rendered():
    comparison = read_versioned_model(Comparison, Path(__file__).with_name("samples") / "compared/comparison.json")
    assert comparison.ranked_rows == comparison.leaderboard
    for text in (render_comparison(comparison, {}), render_table_files(comparison)["leaderboard.md"]):
        assert "common case" in text and f"{comparison.leaderboard[0].scores[comparison.metric].value:.3f}" in text


@pytest.mark.long
@settings(max_examples=30)
@given(
    st.lists(
        st.tuples(st.floats(-1e9, 1e9) | st.sampled_from([0, 1]), st.floats(0, 1), st.text("ab", max_size=1)),
        min_size=1,
        max_size=12,
    ),
    st.text(st.characters() | st.sampled_from("\ud800\0\r"), max_size=8),
    st.booleans(),
)
def test_arbitrary_scores_and_names_give_a_page_and_consistent_pairs(tmp_path_factory, rows, text, is_macro):
    directory = tmp_path_factory.mktemp("arbitrary")
    for run_index in (0, 1):
        cases = [
            create_case(
                f"{text}{index}", row[run_index], cluster=row[2] or None, group=f"{text}{index % 2}", prompt=text
            )
            for index, row in enumerate(rows)
        ]
        write_aggregated_run(
            directory / str(run_index), cases, text, bounds=(-1e9, 1e9), aggregation="groups" if is_macro else "cases"
        )
    comparison = lookaway.compare(directory / "0", directory / "1", out=directory / "out")
    (pair,) = comparison.pairs
    assert pair.first == comparison.leaderboard[0].run and pair.wins + pair.losses + pair.ties == comparison.scene_count
    assert pair.interval is None or pair.interval[0] - 1e-6 <= pair.difference <= pair.interval[1] + 1e-6
