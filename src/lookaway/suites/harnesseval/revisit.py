"""The return skill, which measures whether the view at the end of a camera loop matches the view at its start."""

import re
import statistics
from bisect import bisect_left
from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

from lookaway.perception.pixels import SimilarityReading
from lookaway.suites.harnesseval.constants import RETURN
from lookaway.suites.harnesseval.manifest import Task
from lookaway.suites.harnesseval.rounding import clamp_unit, normalise_range
from lookaway.suites.harnesseval.skill_result import SkillResult

SAMPLE_COUNT = 12
_MIN_SAME_VIEW_NCC_SCORE = 0.875
"""This corresponds to a correlation of 0.75."""

type SamplePairs = tuple[tuple[int, int], ...]


class CameraLoop(NamedTuple):
    """Two chunks that should show the same view."""

    reference_chunk: str
    return_chunk: str
    sample_pairs: SamplePairs
    """Every combination of a sample of the reference chunk and a sample of the return chunk."""


class LoopSelection(NamedTuple):
    """The loops that a case is scored on."""

    loops: list[CameraLoop]
    dropped_windows: list[str]
    """The return windows that name an unknown chunk."""
    is_fallback: bool
    """True if no window was valid, so that the first sample is compared with the last."""

    @property
    def sample_pairs(self) -> SamplePairs:
        return tuple(pair for loop in self.loops for pair in loop.sample_pairs)


def select_loops(task: Task, frame_count: int) -> LoopSelection:
    """Return the loops of `task`, with their sample indices in a video of `frame_count` frames."""
    chunk_ids, sample_count, evaluation_spec = task.chunk_ids, min(SAMPLE_COUNT, frame_count), task.non_model_facing
    single_window = evaluation_spec.return_window or task.return_window
    windows = (
        evaluation_spec.return_windows
        or evaluation_spec.closed_loop_pairs
        or task.return_windows
        or task.closed_loop_pairs
        or ([single_window] if single_window else [])
    )
    loops, dropped_windows = [], []
    for window in windows:
        reference_samples = _get_chunk_samples(window.reference_chunk, chunk_ids, sample_count)
        return_samples = _get_chunk_samples(window.return_chunk, chunk_ids, sample_count)
        if sample_pairs := tuple(product(reference_samples, return_samples)):
            loops.append(CameraLoop(window.reference_chunk, window.return_chunk, sample_pairs))
        else:
            dropped_windows.append(f"{window.reference_chunk} to {window.return_chunk}")
    fallback_loop = CameraLoop(chunk_ids[0], chunk_ids[-1], ((0, sample_count - 1),))
    return LoopSelection(loops or [fallback_loop], dropped_windows, is_fallback=not loops)


def _get_chunk_samples(chunk_id: str, chunk_ids: list[str], sample_count: int) -> list[int]:
    """Return the sample indices inside `chunk_id`, or else the nearest index. An unknown chunk has none."""
    number_match = re.fullmatch(r"c([0-9]{1,6})", chunk_id.strip().lower())
    chunk_index = (
        chunk_ids.index(chunk_id) if chunk_id in chunk_ids else int(number_match[1]) - 1 if number_match else -1
    )
    if not 0 <= chunk_index < len(chunk_ids):
        return []
    start, stop = chunk_index / len(chunk_ids), (chunk_index + 1) / len(chunk_ids)
    relative_times = {index: (index + 0.5) / sample_count for index in range(sample_count)}
    sample_indices = [index for index, time in relative_times.items() if start <= time < stop]
    return sample_indices or [min(relative_times, key=lambda index: abs(relative_times[index] - (start + stop) / 2))]


def score_return(selection: LoopSelection, views: SimilarityReading, cosines: Sequence[float]) -> SkillResult:
    """Return the skill's result from the pixel comparisons in `views`.

    `cosines` are the embedding similarities of `selection.sample_pairs`.
    """
    comparisons = {(entry.reference_sample, entry.return_sample): entry for entry in views.comparisons}
    similarities = {}
    for pair, cosine in zip(selection.sample_pairs, cosines, strict=True):
        comparison = comparisons[pair]
        structure_similarity = (comparison.ncc_score + comparison.histogram_score + comparison.edge_iou) / 3
        colour_similarity = 1 - normalise_range(comparison.rgb_mean_abs_diff, 0.05, 0.35)
        similarities[pair] = clamp_unit(structure_similarity / 4 + colour_similarity / 4 + max(0, cosine) / 2)
    loop_details: list[dict[str, Any]] = []
    for loop in selection.loops:
        loop_similarities = [similarities[pair] for pair in loop.sample_pairs]
        best_similarity, mean_similarity = max(loop_similarities), statistics.fmean(loop_similarities)
        loop_details.append(
            {
                "reference_chunk": loop.reference_chunk,
                "return_chunk": loop.return_chunk,
                "best_similarity": best_similarity,
                "mean_similarity": mean_similarity,
                "pair_score": (best_similarity + mean_similarity) / 2,
                "comparison_count": len(loop_similarities),
                "frames": [[views.frames[index] for index in pair] for pair in loop.sample_pairs],
            }
        )
    loop_scores = [detail["pair_score"] for detail in loop_details]
    consistency = 0.7 * statistics.fmean(loop_scores) + 0.3 * min(loop_scores)
    active_fraction = statistics.fmean([step > 0.01 for step in views.steps] or [0])
    motion_gate = (
        normalise_range(views.mean_frame_difference, 0.004, 0.06)
        + normalise_range(views.peak_frame_difference, 0.008, 0.12)
        + active_fraction
    ) / 3
    return SkillResult(
        skill_id=RETURN,
        status="fallback_first_last" if selection.is_fallback else "ok",
        score=clamp_unit(consistency * motion_gate),
        metrics={
            "closed_loop_pair_consistency": consistency,
            "best_pair_similarity": statistics.fmean(detail["best_similarity"] for detail in loop_details),
            "mean_pair_similarity": statistics.fmean(detail["mean_similarity"] for detail in loop_details),
            "mean_closed_loop_score": statistics.fmean(loop_scores),
            "worst_pair_similarity": min(loop_scores),
            "non_static_gate": motion_gate,
            "motion_presence": motion_gate,
            "mean_frame_diff": views.mean_frame_difference,
            "peak_frame_diff": views.peak_frame_difference,
            "active_frame_pair_ratio": active_fraction,
        },
        diagnostics={
            "pair_details": loop_details,
            "sampled_frames": views.frames,
            "dropped_pairs": selection.dropped_windows,
        },
    )


def find_cut_to_reference(selection: LoopSelection, views: SimilarityReading, cut_frames: Sequence[int]) -> int | None:
    """Return the first of `cut_frames` at which the video jumps back to a loop's reference view, or None."""
    matching_pairs = {
        (comparison.reference_sample, comparison.return_sample)
        for comparison in views.comparisons
        if comparison.ncc_score >= _MIN_SAME_VIEW_NCC_SCORE
    }
    for cut_frame, loop in product(cut_frames, selection.loops):
        reference_samples, return_samples = zip(*loop.sample_pairs, strict=True)
        next_sample = bisect_left(views.frames, cut_frame)
        # Two samples after the cut are checked, because the video may cut to just before the reference view.
        matched_before, *matches_after = (
            not matching_pairs.isdisjoint(product(reference_samples, [sample]))
            for sample in range(next_sample - 1, next_sample + 2)
        )
        if max(reference_samples) < next_sample <= max(return_samples) and any(matches_after) and not matched_before:
            return cut_frame
    return None
