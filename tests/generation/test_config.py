"""Validation of `models.yaml`."""

import pytest
from support.generation_commands import CAMERA_TASK_FIELDS, DAEMON_ENTRY, create_model, generate_stevo

import lookaway

FUNCTION_ENTRY = {"type": "python", "function": "builtins:print"}
VEO_ENTRY = {"type": "api", "provider": "google_veo", "project": "p", "base_url": "http://127.0.0.1:9"}
OMNI_ENTRY = {"type": "api", "provider": "google_omni", "base_url": "http://127.0.0.1:9"}


@pytest.mark.parametrize(
    ("entry", "expected_message"),
    [
        ({"type": "api", "provider": "openai_sora", "size": "1280x720"}, "closed Sora's API"),
        ({"type": "api", "provider": "google_veo"}, "Vertex AI"),
        ({"type": "api", "provider": "google_omni"}, "needs a key"),
        ({"type": "api", "provider": "google_vio"}, "Did you mean google_veo"),
        ({"type": "api"}, "needs provider"),
        ({"type": "python"}, "function: Field required"),
        ({"camera_control_field": "HY-Worldplay"}, r"no task has camera_control\.HY-Worldplay.*HY-WorldPlay"),
        ({"script": "missing.sh"}, "no such script"),
        ({"n_gpu": 10**9}, "n_gpu: .* less than"),
        ({"timeout": "inf"}, "timeout: .* finite"),
        ({"repo_path": "~no-such-user/model"}, "no such script"),
        ({"camera_control_field": "HY-WorldPlay", "camera_control_default": "sideways"}, "not ACTION-LATENTS"),
        (VEO_ENTRY | {"seconds": 5}, "seconds must be one of 4, 6, 8 for veo-3.1-generate-001, got 5"),
        (VEO_ENTRY | {"seconds": 4, "model_id": "veo-2.0-generate-001"}, "one of 5, 6, 7, 8"),
        (OMNI_ENTRY | {"seconds": 16}, "14, 15 for"),
        (OMNI_ENTRY | {"seconds": 11, "model_id": "gemini-omni-1.1-flash"}, "9, 10 for"),
        ({"n_gpus": 8}, "unknown keys: n_gpus"),
        ({"prompt_field": "video_wm"}, r"no task has prompts\.video_wm"),
        ({"type": "python", "function": "missing:generate"}, "does not load"),
    ],
)
def test_invalid_entry_is_rejected_before_any_work(stevo, tmp_path, entry, expected_message):
    stevo.add_task("a", has_video=False, **CAMERA_TASK_FIELDS)
    with pytest.raises(lookaway.LookawayError, match=expected_message):
        generate_stevo(stevo, create_model(tmp_path / "model", **entry))
    assert not stevo.video_directory.exists()


@pytest.mark.parametrize(
    ("entry", "key", "value"),
    [
        ({}, "daemon_args", ["--steps", "4"]),
        ({}, "torchrun_path", "./torchrun"),
        ({}, "fps", 16),
        ({}, "seconds", 8),
        ({}, "function", "builtins:print"),
        ({}, "camera_control_default", "left-1"),
        ({}, "lingbot_actions_root", "actions"),
        ({"n_gpu": 2}, "gpu_per_task", 1),
        (DAEMON_ENTRY, "extra_args", ["--steps", "4"]),
        (DAEMON_ENTRY, "script", "run.sh"),
        (DAEMON_ENTRY, "rpm_limit", 5),
        (DAEMON_ENTRY, "gpu_per_task", 2),
        (FUNCTION_ENTRY, "extra_args", ["--steps", "4"]),
        (FUNCTION_ENTRY, "n_gpu", 1),
        (FUNCTION_ENTRY, "api_key_env", "MY_KEY"),
        (VEO_ENTRY, "repo_path", "."),
        (VEO_ENTRY | {"base_url": None}, "api_key_env", "MY_KEY"),
        (OMNI_ENTRY, "project", "p"),
        (OMNI_ENTRY, "camera_control_field", "HY-WorldPlay"),
    ],
)
def test_key_with_no_effect_is_rejected(stevo, tmp_path, entry, key, value):
    stevo.add_task("a", has_video=False)
    with pytest.raises(lookaway.LookawayError, match=f"{key}.* no effect"):
        generate_stevo(stevo, create_model(tmp_path / "model", **entry | {key: value}), dry_run=True)


def test_null_and_empty_keys_of_other_back_ends_are_ignored(stevo, tmp_path):
    stevo.add_task("a", has_video=False)
    config_path = create_model(tmp_path / "model", daemon_script=None, daemon_args=[], provider=None)
    assert generate_stevo(stevo, config_path, dry_run=True).ok


@pytest.mark.parametrize(("option", "value"), [("workers", 2), ("window", 3), ("ray_address", "127.0.0.1:9")])
def test_option_with_no_effect_is_rejected(stevo, option, value):
    stevo.add_task("a", has_video=False)
    with pytest.raises(lookaway.UsageError, match=f"--{option.replace('_', '-')}"):
        generate_stevo(stevo, print, dry_run=True, **{option: value})


@pytest.mark.parametrize(
    ("suite", "entry"),
    [
        ("harnesseval", {"prompt_field": "video_WM"}),
        ("harnesseval", {"camera_control_default": "left-1", "camera_control_field": "any"}),
        ("prowbench", {"prompt_field": "video_WM"}),
    ],
)
def test_key_of_another_suite_is_rejected(tmp_path, suite, entry):
    config_path = create_model(tmp_path / "model", **entry)
    with pytest.raises(lookaway.UsageError, match=f"{next(iter(entry))}: .* has no effect in {suite}"):
        lookaway.generate(suite, tasks=tmp_path, out=tmp_path / "videos", config=config_path)
