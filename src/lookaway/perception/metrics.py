"""The metrics of `lookaway measure`, which are registered in the entry point group `lookaway.metrics`."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import entry_points
from operator import attrgetter
from typing import Any

from lookaway.errors import LookawayError
from lookaway.perception.measurement import Measurement, Reading
from lookaway.perception.model_registry import NetworkSpec
from lookaway.plugins import load_plugin
from lookaway.weights import MODELS_EXTRA, PackageExtra


@dataclass(frozen=True, kw_only=True)
class VideoMetric[R: Reading]:
    """Declares a scalar metric that a measurement computes from a video, without a prompt or a reference."""

    description: str
    higher_is_better: bool | None = None
    """None if the metric is descriptive, so that neither direction is better."""
    create_measurement: Callable[..., Measurement[R]]
    """Takes the `Weights` of each of `models`, and returns the measurement."""
    extract_value: Callable[[R], float | None] = attrgetter("value")
    """Takes the reading, and returns the metric's value, or None if it is undefined for the video."""
    models: tuple[NetworkSpec | str, ...] = ()
    """The required networks: `NetworkSpec` entries of `model_registry`, or ids on the Hugging Face hub."""

    @property
    def model_names(self) -> list[str]:
        """The name of each of `models`."""
        return [model.name if isinstance(model, NetworkSpec) else model for model in self.models]

    @property
    def extras(self) -> list[PackageExtra]:
        """The distinct package extras that `models` require."""
        return list(
            dict.fromkeys(model.extra if isinstance(model, NetworkSpec) else MODELS_EXTRA for model in self.models)
        )


def list_metric_names() -> list[str]:
    """Return the sorted names of all the registered metrics, without importing them."""
    return sorted(entry_points(group="lookaway.metrics").names)


def load_metric(name: str) -> VideoMetric[Any]:
    """Return the metric that is registered as `name`.

    Raises:
        UsageError: No metric has that name.
        LookawayError: Its entry point cannot be imported, or is not a `VideoMetric`.
    """
    try:
        metric = load_plugin("metrics", name, "metric")
    except (ImportError, AttributeError) as error:
        raise LookawayError(f"the entry point of the metric {name} cannot be loaded: {error}") from error
    if not isinstance(metric, VideoMetric):
        raise LookawayError(f"the entry point of the metric {name} must be a VideoMetric, got {metric!r}")
    return metric
