"""The networks and external programs of a run, which are located, downloaded and verified before any scoring."""

import os
import shutil
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, overload

from lookaway.errors import LookawayError, UsageError
from lookaway.files import hash_json
from lookaway.perception.external_programs import ExternalProgram, read_program_version
from lookaway.perception.model_registry import PROGRAMS, ExternalProgramSpec, NetworkSpec
from lookaway.plugins import build_unknown_name_error
from lookaway.runner.weight_files import (
    find_hash_mismatch,
    format_download_command,
    hash_weight_file,
    list_weight_files,
    locate_network,
)
from lookaway.weights import SETTINGS_PATTERNS, Weights, combine_hashes, fetch_weights
from lookaway.workers.devices import GB

_HASHING_THREAD_COUNT = 8


@dataclass
class ModelResources:
    """Provides a suite with networks and external programs.

    A suite requests them with `fetch_resources`, and then reads each by indexing with its specification. The
    runner copies `provenance` and `blockers` into the scorecard.
    """

    device: str = "cpu"
    weights_root: Path | None = None
    allow_unknown_weights: bool = False
    programs: Mapping[str, str | os.PathLike[str]] = field(default_factory=dict)
    """Each external program's Python interpreter, or a directory of its output files, by program name."""
    timeout: float = 1800
    """The timeout of one call to an external program, in seconds."""
    show_notice: Callable[[str], None] = lambda _: None
    """Shows a message to the user."""
    provenance: dict[str, Any] = field(default_factory=dict, init=False)
    blockers: list[str] = field(default_factory=list, init=False)
    _resources: dict[NetworkSpec | ExternalProgramSpec, Weights] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        if unknown_names := sorted(self.programs.keys() - PROGRAMS.keys()):
            raise build_unknown_name_error("program", unknown_names[0], PROGRAMS)
        if self.weights_root and not self.weights_root.is_dir():
            raise UsageError(f"--weights-root must be an existing directory, got {self.weights_root}")

    @overload
    def __getitem__(self, spec: NetworkSpec) -> Weights: ...
    @overload
    def __getitem__(self, spec: ExternalProgramSpec) -> ExternalProgram: ...
    def __getitem__(self, spec: NetworkSpec | ExternalProgramSpec) -> Weights:
        return self._resources[spec]

    def get_output_directory(self, program: ExternalProgramSpec) -> Path | None:
        """Return the directory of output files that the user passed instead of `program`, or None."""
        argument = self.programs.get(program.name)
        return directory if argument and (directory := Path(argument).expanduser()).is_dir() else None

    def fetch_model(self, source: str, model_type: str | None = None) -> Weights:
        """Return the weights of a model that is not in the catalogue, and record them in `provenance`.

        `source`, `model_type` and the errors are those of `fetch_weights`.
        """
        return self._record_weights(fetch_weights(source, model_type, self._device_type))

    def fetch_resources(self, *specs: NetworkSpec | ExternalProgramSpec) -> None:
        """Locate, download and verify the networks and external programs in `specs`.

        Raises:
            LookawayError: Something is missing or invalid. The message lists every problem with its solution.
        """
        pending_specs = [spec for spec in dict.fromkeys(specs) if spec not in self._resources]
        programs = [
            spec
            for spec in pending_specs
            if isinstance(spec, ExternalProgramSpec) and not self.get_output_directory(spec)
        ]
        networks = [spec for spec in pending_specs if isinstance(spec, NetworkSpec)]
        networks += [program.network for program in programs if program.network]
        error_messages: list[str] = []

        def map_collecting_errors[Item, Result](
            function: Callable[[Item], Result], items: Iterable[Item]
        ) -> dict[Item, Result]:
            results = {}
            for item in items:
                try:
                    results[item] = function(item)
                except LookawayError as error:
                    error_messages.append(str(error))
            return results

        extras = dict.fromkeys(network.extra for network in networks)
        map_collecting_errors(lambda extra: extra.check_installed("--profile official"), extras)
        versions = map_collecting_errors(self.get_program_version, programs)
        if self.weights_root or not error_messages:  # A missing program is reported before any large download.
            paths = map_collecting_errors(
                lambda network: locate_network(network, self.weights_root, self.show_notice), networks
            )
        if not error_messages:
            self._resources.update(
                map_collecting_errors(lambda network: self._verify_weights(network, paths[network]), networks).items()
            )
        if error_messages:
            heading = "nothing was scored, because these requirements are missing or invalid:"
            raise LookawayError("\n- ".join([heading, *error_messages]))
        for spec in pending_specs:
            if isinstance(spec, ExternalProgramSpec):
                self._add_program(spec, versions.get(spec))

    def get_program_version(self, program: ExternalProgramSpec) -> str:
        """Start `program` with the interpreter that the user passed, and return its version.

        Raises:
            LookawayError: No interpreter was passed, or it cannot import the program.
        """
        option = f"--program {program.name}"
        if not (interpreter := self.programs.get(program.name)):
            raise LookawayError(
                f"{program.name}: {program.install_hint}, and pass that environment's interpreter as "
                f"`{option}=PYTHON`; "
                f"or pass a directory of the program's output files as `{option}=DIRECTORY`"
            )
        try:
            return read_program_version(program.name, _find_interpreter(interpreter))
        except LookawayError as error:
            raise LookawayError(f"{option}={interpreter}: {error}. To install it, {program.install_hint}") from None

    @property
    def _device_type(self) -> str:
        """The device without its index, because each worker sees only one GPU."""
        return self.device.partition(":")[0]

    def _verify_weights(self, network: NetworkSpec, path: Path) -> Weights:
        weight_files = list_weight_files(network, path)
        with ThreadPoolExecutor(_HASHING_THREAD_COUNT) as executor:
            hashes = list(executor.map(hash_weight_file, weight_files))
        if mismatch := find_hash_mismatch(network, hashes, is_from_hub=not self.weights_root):
            if not self.allow_unknown_weights:
                raise LookawayError(
                    f"{network.name}: {path} {mismatch}. Run `{format_download_command(network, self.weights_root)}`, "
                    "or pass --allow-unknown-weights, which gives scores that are not comparable"
                )
            self.blockers.append(f"the weights given as {network.name} are not known to be the protocol's")
        size_bytes = sum(file.stat().st_size for file in weight_files)
        settings_hashes = {
            file.name: hash_weight_file(file) for pattern in SETTINGS_PATTERNS for file in path.glob(pattern)
        }
        settings_hash = hash_json(settings_hashes) if settings_hashes else ""
        return self._record_weights(
            Weights(network.name, path, combine_hashes(hashes), self._device_type, size_bytes, settings=settings_hash)
        )

    def _record_weights(self, weights: Weights) -> Weights:
        self.provenance.setdefault("weights", {})[weights.name] = weights.sha256
        self.provenance["device"] = weights.device
        return weights

    def _add_program(self, program: ExternalProgramSpec, version: str | None) -> None:
        """Record `program`. `version` is None if its output files were passed instead of an interpreter."""
        self.provenance.setdefault("programs", {})[program.name] = version or "output files"
        if version is None:
            self.blockers.append(f"{program.name}'s results were read from files, not checked to be of these videos")
            return
        if program.version not in (None, version):
            self.blockers.append(f"{program.name} is version {version}; the protocol has {program.version}")
        weights = self[program.network] if program.network else None
        self._resources[program] = ExternalProgram(
            program.name,
            weights.path if weights else Path(),
            hash_json([program.name, version, weights and weights.sha256]),
            self._device_type,
            program.memory_gigabytes * GB,
            _find_interpreter(self.programs[program.name]),
            self.timeout,
        )


def _find_interpreter(command: str | os.PathLike[str]) -> str:
    """Return the absolute path of `command`. Links are not resolved, because that would leave a virtual environment."""
    path = Path(command).expanduser()
    return str(Path(shutil.which(path) or path).absolute())
