"""Ask the judges a view's questions, and compute the judged metrics from their verdicts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from lookaway.perception.judge_frames import CropBox, build_tile_from_jpeg
from lookaway.runner import CaseContext, Readings
from lookaway.runner.exhibits import Band, Events, Judgement, Picture, Vote
from lookaway.runner.summary import Check
from lookaway.suites.prowbench import frame_selection
from lookaway.suites.prowbench.matching import TrackAssignment, TrackSet, compute_mean
from lookaway.suites.prowbench.metric_definitions import EvidenceKind
from lookaway.suites.prowbench.questions import BinaryQuestion, ProwBenchJudgeConfig, ViewQuestionSet
from lookaway.suites.prowbench.reappearance import find_matching_boxes
from lookaway.suites.prowbench.view_result import ViewResult
from lookaway.video import sample_uniform_indices
from lookaway.workers import gather_all

_MAX_THUMBNAILS = 8


@dataclass(frozen=True)
class _QuestionResult:
    passed: bool
    is_unknown: bool
    exhibit: Judgement


type _QuestionResults = dict[BinaryQuestion, _QuestionResult]


@dataclass(frozen=True)
class ViewJudge:
    """Asks the questions of `question_set`, with the images in `readings`, and records the metrics in `result`."""

    question_set: ViewQuestionSet
    judge_config: ProwBenchJudgeConfig
    context: CaseContext
    readings: Readings
    result: ViewResult

    async def score_questions(self, tracking: tuple[TrackSet, TrackAssignment] | None) -> None:
        """Ask all questions concurrently. The state questions need `tracking`, to zoom on the detected person."""
        requests = [
            self._score_pass_rate("isr", "isr", self.question_set.events),
            self._score_pass_rate("lra", "lra", self.question_set.segments),
            self._score_pass_rate("lra", "foil_rate", self.question_set.foils),
            self._score_pass_rate("facing", "facing", self.question_set.facings),
        ]
        if tracking:
            requests.append(self._score_states(*tracking))
        results = {question: result for group in await gather_all(requests) for question, result in group.items()}
        self._record_derived_metrics(results)
        self._record_verdicts(results)

    async def _ask_all(
        self, kind: EvidenceKind, zoom_boxes: Mapping[BinaryQuestion, CropBox | None]
    ) -> _QuestionResults | None:
        """Return the result of each question, or None if a judge failed, which is a gap in the evidence `kind`."""
        with self.result.capture_error(kind):
            results = await gather_all(self._ask_question(question, box) for question, box in zoom_boxes.items())
            return dict(zip(zoom_boxes, results, strict=True))
        return None

    async def _score_pass_rate(
        self, kind: EvidenceKind, metric_id: str, questions: Sequence[BinaryQuestion]
    ) -> _QuestionResults:
        results = await self._ask_all(kind, dict.fromkeys(questions)) or {}
        self.result.record_values(**{metric_id: compute_mean([result.passed for result in results.values()])})
        return results

    async def _score_states(self, tracks: TrackSet, assignment: TrackAssignment) -> _QuestionResults:
        alignment, questions, zoom_boxes = self.question_set.alignment, self.question_set.states, {}
        for event, question in questions.items():
            if len(boxes := find_matching_boxes(event, alignment, tracks, assignment) * alignment.video_size):
                zoom_boxes[question] = frame_selection.compute_zoom_box(
                    boxes, alignment.geometry.width, alignment.geometry.height
                )
        if (results := await self._ask_all("re_state", zoom_boxes)) is None:
            return {}
        # The verdict is None if the person was not detected after the absence.
        verdicts = {
            event: results[question].passed if question in results else None for event, question in questions.items()
        }
        published_verdicts = [verdict for event, verdict in verdicts.items() if event.has_unchanged_state(alignment)]
        strict_verdicts = [bool(verdict) for event, verdict in verdicts.items() if not event.is_passenger(alignment)]
        self.result.record_values(
            re_state=compute_mean([verdict for verdict in published_verdicts if verdict is not None]),
            strict_re_state=compute_mean(strict_verdicts),
        )
        if missing_count := published_verdicts.count(None):
            message = (
                f"re_state skips {missing_count} of {len(published_verdicts)} reappearances with no detected person"
            )
            self.result.add_flag("not_back", message)
        return results

    async def _ask_question(self, question: BinaryQuestion, zoom_box: CropBox | None) -> _QuestionResult:
        geometry, ensemble = self.question_set.alignment.geometry, self.judge_config.ensemble
        jpegs = self.readings[question.frames].jpegs
        if zoom_box:
            jpegs = [build_tile_from_jpeg(jpeg, zoom_box, geometry.width) for jpeg in jpegs]
        times = [frame_index / geometry.fps for frame_index in question.frame_indices]
        bound_question = question.bind_to_judges(self.judge_config)
        ensemble_result = await bound_question.vote(self.context, self.judge_config.build_media(jpegs, times))
        passed = bool(ensemble_result.grades[0])
        answer_fields = [answer.model_dump(exclude={"description"}) for answer in ensemble_result.answers]
        voter_names = Vote.list_voter_names(
            [judge.name for judge in ensemble.members], len(answer_fields), len(ensemble_result.failures)
        )
        votes = [
            Vote(
                judge=voter_name,
                answer=", ".join(f"{key}: {value}" for key, value in fields.items()),
                reason=answer.description,
            )
            for voter_name, fields, answer in zip(voter_names, answer_fields, ensemble_result.answers, strict=True)
        ]
        thumbnails = [
            Picture.create_thumbnail(jpegs[index], f"{times[index]:.2f} s", times[index])
            for index in sample_uniform_indices(len(jpegs), _MAX_THUMBNAILS)
        ]
        exhibit = Judgement(
            title=question.title,
            question=bound_question.text,
            frames=thumbnails,
            verdict="yes" if passed else "no",
            passed=passed != question.is_foil,
            votes=votes,
        )
        is_unknown = not passed and all("unknown" in fields.values() for fields in answer_fields)
        return _QuestionResult(passed, is_unknown, exhibit)

    def _record_derived_metrics(self, results: _QuestionResults) -> None:
        values = self.result.values
        self.result.record_values(unknown_rate=compute_mean([result.is_unknown for result in results.values()]))
        for metric_id in ("isr", "lra"):
            if {"iou", metric_id} <= values.keys():
                values[f"g{metric_id}"] = values["iou"] * values[metric_id]
        if {"lra", "foil_rate"} <= values.keys():
            values["lra_margin"] = values["lra"] - values["foil_rate"]

    def _record_verdicts(self, results: _QuestionResults) -> None:
        """Add the checks for labelling, the details and the exhibits."""
        claims = [question for question in results if question.labelling_text and not question.is_foil]
        for kind in ("isr", "lra"):
            self.result.checks += [
                Check(
                    name=kind,
                    item=f"{number}. {claim.title}",
                    question=claim.labelling_text,
                    answer=results[claim].passed,
                )
                for number, claim in enumerate((claim for claim in claims if claim.kind == kind), 1)
            ]
        self.result.details["verdicts"] = [
            {
                "title": question.title,
                "window": question.span,
                "passed": result.passed,
                "votes": [vote.model_dump() for vote in result.exhibit.votes],
            }
            for question, result in results.items()
        ]
        if claims:
            bands = [
                Band(label=claim.title, start=claim.span[0], end=claim.span[1], passed=results[claim].passed)
                for claim in claims
            ]
            self.result.exhibits.append(Events(title="Events and timeline", bands=bands))
        self.result.exhibits += [result.exhibit for result in results.values()]
