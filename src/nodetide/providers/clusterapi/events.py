"""Warning Events on groups, in the management cluster."""

import asyncio
from collections.abc import Iterable
from datetime import UTC, datetime

import structlog

from nodetide.kube.client import ApiClient, Json
from nodetide.kube.errors import ApiError
from nodetide.kube.resources import EVENTS
from nodetide.model.groups import GroupProblem, ObjectRef

log = structlog.get_logger()

REASON = "NodeGroupMisconfigured"
_TIME_LIMIT = 3.0
_LONGEST_MESSAGE = 1024


class WarningEvents:
    """One Event for each problem, for as long as it lasts. Upstream's RBAC does not permit them."""

    def __init__(self, client: ApiClient) -> None:
        self._client = client
        self._told: set[GroupProblem] = set()

    async def tell(self, problems: Iterable[GroupProblem]) -> None:
        current = list(problems)
        self._told &= set(current)
        try:
            async with asyncio.timeout(_TIME_LIMIT):
                for problem in current:
                    if problem.source and problem not in self._told:
                        await self._send(problem, problem.source)
        except Exception as error:  # Whatever stopped it, lost leadership included, the next call goes on.
            log.debug("warning Events are put off", error=str(error))

    async def _send(self, problem: GroupProblem, source: ObjectRef) -> None:
        try:
            await self._client.create(EVENTS.path(source.namespace), _event(source, problem.message))
        except ApiError as error:
            if error.may_have_applied:
                raise
            log.debug("a warning Event was refused", group=problem.group_id, error=str(error))
        self._told.add(problem)


def _event(source: ObjectRef, message: str) -> Json:
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    return {
        "metadata": {"generateName": f"{source.name[:50].rstrip('.-')}-"},
        "involvedObject": {
            "apiVersion": source.api_version,
            "kind": source.kind,
            "namespace": source.namespace,
            "name": source.name,
            "uid": source.uid,
        },
        "type": "Warning",
        "reason": REASON,
        "message": message[:_LONGEST_MESSAGE],
        "source": {"component": "cluster-autoscaler"},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
