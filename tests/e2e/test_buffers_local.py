"""Buffers under --dry-run, beside a controller that writes."""

import asyncio

from nodetide.capacity.buffers.service import Buffers
from nodetide.kube.access import FixedCredentials
from nodetide.kube.client import ApiClient
from nodetide.model.settings import BufferSettings
from nodetide.sandbox import manifests
from nodetide.sandbox.cluster_api import install_definitions
from tests.support.buffers import BufferProbe, buffer, buffer_definition, fixed, pod_template
from tests.support.waiting import eventually


async def test_what_another_controller_writes_is_hidden_while_the_buffer_is_ours(control_plane, api):
    await install_definitions(api, [buffer_definition()])
    await manifests.create(
        api, *fixed("room", 2, cpu="1"), buffer("broken", podTemplateRef={"name": "x"}, replicas=1)
    )
    probe, managed = BufferProbe(api), "capacitybuffer-room-pod-template"
    async with ApiClient(FixedCredentials(control_plane.access()), read_only=True) as client:
        service = Buffers(
            client, BufferSettings(controller=True, injection=True, local=True), {}, lambda: None
        )

        def room():
            return [(each.count, each.sample.shape.requests["cpu"]) for each in service.demands()]

        async with asyncio.TaskGroup() as tasks:
            running = tasks.create_task(service.watch()), tasks.create_task(service.lead())
            await eventually(room, equals=[(2, 1000)])
            await eventually(lambda: any('"x" was not found' in each.trouble for each in service.states()))
            assert await probe.status("room") == {}

            await manifests.create(api, pod_template(managed, cpu="3"))
            ready = {"type": "ReadyForProvisioning", "status": "True", "reason": "Ok", "message": ""}
            await probe.set_status(
                "room",
                replicas=9,
                podTemplateRef={"name": managed},
                provisioningStrategy="buffer.x-k8s.io/active-capacity",
                conditions=[{**ready, "lastTransitionTime": "2026-01-01T00:00:00Z", "observedGeneration": 2}],
            )
            await eventually(service.confirm)
            assert room() == [(2, 1000)]

            await probe.change("room", provisioningStrategy="example.com/other")
            await eventually(room, equals=[(9, 3000)])
            await probe.delete("room")
            await eventually(room, equals=[])
            for task in running:
                task.cancel()
