"""Evicts a node's pods, tier by tier, and waits until they are gone."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence

from nodetide.control.removal.inspection import Inspector, NodePods
from nodetide.control.removal.states import CalledOff
from nodetide.control.settings import DrainTier, RemovalSettings
from nodetide.kube.client import DRY_RUN, ApiClient, Params
from nodetide.kube.errors import ApiError, Conflict, NotFound
from nodetide.kube.pacing import RetryPause, loop_time
from nodetide.kube.resources import PODS
from nodetide.model.plan import Removal
from nodetide.model.pod import Pod
from nodetide.report.actions import ScaleDownReporter

_SHUTDOWN_ALLOWANCE = 30.0
_UNCHANGED_FOR = 1.0
_BUDGET_RETURNS_WITHIN = 130.0  # The disruption controller waits two minutes for an evicted pod to go.


def by_tier(pods: Sequence[Pod], tiers: Sequence[DrainTier]) -> list[tuple[int, list[Pod]]]:
    """Pair each tier's longest grace with its pods. A pod joins the highest tier not above its priority."""
    members: list[list[Pod]] = [[] for _ in tiers]
    for pod in pods:
        members[
            max((n for n, tier in enumerate(tiers) if tier.priority <= pod.shape.priority), default=0)
        ].append(pod)
    return [(tier.grace_seconds, found) for tier, found in zip(tiers, members, strict=True) if found]


def grace_for(pod: Pod, longest: int) -> int:
    return min(pod.policy.grace_seconds, longest) if longest else pod.policy.grace_seconds


class Drain:
    """Each round starts from a live inspection of the node, and evicts only the pod versions that it judged.

    The API server draws on a pod's budget before it checks the version, and a refusal returns nothing for
    two minutes. So a dry run first shows whether a pod with a budget is changing. One that is changing is
    judged again, and then evicted by its UID alone.
    """

    def __init__(
        self,
        removal: Removal,
        client: ApiClient,
        inspector: Inspector,
        reporter: ScaleDownReporter,
        settings: RemovalSettings,
        revalidate: Callable[[], None],
    ) -> None:
        """`revalidate` raises CalledOff if the latest decision no longer supports the removal."""
        self.evicted: set[str] = set()
        self.tried = False
        self._changing: set[str] = set()
        self._budget_back_at = 0.0
        self._removal = removal
        self._client = client
        self._inspector = inspector
        self._reporter = reporter
        self._settings = settings
        self._revalidate = revalidate

    def daemons_to_evict(self, occupants: NodePods) -> list[Pod]:
        settings = self._settings
        by_default = (
            settings.evict_daemons_when_draining if self._removal.pods else settings.evict_daemons_when_empty
        )
        return [
            pod
            for pod in occupants.daemons
            if (by_default if pod.policy.evict_daemon is None else pod.policy.evict_daemon)
        ]

    async def run(self, occupants: NodePods) -> None:
        settings, daemons = self._settings, self.daemons_to_evict(occupants)
        tiers = settings.tiers or (DrainTier(0, settings.max_grace_seconds),)
        awaited = daemons if settings.tiers and self._removal.pods else []
        for longest, pods in by_tier(occupants.pods + awaited, tiers):
            occupants = await self._clear({pod.uid for pod in pods}, longest, occupants)
        # Last, since the other pods may need their network and storage daemons in order to shut down.
        for longest, pods in by_tier([] if awaited else daemons, tiers):
            self._revalidate()
            await asyncio.gather(*(self._evict(pod, longest, None) for pod in pods))

    async def _clear(self, uids: set[str], longest: int, occupants: NodePods) -> NodePods:
        if uids & occupants.budgeted:
            await asyncio.sleep(_UNCHANGED_FOR)  # This gives a pod that changes often the time to show it.
        pause = RetryPause(first=0.1, longest=4.0)
        give_up_at = loop_time() + self._settings.max_eviction_time
        gone_by: float | None = None
        while left := [pod for pod in occupants.pods + occupants.daemons if pod.uid in uids]:
            if staying := [pod for pod in left if pod.gone_by is None and pod.uid not in self.evicted]:
                self._revalidate()
                errors = await asyncio.gather(
                    *(self._evict_as_judged(pod, longest, occupants) for pod in staying)
                )
                give_up_at = max(give_up_at, self._budget_back_at)
                refused = [(pod, error) for pod, error in zip(staying, errors, strict=True) if error]
                if refused and loop_time() >= give_up_at:
                    raise self._give_up(refused)
            elif gone_by is None:
                gone_by = loop_time() + max(grace_for(pod, longest) for pod in left) + _SHUTDOWN_ALLOWANCE
            elif loop_time() >= gone_by:
                raise CalledOff(f"pod {left[0].key} has not gone after its grace period")
            occupants = await self._inspect_again(pause, max(give_up_at, gone_by or 0))
        return occupants

    async def _inspect_again(self, pause: RetryPause, give_up_at: float) -> NodePods:
        while True:
            await asyncio.sleep(pause.take())
            try:
                return await self._inspector.inspect(self._removal, draining=True)
            except ApiError:
                if loop_time() >= give_up_at:
                    raise

    async def _evict_as_judged(self, pod: Pod, longest: int, occupants: NodePods) -> ApiError | None:
        """Returns the refusal, if there is one. A pod that has changed is left for the next round."""
        version = occupants.versions[pod.uid]
        if pod.uid not in occupants.budgeted:
            return await self._evict(pod, longest, version)
        if pod.uid in self._changing:
            return await self._evict(pod, longest, None)
        if isinstance(await self._send(pod, longest, version, DRY_RUN), Conflict):
            self._changing.add(pod.uid)
            return None
        error = await self._evict(pod, longest, version)
        if isinstance(error, Conflict):
            self._changing.add(pod.uid)
            self._budget_back_at = loop_time() + _BUDGET_RETURNS_WITHIN
        return error

    async def _evict(self, pod: Pod, longest: int, version: str | None) -> ApiError | None:
        """Returns the refusal, if there is one."""
        self.tried = True
        self._reporter.pod_evicting(pod)
        if error := await self._send(pod, longest, version, {}):
            return error
        self.evicted.add(pod.uid)
        self._reporter.pod_evicted(pod)
        return None

    async def _send(self, pod: Pod, longest: int, version: str | None, params: Params) -> ApiError | None:
        preconditions = {"uid": pod.uid} | ({"resourceVersion": version} if version else {})
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name, "namespace": pod.namespace},
            "deleteOptions": {"gracePeriodSeconds": grace_for(pod, longest), "preconditions": preconditions},
        }
        path = PODS.path(pod.namespace, pod.name, "eviction")
        try:
            with contextlib.suppress(NotFound):
                await self._client.request("POST", path, params=params, body=eviction, attempts=1)
        except ApiError as error:
            return error
        return None

    def _give_up(self, refused: list[tuple[Pod, ApiError]]) -> CalledOff:
        for pod, _ in refused:
            self._reporter.eviction_failed(pod)
        pod, error = refused[0]
        return CalledOff(f"pod {pod.key} could not be evicted within --max-pod-eviction-time: {error}")
