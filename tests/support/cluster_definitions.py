"""Which Cluster API CRDs a test runs against: the sandbox's own, or the published ones where present."""

import functools
from dataclasses import dataclass, field
from pathlib import Path

import pytest
import yaml

from nodetide.sandbox.cluster_api import DEFINITIONS, ClusterApi, install_definitions
from tests.support.cluster_wipe import delete_definitions

_PUBLISHED = Path(__file__).resolve().parents[3] / "shared" / "crds" / "cluster-api"


@dataclass(frozen=True)
class Flavour:
    capi: ClusterApi = field(default_factory=ClusterApi)
    published: bool = False

    def __str__(self):
        return f"{self.capi.group}-{self.capi.version}-{'published' if self.published else 'own'}"

    def definitions(self):
        by_name = {crd["metadata"]["name"]: crd for crd in self.capi.definitions()}
        if self.published:
            by_name |= {crd["metadata"]["name"]: _serving(crd, self.capi.version) for crd in _published()}
        return list(by_name.values())

    async def serve(self, api):
        await serve_only(api, self.definitions(), str(self))


async def serve_only(api, definitions, flavour):
    """Make these the server's only CRDs. Those that an earlier test left intact are kept."""
    intact = [
        metadata["name"]
        for metadata in (crd["metadata"] for crd in (await api.get(DEFINITIONS.path()))["items"])
        if metadata.get("annotations", {}).get("flavour") == flavour
        and metadata["generation"] == 1
        and "deletionTimestamp" not in metadata
    ]
    await delete_definitions(api, intact)
    missing = [
        {**crd, "metadata": {**crd["metadata"], "annotations": {"flavour": flavour}}}
        for crd in definitions
        if crd["metadata"]["name"] not in intact
    ]
    await install_definitions(api, missing)


FLAVOURS = [
    Flavour(ClusterApi(version), published)
    for published in ((False, True) if _PUBLISHED.is_dir() else (False,))
    for version in ("v1beta1", "v1beta2")
]
OWN_FLAVOURS = FLAVOURS[:2]
STRICTEST_FLAVOURS = FLAVOURS[-2:]


def on_flavours(*flavours, quick=None):
    """Run a test that uses `cluster` once on each flavour; on all of FLAVOURS if none is named.

    Changing CRDs is slow, so `make test` runs only those in `quick`: by default the usual one, or the last.
    """
    flavours = flavours or FLAVOURS
    quick = quick or [Flavour() if Flavour() in flavours else flavours[-1]]
    runs = [pytest.param(each, marks=() if each in quick else pytest.mark.long) for each in flavours]
    return pytest.mark.parametrize("flavour", runs, ids=str)


@functools.cache
def _published():
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    return [yaml.load(path.read_text(), loader) for path in sorted(_PUBLISHED.glob("*.yaml"))]


def _serving(crd, version):
    (only,) = (entry for entry in crd["spec"]["versions"] if entry["name"] == version)
    return {**crd, "spec": {**crd["spec"], "versions": [{**only, "served": True, "storage": True}]}}
