"""A Cloud behind an external gRPC server."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from nodetide.kube.pacing import loop_time
from nodetide.model.groups import GroupOptions
from nodetide.model.node import Node
from nodetide.providers.externalgrpc import decoding
from nodetide.providers.externalgrpc import messages_pb2 as wire
from nodetide.providers.externalgrpc.channel import Channel, Unimplemented
from nodetide.providers.externalgrpc.pricing import Pricing
from nodetide.providers.polled.cloud import (
    Group,
    Inventory,
    Machine,
    MachineState,
    Problem,
    Template,
    Unreadable,
)
from nodetide.providers.protocol import ProviderError

_DETAILS_LAST = 300.0
_UNMANAGED_LASTS = 600.0
_YOUNG_UNMANAGED_LASTS = 10.0
"""A server may hear of a new node a little later than Nodetide does, so the first answer is checked soon."""
_SHORTEST_DOUBT = 60.0
_FAKE_NODE = "k8s.io/cluster-autoscaler/fake-node-reason"


@dataclass(frozen=True, slots=True)
class _Details:
    """These rarely change, and are asked for again only after `until`."""

    template: Template | str
    options: GroupOptions
    price: float | Problem | None
    until: float


@dataclass(frozen=True, slots=True)
class _Answer:
    group_id: str
    until: float
    lasts: float


class GrpcCloud:
    poll_interval = 10.0
    reads_annotations = True

    def __init__(self, channel: Channel, defaults: wire.Options, timeout: float) -> None:
        self.applies_within = max(_SHORTEST_DOUBT, 3 * timeout)
        self._channel = channel
        self._pricing = Pricing(channel)
        self._defaults = defaults
        self._details: dict[str, _Details] = {}
        self._answers: dict[tuple[str, str], _Answer] = {}
        """The key is a node's UID and its provider ID, which a new node may get late."""
        self._gpu_label: str | None = None

    async def read_all(self, nodes: Mapping[str, Node]) -> Inventory:
        listed = await self._groups()
        self._details = {key: each for key, each in self._details.items() if key in listed}
        await self._ask_about(nodes)
        if self._gpu_label is None:
            with suppress(ProviderError):
                self._gpu_label = (await self._channel.call("GPULabel", wire.Empty(), wire.GpuLabel)).label
        members = self._members(nodes)

        async def read(group: wire.Group) -> Group | Unreadable:
            try:
                return await self._group(group, members.get(group.id, ()))
            except ProviderError as error:
                return Unreadable(group.id, Problem(f"it cannot be read: {error}", "see the server's log"))

        groups = tuple(await asyncio.gather(*map(read, listed.values())))
        has_prices = any(isinstance(each.price, float) for each in self._details.values())
        return Inventory(
            groups, self._gpu_label or "", rates=await self._pricing.rates() if has_prices else {}
        )

    async def read(self, group_id: str, nodes: Mapping[str, Node]) -> Group | None:
        listed = (await self._groups()).get(group_id)
        return None if listed is None else await self._group(listed, self._members(nodes).get(group_id, ()))

    async def increase(self, group: Group, target: int) -> None:
        request = wire.Resize(delta=target - group.target, id=group.id)
        await self._channel.call("NodeGroupIncreaseSize", request, wire.Empty)

    async def decrease(self, group: Group, target: int) -> None:
        request = wire.Resize(delta=target - group.target, id=group.id)
        await self._channel.call("NodeGroupDecreaseTargetSize", request, wire.Empty)

    async def delete(self, group: Group, machines: Sequence[tuple[Machine, Node | None]]) -> None:
        nodes = [_reference(node) if node else _stand_in(machine) for machine, node in machines]
        await self._channel.call("NodeGroupDeleteNodes", wire.Deletion(nodes=nodes, id=group.id), wire.Empty)

    async def _groups(self) -> dict[str, wire.Group]:
        await self._channel.renew()
        await self._channel.call("Refresh", wire.Empty(), wire.Empty)  # Some servers reload only here.
        listed = await self._channel.call("NodeGroups", wire.Empty(), wire.Groups)
        return {each.id: each for each in listed.groups if each.id}

    async def _group(self, listed: wire.Group, members: Sequence[str]) -> Group:
        request = wire.GroupId(id=listed.id)
        target = (await self._channel.call("NodeGroupTargetSize", request, wire.TargetSize)).size
        if min(target, listed.min_size) < 0 or listed.min_size > listed.max_size:
            raise ProviderError(
                f"its target is {target}, and its bounds {listed.min_size} to {listed.max_size}"
            )
        instances = (await self._channel.call("NodeGroupNodes", request, wire.Instances)).instances
        details = await self._details_of(listed.id)
        template = details.template
        return Group(
            listed.id,
            listed.min_size,
            listed.max_size,
            target,
            tuple(
                sorted(
                    {each.id: decoding.machine(each) for each in instances}.values(), key=lambda each: each.id
                )
            ),
            tuple(members),
            None if isinstance(template, str) else template,
            template if isinstance(template, str) else "",
            details.options,
            problems=(details.price,) if isinstance(details.price, Problem) else (),
            quoted_price=details.price if isinstance(details.price, float) else None,
        )

    async def _details_of(self, group_id: str) -> _Details:
        known = self._details.get(group_id)
        if known and loop_time() < known.until:
            return known
        call, lasts, options = self._channel.call, _DETAILS_LAST, wire.Options()
        with suppress(Unimplemented):  # Any other failure may hide a longer wait before scale-down.
            request = wire.OptionsRequest(id=group_id, defaults=self._defaults)
            options = (await call("NodeGroupGetOptions", request, wire.OptionsReply)).options
        try:
            reply = await call("NodeGroupTemplateNodeInfo", wire.GroupId(id=group_id), wire.TemplateReply)
            template = decoding.template(reply)
        except Unimplemented as error:
            template = str(error)
        except ProviderError as error:
            template, lasts = known.template if known else str(error), 0.0
        price = await self._pricing.of_node(group_id, template) if isinstance(template, Template) else None
        found = _Details(template, decoding.group_options(options), price, loop_time() + lasts)
        self._details[group_id] = found
        return found

    async def _ask_about(self, nodes: Mapping[str, Node]) -> None:
        """A node in a group is asked about once. One in none is asked about again, after growing pauses."""
        known = {key: self._answers[key] for key in map(_key, nodes.values()) if key in self._answers}
        self._answers = known

        async def ask(node: Node) -> None:
            earlier = known.get(_key(node))
            lasts = min(4 * earlier.lasts, _UNMANAGED_LASTS) if earlier else _YOUNG_UNMANAGED_LASTS
            request, group_id = wire.GroupForNodeRequest(node=_reference(node)), ""
            with suppress(ProviderError):
                group_id = (await self._channel.call("NodeGroupForNode", request, wire.GroupForNode)).group.id
            known[_key(node)] = _Answer(group_id, float("inf") if group_id else loop_time() + lasts, lasts)

        now = loop_time()
        due = (node for node in nodes.values() if _key(node) not in known or known[_key(node)].until <= now)
        await asyncio.gather(*map(ask, due))

    def _members(self, nodes: Mapping[str, Node]) -> dict[str, list[str]]:
        members: dict[str, list[str]] = {}
        for name, node in sorted(nodes.items()):
            if answer := self._answers.get(_key(node)):
                members.setdefault(answer.group_id, []).append(name)
        return members


def _key(node: Node) -> tuple[str, str]:
    return node.uid, node.provider_id


def _reference(node: Node) -> wire.NodeRef:
    return wire.NodeRef(
        provider_id=node.provider_id, name=node.name, labels=node.labels, annotations=node.annotations
    )


def _stand_in(machine: Machine) -> wire.NodeRef:
    reason = "create-error" if machine.state is MachineState.FAILED else "unregistered"
    return wire.NodeRef(provider_id=machine.id, name=machine.id, annotations={_FAKE_NODE: reason})
