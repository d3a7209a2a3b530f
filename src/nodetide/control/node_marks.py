"""Putting our taints and cordon on a Node, and taking back exactly those."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

from nodetide.kube.client import ApiClient, Json
from nodetide.kube.decode.nodes import OWN_CORDON
from nodetide.kube.errors import ApiError, Conflict, NotFound
from nodetide.kube.pacing import RetryPause
from nodetide.kube.resources import NODES
from nodetide.model.node import Node
from nodetide.model.taints import HARD_TAINT, NO_SCHEDULE, PREFER_NO_SCHEDULE, SOFT_TAINT

_ATTEMPTS = 8


class NodeMarks:
    """Every method is idempotent, and raises NotFound if the Node is gone or is another of that name."""

    def __init__(self, client: ApiClient) -> None:
        self._client = client

    async def read(self, node: Node) -> Json:
        found = await self._client.get(NODES.path(name=node.name))
        if found["metadata"]["uid"] != node.uid:
            raise NotFound(f"node {node.name} has been replaced", 404)
        return found

    async def condemn(self, node: Node, *, cordon: bool) -> None:
        def edit(found: Json) -> bool:
            cordons = cordon and not found["spec"].get("unschedulable")
            if cordons:
                found["spec"]["unschedulable"] = True
                found["metadata"].setdefault("annotations", {})[OWN_CORDON] = "true"
            return _add_taint(found, HARD_TAINT, NO_SCHEDULE, time.time()) or cordons

        await self._edit(node, edit)

    async def pardon(self, node: Node) -> bool:
        def edit(found: Json) -> bool:
            uncordons = found["metadata"].get("annotations", {}).pop(OWN_CORDON, None) is not None
            if uncordons:
                found["spec"].pop("unschedulable", None)
            return _drop_taints(found, HARD_TAINT, SOFT_TAINT) or uncordons

        return await self._edit(node, edit)

    async def discourage(self, node: Node, since: float) -> None:
        await self._edit(node, lambda found: _add_taint(found, SOFT_TAINT, PREFER_NO_SCHEDULE, since))

    async def welcome(self, node: Node) -> None:
        await self._edit(node, lambda found: _drop_taints(found, SOFT_TAINT))

    async def _edit(self, node: Node, edit: Callable[[Json], bool]) -> bool:
        """A whole-object update, since the Cluster Autoscaler's role may not patch nodes."""
        pause, attempts = RetryPause(first=0.05, longest=1.0), _ATTEMPTS
        while True:
            found = await self.read(node)
            found.setdefault("spec", {})
            if not edit(found):
                return False
            try:
                await self._client.update(NODES.path(name=node.name), found)
            except ApiError as error:
                attempts -= 1
                if not attempts or not (isinstance(error, Conflict) or error.may_have_applied):
                    raise
                await asyncio.sleep(pause.take())
            else:
                return True


def _taints(node: Json) -> list[dict[str, Any]]:
    return node["spec"].get("taints") or []


def _add_taint(node: Json, key: str, effect: str, since: float) -> bool:
    if any(taint["key"] == key for taint in _taints(node)):
        return False
    node["spec"]["taints"] = [*_taints(node), {"key": key, "value": str(int(since)), "effect": effect}]
    return True


def _drop_taints(node: Json, *keys: str) -> bool:
    before = _taints(node)
    node["spec"]["taints"] = [taint for taint in before if taint["key"] not in keys]
    return len(_taints(node)) < len(before)
