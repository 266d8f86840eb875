"""The record of an episode, from which videos, boxes and prompts are derived."""

from lookaway.world.record.boxes import compute_ground_truth_boxes, project_boxes
from lookaway.world.record.model import (
    Atmosphere,
    CameraTrack,
    Entity,
    Fact,
    PhaseSpan,
    Record,
    Relation,
    SceneEvent,
    compute_phase_spans,
)
from lookaway.world.record.reader import read_record
from lookaway.world.record.writer import save_record, serialise_record

__all__ = [
    "Atmosphere",
    "CameraTrack",
    "Entity",
    "Fact",
    "PhaseSpan",
    "Record",
    "Relation",
    "SceneEvent",
    "compute_ground_truth_boxes",
    "compute_phase_spans",
    "project_boxes",
    "read_record",
    "save_record",
    "serialise_record",
]
