"""The arguments and options that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from lookaway.errors import UsageError

SuiteName = Annotated[str, Argument(metavar="SUITE", help="stevo, harnesseval, prowbench, unseen, or a plug-in.")]
OUT = Option("--out", "--output-dir", help="The run directory to write. It is required.")
Out = Annotated[Path, OUT]
ModelId = Annotated[
    str | None, Option("--model-id", "--result-model-id", help="The model's name. It selects one of several models.")
]
Strict = Annotated[bool, Option("--strict", help="Exit with status 1 if the suite's primary metric is unavailable.")]
Fixture = Annotated[bool, Option("--fixture", "--run-fixture", help="Score a built-in synthetic sample.")]
Json = Annotated[bool, Option("--json", help="Print JSON instead of text.")]
Tasks = Option("--tasks", "--manifest", "--task-root", help="The suite's tasks. Default: its downloaded data set.")
Fps = Annotated[float | None, Option(help="The frame rate of videos that are directories of images.")]
Workers = Annotated[
    int | None, Option(help="The number of worker processes. Default: one per GPU, or one per core up to 8.")
]
Executor = Annotated[Literal["local", "ray"], Option(help="Run the workers on this machine, or as Ray actors.")]
RayAddress = Annotated[
    str | None, Option(metavar="HOST:PORT", help="The Ray cluster to connect to. Default: start a local one.")
]
Device = Annotated[str | None, Option(help="cpu, cuda or cuda:N. Default: cuda for the official profile, else cpu.")]
WeightsRoot = Annotated[
    Path | None, Option(help="A directory that holds the protocols' weights. Default: download them from the hub.")
]
Programs = Annotated[
    list[str] | None,
    Option(
        "--program",
        metavar="NAME=PATH",
        help="The Python interpreter of megasam, vipe or met3r, or a directory of that program's output files.",
    ),
]
Timeout = Annotated[float, Option(help="The maximum duration of one video's measurements, in seconds.")]


@dataclass
class ExecutionOptions:
    """The options that configure the workers. Each field is a keyword of `lookaway.run`."""

    workers: Workers = None
    executor: Executor = "local"
    ray_address: RayAddress = None
    device: Device = None
    memory: Annotated[
        float | None, Option(metavar="GB", help="The usable memory of each GPU, or of the machine. Default: all of it.")
    ] = None
    timeout: Timeout = 3600


@dataclass
class NetworkOptions:
    """The options that select perception networks and external programs."""

    profile: Annotated[
        Literal["portable", "official"],
        Option(help="portable uses substitutes that run on any CPU; official uses the protocol's own networks."),
    ] = "portable"
    weights_root: WeightsRoot = None
    allow_unknown_weights: Annotated[
        bool, Option("--allow-unknown-weights", help="Accept weights that are not the protocol's, and record that.")
    ] = False
    program: Programs = None

    def get_keywords(self) -> dict[str, Any]:
        """Return these options as keywords of `lookaway.run`."""
        keywords = dict(vars(self))
        return {"programs": parse_programs(keywords.pop("program")), **keywords}


def require_out(out: Path | None) -> Path:
    """Return `out`, or raise `UsageError` if neither `--out` nor its environment variable was given."""
    if out is None:
        raise UsageError("missing option --out: pass the run directory to write")
    return out


def parse_assignments(flag: str, values: list[str] | None) -> dict[str, str]:
    """Return the NAME=VALUE `values` of `flag` by name. Raises `UsageError` for a value of another form."""
    for value in values or ():
        if not all(value.partition("=")):
            raise UsageError(f"{flag} must have the form NAME=VALUE, got {value}")
    return dict(value.split("=", 1) for value in values or ())


def parse_programs(values: list[str] | None) -> dict[str, str]:
    """Return the paths in the `values` of `--program`, by lower-case program name."""
    return {name.lower(): path for name, path in parse_assignments("--program", values).items()}


def drop_unset_options(**options: Any) -> dict[str, Any]:
    """Return the `options` that are neither None nor False."""
    return {name: value for name, value in options.items() if value is not None and value is not False}
