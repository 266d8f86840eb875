"""The inconsistency between two simultaneous views, measured by the external program MEt3R."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from lookaway.errors import LookawayError
from lookaway.perception.external_programs import ExternalProgram
from lookaway.perception.measurement import Derivation, Measurement, Meter, Reading
from lookaway.video import Span, decode_image, encode_image

_INPUT_SIZE = (336, 192)


class Met3rFramesReading(Reading):
    pngs: list[bytes]


@dataclass(frozen=True)
class Met3rFrames(Measurement[Met3rFramesReading]):
    """The frames at the ascending `slots`, as PNG images of MEt3R's input size."""

    cache_name = "Glimpses"
    method = "bilinear 336x192"
    slots: tuple[int, ...]

    def meter(self, span: Span) -> Meter[Met3rFramesReading]:
        pngs = []
        for slot in self.slots:
            frame = yield span.frames[min(slot, len(span.frames) - 1)]
            pngs.append(encode_image(np.asarray(cv2.resize(frame.rgb, _INPUT_SIZE)), ".png"))
        return Met3rFramesReading(pngs=pngs)


class DistanceReading(Reading):
    values: list[float | None]
    """The distance of each pair from 0 to 2, averaged over both directions, or None if its views do not overlap."""


@dataclass(frozen=True)
class Met3rDistance(Derivation[DistanceReading]):
    """The MEt3R distance of each of `pairs` of PNG images."""

    cache_name = "Disagreement"
    method = "MEt3R on DUSt3R geometry and DINO features"
    program: ExternalProgram
    pairs: tuple[tuple[bytes, bytes], ...]

    def derive(self) -> DistanceReading:
        pairs = [list(map(decode_image, pair)) for pair in self.pairs]
        with tempfile.TemporaryDirectory(prefix="lookaway-") as directory:
            np.save(Path(directory, "pairs.npy"), np.array(pairs))
            result = self.program.process_directory(Path(directory))
        scores, overlaps = result["scores"], result["overlaps"]
        if not np.isfinite(scores[overlaps.all(axis=1)]).all():
            raise LookawayError("MEt3R returned a non-finite score for overlapping views")
        return DistanceReading(
            values=[
                float(pair_scores.mean()) if pair_overlaps.all() else None
                for pair_scores, pair_overlaps in zip(scores, overlaps, strict=True)
            ]
        )
