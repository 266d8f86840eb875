"""The appearance metrics of a multi-view scene: people must match their descriptions, and agree across views."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from lookaway.errors import LookawayError
from lookaway.files import read_text
from lookaway.perception.judge_frames import SubjectCrop
from lookaway.runner import CaseContext, Readings
from lookaway.runner.exhibits import Judgement, Picture, Vote
from lookaway.suites.prowbench.alignment import Alignment
from lookaway.suites.prowbench.frame_selection import compute_frame_indices, pad_person_box, truncate_box
from lookaway.suites.prowbench.ground_truth import GroundTruth
from lookaway.suites.prowbench.matching import compute_mean
from lookaway.suites.prowbench.questions import ProwBenchJudgeConfig
from lookaway.suites.prowbench.view_result import ViewResult
from lookaway.workers import gather_all
from lookaway.world.record import project_boxes

_OBSERVATION_TIMES = (0.5, 2.5, 4.5)
_MIN_VISIBLE_PIXELS, _MIN_BOX_SIZE = 2500, (12, 24)


class Observation(NamedTuple):
    """One person at one time in one view, and the measurement that extracts the judge's image of them."""

    person_id: str
    time: float
    view_index: int
    subject_crop: SubjectCrop


class _Comparison(NamedTuple):
    """The subject of one verdict. It has one view for `compliance`, and a pair of views for `consistency`."""

    person_id: str
    time: float
    view_indices: tuple[int, ...]


type _Verdicts = dict[_Comparison, bool | None]
"""A verdict is None if the judge identified no person or could decide no attribute."""
_VIEW_COUNTS_BY_METRIC = {"compliance": 1, "consistency": 2}


def read_appearances(truth: GroundTruth) -> dict[str, str]:
    """Return the description of each actor of `truth` by entity id. Raises `LookawayError` if one is missing."""
    view, actor_ids = truth.view, truth.record.actors
    if not (path := view.find_file("engine.description.txt")) or not truth.visibility:
        raise LookawayError(
            f"{view.episode_directory}: {view.camera} needs both engine.description.txt and visibility.json"
        )
    entries = (line.partition(":") for line in read_text(path).splitlines())
    appearances = {
        name.strip(): text.strip() for name, _, text in entries if name.strip() in actor_ids and text.strip()
    }
    for actor_id in actor_ids:
        if actor_id not in appearances or actor_id not in truth.visibility.actors:
            raise LookawayError(f"{path}: entity {actor_id}: needs a line in this file and an entry in visibility.json")
    return appearances


def find_observations(alignment: Alignment, view_index: int = 0) -> Iterator[Observation]:
    """Yield the observations in which an actor is visible and large enough in the video of `alignment`."""
    truth, record, max_coordinates = alignment.truth, alignment.truth.record, alignment.video_size - 1
    for person in (record.entities[actor_id] for actor_id in record.actors if actor_id in record.entities):
        if not (visibility := truth.get_visibility(person)):
            continue
        boxes = project_boxes(person, truth.camera, near=0.05)
        for time in (time for time in _OBSERVATION_TIMES if time < record.seconds):
            frame = int(record.get_frame_indices(time))
            box = np.minimum(alignment.normalise_boxes(boxes[frame]) * alignment.video_size, max_coordinates)
            if (
                visibility.visible_pixel_count[frame] >= _MIN_VISIBLE_PIXELS
                and (box[2:] - box[:2] >= _MIN_BOX_SIZE).all()
            ):
                padded_box = truncate_box(np.clip(pad_person_box(box), 0, max_coordinates))
                subject_crop = SubjectCrop(compute_frame_indices(alignment, [time])[0], padded_box, truth.view.camera)
                yield Observation(person.id, time, view_index, subject_crop)


def list_question_subjects(alignments: Iterable[Alignment]) -> list[list[Observation]]:
    """Return one list of observations for each appearance question about the views `alignments`.

    A question with one observation is about compliance. A question with several is about consistency.
    """
    observations = [
        observation for index, alignment in enumerate(alignments) for observation in find_observations(alignment, index)
    ]
    observations_by_person_and_time: dict[tuple[str, float], list[Observation]] = {}
    for observation in observations:
        observations_by_person_and_time.setdefault((observation.person_id, observation.time), []).append(observation)
    return [
        *([observation] for observation in observations),
        *(group for group in observations_by_person_and_time.values() if group[1:]),
    ]


def _list_comparisons(subject: Sequence[Observation]) -> list[_Comparison]:
    view_groups = combinations([observation.view_index for observation in subject], min(2, len(subject)))
    return [_Comparison(subject[0].person_id, subject[0].time, view_indices) for view_indices in view_groups]


def _compute_verdict(attributes: dict[str, str], *presences: str) -> bool | None:
    decisions = [value in ("match", "consistent") for value in attributes.values() if not value.startswith("un")]
    return all(decisions) if decisions and set(presences) == {"present"} else None


def _average_verdicts(verdicts: _Verdicts, view_count: int) -> float | None:
    """Return the percentage of passes in comparisons of `view_count` views, averaged per person and time first."""
    grouped_verdicts: dict[tuple[str, float], list[bool]] = {}
    for comparison, verdict in verdicts.items():
        if verdict is not None and len(comparison.view_indices) == view_count:
            grouped_verdicts.setdefault((comparison.person_id, comparison.time), []).append(verdict)
    return compute_mean([100 * float(np.mean(group)) for group in grouped_verdicts.values()])


class CrossViewAppearanceScorer:
    """Judges the appearance of a scene's actors. `alignments` and `readings` have one entry per view.

    Only the first judge is asked, because these answers are not a yes or no that an ensemble can vote on. The
    constructor raises `LookawayError` if a view has no descriptions.
    """

    def __init__(
        self,
        alignments: Sequence[Alignment],
        readings: Sequence[Readings],
        judge_config: ProwBenchJudgeConfig,
        context: CaseContext,
    ) -> None:
        self._alignments, self._readings, self._judge_config, self._context = (
            alignments,
            readings,
            judge_config,
            context,
        )
        self._appearances = [read_appearances(alignment.truth) for alignment in alignments]

    async def score_scene(self, results: Sequence[ViewResult]) -> dict[str, float | None]:
        """Return the scene's appearance metrics by id, and add exhibits and flags to the views' `results`."""
        subjects = list_question_subjects(self._alignments)
        verdicts: _Verdicts = {}
        for subject, (question_verdicts, exhibit) in zip(
            subjects, await gather_all(map(self._ask_judge, subjects)), strict=True
        ):
            verdicts |= question_verdicts
            results[subject[0].view_index].exhibits.append(exhibit)
        # A low resolution or a crop removes observations, so strict metrics count them at the record's full size.
        expected_subjects = list_question_subjects(Alignment.from_record(view.truth) for view in self._alignments)
        expected_comparisons = [
            comparison for subject in expected_subjects for comparison in _list_comparisons(subject)
        ]
        strict_verdicts: _Verdicts = {key: bool(verdicts.get(key)) for key in (*expected_comparisons, *verdicts)}
        scores = {}
        for metric_id, view_count in _VIEW_COUNTS_BY_METRIC.items():
            scores[metric_id] = _average_verdicts(verdicts, view_count)
            scores[f"strict_{metric_id}"] = _average_verdicts(strict_verdicts, view_count)
            if scores[metric_id] is None and any(len(key.view_indices) == view_count for key in verdicts):
                results[0].invalidated_metrics[metric_id] = f"the judge identified nobody in {results[0].view.episode}"
        is_identified = {key: verdict is not None for key, verdict in verdicts.items() if len(key.view_indices) == 1}
        for view_index, result in enumerate(results):
            view_outcomes = {value for key, value in is_identified.items() if key.view_indices == (view_index,)}
            if view_outcomes == {False}:
                result.add_flag("nobody_judged", "the judge identified nobody, so the published metrics skip this view")
        return scores | {"appearance_coverage": compute_mean(list(is_identified.values()))}

    async def _ask_judge(self, subject: Sequence[Observation]) -> tuple[_Verdicts, Judgement]:
        first_observation, title = subject[0], "Compliance" if len(subject) == 1 else "Consistency"
        appearance = self._appearances[first_observation.view_index][first_observation.person_id]
        question = self._judge_config.bind_appearance_question(None, len(subject), appearance)
        jpegs = [self._readings[observation.view_index][observation.subject_crop].jpegs[0] for observation in subject]
        answer = (await question.ask(self._context, self._judge_config.build_media(jpegs))).model_dump()
        if len(subject) == 1:
            verdicts = [_compute_verdict(answer["attributes"], answer["person"])]
        else:
            verdicts = [
                _compute_verdict(
                    answer[f"pair_{left}_{right}"], answer[f"person_in_{left}"], answer[f"person_in_{right}"]
                )
                for left, right in combinations(range(1, len(subject) + 1), 2)
            ]
        decisions = [verdict for verdict in verdicts if verdict is not None]
        exhibit = Judgement(
            title=f"{title}: {first_observation.person_id} at {first_observation.time:g} s",
            question=question.text,
            frames=list(map(Picture.create_thumbnail, jpegs)),
            verdict=f"{sum(decisions)} of {len(decisions)} agree",
            passed=all(decisions) if decisions else None,
            votes=[Vote(judge=question.judges[0].name, reason=answer.pop("description"), answer=str(answer))],
        )
        return dict(zip(_list_comparisons(subject), verdicts, strict=True)), exhibit
