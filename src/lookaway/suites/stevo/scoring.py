"""Judge one video on control, physics and state. The verdicts are independent of each other."""

import asyncio
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lookaway.judges import CouldNotJudgeError, EnsembleResult, JudgeEnsemble, JudgeSpec, PromptTemplates
from lookaway.judges.ensemble import EnsembleMode
from lookaway.perception.pixels import LastFrame, SampledFrames
from lookaway.runner import Asking, BoundQuestion, CaseContext
from lookaway.runner.exhibits import Picture
from lookaway.runner.questions import JudgeMedia, format_timestamps
from lookaway.runner.static_videos import is_static_video
from lookaway.suites.stevo.answers import PredictionAnswer, StateEvolutionAnswer
from lookaway.suites.stevo.questions import (
    FRAME_SAMPLER,
    PREDICTION_QUESTION,
    QUESTIONS_BY_VERDICT,
    VERDICTS_BY_CRITERION,
)
from lookaway.suites.stevo.tasks import Task
from lookaway.video import Clip, VideoError, sample_uniform_indices

_FINAL_FRAME = LastFrame(long_side=512)
_MIN_FRAME_COUNT = 3
"""A video must show its subject before, during and after the occlusion."""
_DEFAULT_STYLE = "sceptical"
_ENSEMBLE_STYLES = ("sceptical", "evidence", "comparative")


class Analysis(NamedTuple):
    """A research check. `mode` combines each judge's answers to the prompt `styles`, and all judges must agree."""

    styles: tuple[str, ...]
    mode: EnsembleMode = "unanimous"
    judge_count: int = 1


ANALYSES = {style: Analysis((style,)) for style in (*_ENSEMBLE_STYLES, "loose")} | {
    "ensemble": Analysis(_ENSEMBLE_STYLES),
    "cross-model": Analysis((_DEFAULT_STYLE,), judge_count=2),
    "double-ensemble": Analysis(_ENSEMBLE_STYLES, "majority", judge_count=2),
}


@dataclass(frozen=True)
class StevoJudgeConfig:
    """The settings that all tasks of a run share. `verdicts` are the names of the verdicts to obtain."""

    ensemble: JudgeEnsemble
    prompts: PromptTemplates
    verdicts: tuple[str, ...]
    is_camera_model: bool = False
    analysis: Analysis | None = None
    detects_static_video: bool = True

    @property
    def criteria(self) -> tuple[str, ...]:
        """The criteria whose verdicts are all obtained."""
        return tuple(name for name, verdicts in VERDICTS_BY_CRITERION.items() if set(verdicts) <= set(self.verdicts))


class VerdictResult(NamedTuple):
    """A verdict and its votes. `prompt` is None for a control that the task did not request, which is true."""

    value: bool
    prompt: str | None = None
    responses: tuple[dict[str, Any], ...] = ()
    failed_votes: tuple[str, ...] = ()


@dataclass
class TaskResult:
    """The outcome of judging one video. Each requested verdict is a key of either `verdicts` or `errors`."""

    final_frame_png: bytes
    is_static: bool = False
    """True if all frames show the same image. The video is still judged, because the published formula counts it."""
    verdicts: dict[str, VerdictResult] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    prediction: PredictionAnswer | None = None
    prediction_prompt: str | None = None
    first_frame_thumbnail: Picture | None = None
    frame_thumbnails: list[Picture] = field(default_factory=list)
    """The frames that the judges received. It is empty if every judge received the video."""


class TaskScorer:
    """Judges the `video` of `task`. The constructor raises `LookawayError` if a prompt template is invalid."""

    def __init__(self, task: Task, video: Clip, config: StevoJudgeConfig) -> None:
        self.task, self.video, self._config = task, video, config
        needs_first_frame = "state_evol" in config.verdicts
        self.first_frame = Clip(task.first_frame, fps=1) if task.first_frame and needs_first_frame else None
        self.lacks_first_frame = needs_first_frame and not self.first_frame
        occlusion = task.get_judged_occlusion(config.is_camera_model)
        variables = {"occlusion": occlusion, "trigger": task.trigger, "intended_change": task.intended_change}

        def bind_question(verdict: str, **extra_variables: str) -> BoundQuestion[Any]:
            return QUESTIONS_BY_VERDICT[verdict].bind(
                config.ensemble, video, prompts=config.prompts, variables=variables | extra_variables
            )

        is_requested = {"occlusion_done": occlusion, "trigger_applied": task.trigger, "physical_inaccuracy": True}
        self._questions = {verdict: bind_question(verdict) for verdict in is_requested if is_requested[verdict]}
        self._prediction_question = PREDICTION_QUESTION.bind(
            config.ensemble, still=self.first_frame, prompts=config.prompts, variables=variables
        )
        self._styles = config.analysis.styles if config.analysis else (_DEFAULT_STYLE,)
        self._state_questions = [bind_question("state_evol", process="", style=style) for style in self._styles]
        self._video_questions = [
            *(question for verdict, question in self._questions.items() if verdict in config.verdicts),
            *(self._state_questions if self.first_frame else ()),
        ]

    @property
    def clips(self) -> tuple[Clip, ...]:
        """The clips to declare in the case."""
        return (self.video, self.first_frame) if self.first_frame else (self.video,)

    @property
    def askings(self) -> tuple[Asking, ...]:
        """The judge calls to declare in the case."""
        questions = [*self._video_questions, *([self._prediction_question] if self.first_frame else [])]
        return tuple(asking for question in questions for asking in question.askings)

    async def score_video(self, context: CaseContext) -> TaskResult:
        """Return the verdicts, which are requested concurrently. Raises `VideoError` if the video is invalid."""
        if (frame_count := context.get_clip_info(self.video).frame_count) < _MIN_FRAME_COUNT:
            raise VideoError(
                self.video.path, f"too short to test: it has {frame_count} of at least {_MIN_FRAME_COUNT} frames"
            )
        # All questions about the video share the same media.
        first_question = next(iter(self._video_questions), None)
        samplers = first_question.list_measurements(context).get(self.video, []) if first_question else []
        # The video is decoded first, even if the judge receives the file, so a corrupt video causes no paid call.
        readings = await context.measure(self.video, _FINAL_FRAME, *samplers)
        final_frame_png = readings[_FINAL_FRAME].png
        media = first_question.build_media(context, {self.video: readings}) if first_question else {}
        result, verdicts = TaskResult(final_frame_png), self._config.verdicts
        if self._config.detects_static_video:
            result.is_static = await is_static_video(context, self.video, final_frame_png, FRAME_SAMPLER)
        requests = (
            self._judge_state(context, media, result)
            if verdict == "state_evol"
            else _collect_votes(self._questions.get(verdict), context, media)
            for verdict in verdicts
        )
        for verdict, outcome in zip(verdicts, await asyncio.gather(*requests, return_exceptions=True), strict=True):
            if isinstance(outcome, CouldNotJudgeError):
                result.errors[verdict] = str(outcome)
            elif isinstance(outcome, BaseException):
                raise outcome
            else:
                result.verdicts[verdict] = outcome
        if samplers:
            result.frame_thumbnails = self._create_thumbnails(context, readings[FRAME_SAMPLER])
        return result

    def _create_thumbnails(self, context: CaseContext, samples: SampledFrames) -> list[Picture]:
        clip_info, sample_count = context.get_clip_info(self.video), len(samples.jpegs)
        max_frames = max(judge.max_frames or sample_count for judge in self._config.ensemble.members)
        captions = format_timestamps(samples, clip_info)
        return [
            Picture.create_thumbnail(samples.jpegs[index], captions[index], samples.slots[index] / clip_info.fps)
            for index in sample_uniform_indices(sample_count, max_frames)
        ]

    async def _judge_state(self, context: CaseContext, media: JudgeMedia, result: TaskResult) -> VerdictResult:
        """Predict the process from the first frame, store the prediction in `result`, and verify it in the video."""
        if self.first_frame is None:
            raise CouldNotJudgeError(self.task.describe_missing_first_frame())
        question = self._prediction_question
        readings = await context.measure_all(question.list_measurements(context))
        jpeg = readings[self.first_frame][question.still_sampler].jpegs[0]
        result.first_frame_thumbnail = Picture.create_thumbnail(jpeg, "the task's first frame")
        result.prediction = await question.ask(context, question.build_media(context, readings))
        result.prediction_prompt = question.text
        questions = [question.update_variables(process=result.prediction.process) for question in self._state_questions]
        if self._config.analysis:
            return await self._run_analysis(self._config.analysis, questions, context, media)
        return await _collect_votes(questions[0], context, media)

    async def _run_analysis(
        self,
        analysis: Analysis,
        questions: list[BoundQuestion[StateEvolutionAnswer]],
        context: CaseContext,
        media: JudgeMedia,
    ) -> VerdictResult:
        """Return the state verdict of `analysis`. `questions` has one entry for each of its styles."""
        ensemble, extract_grades = self._config.ensemble, QUESTIONS_BY_VERDICT["state_evol"].extract_grades
        assert extract_grades
        responses: dict[tuple[int, int], dict[str, Any]] = {}

        async def ask_in_style(judge: JudgeSpec, style_index: int) -> StateEvolutionAnswer:
            answer = await context.ask(judge, questions[style_index].build_question(media[judge]))
            response = {"judge": judge.name, "style": analysis.styles[style_index], **answer.model_dump()}
            responses[ensemble.members.index(judge), style_index] = response
            return answer

        async def combine_styles(judge: JudgeSpec, _vote_index: int) -> EnsembleResult[StateEvolutionAnswer]:
            style_ensemble = JudgeEnsemble((judge,) * len(questions), analysis.mode, ensemble.all_votes)
            return await style_ensemble.collect_votes(ask_in_style, extract_grades)

        votes = await ensemble.collect_votes(combine_styles, lambda judge_result: judge_result.grades)
        return VerdictResult(
            bool(votes.grades[0]), questions[0].text, tuple(map(responses.__getitem__, sorted(responses)))
        )


async def _collect_votes(question: BoundQuestion[Any] | None, context: CaseContext, media: JudgeMedia) -> VerdictResult:
    if question is None:
        return VerdictResult(True)
    votes = await question.vote(context, media)
    responses = tuple(answer.model_dump() for answer in votes.answers)
    return VerdictResult(bool(votes.grades[0]), question.text, responses, tuple(votes.failures))
