"""The schema of `visibility.json`, which records how much of each tracked entity is visible to a camera."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta
from msgspec.structs import astuple

from lookaway.errors import LookawayError
from lookaway.files import read_struct
from lookaway.world.geometry import MAX_METRES
from lookaway.world.record.schema import MAX_SIDE, CamelCaseStruct

_Pixel = Annotated[int, Meta(ge=0, le=MAX_SIDE)]
PixelBox = tuple[_Pixel, _Pixel, _Pixel, _Pixel]
DEPTH_SAMPLES_FILE, DEPTH_SIZE = "depth-samples.png", (336, 192)
"""The file name and the size of the depth maps for cross-view comparison: one per half second, stacked vertically."""
DEPTH_UNITS_PER_METRE = 256
"""The number of units per metre in 16-bit depth images. The value 0 is the background."""


class EntityVisibility(CamelCaseStruct):
    """The visibility of an entity, with one value per frame. PROWBench's files contain only the first field."""

    visible_pixel_count: list[Annotated[int, Meta(ge=0, le=MAX_SIDE**2)]]
    visible_fraction: list[float] | None = None
    """The visible pixel count divided by the count without occlusion."""
    silhouette_box: list[PixelBox | None] | None = None
    proxy_box: list[PixelBox | None] | None = None
    """The bounding box of the entity's visible pixels in `colored-obb`."""


class ViewVisibility(CamelCaseStruct):
    """The visibility of each tracked entity in one view, by entity id."""

    actors: dict[str, EntityVisibility]
    subject_entity_id: str | None = None
    near_depth: Annotated[float, Meta(ge=1 / MAX_METRES, le=MAX_METRES)] | None = None
    """The second percentile of the scenery's depth in metres, as a harmonic mean over time."""


def read_visibility(path: Path, frame_count: int) -> ViewVisibility:
    """Read the file `path`. Raises `LookawayError` if it is invalid, or a list does not have `frame_count` values."""
    visibility = read_struct(ViewVisibility, path)
    for entity_id, entity_visibility in visibility.actors.items():
        if any(column is not None and len(column) != frame_count for column in astuple(entity_visibility)):
            raise LookawayError(f"{path}: entity {entity_id}: must have a value for each of {frame_count} frames")
    return visibility


def get_depth_sample_times(seconds: float) -> list[float]:
    """Return the times of the depth samples in an episode that lasts `seconds`."""
    return [index / 2 for index in range(1, round(2 * seconds))]
