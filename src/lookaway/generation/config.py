"""The base classes of the entries in `models.yaml`. Each back end declares its keys in a subclass."""

from pathlib import Path
from typing import Annotated, ClassVar, Self

from pydantic import AfterValidator, Field, model_validator

from lookaway.errors import LookawayError
from lookaway.fields import LenientModel
from lookaway.files import resolve_input_path
from lookaway.runner.camera_strings import parse_camera_string


def _reject_null_character(text: str) -> str:
    if "\0" in text:
        raise ValueError("a command-line argument cannot contain a null character")
    return text


PositiveNumber = Annotated[float, Field(ge=0.001, le=1e7)]
PositiveInteger = Annotated[int, Field(ge=1, le=10_000)]
CommandArgument = Annotated[str, AfterValidator(_reject_null_character)]


class ModelConfig(LenientModel):
    """The keys that every entry of `models.yaml` accepts."""

    operational_keys: ClassVar[frozenset[str]] = frozenset({"rpm_limit", "timeout"})
    """The keys that cannot change a video. Every other key, including a subclass's, identifies the model."""

    type: str
    prompt_field: str | None = None
    camera_control_field: str | None = None
    camera_control_default: str | None = None
    rpm_limit: PositiveNumber | None = None
    timeout: PositiveNumber | None = None
    """The seconds without progress after which the model counts as hung."""

    @model_validator(mode="after")
    def _check_default_camera(self) -> Self:
        if self.camera_control_default and not self.camera_control_field:
            raise ValueError("camera_control_default has no effect without camera_control_field")
        if self.camera_control_default:
            try:
                parse_camera_string(self.camera_control_default)
            except LookawayError as error:
                raise ValueError(f"camera_control_default: {error}") from None
        return self

    @property
    def uses_camera_strings(self) -> bool:
        """Whether the model's camera is controlled by a camera string."""
        return bool(self.camera_control_field)

    def resolve_paths(self, config_directory: Path) -> None:
        """Make this entry's paths absolute, given the `config_directory` that contains `models.yaml`."""

    def describe_model(self) -> dict[str, object]:
        """Return, by name, every value that identifies the model or can change its videos.

        Default values are omitted, so that a key that a later release adds does not change an existing identity.
        """
        return {
            key: getattr(self, key)
            for key, field in type(self).model_fields.items()
            if key not in self.operational_keys and getattr(self, key) != field.get_default(call_default_factory=True)
        }


class LocalModelConfig(ModelConfig):
    """The keys of a model that runs on the user's machines."""

    operational_keys = ModelConfig.operational_keys | {"n_gpu", "gpu_per_task"}

    repo_path: Path = Path()
    n_gpu: PositiveInteger | None = None
    gpu_per_task: PositiveInteger | None = None

    @model_validator(mode="after")
    def _check_gpu_counts(self) -> Self:
        if self.n_gpu and self.gpu_per_task and self.gpu_per_task > self.n_gpu:
            raise ValueError(f"gpu_per_task must be at most n_gpu ({self.n_gpu}), got {self.gpu_per_task}")
        return self

    def resolve_paths(self, config_directory: Path) -> None:
        self.repo_path = resolve_input_path(str(self.repo_path), config_directory).absolute()
