"""Record what determined a run's scores, and list why they are not comparable with the published ones."""

from contextlib import suppress
from typing import Any

from lookaway.files import hash_file, hash_json
from lookaway.runner import Execution
from lookaway.suites.harnesseval.manifest import Task
from lookaway.suites.harnesseval.plan import NOT_PUBLIC_SET_MESSAGE, HarnessEvalRunPlan
from lookaway.suites.harnesseval.questions import select_variant
from lookaway.suites.harnesseval.score_files import RunSettings
from lookaway.suites.harnesseval.skill_plans import DEFAULT_ROUTING_MODE
from lookaway.suites.harnesseval.skill_result import RolloutResult

CASE_HASH_FIELDS = {
    "plans_sha256": "plan_sha256",
    "first_frames_sha256": "first_frame_sha256",
    "variants_sha256": "variant_sha256",
}
"""For each provenance key that holds a hash by case id, the corresponding field of `RecordProvenance`."""

_PUBLISHED_JUDGE = "openai:gpt-5.5"


def build_provenance(run_plan: HarnessEvalRunPlan, execution: Execution[RolloutResult]) -> dict[str, Any]:
    """Return the scorecard's `provenance` for the `execution` of `run_plan`. The runner adds the weights."""
    config = run_plan.scoring_config
    provenance: dict[str, Any] = {
        "profile": run_plan.run_config.profile if config else "imported",
        "tasks_sha256": run_plan.manifest.compute_sha256({rollout.task.case_id for rollout in run_plan.rollouts}),
        "plans_sha256": {case.id: run_plan.skill_plans[case.id].compute_sha256() for case in run_plan.cases},
        "first_frames_sha256": {},
    }
    for rollout in run_plan.rollouts:
        if rollout.first_image:
            with suppress(OSError):  # If a skill needed the image, the error is among the run's problems.
                provenance["first_frames_sha256"][rollout.task.case_id] = hash_file(rollout.first_image.path)
        # The metadata selects the variant, so two models can be judged on different actions of one case.
        if rollout.video and (variant := select_variant(rollout.task, rollout.metadata.variant_id)):
            provenance.setdefault("variants_sha256", {})[rollout.task.case_id] = hash_json(
                [variant.action_id, variant.text]
            )
    if config:
        ensemble = next(iter(config.ensembles.values()), None)
        provenance |= {
            "judges": execution.judges,
            "ensemble": {"size": len(ensemble.members), "mode": ensemble.mode} if ensemble else None,
            **config.prompts.provenance,
            "weights": {},
        }
        settings = dict(config.profile.settings)
        judge_names = {skill_id: ensemble.members[0].name for skill_id, ensemble in config.ensembles.items()}
        if len(set(judge_names.values())) > 1:
            settings |= {f"judge of {skill_id}": name for skill_id, name in judge_names.items()}
        if settings:
            provenance["settings"] = settings
    return provenance


def get_record_provenance(run_plan: HarnessEvalRunPlan, task: Task, provenance: dict[str, Any]) -> dict[str, Any]:
    """Return the part of the run's `provenance` that the score file of `task` stores."""
    run_provenance = provenance | run_plan.run_config.kit.provenance
    fields = {key: run_provenance.get(key) for key in RunSettings.model_fields}
    fields |= {field: provenance.get(key, {}).get(task.case_id) for key, field in CASE_HASH_FIELDS.items()}
    fields |= {"scene": task.scene, "task_sha256": run_plan.manifest.case_hashes.get(task.case_id)}
    return {name: value for name, value in fields.items() if value is not None}


def list_blockers(run_plan: HarnessEvalRunPlan, execution: Execution[RolloutResult]) -> list[str]:
    """Return the reasons why the `execution` of `run_plan` is not comparable with the published results."""
    config, blockers = run_plan.scoring_config, []
    if config is None:
        blockers.append("the results were read from bundles, so their judge, prompts and weights were not checked")
    else:
        blockers += config.profile.blockers
        if other_judges := [judge["name"] for judge in execution.judges if judge["name"] != _PUBLISHED_JUDGE]:
            blockers.append(f"the judge is {', '.join(other_judges)}; the authors' example used {_PUBLISHED_JUDGE}")
        if any(len(ensemble.members) > 1 for ensemble in config.ensembles.values()):
            blockers.append("the judge skills used an ensemble, and the protocol uses a single answer")
        if execution.judges:
            blockers.append(config.prompts.blocker)
    routing_modes = [run_plan.skill_plans[case.id].routing_mode for case in run_plan.cases]
    if default_plan_count := routing_modes.count(DEFAULT_ROUTING_MODE):
        blockers.append(f"{default_plan_count} of the cases had no skill plan and used their family's default")
    if not run_plan.manifest.is_public_set:
        blockers.append(NOT_PUBLIC_SET_MESSAGE)
    elif len(run_plan.rollouts) < len(run_plan.manifest.tasks):
        blockers.append(f"the run covers {len(run_plan.rollouts)} of the {len(run_plan.manifest.tasks)} public cases")
    return blockers
