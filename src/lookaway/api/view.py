"""The Python API for browsing and labelling runs, and for measuring the judge's agreement with the labels."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from lookaway.api.compare import PathArgument, load_runs
from lookaway.results.agreement import Agreement, measure_agreement
from lookaway.results.labels import normalise_annotator_name
from lookaway.results.runs import check_comparable

if TYPE_CHECKING:
    from lookaway.results.server import Viewer


def view(folder: PathArgument, *, port: int = 0, blind: bool = False) -> Viewer:
    """Start a background server on 127.0.0.1, and return a `Viewer` that has its `url`.

    Args:
        folder: The directory of a run or a comparison.
        port: The port to listen on. The default selects a free port.
        blind: Whether to serve only the labelling page, and no results.

    Raises:
        UsageError: `blind` is set for a comparison.
        LookawayError: The directory cannot be served, or the port is unavailable.
    """
    from lookaway.results.server import Viewer

    return Viewer(Path(folder), port, blind)


def agreement(
    *runs: PathArgument | Iterable[PathArgument], annotators: Iterable[str] = (), group: str | None = None
) -> Agreement:
    """Return the judge's agreement with the labels, the agreement between annotators and the corrected rates.

    Args:
        runs: The run directories whose labels are pooled.
        annotators: If given, only the labels of these annotators are used.
        group: If given, only the cases of this group are used.

    Raises:
        UsageError: An annotator or the group is unknown.
        LookawayError: A run cannot be read, or the runs were scored with different settings.
    """
    named_runs = load_runs(runs)
    check_comparable(named_runs)
    names = [annotators] if isinstance(annotators, str) else annotators
    return measure_agreement(named_runs, [normalise_annotator_name(name) for name in names], group)
