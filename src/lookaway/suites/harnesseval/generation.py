"""Build a video model's inputs for each case. They never include the case's `non_model_facing` fields."""

from dataclasses import replace
from pathlib import Path

from lookaway.errors import LookawayError
from lookaway.runner.generation_tasks import GenerationPlan, GenerationTask, ModelInputs
from lookaway.suites.harnesseval.camera_actions import list_turns, normalise_token
from lookaway.suites.harnesseval.constants import FAMILIES, get_selection_names
from lookaway.suites.harnesseval.manifest import Action, Task, Variant, read_manifest

_LATENTS_PER_TURN = 24
"""Four seconds at 24 fps, as in the authors' example."""
_MOVEMENT_DESCRIPTIONS = {
    "W": "moves forward",
    "S": "moves backward",
    "A": "slides to the left",
    "D": "slides to the right",
    "left": "turns left",
    "right": "turns right",
    "up": "tilts up",
    "down": "tilts down",
}


def plan_generation(tasks: Path, model: ModelInputs) -> GenerationPlan:
    """Return a generation task for `model` for each case in the manifest at `tasks`.

    Raises `UsageError` if `model` sets a key that this suite ignores, and `LookawayError` for an invalid manifest.
    """
    model.reject_unused_keys("harnesseval", "prompt_field", "camera_control_default")
    manifest, generation_tasks = read_manifest(tasks), []
    for task in sorted(manifest.tasks, key=lambda task: list(FAMILIES).index(task.family)):
        generation_task = _build_generation_task(task, model)
        try:
            generation_tasks.append(replace(generation_task, image=manifest.find_first_image(task)))
        except LookawayError as error:
            generation_tasks.append(replace(generation_task, error_message=str(error)))
    return GenerationPlan(generation_tasks, [issue.message for issue in manifest.issues])


def _build_generation_task(task: Task, model: ModelInputs) -> GenerationTask:
    action, variant = task.action, _select_variant(task.action)
    camera_string = _build_camera_string(action) if model.camera_field else None
    directory = f"outputs/{task.taxonomy.primary_axis}/{task.family}/{model.model_id}/{task.case_id}"
    metadata = {
        "case_id": task.case_id,
        "model_id": model.model_id,
        "taxonomy": task.taxonomy.model_dump(),
        "action_id": variant.action_id if variant else action.action_id,
        "output_video": "output.mp4",
    }
    return GenerationTask(
        task.case_id,
        f"{directory}/output.mp4",
        _build_prompt(action, variant, describe_camera=not camera_string),
        camera=camera_string,
        sidecar_files={f"{directory}/metadata.json": metadata},
        group=task.family,
        aliases=get_selection_names(task.case_id, task.family),
    )


def _select_variant(action: Action) -> Variant | None:
    """Return the variant that `action` names, or else its middle variant, or None if it has no variants."""
    if action.selected_variant or not action.variants:
        return action.selected_variant
    matches = (variant for variant in action.variants if variant.action_id == action.action_id)
    return next(matches, action.variants[len(action.variants) // 2])


def _build_camera_string(action: Action) -> str | None:
    """Return the camera string for `action`, or None unless each of its turns is a recognised camera movement."""
    tokens = [normalise_token(turn) for turn in list_turns(action)]
    if not (tokens and all(tokens)):
        return None
    return ", ".join(f"{str(token).replace('+', '').lower()}-{_LATENTS_PER_TURN}" for token in tokens)


def _build_prompt(action: Action, variant: Variant | None, *, describe_camera: bool) -> str:
    """Return the text of `variant` or `action`, followed by a line for each chunk."""
    descriptions = []
    for chunk in action.chunks:
        movements = (
            [_describe_movement(control.action or "") for control in chunk.effective_controls]
            if describe_camera
            else []
        )
        descriptions.append(" ".join([chunk.effective_text, *movements]).strip())
    if not action.chunks and action.action and describe_camera:
        descriptions = [_describe_movement(action.action)]
    chunk_lines = [
        f"Part {number} of {len(descriptions)}, all equally long: {description}"
        for number, description in enumerate(descriptions, 1)
        if description
    ]
    return "\n".join(filter(None, [(variant and variant.text) or action.text, *chunk_lines]))


def _describe_movement(movement: str) -> str:
    if not (token := normalise_token(movement)):
        return movement
    return f"The camera {' and '.join(_MOVEMENT_DESCRIPTIONS[direction] for direction in token.split('+'))}."
