"""Datasets and upstream runs that are corrupt, too large or too new, or that contain paths outside the output."""

import json
import math
import random
import shutil
import subprocess
import sys
import warnings
from contextlib import suppress

import pytest
from support.json_mutation import edit_document, mutate_document, read_document, write_document
from support.prowbench import write_oracle_run
from support.worlds import FORMAT_1_DATASET, get_raw_scores

import lookaway
from lookaway.judges import PromptTemplates
from lookaway.scenes import read_record
from lookaway.suites.prowbench.alignment import Alignment
from lookaway.suites.prowbench.dataset import DatasetOptions, find_dataset
from lookaway.suites.prowbench.ground_truth import GroundTruth, read_ground_truths
from lookaway.suites.prowbench.importer import ImportOptions, import_run
from lookaway.suites.prowbench.metric_definitions import JUDGED_KINDS
from lookaway.suites.prowbench.plan import PROMPT_DIRECTORY
from lookaway.suites.prowbench.protocol import read_protocol
from lookaway.suites.prowbench.questions import ViewQuestionSet
from lookaway.suites.prowbench.view_result import ViewResult
from lookaway.world.dataset import plan_dataset
from lookaway.world.making import Request

EPISODE, FILE_STEM = "tasks/episodes/format-1", "format-1__follow__white"
MANIFEST, STATES, TRACKS = f"{EPISODE}/manifest.json", f"{EPISODE}/scene/frames.jsonl.gz", f"run/preds/{FILE_STEM}.json"
INPUT_FILES = [
    *(MANIFEST, STATES, TRACKS, "run/samples.jsonl", f"run/camera_traj/{FILE_STEM}.json"),
    *(f"{EPISODE}/{name}.json" for name in ("logs/events", "scene-context", "follow/camera", "follow/visibility")),
    *(f"tasks/{name}.json" for name in ("index", "protocol/events", "protocol/descriptions")),
]


def write_inputs(input_directory):
    write_oracle_run(shutil.copytree(FORMAT_1_DATASET, input_directory / "tasks"), input_directory / "run")
    poses = read_document(input_directory / EPISODE / "follow/camera.json")["frames"]
    frames = [
        {"frame": frame, "position": pose["position"], "quaternion": pose["quaternion"]}
        for frame, pose in enumerate([*poses, poses[-1]])
    ]
    write_document(input_directory / f"run/camera_traj/{FILE_STEM}.json", {"fps": 2, "frames": frames})
    return input_directory


@pytest.fixture
def input_directory(tmp_path):
    return write_inputs(tmp_path)


def import_inputs(input_directory):
    return lookaway.import_results(
        "prowbench", input_directory / "run", tasks=input_directory / "tasks", out=input_directory / "out"
    )


def collect_errors(input_directory):
    """Return the errors of all readers of the input files, and assert that the scores are finite."""
    try:
        summary = import_run(input_directory / "run", None, ImportOptions(tasks=input_directory / "tasks"))
        json.dumps([summary.records, [case.model_dump(mode="json") for case in summary.cases]], allow_nan=False)
        for metric in (*summary.metrics, *summary.beside):
            assert math.isfinite(metric.raw_score or 0) and math.isfinite(metric.corrected_score or 0)
        dataset, errors = find_dataset(input_directory / "tasks", DatasetOptions()), summary.problems
        for view, truth in read_ground_truths(dataset.views):
            if isinstance(truth, GroundTruth):
                read_record(view.episode_directory)
                protocol, result = read_protocol(view.group, dataset.views, None), ViewResult(view)
                ViewQuestionSet(
                    Alignment.from_record(truth),
                    JUDGED_KINDS,
                    protocol,
                    PromptTemplates(PROMPT_DIRECTORY, None),
                    result,
                )
                errors += result.evidence_errors.values()
    except lookaway.LookawayError as error:
        return [str(error)]
    return errors


def test_dataset_in_format_1_is_scored(input_directory):
    scorecard = import_inputs(input_directory)
    values = get_raw_scores(scorecard)
    assert scorecard.ok and (values["iou"], values["rot"]) == pytest.approx((1, 0), abs=1e-4)
    assert values["silhouette_iou"] > 0.3 and collect_errors(input_directory) == []


def test_dataset_in_a_newer_format_is_neither_read_nor_overwritten(input_directory):
    write_document(input_directory / "tasks/index.json", {"format_version": 2, "samples": "elsewhere"})
    with pytest.raises(lookaway.LookawayError, match=r"index\.json: format 2 is newer"):
        import_inputs(input_directory)
    (input_directory / "tasks").rename(input_directory / "short")
    with pytest.raises(lookaway.LookawayError, match=r"index\.json: format 2 is newer"):
        lookaway.worlds("prowbench", out=input_directory, count=1)


@pytest.mark.parametrize("mutation_count", [40, pytest.param(150, marks=pytest.mark.long)])
def test_any_mutation_gives_finite_scores_or_an_error_that_names_a_file(input_directory, mutation_count):
    rng = random.Random(mutation_count)
    for name in rng.choices(INPUT_FILES, k=mutation_count):
        original_bytes = (path := input_directory / name).read_bytes()
        edit_document(path, lambda data: mutate_document(data, rng))
        with warnings.catch_warnings(action="error"):
            errors = collect_errors(input_directory)
        assert all(str(input_directory) in message for message in errors), (name, errors)
        path.write_bytes(original_bytes)


def test_event_frame_that_overflows_a_float_is_rejected(input_directory):
    edit_document(input_directory / EPISODE / "logs/events.json", lambda log: log["events"][0].update(endFrame=10**400))
    assert "events.json: entity player: `walk` lies outside the frames" in collect_errors(input_directory)[0]


def test_event_with_a_misspelled_camera_is_rejected(input_directory):
    edit_document(
        input_directory / "tasks/protocol/events.json",
        lambda data: data["episodes"]["format-1"][0].update(camera="Follow"),
    )
    assert collect_errors(input_directory) == [
        f"{input_directory}/tasks/protocol/events.json: format-1 has no camera 'Follow'"
    ]


def test_prompt_with_a_bom_and_crlf_equals_the_clean_prompt(input_directory):
    (view,), path = (
        find_dataset(input_directory / "tasks", DatasetOptions()).views,
        input_directory / EPISODE / "follow/colored-obb/prompt.txt",
    )
    clean_prompts = view.read_prompts("colored-obb")
    path.write_text(path.read_text().replace("\n", " \r\n"), "utf-8-sig")
    assert view.read_prompts("colored-obb") == clean_prompts and "s: The person" in clean_prompts[0]


def add_people(input_directory, person_count, frame_count=4, part_count=1):
    def update_manifest(manifest):
        entity_ids = [f"e{number}" for number in range(person_count)]
        manifest["entities"] += [{"id": entity_id, "semanticLabel": "person"} for entity_id in entity_ids]
        manifest["entities"][0]["solids"] = [{"shape": "box", "size": [1, 1, 1]}] * part_count
        manifest["initial"]["entities"] |= {entity_id: {} for entity_id in entity_ids}
        manifest["frameCount"] = frame_count

    edit_document(input_directory / MANIFEST, update_manifest)
    write_document(
        input_directory / STATES, [{"index": index, "entities": {"player": {}}} for index in range(frame_count)]
    )


def write_tracks(input_directory, track_count):
    detections = [{"track_id": number, "box": [0, 0, 9, 9]} for number in range(track_count)]
    edit_document(
        input_directory / TRACKS, lambda tracks: tracks.update(frames=[{"frame": 0, "detections": detections}])
    )


def add_tracked_people(input_directory):
    add_people(input_directory, 700)
    edit_document(
        input_directory / MANIFEST,
        lambda manifest: manifest.update(dynamicEntityIds=[entity["id"] for entity in manifest["entities"]]),
    )
    write_tracks(input_directory, 5000)


def set_fields(input_directory, name, **fields):
    """Update the JSON file `name`, or the first line of the JSON Lines file `name`."""
    edit_document(input_directory / name, lambda data: (data[0] if ".jsonl" in name else data).update(fields))


OVERSIZED_INPUTS = [
    (lambda input_directory: set_fields(input_directory, MANIFEST, frameCount=10**9), "<= 20000 - at `$.frameCount`"),
    (lambda input_directory: set_fields(input_directory, MANIFEST, width=10**9), "<= 8192 - at `$.width`"),
    (lambda input_directory: set_fields(input_directory, MANIFEST, fps=1e-9), "at `$.fps`"),
    (lambda input_directory: set_fields(input_directory, "run/samples.jsonl", frame_count=10**9), "frame_count"),
    (lambda input_directory: set_fields(input_directory, "run/samples.jsonl", fps=10**9), "fps"),
    (lambda input_directory: set_fields(input_directory, STATES, joints="x" * 2**24), "over the limit of 16 MB"),
    (lambda input_directory: add_people(input_directory, 10_000), "<= 10000 - at `$.entities`"),
    (lambda input_directory: add_people(input_directory, 9000, 20_000), "over the limit of 2,000,000 entity states"),
    (lambda input_directory: add_people(input_directory, 0, 20_000, 5000), "over the limit of 20,000,000 parts"),
    (lambda input_directory: write_tracks(input_directory, 5001), "over the limit of 5,000 tracks"),
    (add_tracked_people, "over the limit of 50,000,000 IoU values"),
]
MEMORY_LIMITED_IMPORT = """
import resource, sys

from pathlib import Path
import lookaway
from lookaway.scenes import read_record
from lookaway.suites.prowbench.importer import ImportOptions, import_run
used_bytes = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used_bytes + 2**29,) * 2)
for root in map(Path, sys.argv[1:]):
    try:
        read_record(root / "tasks/episodes/format-1")
        print(import_run(root / "run", None, ImportOptions(tasks=root / "tasks")).problems)
    except lookaway.LookawayError as error:
        print(error)
"""


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
def test_oversized_inputs_are_rejected_within_512_mb_of_memory(tmp_path):
    input_directories = [write_inputs(tmp_path / str(index)) for index in range(len(OVERSIZED_INPUTS))]
    for input_directory, (enlarge_input, _) in zip(input_directories, OVERSIZED_INPUTS, strict=True):
        enlarge_input(input_directory)
    output = subprocess.check_output([sys.executable, "-c", MEMORY_LIMITED_IMPORT, *input_directories], text=True)
    for input_directory, line, (_, message) in zip(
        input_directories, output.splitlines(), OVERSIZED_INPUTS, strict=True
    ):
        assert str(input_directory) in line and message in line


def write_views_file(input_directory, **fields):
    (input_directory / EPISODE / "views").mkdir()
    write_document(input_directory / EPISODE / "views/views.json", fields)


@pytest.mark.long
@pytest.mark.parametrize(
    "set_name",
    [
        lambda input_directory, name: set_fields(input_directory, MANIFEST, caseId=name),
        lambda input_directory, name: set_fields(input_directory, MANIFEST, states=name),
        lambda input_directory, name: set_fields(
            input_directory, "tasks/index.json", samples=[{"episode": name, "camera": "follow"}]
        ),
        lambda input_directory, name: set_fields(
            input_directory, "tasks/index.json", samples=[{"episode": "format-1", "camera": name}]
        ),
        lambda input_directory, name: set_fields(input_directory, "run/samples.jsonl", representation=name),
        lambda input_directory, name: write_views_file(input_directory, episodeId=name),
        lambda input_directory, name: write_views_file(input_directory, cameras=[name]),
    ],
)
@pytest.mark.parametrize("name", ["../../../escaped", "{input_directory}/escaped"])
def test_path_in_an_id_is_rejected_and_nothing_is_written_outside_the_output(input_directory, set_name, name):
    def copy_proxy(output, proxy_video, **_):
        shutil.copy(proxy_video, output)

    def read_other_files():
        return {
            path: path.is_file() and path.read_bytes()
            for path in input_directory.rglob("*")
            if output_root not in path.parents
        }

    def render_records():
        for target in plan_dataset(Request(output_root / "worlds", options={"record": tasks})).pieces:
            target.make()

    set_name(input_directory, name.format(input_directory=input_directory))
    (output_root := input_directory / "a/b/c/d/out").mkdir(parents=True)
    files_before, tasks, successes = read_other_files(), input_directory / "tasks", []
    commands = (
        render_records,
        lambda: lookaway.generate("prowbench", tasks=tasks, out=output_root / "videos", config=copy_proxy),
        lambda: lookaway.run("prowbench", tasks=tasks, videos=tasks, only="iou", out=output_root / "run", dry_run=True),
        lambda: lookaway.import_results("prowbench", input_directory / "run", tasks=tasks, out=output_root / "import"),
    )
    for command in commands:
        with suppress(lookaway.LookawayError):
            successes.append(getattr(command(), "ok", True))
    assert sum(successes) < len(commands) and read_other_files() == files_before
