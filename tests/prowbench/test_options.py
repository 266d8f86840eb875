"""Invalid, ambiguous or ineffective options are rejected, and inputs that affect a score prevent a comparison."""

import shutil

import pytest
from support.dataset import write_json
from support.prowbench import GLANCE_VIEW, WALL_VIEW, copy_proxy_videos, edit_json, run_tracking, write_oracle_run

import lookaway
from lookaway.errors import UsageError
from lookaway.suites.prowbench.backends import MeasurementBackends


@pytest.mark.parametrize(
    ("videos", "options", "message"),
    [
        ("episodes", {}, "choose with --representation from: colored-obb, mixed, white"),
        ("planted/late", {"representation": "white"}, "no video is of --representation white"),
        ("planted", {}, "--model-id.*dropped, event-left-out"),
        ("planted", {"model_id": "frozzen"}, "Did you mean frozen"),
        ("protocol", {}, "no videos"),
        ("planted/late", {"only": "isr"}, "isr needs a judge"),
        ("planted/late", {"only": "img"}, "--profile official"),
        ("planted/late", {"only": "io"}, "Did you mean iou"),
        ("planted/late", {"only": "glanse"}, "Did you mean glance"),
        ("planted/late", {"crop": "0,0,100,50"}, "--crop must cover at least 25%"),
        ("planted/late", {"crop": "left"}, "--crop must be auto"),
        ("planted/late", {"crop": "0,0,1280,720"}, "--crop does not fit behind-a-wall"),
        ("planted/late", {"entities": "all"}, "entities"),
        ("planted/late", {"protocol": "protocol"}, "--protocol has no effect"),
        ("planted/late", {"prompts": "prompts"}, "--prompts"),
        ("planted/late", {"prompts": "prompts", "profile": "official"}, "--prompts"),
        ("planted/late", {"only": "rot", "tracker": "colour"}, "--tracker has no effect"),
        ("planted/late", {"only": "rot", "entities": "dynamic"}, "--entities has no effect"),
        ("planted/late", {"only": "rot", "first_person_filter": "off"}, "--first-person-filter has no effect"),
        ("planted/late", {"only": "warp", "crop": "center"}, "--crop has no effect"),
        ("planted/late", {"tracker": "colour", "embedder": "name"}, "--embedder has no effect"),
    ],
)
def test_invalid_option_is_rejected_before_any_work(single_view_dataset, tmp_path, videos, options, message):
    with pytest.raises(lookaway.LookawayError, match=message):
        lookaway.run(
            "prowbench", tasks=single_view_dataset, videos=single_view_dataset / videos, out=tmp_path, **options
        )


def test_judge_without_a_judged_metric_is_rejected(single_view_dataset, server, tmp_path):
    with pytest.raises(UsageError, match="--judge has no effect"):
        run_tracking(single_view_dataset, single_view_dataset / "planted/late", tmp_path, judge=server.build_spec())


def test_videos_whose_metadata_names_another_model_are_rejected(single_view_dataset, tmp_path):
    videos = copy_proxy_videos(single_view_dataset, tmp_path / "videos")
    write_json(videos / WALL_VIEW / "colored-obb/output.json", {"method": "alpha", "inputs": "F B"})
    with pytest.raises(UsageError, match="records the model alpha, but --model-id is beta"):
        run_tracking(single_view_dataset, videos, tmp_path / "out", model_id="beta")
    write_json(videos / GLANCE_VIEW / "colored-obb/output.json", {"method": "beta", "inputs": "F B"})
    with pytest.raises(UsageError, match="several models"):
        run_tracking(single_view_dataset, videos, tmp_path / "out")


def test_copy_of_the_proxy_is_not_tracked_by_colour(single_view_dataset, tmp_path, monkeypatch):
    monkeypatch.setattr(MeasurementBackends, "fetch_models", lambda *_: None)
    videos = copy_proxy_videos(single_view_dataset, tmp_path / "videos")
    (broken_link := videos / WALL_VIEW / "colored-obb/video.mp4").unlink()
    broken_link.symlink_to("missing.mp4")
    scorecard = run_tracking(single_view_dataset, videos, tmp_path / "out", tracker=None, dry_run=True)
    assert scorecard.provenance["settings"]["tracker"] == "detr"


def hide_player(visibility):
    visibility["actors"]["player"]["visiblePixelCount"] = [0] * 80


@pytest.mark.parametrize(
    ("file_name", "change"),
    [
        ("look-away/visibility.json", hide_player),
        ("manifest.json", lambda manifest: manifest["dynamicEntityIds"].remove("player")),
    ],
)
def test_runs_on_different_annotations_are_not_compared(single_view_dataset, tmp_path, file_name, change):
    run_directory = write_oracle_run(single_view_dataset, tmp_path / "run")
    edited_tasks = shutil.copytree(
        single_view_dataset, tmp_path / "short", ignore=shutil.ignore_patterns("*.mp4", "planted")
    )
    edit_json(edited_tasks / "episodes/glance" / file_name, change)
    for model_id, tasks in (("original", single_view_dataset), ("edited", edited_tasks)):
        lookaway.import_results("prowbench", run_directory, tasks=tasks, out=tmp_path / model_id, model_id=model_id)
    with pytest.raises(lookaway.LookawayError, match=GLANCE_VIEW):
        lookaway.compare(tmp_path / "original", tmp_path / "edited")
