"""A whole provider. Each folder in --cloud-config with a group.json is a group, and each file a machine."""

import uuid
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path

import msgspec

from nodetide.model.node import Node
from nodetide.providers.polled.cloud import Group, Inventory, Machine
from nodetide.providers.polled.plugin import PolledPlugin
from nodetide.providers.protocol import ProviderError
from nodetide.providers.registry import Plugin, ProviderFlags

SCHEME = "folder://"


def configure(flags: ProviderFlags, environ: Mapping[str, str]) -> Plugin:
    return PolledPlugin("folder", lambda: nullcontext(FolderCloud(Path(flags.cloud_config))))


class FolderCloud:
    poll_interval = 10.0
    applies_within = 10.0

    def __init__(self, root: Path) -> None:
        self._root = root

    async def read_all(self, nodes: Mapping[str, Node]) -> Inventory:
        found = [await self.read(path.parent.name, nodes) for path in sorted(self._root.glob("*/group.json"))]
        return Inventory(tuple(filter(None, found)))

    async def read(self, group_id: str, nodes: Mapping[str, Node]) -> Group | None:
        machines = [{"id": SCHEME + path.stem} for path in sorted((self._root / group_id).glob("*.machine"))]
        try:
            stated = msgspec.json.decode((self._root / group_id / "group.json").read_bytes(), type=dict)
            return msgspec.convert(
                stated | {"id": group_id, "target": len(machines), "machines": machines}, Group
            )
        except FileNotFoundError:
            return None
        except (OSError, ValueError) as error:
            raise ProviderError(f"{group_id}: {error}") from error

    async def increase(self, group: Group, target: int) -> None:
        for _ in range(target - group.target):
            (self._root / group.id / f"{uuid.uuid4()}.machine").touch()

    async def decrease(self, group: Group, target: int) -> None:
        raise ProviderError(f"{group.id}: all of its machines exist")

    async def delete(self, group: Group, machines: Sequence[tuple[Machine, Node | None]]) -> None:
        for machine, _ in machines:
            (self._root / group.id / f"{machine.id.removeprefix(SCHEME)}.machine").unlink()
