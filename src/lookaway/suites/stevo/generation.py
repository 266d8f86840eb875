"""List the videos that a model must generate."""

from pathlib import Path

from lookaway.errors import LookawayError
from lookaway.runner.generation_tasks import GenerationPlan, GenerationTask, ModelInputs
from lookaway.suites.stevo.output_map import get_output_map_name
from lookaway.suites.stevo.tasks import TaskSet, is_baseline


def plan_generation(task_directory: Path, model: ModelInputs) -> GenerationPlan:
    """Return one generation task for each video that `model` must generate for the tasks in `task_directory`.

    Raises `LookawayError` if no task has the prompt field or the camera field that `model` takes.
    """
    task_set, is_camera_model = TaskSet(task_directory), model.camera_field is not None
    prompt_field = model.prompt_field or ("camera_WM" if is_camera_model else "video_WM")
    if not any(prompt_field in task.prompts for task in task_set.tasks):
        raise LookawayError(f"{task_directory}: no task has prompts.{prompt_field}")
    camera_fields = {name for task in task_set.tasks for name in task.camera_strings}
    if is_camera_model and camera_fields and model.camera_field not in camera_fields:
        raise LookawayError(
            f"{task_directory}: no task has camera_control.{model.camera_field}; "
            f"the fields are {', '.join(sorted(camera_fields))}"
        )
    tasks, generation_tasks = task_set.get_expected_tasks(is_camera_model), []
    for entry in task_set.list_entries(tasks, is_camera_model):
        if task := tasks.get(entry.id):
            # A baseline shows the scene without occlusion, so it does not get the default camera pan.
            default_camera = None if is_baseline(task.id) else model.default_camera
            camera_string = task.camera_strings.get(model.camera_field or "") or default_camera
            prompt = task.prompts.get(prompt_field, "")
            is_trigger = prompt_field == "camera_WM"  # A task without a trigger has an empty or absent camera_WM.
            generation_tasks.append(
                GenerationTask(
                    entry.id,
                    f"{entry.id}.mp4",
                    prompt,
                    task.first_frame,
                    camera_string if is_camera_model else None,
                    error_message=f"{task.path}: has no prompts.{prompt_field}" if not (prompt or is_trigger) else None,
                    allows_empty_prompt=is_trigger,
                    group=entry.group,
                    aliases=entry.aliases,
                )
            )
    return GenerationPlan(
        generation_tasks,
        problems=list(task_set.errors_by_id.values()),
        build_index_files=lambda video_paths: {get_output_map_name(model.model_id): video_paths},
    )
