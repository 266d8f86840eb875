"""Models that are shell scripts."""

import numpy as np
import pytest
from support.generation_commands import (
    CAMERA_TASK_FIELDS,
    add_tasks,
    create_model,
    generate_stevo,
    read_calls,
    read_output_map,
)


def test_script_receives_the_prompt_verbatim_and_a_failure_affects_only_its_task(stevo, tmp_path):
    prompt = '$(touch injected) `touch injected`; "it\'s" é\nnext'
    add_tasks(stevo, prompt, "CRASH", "CORRUPT")
    config_path = create_model(tmp_path / "model", extra_args=["--steps", "007"], n_gpu=2)
    result = generate_stevo(stevo, config_path)
    assert (result.made, result.left, read_output_map(stevo)) == (["a"], ["b", "c"], {"a": "a.mp4"})
    assert "status 1 (out of memory)" in result.problems[0] and "not a video" in result.problems[1]
    first_frame = str(stevo.task_directory / "group/a/a_init_frame.png")
    assert read_calls(config_path)[0] == {"prompt": prompt, "init_frame": first_frame, "n_gpu": "2", "steps": "007"}
    assert not list(tmp_path.rglob("injected"))

    config_path.with_name("disable_failures").touch()
    (stevo.video_directory / "m_output_map.json").unlink()
    result = generate_stevo(stevo, config_path)
    assert (result.ok, result.made, result.kept) == (True, ["b", "c"], ["a"])
    assert list(read_output_map(stevo)) == ["a", "b", "c"]


def test_script_receives_a_judge_key_only_if_api_key_env_names_it(stevo, tmp_path, monkeypatch):
    add_tasks(stevo, "first")
    for name in ("OPENAI_API_KEY", "GEMINI_API_KEY", "DASH_API_KEY", "HF_TOKEN"):
        monkeypatch.setenv(name, "test-secret")
    script = "echo $(env | grep test-secret | cut -d= -f1 | sort); exit 1"
    (problem,) = generate_stevo(stevo, create_model(tmp_path / "m", script, api_key_env="GEMINI_API_KEY")).problems
    assert "(DASH_API_KEY GEMINI_API_KEY HF_TOKEN)" in problem and "not given OPENAI_API_KEY unless" in problem


def test_script_inherits_exported_shell_functions(stevo, tmp_path, monkeypatch):
    add_tasks(stevo, "first")
    monkeypatch.setenv("BASH_FUNC_module%%", "() { echo loaded $2; }")
    config_path = create_model(tmp_path / "model", "module load cuda; exit 1")
    assert "(loaded cuda)" in generate_stevo(stevo, config_path).problems[0]


@pytest.mark.long
def test_camera_model_generates_one_video_per_scene_and_baselines_have_a_static_camera(stevo, tmp_path):
    stevo.add_task("a_curtain", "push", has_video=False, **CAMERA_TASK_FIELDS)
    stevo.add_task("a_lightoff", has_video=False)
    stevo.add_task("b_curtain", has_video=False, camera_control={"HY-WorldPlay": "none"})
    stevo.add_task("b_00", has_video=False)
    config_path = create_model(
        tmp_path / "model", camera_control_field="HY-WorldPlay", camera_control_default="left-1", runner_class="lingbot"
    )
    assert generate_stevo(stevo, config_path).made == ["a", "b", "b_00"]
    directories = [call["action_path"] for call in read_calls(config_path)]
    assert [directory.rpartition("/")[2] for directory in directories] == ["s-1_right-2", "left-1", "still"]
    assert read_calls(config_path)[0]["prompt"] == "push"
    poses, intrinsics = (np.load(f"{directories[0]}/{name}.npy") for name in ("poses", "intrinsics"))
    assert (poses.shape, poses.dtype, intrinsics.shape) == ((13, 4, 4), "float32", (13, 4))
    assert poses[-1, :3, 3] == pytest.approx([0, 0, -0.32]) and poses[-1, 0, 2] == pytest.approx(np.sin(np.radians(24)))
