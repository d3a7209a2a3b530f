"""A server of the external gRPC protocol on loopback, over groups in memory."""

# ruff: noqa: N802 (handlers have the names of the protocol's calls)

import itertools
import os
from collections import Counter, defaultdict
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import grpc

from nodetide.providers.externalgrpc import messages_pb2 as wire
from nodetide.providers.externalgrpc.channel import SERVICE
from nodetide.rpc.objects_pb2 import Metadata, Node, Pod, Quantity
from nodetide.sandbox import manifests
from nodetide.sandbox.control_plane import LOOPBACK

# gRPC's own handlers can crash a child between fork and exec, and tests start many programs.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"

_REQUESTS = {
    "Refresh": wire.Empty,
    "Cleanup": wire.Empty,
    "NodeGroups": wire.Empty,
    "GPULabel": wire.Empty,
    "NodeGroupForNode": wire.GroupForNodeRequest,
    "NodeGroupTargetSize": wire.GroupId,
    "NodeGroupNodes": wire.GroupId,
    "NodeGroupTemplateNodeInfo": wire.GroupId,
    "NodeGroupGetOptions": wire.OptionsRequest,
    "NodeGroupIncreaseSize": wire.Resize,
    "NodeGroupDecreaseTargetSize": wire.Resize,
    "NodeGroupDeleteNodes": wire.Deletion,
    "PricingNodePrice": wire.NodePriceRequest,
    "PricingPodPrice": wire.PodPriceRequest,
}
WRITES = ("NodeGroupIncreaseSize", "NodeGroupDeleteNodes", "NodeGroupDecreaseTargetSize")


@dataclass
class ServedGroup:
    min_size: int = 0
    max_size: int = 10
    target: int = 0
    machines: list = field(default_factory=list)
    makes_machines: bool = True
    template: wire.TemplateReply | None = None
    options: wire.Options | None = None


def template_node(cpu="4", labels=None, taints=(), **more):
    amounts = {"cpu": cpu, "memory": "16Gi", "pods": "110", **more}
    quantities = {name: Quantity(text=text) for name, text in amounts.items()}
    return Node(
        metadata=Metadata(name="template", labels=labels),
        spec=Node.Spec(taints=[Node.Taint(**manifests.taint(text)) for text in taints]),
        status=Node.Status(capacity=quantities, allocatable=quantities),
    ).SerializeToString()


class GrpcServer:
    """Like a real cloud, it applies a repeated write again. A machine's id is `cloud://GROUP-N`."""

    def __init__(self):
        self.groups = {}
        self.calls = Counter()
        self.writes = []
        self.asked_about = []
        self.faults = defaultdict(list)
        """By method: coroutine functions that each get one call's handler and its context."""
        self.instance_id = lambda machine: machine
        self.failures = {}
        """By machine: why it could not be made."""
        self.prices = None
        """By the value of a node's label `type`, and by the resource that a pod requests."""
        self.after_write = lambda: None
        self._serial = itertools.count()

    @asynccontextmanager
    async def serving(self, credentials=None, port=0):
        handlers = {
            name: grpc.unary_unary_rpc_method_handler(
                self._handler(name), request.FromString, lambda reply: reply.SerializeToString()
            )
            for name, request in _REQUESTS.items()
        }
        server, address = grpc.aio.server(), f"{LOOPBACK}:{port}"
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(SERVICE, handlers)])
        self.port = (
            server.add_secure_port(address, credentials) if credentials else server.add_insecure_port(address)
        )
        self.stop = lambda: server.stop(None)
        await server.start()
        try:
            yield self
        finally:
            await self.stop()

    def grow(self, name, count):
        group = self.groups[name]
        group.target += count
        group.machines += [
            f"cloud://{name}-{next(self._serial):03}" for _ in range(count * group.makes_machines)
        ]

    def lose_reply(self, method):
        async def fault(handle, context):
            handle()
            await context.abort(grpc.StatusCode.UNAVAILABLE, "the reply was lost")

        self.faults[method].append(fault)

    def apply_late(self, method):
        """The call fails at once, and applies when the function that this returns is called."""
        held = []

        async def fault(handle, context):
            held.append(handle)
            await context.abort(grpc.StatusCode.DEADLINE_EXCEEDED, "it takes long")

        self.faults[method].append(fault)
        return lambda: held.pop()()

    def fail(self, method, code=grpc.StatusCode.UNKNOWN, text="no", times=1):
        async def fault(handle, context):
            await context.abort(code, text)

        self.faults[method] += [fault] * times

    def _handler(self, name):
        async def handler(request, context):
            def handle():
                reply = getattr(self, f"_{name}", lambda _: wire.Empty())(request)
                if name in WRITES:
                    self.after_write()
                return reply

            self.calls[name] += 1
            reply = await self.faults[name].pop(0)(handle, context) if self.faults[name] else handle()
            return reply if reply is not None else await context.abort(grpc.StatusCode.UNIMPLEMENTED, "")

        return handler

    def _listed(self, name):
        return wire.Group(id=name, min_size=self.groups[name].min_size, max_size=self.groups[name].max_size)

    def _NodeGroups(self, _):
        return wire.Groups(groups=map(self._listed, self.groups))

    def _PricingNodePrice(self, request):
        hours = (request.end.seconds - request.start.seconds) / 3600
        return self.prices and wire.Price(price=self.prices[request.node.labels["type"]] * hours)

    def _PricingPodPrice(self, request):
        (resource,) = Pod.FromString(request.pod).spec.containers[0].resources.requests
        return self.prices and wire.Price(price=self.prices.get(resource, 0))

    def _NodeGroupForNode(self, request):
        self.asked_about.append(request.node)
        names = [name for name, group in self.groups.items() if request.node.provider_id in group.machines]
        return wire.GroupForNode(group=self._listed(names[0]) if names else None)

    def _NodeGroupTargetSize(self, request):
        return wire.TargetSize(size=self.groups[request.id].target)

    def _NodeGroupNodes(self, request):
        return wire.Instances(instances=map(self._instance, self.groups[request.id].machines))

    def _instance(self, machine):
        error = wire.Instance.Error(code="failed", message=self.failures.get(machine))
        status = wire.Instance.Status(state=2, error=error) if machine in self.failures else None
        return wire.Instance(id=self.instance_id(machine), status=status)

    def _NodeGroupTemplateNodeInfo(self, request):
        return self.groups[request.id].template

    def _NodeGroupGetOptions(self, request):
        options = self.groups[request.id].options
        return options and wire.OptionsReply(options=options)

    def _NodeGroupIncreaseSize(self, request):
        self.writes.append((request.id, request.delta))
        self.grow(request.id, request.delta)
        return wire.Empty()

    def _NodeGroupDecreaseTargetSize(self, request):
        self.writes.append((request.id, request.delta))
        self.groups[request.id].target += request.delta
        return wire.Empty()

    def _NodeGroupDeleteNodes(self, request):
        group, going = self.groups[request.id], [each.provider_id for each in request.nodes]
        self.writes.append((request.id, going))
        group.target -= len(going)
        group.machines = [each for each in group.machines if each not in going]
        return wire.Empty()
