"""The metrics of CapacityQuotas and ProvisioningRequests, worked out from the latest Plan when scraped."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import get_args

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily

from nodetide.model.plan import Plan
from nodetide.model.quantity import CPU
from nodetide.model.quotas import UNREAD
from nodetide.model.settings import Settings
from nodetide.report.documents import RequestVerdict
from nodetide.report.requests import request_fates


class CapacityGauges:
    def __init__(self, settings: Settings, latest: Callable[[], Plan | None]) -> None:
        self._settings = settings
        self._latest = latest
        self._registry = CollectorRegistry()
        self._registry.register(self)

    def exposition(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        plan = self._latest()
        if plan and self._settings.limits.quotas:
            yield from _quotas(plan)
        if plan and self._settings.requests.enabled:
            yield _requests(plan)


def _quotas(plan: Plan) -> tuple[GaugeMetricFamily, ...]:
    labels = "quota", "resource"
    limits = GaugeMetricFamily("nodetide_capacity_quota_limit", "What a CapacityQuota allows.", labels=labels)
    used = GaugeMetricFamily(
        "nodetide_capacity_quota_used", "What its nodes add up to, with those on their way.", labels=labels
    )
    for use in plan.quotas:
        for name, limit in use.quota.limits.items() if use.quota != UNREAD else ():
            unit = 1000 if name == CPU else 1
            limits.add_metric((use.quota.name, name), limit / unit)
            used.add_metric((use.quota.name, name), (use.used[name] + use.arriving[name]) / unit)
    return limits, used


def _requests(plan: Plan) -> GaugeMetricFamily:
    gauge = GaugeMetricFamily(
        "nodetide_provisioning_requests", "ProvisioningRequests that have not ended.", labels=("state",)
    )
    counts = Counter(fate.verdict for _, fate in request_fates(plan))
    for verdict in get_args(RequestVerdict):
        gauge.add_metric((verdict,), counts[verdict])
    return gauge
