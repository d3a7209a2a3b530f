"""The table of permissions and the chart's roles cannot drift apart."""

import pytest

from nodetide.cli.arguments import parse_arguments
from nodetide.cli.doctor import setup_of
from nodetide.doctor.needs import Usage, management_needs, workload_needs
from nodetide.kube import resources
from nodetide.kube.resources import Resource
from nodetide.providers.clusterapi.names import MACHINE, SCALABLE_KINDS
from nodetide.sandbox.cluster_api import ClusterApi
from tests.chart.conftest import helm
from tests.chart.helm import NAMESPACE

__all__ = ["helm"]

CAPI = ClusterApi()
FLEETS = Resource("example.com/v1", "fleets", "Fleet")
EVERYTHING = Usage(
    kinds=[CAPI.resource(kind) for kind in (*SCALABLE_KINDS, MACHINE)],
    scaled=[(CAPI.resource(kind), "blue") for kind in SCALABLE_KINDS],
    templates=[(Resource("infrastructure.cluster.x-k8s.io/v1", "*", "Any"), "blue", False)],
    followed=[(resources.DEPLOYMENTS, ""), (FLEETS, "")],
    serves_devices=True,
    uses_devices=True,
)
BUFFERS = {
    "enabled": True,
    "dryRunPods": True,
    "scalableKinds": [{"apiGroup": FLEETS.group, "resources": [FLEETS.plural]}],
}
BATCH = {"capacity-quotas-enabled": True, "enable-provisioning-requests": True}
PRIORITY = {"extraArgs": {"expander": "priority", **BATCH}, "expanderPriorities": "1: [a]"}
MINIMAL = {"leader-elect": False, "write-status-configmap": False, "scale-down-enabled": False}
# The chart keeps `get` in rules where a run has no use for it.
SPARE_IN_A_DRY_RUN = {"get /nodes", "get cluster.x-k8s.io/machines"}


def setup_for(flags):
    return setup_of(parse_arguments([flag.replace("$(POD_NAMESPACE)", NAMESPACE) for flag in flags], ()))


def as_grants(needs, *namespaces):
    return {
        f"{verb} {need.resource.group}/{need.path}{need.name and ':'}{need.name}"
        for need in needs
        for verb in need.verbs
        if need.namespace in namespaces
    }


@pytest.mark.parametrize(
    "values",
    [
        {},
        {"extraArgs": MINIMAL | BATCH},
        {"extraArgs": {"leader-elect-resource-name": "l", "status-config-map-name": "s"}},
        {"capacityBuffers": BUFFERS, **PRIORITY},
        {"capacityBuffers": BUFFERS, "dryRun": True, **PRIORITY},
    ],
)
async def test_the_chart_grants_what_its_flags_need_and_no_more(helm, values):
    rendered = await helm.render(**values)
    setup = setup_for(rendered.flags)
    needs = workload_needs(setup, EVERYTHING) + management_needs(setup, EVERYTHING)
    spare = SPARE_IN_A_DRY_RUN if setup.dry_run else set()
    assert as_grants(needs, "", "blue") == rendered.grants() - spare
    assert as_grants(needs, NAMESPACE) == rendered.grants(NAMESPACE)


async def test_roles_are_enough_where_discovery_names_namespaces(helm):
    rendered = await helm.render(
        clusterAPIMode="kubeconfig-incluster",
        clusterAPIKubeconfigSecret="work",
        autoDiscovery={"namespace": "blue"},
        rbac={"clusterScoped": False},
    )
    needs = management_needs(setup_for(rendered.flags), EVERYTHING)
    assert {need.namespace for need in needs} == {"blue"}
    assert as_grants(needs, "blue") == rendered.grants("blue")


def test_a_template_is_optional_only_if_every_group_can_do_without_it():
    def optional(*each):
        usage = Usage(templates=[(CAPI.machine_templates, "blue", spared) for spared in each])
        (need,) = management_needs(setup_for([]), usage)
        return need.optional

    assert [optional(True, True), optional(True, False), optional(False, True)] == [True, False, False]


def test_devices_are_needed_as_far_as_they_are_in_use():
    def optional(**usage):
        needs = workload_needs(setup_for([]), Usage(**usage))
        return {need.path: need.optional for need in needs if need.resource.group == "resource.k8s.io"}

    three = ("deviceclasses", "resourceslices", "resourceclaims")
    assert optional() == {}
    assert optional(serves_devices=True) == dict.fromkeys(three, True)
    assert optional(uses_devices=True) == dict.fromkeys(three, False) | {"resourceclaimtemplates": True}
