"""The result of subject tracking. The field names are stored in the measurement cache.

The *reference image* is the task's first frame. The *stage* is the region of it in which the process runs.
"""

from lookaway.perception.measurement import Reading


class SubjectObservation(Reading):
    """The measurements of one sampled frame."""

    time: float
    """The timestamp in seconds."""
    found: bool = False
    """Whether the frame could be registered to the reference image."""
    likeness: float = 0
    """The correlation between the backgrounds of the registered frame and the reference image."""
    area: float = 0
    """The area of the subject's colour relative to the reference image.

    If `found` is False, it is measured over the entire frame.
    """
    state: float | None = None
    """The state of the process: 0 in the reference image, and 1 at the end of the process."""
    whole: bool = False
    """Whether the subject is unoccluded: neither an occluder nor the frame border touches it."""
    covered: float = 1
    """The fraction of the stage that is occluded or outside the frame."""
    stranger: float = 0
    """The fraction of the stage that shows a new, saturated object of another colour than the subject's."""
    light: float = 0
    """The brightness of the registered background relative to the reference image. It is 0 if `found` is False."""
    halfway: float = 0
    """The fraction of the changing pixels that are half blended. It is close to 1 in the middle of a cross-fade."""
    box: tuple[float, float, float, float] | None = None
    """The subject's bounding box (left, top, right, bottom), as fractions of the frame size."""
    brightness: float = 0
    """The mean brightness of the entire frame relative to the reference image."""
    texture: float = 0
    """The edge contrast of the entire frame relative to the reference image. It is 0 in a blank frame."""
    view_offset: float | None = None
    """The horizontal shift of the reference image's centre, in frame widths. It is None if the view is unknown."""
    has_static_border: bool = False
    """Whether an unregistered frame still shows the scene along one border, for example beside a large occluder."""
    blend_residual: float = 0
    """The mean error of the blend that `halfway` refers to, relative to the change between its two frames."""
    displacement: float = 0
    """The subject's distance from its expected position for `state`, relative to its size."""
    motion: float | None = None
    """The area that the subject entered or left since the previous sample, relative to its first area.

    It is None unless the subject is unoccluded in both samples.
    """
    appearance_change: float = 0
    """The difference between the subject and its first sample, apart from translation.

    It is 0 if `SubjectTrack.translates` is False.
    """


class SubjectTrack(Reading):
    """The measurements of one video."""

    glimpses: list[SubjectObservation]
    """The observations, in order and at equal intervals."""
    period: float | None
    """The state increment after which an angle repeats. It is None for other kinds of state."""
    subject_share: float
    """The fraction of the stage that the subject occupies in the reference image."""
    end_area: float
    """The subject's area at the end of the process, relative to the reference image."""
    translates: bool = False
    """Whether the process moves the entire subject across the stage, such as a rolling ball."""
