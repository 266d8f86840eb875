"""The video-fidelity probe, which checks that a clip's frames reach a judge completely and in order."""

from lookaway.judges.probe.checks import CHECKS, estimate_max_calls, list_preflight_checks, run_probe
from lookaway.judges.probe.patterns import RequestShape
from lookaway.judges.probe.result import ORDER_CHECKS, ProbeCheck, ProbeResult
from lookaway.judges.probe.session import MAX_PROBE_REPLY_TOKENS
from lookaway.judges.probe.structured_request import send_structured_request

__all__ = [
    "CHECKS",
    "MAX_PROBE_REPLY_TOKENS",
    "ORDER_CHECKS",
    "ProbeCheck",
    "ProbeResult",
    "RequestShape",
    "estimate_max_calls",
    "list_preflight_checks",
    "run_probe",
    "send_structured_request",
]
