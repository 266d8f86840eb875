"""The metadata that the scorer receives about a task: its subject's position and appearance, but no time or rate."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, model_validator

from lookaway.fields import SafeName
from lookaway.files import read_versioned_model

METADATA_FILE = "unseen.json"
"""The metadata file. This path and the next two are relative to a task's directory."""
EMPTY_IMAGE_FILE = "record/empty.png"
"""The scene without its subject."""
END_IMAGE_FILE = "record/end.png"
"""The scene at the end of the process."""

StateKind = Literal["position", "height", "size", "angle"]
OcclusionType = Literal["occluder", "darkness", "pan", "none"]
_ImageFraction = Annotated[float, Field(ge=0, le=1)]
_ImagePoint = tuple[_ImageFraction, _ImageFraction]


class TaskMetadata(BaseModel):
    """The content of `unseen.json`. The field names are stored."""

    format_version: int = 1
    id: SafeName
    seed: int
    process: str
    hiding: OcclusionType
    """The occlusion type that the prompt requests. It is `none` for a baseline."""
    prompt: str
    colour: Annotated[str, Field(pattern="^#[0-9a-fA-F]{6}$")]
    """The subject's colour."""
    stage: tuple[_ImagePoint, _ImagePoint]
    """The top left and bottom right corners of the region in which the process runs."""
    gauge: StateKind
    """The kind of state that the scorer measures."""
    marks: tuple[_ImagePoint, ...] = ()
    """For an angle, the pivot. For a position, the two ends of a line below which the subject is ignored."""

    @model_validator(mode="after")
    def _validate_geometry(self) -> Self:
        (left, top), (right, bottom) = self.stage
        if not (left < right and top < bottom):
            raise ValueError(f"`stage` must be the top left corner and then the bottom right corner, got {self.stage}")
        if self.gauge == "angle" and not self.marks:
            raise ValueError("`marks` must contain the pivot if `gauge` is angle, got no point")
        return self


def get_first_frame_name(task_id: str) -> str:
    return f"{task_id}_init_frame.png"


def get_lead_in_name(task_id: str) -> str:
    return f"{task_id}_lead_in.mp4"


def read_task_metadata(path: Path) -> TaskMetadata:
    """Return the metadata in the file `path`. Raises `LookawayError` if it is invalid or has a newer format."""
    return read_versioned_model(TaskMetadata, path)
