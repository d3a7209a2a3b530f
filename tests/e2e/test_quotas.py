import pytest

from nodetide.sandbox.cluster_api import install_definitions
from nodetide.sandbox.control_plane import AUTOSCALER
from nodetide.sandbox.simulation.profiles import MachineProfile
from tests.support.autoscaler import NO_SCALE_DOWN
from tests.support.batch import (
    CHECK,
    QUOTAS_ON,
    REQUESTS_ON,
    conditions_of,
    definition,
    on_each_crd,
    path_of,
    quota,
    request,
    status_of,
)
from tests.support.proxy import FaultProxy
from tests.support.waiting import eventually

VALID = "cluster-autoscaler.kubernetes.io/valid"


@pytest.mark.flags("capacity-quotas-enabled")
@on_each_crd
async def test_two_overlapping_quotas_both_hold_under_a_burst(cluster, autoscale, source):
    await install_definitions(cluster.api, [definition("capacityquotas", source)])
    for name in ("a", "b"):
        labels = {"team": "red", "pool": name}
        await cluster.add_group(name, node_labels=labels, profile=MachineProfile(boot_seconds=0.5))
    team, pool = quota("team", {"team": "red"}, cpu=16, memory="1Ti"), quota("pool", {"pool": "a"}, nodes=1)
    broken = quota("broken", [{"key": "team", "operator": "Like"}], nodes=0)
    await cluster.create(team, pool, broken)
    autoscaler = await autoscale(QUOTAS_ON, NO_SCALE_DOWN)
    await cluster.deploy("first", 4, cpu="3", node_selector={"pool": "a"})
    await eventually(cluster.scale_writes)
    await cluster.deploy("second", 8, cpu="3", node_selector={"pool": "b"})
    await cluster.wait_for_running("second", 3)
    await autoscaler.loops()
    assert [await cluster.replicas(name) for name in "ab"] == [1, 3]

    async def used():
        return [
            (await status_of(cluster.api, each)).get("used", {}).get("resources") for each in (team, pool)
        ]

    await eventually(used, equals=[{"cpu": "16", "memory": "64Gi"}, {"nodes": "1"}])
    assert await conditions_of(cluster.api, team) == {
        VALID: "True ValidationSucceeded",
        "Reconciled": "True ReconciliationSucceeded",
    }
    assert (await conditions_of(cluster.api, broken))[VALID] == "False ValidationFailed"

    async def told(app, text):
        events = await cluster.events("NotTriggerScaleUp")
        return any(
            each["involvedObject"]["name"].startswith(app) and text in each["message"] for each in events
        )

    await eventually(lambda: told("first", 'exceeded quota: "CapacityQuota/pool", resources: nodes'))
    await eventually(lambda: told("second", 'exceeded quota: "CapacityQuota/team", resources: cpu'))

    await cluster.api.patch(path_of(team), {"spec": {"limits": {"resources": {"cpu": 20}}}})
    await eventually(used, equals=[{"cpu": "20", "memory": "80Gi"}, {"nodes": "1"}])
    assert (await status_of(cluster.api, team))["observedGeneration"] == 2


async def test_growth_and_refusals_wait_for_quotas_that_are_slow_to_list_at_the_older_version(
    cluster, launch
):
    older = definition("capacityquotas", only="v1alpha1")
    await install_definitions(cluster.api, [older, definition("provisioningrequests")])
    await cluster.add_group("a")
    await cluster.create(cap := quota("cap", version="v1alpha1", nodes=2))
    await cluster.create(*(check := request("check", (1, {}), of_class=CHECK, noRetry="true")))
    await cluster.deploy("web", 5, cpu="3")
    await cluster.wait_for_unschedulable("web", 5)
    async with FaultProxy(cluster.plane, AUTOSCALER) as proxy:
        slow = proxy.on("GET", "v1alpha1/capacityquotas").hold()
        autoscaler = await launch(f"--kubeconfig={proxy.kubeconfig}", QUOTAS_ON, REQUESTS_ON)
        await autoscaler.loops()
        assert not cluster.scale_writes()
        slow.release()
        await cluster.wait_for_running("web", 2)
        assert cluster.scale_writes() == [("a", 2)]
        answer = await eventually(lambda: conditions_of(cluster.api, check[-1]))
        assert answer.get("Provisioned") == "True CapacityIsFound"
        assert (await eventually(lambda: conditions_of(cluster.api, cap)))[
            "Valid"
        ] == "True ValidationSucceeded"
        await autoscaler.stop()
