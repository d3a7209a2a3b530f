"""The gRPC server and moto behind one face, so that a scenario or a fault is written once for both."""

import asyncio
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

import grpc
import pytest

from nodetide.model.node import INSTANCE_TYPE, REGION, ZONE
from nodetide.providers.aws.tags import PREFIX
from nodetide.providers.externalgrpc import messages_pb2 as wire
from nodetide.sandbox import manifests
from tests.support import aws_server, grpc_server


class GrpcCloud:
    reads = ("Refresh", "NodeGroups", "NodeGroupTargetSize", "NodeGroupNodes")
    writes = grpc_server.WRITES[:2]
    tells_of_failed_machines = True

    def __init__(self, server, config, on_change):
        """`on_change` gets each group's target and machines after a write."""
        self.server, self._on_change = server, on_change
        self.flags = "--cloud-provider=externalgrpc", f"--cloud-config={config}"
        server.after_write = self._report

    @classmethod
    @asynccontextmanager
    async def serving(cls, on_change):
        async with grpc_server.GrpcServer().serving() as server:
            with tempfile.TemporaryDirectory() as folder:
                (config := Path(folder, "grpc.yaml")).write_text(f"address: 127.0.0.1:{server.port}")
                yield cls(server, config, on_change)

    async def add_group(self, name, size, min_size, max_size, declared):
        node = grpc_server.template_node(labels=declared.labels, taints=declared.taints, **declared.capacity)
        self.server.groups[name] = grpc_server.ServedGroup(
            min_size, max_size, template=wire.TemplateReply(node=node)
        )
        await self.grow(name, size)

    async def grow(self, name, target):
        self.server.grow(name, target - self.server.groups[name].target)
        self._report()

    def fail_machine(self, machine, cause):
        self.server.failures[machine] = cause

    def node_labels(self, declared):
        return declared

    def adapted(self, fault):
        """`fault` gets two coroutine functions. One applies the call, and the other fails it."""

        async def adapter(handle, context):
            async def apply():
                return handle()

            async def fail(*, throttled=False):
                await context.abort(
                    grpc.StatusCode.UNKNOWN if throttled else grpc.StatusCode.UNAVAILABLE, "no"
                )

            return await fault(apply, fail)

        return adapter

    def _report(self):
        self._on_change({name: (each.target, each.machines) for name, each in self.server.groups.items()})


class AwsCloud:
    """It has the members of GrpcCloud."""

    reads = ("DescribeAutoScalingGroups",)
    writes = aws_server.WRITES
    tells_of_failed_machines = False
    flags = "--cloud-provider=aws", aws_server.DISCOVERY

    def __init__(self, server, on_change):
        self.server, self._on_change = server, on_change
        server.after_write = self._report

    @classmethod
    @asynccontextmanager
    async def serving(cls, on_change):
        with pytest.MonkeyPatch.context() as monkeypatch:
            async with aws_server.serving_aws(monkeypatch) as server:
                yield cls(server, on_change)

    async def add_group(self, name, size, min_size, max_size, declared):
        tags = {f"resources/{key}": amount for key, amount in declared.capacity.items()}
        tags |= {f"label/{key}": value for key, value in declared.labels.items()}
        for each in map(manifests.taint, declared.taints):
            tags[f"taint/{each['key']}"] = f"{each.get('value', '')}:{each['effect']}"
        tags = {PREFIX + key: value for key, value in tags.items()} | {aws_server.ENABLED: "true"}
        async with self.server.turn:
            await asyncio.to_thread(self.server.add_group, name, size, min_size, max_size, tags=tags)
            await self._report(AutoScalingGroupNames=[name])

    async def grow(self, name, target):
        async with self.server.turn:
            await asyncio.to_thread(
                self.server.asg.set_desired_capacity, AutoScalingGroupName=name, DesiredCapacity=target
            )
            await self._report()

    def fail_machine(self, machine, cause):
        """moto launches every instance, so this one merely gets no node."""

    def node_labels(self, declared):
        """The cloud controller and the EBS driver add these."""
        zones = dict.fromkeys((ZONE, "topology.ebs.csi.aws.com/zone"), aws_server.ZONE)
        return {REGION: aws_server.REGION, INSTANCE_TYPE: "m5.xlarge", **zones, **declared}

    def adapted(self, fault):
        async def fail(*, throttled=False):
            return aws_server.error("Throttling") if throttled else aws_server.error("InternalFailure", 500)

        return lambda forward: fault(forward, fail)

    async def _report(self, **which):
        found = await asyncio.to_thread(self.server.asg.describe_auto_scaling_groups, **which)
        self._on_change(
            {
                each["AutoScalingGroupName"]: (each["DesiredCapacity"], aws_server.machines_of(each))
                for each in found["AutoScalingGroups"]
            }
        )


CLOUDS = {"externalgrpc": GrpcCloud, "aws": AwsCloud}
