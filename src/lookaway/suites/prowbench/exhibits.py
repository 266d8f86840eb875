"""Build the overlays and charts that the report shows for a view."""

import math

import numpy as np

from lookaway.perception.boxes import Boxes
from lookaway.runner.exhibits import Band, Chart, Exhibit, Line, Outline, Overlay
from lookaway.suites.prowbench.alignment import Alignment
from lookaway.suites.prowbench.camera import Trajectory, has_translation
from lookaway.suites.prowbench.matching import TrackAssignment, TrackSet
from lookaway.suites.prowbench.reappearance import find_reappearances
from lookaway.world.geometry import FloatArray, compute_norm, compute_yaw

_MAX_TRACK_OUTLINES, _MAX_ABSENCE_BANDS = 40, 4


def _build_outline(label: str, boxes: Boxes, *, expected: bool) -> Outline:
    rounded_boxes = [None if math.isnan(box[0]) else box for box in boxes.round(3).tolist()]
    return Outline(label=label, expected=expected, boxes=rounded_boxes)


def _build_line(name: str, x_values: FloatArray, y_values: FloatArray, *, expected: bool = False) -> Line:
    points = np.column_stack([x_values, y_values]).round(3).tolist()
    return Line(name=name, points=[None if math.isnan(point[1]) else point for point in points], expected=expected)


def build_track_exhibits(alignment: Alignment, tracks: TrackSet, assignment: TrackAssignment) -> list[Exhibit]:
    """Return an overlay of the true boxes and `tracks`, and a chart of each entity's IoU under `assignment`."""
    entity_ids = [entity.id for entity in assignment.entities]
    outlines, lines = [], []
    for index in assignment.present_indices:
        outlines.append(_build_outline(entity_ids[index], alignment.published_boxes[index], expected=True))
        ious = np.where(assignment.presence[index], assignment.get_assigned_ious(index), np.nan)
        lines.append(_build_line(entity_ids[index], alignment.times, ious))
    labels = {track_index: entity_ids[entity_index] for entity_index, track_index in assignment.track_by_entity.items()}
    for index in sorted(range(len(tracks.ids)), key=lambda index: index not in labels)[:_MAX_TRACK_OUTLINES]:
        label = labels.get(index, f"track {tracks.ids[index]}")
        outlines.append(_build_outline(label, tracks.boxes[index], expected=False))
    absences = [
        Band(label=f"{event.entity.id} absent", start=event.leave_time, end=event.return_time)
        for event in find_reappearances(alignment)[:_MAX_ABSENCE_BANDS]
    ]
    return [
        Overlay(title="True and tracked boxes", times=alignment.times.tolist(), outlines=outlines),
        Chart(title="Overlap with the true box", x_label="time (s)", y_label="IoU", lines=lines, shaded=absences),
    ]


def build_camera_exhibits(alignment: Alignment, reference: Trajectory, estimate: Trajectory) -> list[Exhibit]:
    """Return a chart of the yaw of `reference` and `estimate`, and one of their positions if the camera translates."""
    initial_rotation = reference.to_world[0, :3, :3]
    true_extent = compute_norm(reference.relative_poses[:, :3, 3]).max()
    yaw_lines, position_lines = [], []
    for name, poses in (("true", reference.relative_poses), ("estimated", estimate.relative_poses)):
        yaw = np.unwrap(compute_yaw(-(initial_rotation @ poses[:, :3, :3])[:, :, 2]), period=360)
        yaw_lines.append(_build_line(name, alignment.times, yaw - yaw[0], expected=name == "true"))
        positions = initial_rotation @ poses[:, :3, 3].T * true_extent / (compute_norm(poses[:, :3, 3]).max() + 1e-9)
        position_lines.append(_build_line(name, positions[0], -positions[2], expected=name == "true"))
    charts: list[Exhibit] = [
        Chart(title="Camera heading", x_label="time (s)", y_label="degrees to the left", lines=yaw_lines)
    ]
    if has_translation(reference):
        title = "Camera trajectory from above, scaled to the true extent"
        charts.append(Chart(title=title, x_label="metres", y_label="metres", lines=position_lines, to_scale=True))
    return charts
