import msgspec
import pytest
from msgspec.structs import replace

from nodetide.capacity.quotas.objects import QuotaObject
from nodetide.doctor.connection import Listed
from nodetide.doctor.objects import check_capacity
from nodetide.doctor.workload import WorkloadState
from nodetide.model.devices import Slice
from nodetide.model.kinds import Kind
from tests.doctor.test_needs import setup_for
from tests.support.batch import QUOTAS_ON, quota
from tests.support.world import GPU, GPU_LABEL, template


@pytest.mark.parametrize(
    ("key", "fix"),
    [
        ("requests.cpu", "write cpu"),
        (f"limits.{GPU}", f"write {GPU}"),
        ("Node", "write nodes"),
        ("by-dra", "DRA are not counted"),
        *((key, None) for key in ("cpu", "pods", GPU, "by-plugin", "at-zero")),
    ],
)
def test_a_key_that_can_count_nothing_is_found(key, fix):
    nodes = {
        name: replace(template(labels={GPU_LABEL: name}, resources=resources).node, name=name)
        for name, resources in (("by-dra", {}), ("by-plugin", {GPU: "1"}))
    }
    slices = {name: Slice("driver", name, node_name=name) for name in nodes}
    evidence = WorkloadState(
        lists={Kind.NODE: Listed(nodes), Kind.DEVICE_SLICE: Listed(slices)},
        quotas=Listed({"q": msgspec.convert(quota("q", **{key: 1}), QuotaObject)}),
    )
    found = list(check_capacity(setup_for([QUOTAS_ON]), evidence, GPU_LABEL, 0))
    assert [(each.reason, fix in each.fix) for each in found] == ([("UncountedKey", True)] if fix else [])
