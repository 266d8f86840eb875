"""A mutated input file gives a score, a reported problem or an error that names a file, and never a crash."""

import json
import shutil
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError
from scipy.spatial.transform import Rotation
from support.clips import create_indexed_frames
from support.dataset import HarnessEvalDataset, write_json
from support.json_mutation import EDGE_CASE_VALUES, edit_document, mutate_document
from support.judge_server import JudgeServer, build_schema_instance
from support.stevo import StevoDataset, create_verdict_responder

import lookaway
from lookaway.files import read_json, read_yaml
from lookaway.judges import Question
from lookaway.judges.question import UnreadableReplyError
from lookaway.suites.harnesseval import backend_config, camera_actions, exhibits, navigation, questions
from lookaway.suites.harnesseval.constants import DRIFT, OFFSCREEN, RETURN, SKILLS, VIEWPOINT
from lookaway.suites.harnesseval.manifest import Task
from lookaway.suites.harnesseval.rubrics import RUBRICS
from lookaway.suites.stevo import answers

pytestmark = pytest.mark.long

fuzz_settings = settings(max_examples=10)

EVALUATION_SPEC = {
    "return_windows": [{"reference_chunk": "c01", "return_chunk": "c03"}],
    "offscreen_window": {"leave_chunk": "c01", "return_chunk": "c03"},
    "offscreen_evolution_spec": {"target_process": "a candle burns", "expected_evolution": ["it is shorter"]},
    "initial_observation_localization": {"source_path": "first.png"},
    "stable_anchors": ["the table"],
}


REPLACEMENT_VALUES = [
    *EDGE_CASE_VALUES,
    *(False, float("inf"), "A", "yes", "W", "c01", "é", "\ud83d", "\n", "/", "~nobody-x/a", "C:\\a.mp4"),
    *("x" * 300, "x" * 300 + ".mp4", "{{ 1 }}", "portable"),
]


@st.composite
def draw_mutation(draw, document):
    """Return a copy of `document` with up to three random mutations."""
    rng, mutant = draw(st.randoms(use_true_random=True)), json.loads(json.dumps(document))
    for _ in range(rng.randint(1, 3)):
        if mutant:
            mutate_document(mutant, rng, REPLACEMENT_VALUES)
    return mutant


def build_skill_result(skill_id):
    rubric = RUBRICS[OFFSCREEN]
    grades = dict.fromkeys(rubric.question_keys, 0.5)
    loop = {"reference_chunk": "c01", "return_chunk": "c03", "pair_score": 0.5, "frames": [[0, 1]]}
    vote = {"summary": "valid", "q_scores": grades, "reasons": dict.fromkeys(rubric.question_keys, "reason")}
    metrics, diagnostics = {
        VIEWPOINT: ({"Accuracy": 0.5, "consistency_pairs": 0}, {"turns": [{"turn": 1, "followed": True}]}),
        DRIFT: ({"chunk_quality": [0.5, 0.5], "chunk_appearance_similarity": [0.5]}, {}),
        RETURN: ({"non_static_gate": 1}, {"pair_details": [loop]}),
        OFFSCREEN: (grades, {"votes": [vote], "expected_spec": {"target_process": "burning"}}),
    }.get(skill_id, ({"flickering": 0.9}, {}))
    return {"skill_id": skill_id, "status": "ok", "score": 0.5, "metrics": metrics, "diagnostics": diagnostics}


def write_harnesseval_inputs(dataset):
    """Write one case with a cached metric bundle, and return the paths of its video, skill plan and bundle."""
    video = dataset.add_case(
        "a",
        "offscreen",
        create_indexed_frames(3),
        turns="W left S",
        non_model_facing=EVALUATION_SPEC,
        variants=[{"action_id": "v"}],
    )
    plan_path = next(dataset.root.rglob("*.skill_plan.json"))
    edit_document(plan_path, lambda plan: plan["selected_skills"].append({"skill_id": DRIFT, "role": "diagnostic"}))
    bundle = {
        "schema_version": "harnesseval.metric_bundle",
        "case_id": "a",
        "model_id": "m",
        "probe_family": "offscreen_evolution",
        "video": {"path": str(video), "size_bytes": video.stat().st_size},
        "skill_results": list(map(build_skill_result, (*SKILLS[:2], VIEWPOINT, DRIFT, RETURN, OFFSCREEN))),
    }
    bundle_path = write_json(dataset.root / "metric_cache/bundles/m/offscreen_evolution/a.metrics.json", bundle)
    return video, plan_path, bundle_path


def write_portable_score_file(path, score_path):
    """Write a copy of the score file at `score_path` that has the provenance of the portable profile."""
    keys = ("schema_version", "case_id", "model_id", "taxonomy", "case_score")
    record = {key: value for key, value in read_json(score_path).items() if key in keys}
    provenance = {
        "profile": "portable",
        "judges": [{"name": "openai:j"}],
        "prompts_sha256": "0",
        "settings": {"a": "b"},
    }
    return write_json(path, [record | {"provenance": provenance, "skills": [build_skill_result(SKILLS[0])]}])


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("inputs")


@pytest.fixture(scope="module")
def valid_inputs(input_directory):
    """For each kind of input, the path of a valid file and a function that runs a command that reads it."""
    output_directory, dataset, stevo = (
        input_directory / "out",
        HarnessEvalDataset(input_directory / "data"),
        StevoDataset(input_directory),
    )
    video, plan_path, bundle_path = write_harnesseval_inputs(dataset)
    task_path = stevo.add_task("a_curtain", "A push.", id="a_curtain", camera_control={"HY-WorldPlay": "s-3, right-20"})
    map_path = write_json(stevo.video_directory / "map.json", {"a_curtain": "a_curtain.mp4"})
    stevo_run, harnesseval_run = input_directory / "stevo_run", input_directory / "harnesseval_run"
    with JudgeServer() as server, pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("LOOKAWAY_CACHE", str(input_directory / "store"))
        server.respond = create_verdict_responder()
        assert (
            stevo.run_suite(server.build_spec(), out=stevo_run).ok
            and dataset.run_suite(score_cached=True, out=harnesseval_run).ok
        )
    score_path, leaderboard_path = (
        next(harnesseval_run.rglob("*.scores.json")),
        harnesseval_run / "official_report.json",
    )
    portable_path = write_portable_score_file(input_directory / "portable.json", score_path)
    service = {"base_url": server.url, "model": "j", "api_key_file": "key", "timeout": 9, "retries": 1}
    config = {"defaults": {"weights_root": "w"}, "skills": {OFFSCREEN: service}}
    config_path = write_json(input_directory / "config.json", config)

    def read_config():
        """The judges are not opened, because a mutated URL could denote any host."""
        backend_config.read_judges(config_path, {OFFSCREEN})
        backend_config.read_weights_root(config_path)

    def plan_stevo_run():
        with JudgeServer() as server:
            return stevo.run_suite(server.build_spec(), dry_run=True)

    plan_generation = partial(
        lookaway.generate, out=output_directory, config=lambda prompt: None, model_id="m", dry_run=True
    )
    score_bundles = partial(dataset.run_suite, score_cached=True)
    import_results = partial(lookaway.import_results, out=output_directory)
    return {
        "task": (task_path, plan_stevo_run),
        "task to generate": (task_path, partial(plan_generation, "stevo", tasks=stevo.task_directory)),
        "map": (map_path, plan_stevo_run),
        "summary": (stevo_run / "summary.json", partial(import_results, "stevo", stevo_run)),
        "report": (next(stevo_run.glob("per_task/*/se_report*")), partial(import_results, "stevo", stevo_run)),
        "manifest": (dataset.manifest_path, score_bundles),
        "manifest to generate": (
            dataset.manifest_path,
            partial(plan_generation, "harnesseval", tasks=dataset.manifest_path),
        ),
        "metadata": (video.with_name("metadata.json"), score_bundles),
        "plan": (plan_path, score_bundles),
        "config": (config_path, read_config),
        "bundle": (bundle_path, score_bundles),
        "score file": (score_path, partial(import_results, "harnesseval", score_path)),
        "portable score file": (portable_path, partial(import_results, "harnesseval", portable_path)),
        "leaderboard": (leaderboard_path, partial(import_results, "harnesseval", leaderboard_path)),
    }


def assert_strict_json(text):
    """Fail if `text` is not JSON, or contains `NaN` or `Infinity`."""
    json.loads(text, parse_constant=pytest.fail)


def assert_valid_outputs(directory):
    for path in directory.rglob("*.json*"):
        for text in path.read_text().splitlines() if path.suffix == ".jsonl" else [path.read_text()]:
            assert_strict_json(text)
    for case in lookaway.load(directory).cases if (directory / "scorecard.json").exists() else ():
        assert 0 <= (case.score or 0) <= 1 and 0 <= (case.corrected_score or 0) <= 1


@pytest.mark.parametrize(
    "kind",
    [
        *("task", "task to generate", "map", "summary", "report", "manifest", "manifest to generate", "metadata"),
        *("plan", "config", "bundle", "score file", "portable score file", "leaderboard"),
    ],
)
def test_mutated_file_gives_valid_outputs_or_an_error_with_a_path(input_directory, valid_inputs, kind):
    (path, run_command), output_directory = valid_inputs[kind], input_directory / "out"
    original_content, is_yaml = path.read_bytes(), path.suffix == ".yaml"

    def list_input_paths():
        return {path for path in input_directory.rglob("*") if not path.is_relative_to(output_directory)}

    @fuzz_settings
    @given(draw_mutation(read_yaml(path) if is_yaml else read_json(path)))
    def check_document(document):
        shutil.rmtree(output_directory, ignore_errors=True)
        path.write_text(yaml.safe_dump(document) if is_yaml else json.dumps(document))
        try:
            result = run_command()
        except lookaway.LookawayError as error:
            assert str(input_directory) in str(error)
        else:
            assert not result or "unexpected" not in str(getattr(result, "run", result).problems)
        finally:
            path.write_bytes(original_content)
        assert_valid_outputs(output_directory)

    original_paths = list_input_paths()
    check_document()
    assert list_input_paths() == original_paths


@fuzz_settings
@given(
    st.text("ab:-&*[]{}<!?#|>'\", \n\t", max_size=40)
    | st.sampled_from(["!!bool", "!!int", "!!timestamp"]).map(lambda tag: f"a: {tag} x")
)
def test_arbitrary_yaml_is_rejected_or_converts_to_strict_json(tmp_path_factory, text):
    (path := Path(tmp_path_factory.getbasetemp(), "any.yaml")).write_text(text)
    with suppress(lookaway.LookawayError):
        assert_strict_json(json.dumps(read_yaml(path)))


def build_valid_answer(answer_type):
    return build_schema_instance(Question("", (), answer_type).build_request().schema)


@pytest.mark.parametrize(
    "answer_type",
    [answers.OcclusionAnswer, answers.PhysicsAnswer, answers.PredictionAnswer, answers.StateEvolutionAnswer],
)
def test_mutated_stevo_reply_is_rejected_or_has_a_definite_value(answer_type):
    prose_tokens = st.lists(st.sampled_from(["VERDICT", "Process", ":", "**", " ", "\n", "yes", "No", "or", "{", '"']))

    @fuzz_settings
    @given(draw_mutation(build_valid_answer(answer_type)).map(json.dumps) | prose_tokens.map("".join))
    def check_reply(reply):
        with suppress(UnreadableReplyError):
            answer = Question("", (), answer_type).parse_answer(reply)
            *_, verdict = answer.model_dump().values()
            assert answer_type.model_validate_json(answer.model_dump_json()) == answer
            assert verdict in (True, False) or verdict.strip()

    check_reply()


@pytest.mark.parametrize("skill_id", RUBRICS)
def test_mutated_harnesseval_answers_are_rejected_or_score_from_0_to_1(valid_inputs, skill_id):
    rubric, case = RUBRICS[skill_id], read_json(valid_inputs["manifest"][0])["cases"][0]

    @fuzz_settings
    @given(
        draw_mutation(
            [case, build_valid_answer(rubric.expectation_type), build_valid_answer(rubric.judgment_type)]
        ).filter(lambda documents: isinstance(documents, list) and len(documents) == 3)
    )
    def check_documents(documents):
        try:
            spec = questions.build_case_spec(skill_id, Task.model_validate_json(json.dumps(documents[0])))
            expected = Question("", (), rubric.expectation_type).parse_answer(json.dumps(documents[1]))
            grades = questions.get_grades(Question("", (), rubric.judgment_type).parse_answer(json.dumps(documents[2])))
        except UnreadableReplyError, lookaway.LookawayError, ValidationError:
            return
        assert 0 <= questions.score_judgment(skill_id, spec, expected, grades).score <= 1

    check_documents()


@fuzz_settings
@given(
    st.lists(
        st.lists(
            st.sampled_from(
                [*camera_actions.TRANSLATION_DIRECTIONS, *camera_actions.ROTATION_AXES, "forward", "w", " ", ""]
            ),
            max_size=3,
        ).map("+".join)
        | st.text(),
        max_size=5,
    ),
    st.sampled_from(sorted(camera_actions.SCORED_TOKENS)),
    st.lists(st.tuples(*[st.sampled_from([0, 0, 1e-9, 0.1, -1, np.pi / 2, np.pi, 1e6])] * 6), min_size=1, max_size=30),
    st.sampled_from(["first_person", "third_person"]),
)
def test_arbitrary_turns_and_poses_give_finite_scores_from_0_to_1(other_tokens, scored_token, steps, perspective):
    poses, tokens = np.tile(np.eye(4, dtype=np.float32), (len(steps), 1, 1)), [*other_tokens, scored_token]
    poses[:, :3, :3], poses[:, :3, 3] = Rotation.from_rotvec(np.array(steps)[:, :3]).as_matrix(), np.array(steps)[:, 3:]
    corrected_score, direction_checks = navigation.compute_corrected_nav_score(poses, tokens, perspective)
    metrics = navigation.compute_nav_score(poses, tokens, perspective)
    assert 0 <= metrics["NavScore"] <= 1 and 0 <= corrected_score <= 1
    charts = [chart.model_dump() for chart in exhibits._build_camera_charts(poses.astype(float), tokens, 1, False)]
    assert_strict_json(json.dumps([metrics, direction_checks, charts]))
    assert {camera_actions.parse_phrase(token) for token in tokens} <= {None, *camera_actions.SCORED_TOKENS}
