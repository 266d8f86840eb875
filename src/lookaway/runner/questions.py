"""Declare a judge question once, and derive from it the request, the dry run's prediction and the grades."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from pydantic import BaseModel

from lookaway.judges import (
    EnsembleResult,
    Image,
    JudgeEnsemble,
    JudgeSpec,
    MessagePart,
    PromptTemplates,
    Question,
    labelled,
)
from lookaway.perception.measurement import Measurement
from lookaway.perception.pixels import SampledFrames, Snapshots
from lookaway.runner.clip_info import ClipInfo
from lookaway.runner.context import CaseContext, Readings
from lookaway.runner.preflight import Asking
from lookaway.video import Clip

type JudgeMedia = Mapping[JudgeSpec, Sequence[MessagePart]]
"""For each judge, the labelled images or the video that precede the text of a question."""


def format_timestamps(samples: SampledFrames, clip_info: ClipInfo) -> list[str]:
    """Return the time of each frame of `samples`, such as `1.25 s`."""
    return [f"{sample_index / clip_info.fps:.2f} s" for sample_index in samples.slots]


@dataclass(frozen=True)
class QuestionSpec[Answer: BaseModel]:
    """The definition of a judge question, independent of any case. `bind` applies it to a clip."""

    template: str
    """The name of the prompt template. If `bind` receives no `prompts`, it is the text of the question."""
    answer_type: type[Answer]
    frame_sampler: Snapshots
    """The number, size and quality of the frames. A reference image has the same size and quality."""
    extract_grades: Callable[[Answer], Sequence[float]] | None = None
    """Converts an answer to grades from 0 to 1, on which the ensemble votes. If None, only its first judge is asked."""
    whole_if_possible: bool = False
    """Send the clip as a video to a judge that accepts one."""
    annotate_frames: Callable[[SampledFrames, ClipInfo], Sequence[str]] = format_timestamps
    """Returns the note in the label of each frame, or an empty list for labels without notes."""
    still_label: str = ""
    """The text that precedes the reference image."""
    requires_all_images: bool = False
    """True if the images are not frames of one clip, so that `--max-frames` must not drop any of them."""
    text_tokens: int = Asking.text_tokens
    """The dry run's estimate of the number of tokens in the text."""

    def bind(
        self,
        ensemble: JudgeEnsemble,
        clip: Clip | None = None,
        *,
        still: Clip | None = None,
        prompts: PromptTemplates | None = None,
        variables: Mapping[str, object] | None = None,
    ) -> BoundQuestion[Answer]:
        """Return this question for `ensemble`, about `clip` and the reference image `still`.

        The template is rendered from `prompts` with `variables`, and the template `system` is the system prompt.
        Raises `LookawayError` if rendering fails, so an invalid template is reported before any call.
        """
        variables = variables or {}
        system = prompts.render("system") if prompts else ""
        text = prompts.render(self.template, **variables) if prompts else self.template
        return BoundQuestion(self, ensemble, clip, still, prompts, variables, system, text)


@dataclass(frozen=True, eq=False)
class BoundQuestion[Answer: BaseModel]:
    """A `QuestionSpec` with its judges, its clips and its rendered text. It holds no frames."""

    spec: QuestionSpec[Answer]
    ensemble: JudgeEnsemble
    clip: Clip | None
    still: Clip | None
    prompts: PromptTemplates | None
    variables: Mapping[str, object]
    system: str
    text: str

    @property
    def judges(self) -> tuple[JudgeSpec, ...]:
        """The ensemble members that may be asked."""
        return self.ensemble.members if self.spec.extract_grades else self.ensemble.members[:1]

    @property
    def clips(self) -> tuple[Clip, ...]:
        """The clips to declare in `Case.clips`."""
        return tuple(filter(None, (self.clip, self.still)))

    @property
    def askings(self) -> tuple[Asking, ...]:
        """The calls to declare in `Case.questions`."""
        spec = self.spec
        return tuple(
            Asking(judge, self.clip, spec.frame_sampler, spec.whole_if_possible, self.still, spec.text_tokens)
            for judge in self.judges
        )

    @property
    def still_sampler(self) -> Snapshots:
        """The measurement that encodes the reference image."""
        return replace(self.spec.frame_sampler, count=1)

    def update_variables(self, **variables: object) -> Self:
        """Return this question with its text rendered again, for `variables` that depend on an earlier answer."""
        variables = {**self.variables, **variables}
        text = self.prompts.render(self.spec.template, **variables) if self.prompts else self.text
        return replace(self, variables=variables, text=text)

    def list_measurements(self, context: CaseContext) -> dict[Clip, list[Measurement[Any]]]:
        """Return the measurements that `build_media` reads.

        Request them together with the case's other measurements, so that the clip is decoded once.
        """
        measurements: dict[Clip, list[Measurement[Any]]] = {}
        if self.still:
            measurements[self.still] = [self.still_sampler]
        if self.clip and not all(self._get_video(context, judge) for judge in self.judges):
            measurements.setdefault(self.clip, []).append(self.spec.frame_sampler)
        return measurements

    def build_media(self, context: CaseContext, readings: Mapping[Clip, Readings]) -> JudgeMedia:
        """Return each judge's media from the `readings` of `list_measurements`. Questions may share the result."""
        still_parts: list[MessagePart] = [self.spec.still_label] if self.still and self.spec.still_label else []
        if self.still:
            still_parts.append(Image(readings[self.still][self.still_sampler].jpegs[0]))
        videos = {judge: self._get_video(context, judge) for judge in self.judges}
        frames: list[MessagePart] = []
        if self.clip and not all(videos.values()):
            samples = readings[self.clip][self.spec.frame_sampler]
            notes = self.spec.annotate_frames(samples, context.get_clip_info(self.clip))
            frames = labelled([Image(jpeg) for jpeg in samples.jpegs], notes)
        return {judge: [*still_parts, *([video] if video else frames)] for judge, video in videos.items()}

    def build_question(self, parts: Sequence[MessagePart]) -> Question[Answer]:
        """Return the question that consists of the media `parts` and the text."""
        return Question(
            self.system, (*parts, self.text), self.spec.answer_type, requires_all_images=self.spec.requires_all_images
        )

    async def ask(self, context: CaseContext, media: JudgeMedia | None = None) -> Answer:
        """Return the first judge's answer about `media`, which is measured if it is None.

        Raises `CouldNotJudgeError` if there is no valid answer.
        """
        judge_media = media or await self._load_media(context)
        return await context.ask(self.judges[0], self.build_question(judge_media[self.judges[0]]))

    async def vote(self, context: CaseContext, media: JudgeMedia | None = None) -> EnsembleResult[Answer]:
        """Return the ensemble's grades of `media`, which is measured if it is None.

        Raises `CouldNotJudgeError` if too few answers are valid, and `TypeError` if the spec has no `extract_grades`.
        """
        if self.spec.extract_grades is None:
            raise TypeError(f"the question {self.spec.template!r} has no extract_grades, so use ask() instead")
        judge_media = media or await self._load_media(context)
        return await context.vote(
            self.ensemble, lambda judge: self.build_question(judge_media[judge]), self.spec.extract_grades
        )

    async def _load_media(self, context: CaseContext) -> JudgeMedia:
        return self.build_media(context, await context.measure_all(self.list_measurements(context)))

    def _get_video(self, context: CaseContext, judge: JudgeSpec) -> MessagePart | None:
        return context.get_video_part(judge, self.clip) if self.clip and self.spec.whole_if_possible else None
