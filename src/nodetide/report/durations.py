"""How long the loop's steps take, and how long unneeded nodes stay."""

import math
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import accumulate

from prometheus_client import CollectorRegistry, Histogram, Metric

from nodetide.model.groups import GroupOptions
from nodetide.model.health import NodeClass
from nodetide.model.plan import Plan
from nodetide.model.reasons import KeepReason
from nodetide.model.settings import ScaleDownSettings
from nodetide.report.gauges import PREFIX

_BOUNDS = [0.1 * 18_000 ** (step / 149) for step in range(150)]
_BOUND_TEXTS = [*map(repr, _BOUNDS), "+Inf"]
_QUANTILES = (0.5, 0.9, 0.99)
_WINDOW = 600.0
_MOST_SAMPLES = 1000
_TIMERS = (KeepReason.NOT_UNNEEDED_LONG_ENOUGH, KeepReason.NOT_UNREADY_LONG_ENOUGH)


@dataclass(slots=True)
class _Step:
    buckets: list[int] = field(default_factory=lambda: [0] * len(_BOUND_TEXTS))
    total: float = 0.0
    recent: deque[tuple[float, float]] = field(default_factory=lambda: deque(maxlen=_MOST_SAMPLES))


class StepDurations:
    """Exports each step's duration as a histogram and as a summary.

    prometheus-client's summary has no quantiles, and its text for so many buckets would cost more than an
    idle loop does.
    """

    def __init__(self, registry: CollectorRegistry, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._steps: dict[str, _Step] = {}
        registry.register(self)

    @contextmanager
    def timed(self, function: str) -> Iterator[None]:
        """It may be used on the planner's thread."""
        started = self._clock()
        try:
            yield
        finally:
            self._observe(function, self._clock() - started)

    def _observe(self, function: str, seconds: float) -> None:
        step = self._steps.get(function) or self._steps.setdefault(function, _Step())
        step.buckets[bisect_left(_BOUNDS, seconds)] += 1
        step.total += seconds
        step.recent.append((self._clock(), seconds))

    def histogram_text(self) -> str:
        name = f"{PREFIX}function_duration_seconds"
        lines = [f"# HELP {name} Time taken by each step of the loop.\n# TYPE {name} histogram\n"]
        for function, step in list(self._steps.items()):
            label, counts = f'function="{function}"', list(accumulate(step.buckets))
            lines += [
                f'{name}_bucket{{{label},le="{bound}"}} {count}.0\n'
                for bound, count in zip(_BOUND_TEXTS, counts, strict=True)
            ]
            lines.append(f"{name}_count{{{label}}} {counts[-1]}.0\n{name}_sum{{{label}}} {step.total}\n")
        return "".join(lines)

    def collect(self) -> Iterator[Metric]:
        name = f"{PREFIX}function_duration_quantile_seconds"
        summary = Metric(name, "Time taken by each step of the loop, over the last ten minutes.", "summary")
        since = self._clock() - _WINDOW
        for function, step in list(self._steps.items()):
            recent = sorted(seconds for at, seconds in list(step.recent) if at >= since)
            for quantile in _QUANTILES:
                value = recent[math.ceil(quantile * len(recent)) - 1] if recent else math.nan
                summary.add_sample(name, {"function": function, "quantile": str(quantile)}, value)
            summary.add_sample(f"{name}_sum", {"function": function}, step.total)
            summary.add_sample(f"{name}_count", {"function": function}, sum(step.buckets))
        yield summary


class RemovalLatency:
    """How long a node stays beyond its unneeded time, until it is removed or is needed again."""

    def __init__(self, registry: CollectorRegistry, settings: ScaleDownSettings) -> None:
        self._settings = settings
        self._histogram = Histogram(
            f"{PREFIX}node_removal_latency_seconds",
            "How long nodes stayed beyond their unneeded time.",
            ["deleted", "delay_reason"],
            buckets=[1.5**step for step in range(19)],
            registry=registry,
        )
        self._overdue: dict[str, tuple[float, str]] = {}

    def observe(self, plan: Plan) -> None:
        earlier, self._overdue = self._overdue, {}
        for removal in plan.scale_down.removals:
            name = removal.node.name
            _, reason = earlier.pop(name, (0.0, "none"))
            late = plan.time - removal.unneeded_since - self._unneeded_time(plan, name)
            self._histogram.labels("true", reason).observe(max(late, 0.0))
        for name, kept in plan.scale_down.kept.items():
            if kept.unneeded_since is not None and kept.reason not in _TIMERS:
                self._overdue[name] = kept.unneeded_since + self._unneeded_time(plan, name), kept.reason.value
        for name, (due, reason) in earlier.items():
            if name not in self._overdue and plan.time > due:
                self._histogram.labels("false", reason).observe(plan.time - due)

    def _unneeded_time(self, plan: Plan, node_name: str) -> float:
        health = plan.health.groups.get(plan.health.group_of_node.get(node_name, ""))
        options = health.group.options if health else GroupOptions()
        if plan.health.node_classes.get(node_name) is NodeClass.UNREADY:
            return self._settings.unready_time if options.unready_time is None else options.unready_time
        return self._settings.unneeded_time if options.unneeded_time is None else options.unneeded_time
