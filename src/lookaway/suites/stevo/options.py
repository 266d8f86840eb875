"""The suite's options. Their docstrings are the help of the generated flags."""

from pathlib import Path
from typing import Annotated, Literal

from lookaway.fields import SuiteOptions
from lookaway.runner import NotASetting


class StevoOptions(SuiteOptions):
    output_map: Annotated[Path | None, NotASetting] = None
    """A JSON file that maps each task id to the path of its video."""
    model_kind: Annotated[Literal["prompt", "camera"] | None, NotASetting] = None
    """Whether the model received the prompt or a camera string. Default: what `generate` recorded."""
    pattern: Annotated[str | None, NotASetting] = None
    """Score only the tasks whose id matches this glob pattern."""
    exclude_baseline: Annotated[bool, NotASetting] = False
    """Omit the baseline tasks, whose ids end in _00."""
    analysis: Annotated[str | None, NotASetting] = None  # It is recorded as `provenance["analysis"]`.
    """Run one of the authors' research checks of the state verdict alone, such as evidence."""
