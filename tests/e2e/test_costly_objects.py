"""Beside each costly object an unrelated pod gets its resize, and SIGTERM is obeyed."""

import pytest

from nodetide.kube.decode.priorities import CONFIG_MAP
from nodetide.kube.resources import CONFIG_MAPS
from nodetide.model.node import HOSTNAME, ZONE
from nodetide.sandbox import manifests
from nodetide.sandbox.cluster_api import install_definitions
from tests.support.autoscaler import NO_SCALE_DOWN
from tests.support.batch import REQUESTS_ON, conditions_of, definition, request
from tests.support.buffers import CONTROLLER, INJECTION, BufferProbe, buffer_definition, fixed
from tests.support.commands import nodetide
from tests.support.devices import ask, claim_template, claiming, declaring, device_class
from tests.support.waiting import eventually
from tests.support.world import spread

TOO_COSTLY = "TooCostlyToPlan"
PRIORITY = "--expander=priority"

# The real program, whose scale-up never ends. The loop's body says whether it heeds an interruption.
NEVER_DECIDES = """
import sys
from nodetide.cli.main import main
from nodetide.planning import planner

def plan_scale_up(state, *rest, **options):
    snapshot = state.snapshot
    while True:
        {}

planner.plan_scale_up = plan_scale_up
sys.exit(main(sys.argv[1:]))
"""


async def unrelated_pod_grows(cluster, group, app="web"):
    await cluster.deploy(app, cpu="3", node_selector={"pool": "web"})
    await cluster.wait_for_running(app, 1)
    assert cluster.scale_writes()[-1][0] == group


async def told(cluster, reason, text):
    return [each for each in await cluster.events(reason) if text in each["message"]]


def spreading(app):
    rules = [spread(app, key)["topologySpreadConstraints"][0] for key in (ZONE, HOSTNAME)]
    return {"cpu": "10m", "labels": {"app": app}, "spec": {"topologySpreadConstraints": rules}}


def priorities(text):
    return manifests.manifest("v1", "ConfigMap", CONFIG_MAP, "kube-system", data={"priorities": text})


@pytest.mark.cluster_api_only("no cloud can declare drivers")
async def test_claims_with_costly_selectors_are_refused_with_their_reason(cluster, autoscale):
    numbers, doubled = list(range(90)), '"ab"'
    for _ in range(10):
        doubled = f"cel.bind(x, {doubled}, '%s%s%s%s%s%s%s%s'.format([x, x, x, x, x, x, x, x]))"
    selectors = {
        "loops": f"{numbers}.exists(a, {numbers}.exists(b, has(device.attributes[string(a * 90 + b)].x)))",
        "doubles": f"{doubled} != ''",  # The API server refuses doubling by `+`, and admits this.
    }
    await cluster.add_group("gpu", annotations=declaring(1))
    await cluster.add_group("plain", node_labels={"pool": "web"})
    await cluster.create(device_class())
    for name, selector in selectors.items():
        await cluster.create(claim_template(name, ask(1, selector)))
        await cluster.deploy(name, spec=claiming(name))
        await cluster.wait_for_unschedulable(name, 1)
    autoscaler = await autoscale(NO_SCALE_DOWN)

    await unrelated_pod_grows(cluster, "plain")

    async def refused():
        events = await told(cluster, "NotTriggerScaleUp", "too costly to plan: a device selector")
        return {each["involvedObject"]["name"].partition("-")[0] for each in events}

    await eventually(refused, equals=set(selectors))
    (pod,) = await cluster.pods("doubles")
    explained = await nodetide("explain", "pod", pod, "-o", "json", kubeconfig=cluster.kubeconfig)
    assert explained.document["reason"] == TOO_COSTLY
    assert cluster.scale_writes() == [("plain", 1)]
    assert await autoscaler.stop() == 0


@pytest.mark.cluster_api_only("it needs a group that is in no zone")
async def test_huge_requests_and_buffers_are_refused_in_their_status(cluster, autoscale):
    await install_definitions(cluster.api, [definition("provisioningrequests"), buffer_definition()])
    for zone in "abc":
        await cluster.add_group(zone, max_size=1000, node_labels={ZONE: zone})
    await cluster.add_group("plain", node_labels={"pool": "web"})
    impossible = request("impossible", (2 * 10**9, spreading("impossible")))
    costly = request("costly", (300_000, spreading("costly")))
    await cluster.create(*impossible, *costly, *fixed("spare", 10**6, **spreading("spare")))
    autoscaler, buffers = await autoscale(REQUESTS_ON, CONTROLLER, INJECTION), BufferProbe(cluster.api)

    await unrelated_pod_grows(cluster, "plain")
    for objects, reason in (impossible, "CapacityIsNotFound"), (costly, TOO_COSTLY):
        answer = {"Accepted": "True Accepted", "Provisioned": f"False {reason}"}
        await eventually(lambda own=objects[-1]: conditions_of(cluster.api, own), equals=answer)
    assert (await buffers.condition("spare", "Provisioning", "False", "50,000"))["reason"] == TOO_COSTLY
    await eventually(lambda: told(cluster, "NotTriggerScaleUp", "1000000 fake pods didn't trigger"))
    assert cluster.scale_writes() == [("plain", 1)]

    await buffers.change("spare", replicas=1)
    await buffers.condition("spare", "Provisioning", "True")
    await eventually(lambda: len(cluster.scale_writes()), equals=2)
    assert await autoscaler.stop() == 0


async def test_no_priority_pattern_delays_growth_and_a_bad_one_leaves_the_last_good_ones(cluster, autoscale):
    for name in ("a" * 40, "z-spot"):
        await cluster.add_group(name, node_labels={"pool": "web"})
    await cluster.create(priorities("50: ['.*/([a-z0-9]+-?)+-spot$']"))
    autoscaler = await autoscale(PRIORITY, NO_SCALE_DOWN)
    await unrelated_pod_grows(cluster, "z-spot")

    bad = "a{99999999999999999999}"
    await cluster.api.patch(CONFIG_MAPS.path("kube-system", CONFIG_MAP), priorities(f"50: ['{bad}']"))
    await eventually(lambda: told(cluster, "PriorityConfigMapInvalid", bad))
    await unrelated_pod_grows(cluster, "z-spot", "second")
    for command in ("plan", "doctor"):
        assert bad in (await nodetide(command, PRIORITY, "-o", "json", kubeconfig=cluster.kubeconfig)).out
    assert await autoscaler.stop() == 0

    restarted = await autoscale(PRIORITY, NO_SCALE_DOWN)
    await unrelated_pod_grows(cluster, "a" * 40, "third")
    assert restarted.logged("ignores its ConfigMap", bad)
    assert await restarted.stop() == 0


@pytest.mark.parametrize("body", ["snapshot.cluster.work.stop_if_interrupted()", "pass"])
async def test_a_decision_that_never_ends_is_reported_and_does_not_hold_up_sigterm(autoscale, body):
    autoscaler = await autoscale("--max-decision-time=200ms", program=("-c", NEVER_DECIDES.format(body)))
    await eventually(lambda: autoscaler.logged("a decision overruns"))
    status, text = await autoscaler.get("/health-check")
    assert (status, text.startswith("Error: a decision has been running for")) == (500, True)
    assert await autoscaler.metric("nodetide_decision_overruns_total") == 1
    assert await autoscaler.stop() == 0
