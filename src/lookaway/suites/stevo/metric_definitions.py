"""The six published metrics, and the rules that derive two of them from the verdicts."""

from typing import NamedTuple

from lookaway.runner import MetricSpec
from lookaway.suites.stevo.questions import CONTROL_VERDICTS, PASSING_VALUES

PRIMARY_METRIC_ID = "task_success"
DERIVED_VALUE_RULES = {
    name: {verdict: PASSING_VALUES[verdict] for verdict in verdicts}
    for name, verdicts in (
        ("task_success", ("state_evol", "physical_inaccuracy")),
        ("control_success", CONTROL_VERDICTS),
    )
}
"""For each derived value, the values of the verdicts that make it true."""


class PublishedMetric(NamedTuple):
    """The fraction of tasks in which the verdict or derived value `value_name` is true, as `condition` describes."""

    value_name: str
    name: str
    group: str
    condition: str

    @property
    def required_verdicts(self) -> list[str]:
        """The verdicts without which a task has no value of this metric."""
        return sorted(DERIVED_VALUE_RULES.get(self.value_name, [self.value_name]))


METRICS = {
    "state_evol_success": PublishedMetric(
        "state_evol", "State Progress", "state_evolution", "the process advanced while hidden"
    ),
    "physical_inaccuracy": PublishedMetric(
        "physical_inaccuracy", "Physical Inaccuracy", "physics", "something seen is plainly impossible"
    ),
    "task_success": PublishedMetric(
        "task_success", "Task Success", "aggregate", "the process advanced, and nothing is impossible"
    ),
    "occlusion_done": PublishedMetric(
        "occlusion_done", "Observation Control", "control", "the subject was hidden as asked"
    ),
    "trigger_applied": PublishedMetric("trigger_applied", "Action Control", "control", "the trigger was applied"),
    "control_success": PublishedMetric("control_success", "Control Success", "control", "both controls succeeded"),
}


def build_rate_spec(metric_id: str, condition: str = "") -> MetricSpec:
    """Return the definition of the metric `metric_id`: the fraction of tasks in which `condition` holds."""
    method = f"share of tasks in which {condition}"
    return MetricSpec(id=metric_id, method=method, is_rate=True, higher_is_better=PASSING_VALUES.get(metric_id, True))
