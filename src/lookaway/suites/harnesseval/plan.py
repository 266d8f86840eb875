"""Plan a run: read and audit the inputs, select the cases, and determine what scoring them requires."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

from lookaway.errors import LookawayError, UsageError
from lookaway.judges import JudgeEnsemble, PromptTemplates
from lookaway.perception.dinov2 import DINOV2
from lookaway.runner import Case, RunConfig, TaskEntry, select_tasks
from lookaway.runner.swapped_videos import find_swapped_videos
from lookaway.suites.harnesseval.backend_config import read_judges, read_weights_root
from lookaway.suites.harnesseval.bundles import score_bundle
from lookaway.suites.harnesseval.constants import FAMILIES, get_selection_names
from lookaway.suites.harnesseval.manifest import read_manifest
from lookaway.suites.harnesseval.options import HarnessEvalOptions, check_options
from lookaway.suites.harnesseval.profiles import OfficialProfile, PortableProfile, Profile
from lookaway.suites.harnesseval.questions import PROMPT_DIRECTORY, check_prompts
from lookaway.suites.harnesseval.rollouts import Rollout, find_rollouts
from lookaway.suites.harnesseval.rubrics import RUBRICS
from lookaway.suites.harnesseval.skill_plans import SkillPlan, SkillPlanIndex
from lookaway.suites.harnesseval.skill_result import RolloutResult
from lookaway.suites.harnesseval.skill_scoring import CaseScorer, SkillScoringConfig
from lookaway.video import Clip

NOT_PUBLIC_SET_MESSAGE = "the tasks are not HarnessEval-W's own public set of 100 cases"

_MISSING_IMAGE_CODE = "missing_initial_observation"
"""The only issue that does not prevent scoring, because only the judge skills need the first image."""

type _ScorableRollouts = Sequence[tuple[Rollout, Clip, SkillPlan]]


class HarnessEvalRunPlan:
    """The selected rollouts of a run, and the runner's cases for those that can be scored.

    The constructor raises `LookawayError` for an error that prevents the whole run.
    """

    def __init__(self, run_config: RunConfig, options: HarnessEvalOptions) -> None:
        check_options(run_config, options)
        self.run_config, self._options = run_config, options
        self.is_portable = run_config.profile == "portable" and not options.score_cached
        if run_config.tasks is None:
            raise UsageError(
                f"{run_config.videos}: holds no manifest.json; pass --tasks, or run `lookaway download harnesseval`"
            )
        self.manifest = read_manifest(run_config.tasks)
        self.model_rollouts = find_rollouts(run_config.videos, self.manifest, run_config.model_id, run_config.fps)
        self.model_id = self.model_rollouts.model_id

        selected_ids = self._select_case_ids()
        self.rollouts = [rollout for rollout in self.model_rollouts.rollouts if rollout.task.case_id in selected_ids]
        self.manifest_issues = [issue for issue in self.manifest.issues if issue.case_id in selected_ids]
        """The issues of the selected cases that are invalid."""
        self.skill_plans: dict[str, SkillPlan] = {}
        self._load_images_and_plans()
        self._reject_swapped_videos()
        self.notices = self._build_notices()

        self.scoring_config: SkillScoringConfig | None = None
        """None if the results are read from bundles."""
        self.unscorable_reasons: dict[str, list[str]] = {}
        """By case id, the reasons why a core skill will have no score."""
        scorable_rollouts = [
            (rollout, rollout.video, self.skill_plans[rollout.task.case_id])
            for rollout in self.rollouts
            if rollout.video and all(issue.code == _MISSING_IMAGE_CODE for issue in rollout.issues)
        ]
        build_cases = self._build_bundle_cases if options.score_cached else self._build_video_cases
        self.cases = build_cases(scorable_rollouts)

    def _select_case_ids(self) -> set[str]:
        families = {rollout.task.case_id: rollout.task.family for rollout in self.model_rollouts.rollouts}
        family_order = list(FAMILIES)
        entries = [
            TaskEntry(case_id, family, get_selection_names(case_id, family))
            for case_id, family in sorted(families.items(), key=lambda item: family_order.index(item[1]))
        ]
        if not self.run_config.videos.is_file():
            for issue in self.manifest.issues:
                # A case whose family is unknown may belong to any family that --only names.
                possible_families = [issue.family] if issue.family else family_order
                aliases = {name for family in possible_families for name in get_selection_names(issue.case_id, family)}
                entries.append(TaskEntry(issue.case_id, aliases=aliases, is_readable=False))
        return set(select_tasks(entries, self.run_config.build_selection()))

    def _load_images_and_plans(self) -> None:
        plan_root = self._options.plan_root
        plan_directory = plan_root or self.manifest.path.parent / "plans"
        plan_index = SkillPlanIndex(plan_directory)
        # The default plans would give wrong scores for the public set, in which some cases have other core skills.
        if not plan_index and (plan_root or self.manifest.is_public_set):
            raise LookawayError(
                f"{plan_directory}: holds no *.skill_plan.json; pass the directory of the tasks' plans as --plan-root"
            )
        for rollout in self.model_rollouts.rollouts:
            try:
                rollout.first_image = Clip(
                    self.manifest.find_first_image(rollout.task, self._options.assets_root), fps=1
                )
            except LookawayError as error:
                rollout.add_issue(_MISSING_IMAGE_CODE, str(error), is_model_failure=False)
            try:
                self.skill_plans[rollout.task.case_id] = plan_index.load_plan(rollout.task)
            except LookawayError as error:
                rollout.add_issue("invalid_skill_plan", str(error), is_model_failure=False)

    def _reject_swapped_videos(self) -> None:
        rollouts = {rollout.task.case_id: rollout for rollout in self.model_rollouts.rollouts}
        videos = {rollout.task.case_id: rollout.video for rollout in self.rollouts if rollout.video}
        images = {case_id: rollout.first_image.path for case_id, rollout in rollouts.items() if rollout.first_image}
        for case_id, source_id in find_swapped_videos(videos, images).items():
            message = f"{videos[case_id].path}: the video starts from the first image of another case, {source_id}"
            rollouts[case_id].add_issue("invalid_video", message, is_model_failure=True)

    def _build_notices(self) -> list[str]:
        video_count = sum(rollout.video is not None for rollout in self.rollouts)
        return [
            f"{self.model_id}: {len(self.rollouts)} videos expected, {video_count} found",
            *([] if self.manifest.is_public_set else [f"{self.manifest.path}: {NOT_PUBLIC_SET_MESSAGE}"]),
            *(issue.message for issue in self.manifest.issues),
            *(issue.message for rollout in self.rollouts for issue in rollout.issues),
            *self.model_rollouts.notices,
        ]

    def _build_video_cases(self, rollouts: _ScorableRollouts) -> list[Case[RolloutResult]]:
        skill_ids = {skill_id for _, _, plan in rollouts for skill_id in plan.get_skill_ids()}
        ensembles = self._build_ensembles(skill_ids & RUBRICS.keys())
        prompts = PromptTemplates(PROMPT_DIRECTORY, self.run_config.judge_config.prompts)
        check_prompts(prompts)
        self.scoring_config = SkillScoringConfig(prompts, ensembles, self._build_profile(skill_ids, prompts))
        cases = []
        for rollout, video, plan in rollouts:
            scorer = CaseScorer(rollout, video, plan.get_skill_ids(), self.scoring_config)
            core_errors = filter(None, map(scorer.planning_errors.get, plan.get_skill_ids("core")))
            self.unscorable_reasons[rollout.task.case_id] = list(dict.fromkeys(map(str, core_errors)))
            cases.append(Case(rollout.task.case_id, scorer.score_video, scorer.clips, scorer.questions))
        reason_counts = Counter(reason for reasons in self.unscorable_reasons.values() for reason in reasons)
        self.notices += [
            f"{count} of the cases will have no score: {reason}" for reason, count in reason_counts.items()
        ]
        return cases

    def _build_ensembles(self, skill_ids: set[str]) -> dict[str, JudgeEnsemble]:
        """Return the ensemble of each of the judge skills `skill_ids`. `--judge` overrides the backend config."""
        judges, config_path = self.run_config.judges, self._options.backend_config
        configured_judges = read_judges(config_path, set() if judges else skill_ids) if config_path else {}
        if judges:
            return dict.fromkeys(skill_ids, self.run_config.panel(judges))
        return {skill_id: self.run_config.panel([judge]) for skill_id, judge in configured_judges.items()}

    def _build_profile(self, skill_ids: set[str], prompts: PromptTemplates) -> Profile:
        resources, config_path = self.run_config.kit, self._options.backend_config
        if self.is_portable:
            return PortableProfile(resources, skill_ids, self._options.embedder or DINOV2)
        resources.weights_root = resources.weights_root or (read_weights_root(config_path) if config_path else None)
        return OfficialProfile(resources, skill_ids, prompts, self.model_id)

    def _build_bundle_cases(self, rollouts: _ScorableRollouts) -> list[Case[RolloutResult]]:
        default_directories = [self.run_config.out / "metric_cache", self.manifest.path.parent / "metric_cache"]
        candidates = [self._options.metric_cache_root] if self._options.metric_cache_root else default_directories
        cache_directory = next((directory for directory in candidates if (directory / "bundles").is_dir()), None)
        if cache_directory is None:
            raise LookawayError(
                f"{candidates[-1] / 'bundles'}: no such directory; pass its parent as --metric-cache-root"
            )
        return [
            Case(
                rollout.task.case_id,
                partial(score_bundle, cache_directory, self.model_id, rollout, video, plan.get_skill_ids()),
                (video,),
            )
            for rollout, video, plan in rollouts
        ]
