"""Everything that a scene acts on: the sandbox, the autoscaler in it, and the audience."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Protocol

import yaml

from nodetide.kube.client import Json
from nodetide.kube.resources import DEPLOYMENTS
from nodetide.model.errors import UserError
from nodetide.sandbox import manifests
from nodetide.sandbox.cluster_api import ClusterApi, install_definitions
from nodetide.sandbox.control_plane import AUTOSCALER, SIMULATOR, ControlPlane
from nodetide.sandbox.demo.autoscaler import Autoscaler, LogLine
from nodetide.sandbox.demo.picture import Camera, Picture
from nodetide.sandbox.simulation.profiles import UNTIL_RELEASED, MachineProfile
from nodetide.sandbox.simulation.simulator import Simulator

CAPI = ClusterApi()
BOOT_SECONDS = 2.5
PATIENCE = 60.0
"""For each step of a scene. A step takes a few seconds on a machine that is not busy."""

_TICK = 0.15
_MACHINES = MachineProfile(boot_seconds=BOOT_SECONDS, shutdown_seconds=0.5)
_BUFFER_CRD = files("nodetide.capacity") / "crds" / "capacitybuffers.yaml"


class Audience(Protocol):
    reading_time: float
    """How long a result stays in view before the story goes on."""

    def announce(self, title: str, text: str) -> None: ...

    def conclude(self, result: str) -> None: ...

    def invite(self, commands: Sequence[str]) -> None:
        """The story is over, and the cluster stays up for these."""

    def show(self, picture: Picture, logged: Sequence[LogLine]) -> None:
        """Called several times a second, with the lines logged since the last call."""


class DemoCluster:
    def __init__(
        self, plane: ControlPlane, simulator: Simulator, autoscaler: Autoscaler, audience: Audience
    ) -> None:
        self.api = plane.api
        self.kubeconfig = plane.kubeconfig
        self.autoscaler = autoscaler
        self.audience = audience
        self.camera = Camera(plane.api, CAPI)
        self.removals = simulator.instances.removals
        self._instances = simulator.instances

    async def create(self, *objects: Json) -> None:
        await manifests.create(self.api, *objects)

    async def scale(self, deployment: str, replicas: int) -> None:
        await self.api.patch(
            DEPLOYMENTS.path(manifests.NAMESPACE, deployment), {"spec": {"replicas": replicas}}
        )

    @contextmanager
    def holding_back(self, groups: Sequence[str]) -> Iterator[None]:
        """No machine that these groups launch meanwhile boots before the block ends."""
        for group in groups:
            self._instances.set_profile(group, replace(_MACHINES, boot_seconds=UNTIL_RELEASED))
        yield
        for group in groups:
            self._instances.set_profile(group, _MACHINES)
            self._instances.release(group)

    async def until(self, expected: str, holds: Callable[[Picture], object]) -> Picture:
        """Keep the audience informed until `holds`. Raises UserError if it is clear that it will not."""
        deadline = time.monotonic() + PATIENCE
        while True:
            picture = self._look()
            if fault := next((line for line in self.autoscaler.log if line.level == "error"), None):
                raise UserError(f"the autoscaler logged an error: {fault.message}: {fault.cause}")
            if holds(picture):
                return picture
            if time.monotonic() > deadline:
                raise UserError(f"expected {expected}, but after {PATIENCE:g} s there were {picture}")
            await asyncio.sleep(_TICK)

    async def linger(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            self._look()
            await asyncio.sleep(_TICK)

    def _look(self) -> Picture:
        picture = self.camera.picture()
        self.audience.show(picture, self.autoscaler.follow())
        return picture


@asynccontextmanager
async def open_stage(
    audience: Audience, flags: Sequence[str], programs_folder: Path | None
) -> AsyncIterator[DemoCluster]:
    """`flags` are the autoscaler's."""
    async with AsyncExitStack() as stack:
        plane = ControlPlane(scheduler=True, controller_manager=True, programs_folder=programs_folder)
        await stack.enter_async_context(plane)
        await install_definitions(plane.api, [*CAPI.definitions(), yaml.safe_load(_BUFFER_CRD.read_bytes())])
        autoscaler = stack.enter_context(Autoscaler(plane.kubeconfig_for(AUTOSCALER), flags))
        simulator = Simulator(
            await stack.enter_async_context(plane.connect(SIMULATOR)),
            CAPI,
            default_profile=_MACHINES,
        )
        stage = DemoCluster(plane, await stack.enter_async_context(simulator), autoscaler, audience)
        tasks = await stack.enter_async_context(asyncio.TaskGroup())
        for cache in stage.camera.caches:
            stack.callback(tasks.create_task(cache.watch.run()).cancel)
        yield stage
