"""What --scheduler-config-file changes in a plan, and which files it refuses."""

import weakref
from pathlib import Path

import pytest
import yaml

from nodetide.cli.flags.options import parse_run_flags
from nodetide.fit.rules import RULES
from nodetide.model.errors import UsageError
from nodetide.model.kinds import Kind
from nodetide.model.node import HOSTNAME, ZONE
from nodetide.model.profiles import FILTERS
from nodetide.sandbox import manifests
from tests.support.world import World, apart, kept, spread

EXAMPLE = f"--scheduler-config-file={Path(__file__).parents[2] / 'examples' / 'scheduler-config.yaml'}"
BATCH = {"schedulerName": "batch"}


@pytest.fixture
def flag_for(tmp_path):
    def write(*profiles, **fields):
        head = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
        (path := tmp_path / "config.yaml").write_text(yaml.dump(head | {"profiles": list(profiles)} | fields))
        return f"--scheduler-config-file={path}"

    return write


def names(*plugins):
    return [{"name": each} for each in plugins]


def zones(*flags):
    world = World(*flags)
    for zone in "ab":
        world.group(zone, labels={ZONE: zone})
        world.pods("resident", on=[world.node(f"old-{zone}", world.groups[zone].real)], cpu="4")
    return world


@pytest.mark.flags("scheduler-config-file")
@pytest.mark.parametrize(("spec", "grows"), [(BATCH, "batch"), ({"schedulerName": "unlisted"}, "plain")])
def test_added_affinity_holds_for_the_pods_that_name_the_profile(spec, grows):
    world = World(EXAMPLE)
    world.group("plain")
    world.group("batch", cpu="8", labels={"pool": "batch"})
    world.pods("job", spec=spec)
    assert world.growth() == {grows: 1}


@pytest.mark.parametrize(("resource", "growth"), [("licence.example.com/seat", {"g": 2}), ("a.io/b", {})])
def test_an_ignored_resource_needs_no_node_to_offer_it(resource, growth):
    world = World(EXAMPLE)
    world.group("g", labels={"pool": "batch"})
    world.pods("job", 6, cpu="1", resources={resource: "1"}, spec=BATCH)
    assert world.growth() == growth


def test_a_pod_with_an_ignored_resource_can_be_moved():
    world = World(EXAMPLE)
    light, busy = world.group("g", 2, labels={"pool": "batch"})
    world.pods("job", on=light, resources={"licence.example.com/seat": "1"}, spec=BATCH)
    world.pods("resident", on=busy, cpu="3")
    assert light not in kept(world.once_due())


@pytest.mark.parametrize(
    ("plugins", "nodes"),
    [
        ({}, 3),
        ({"filter": {"disabled": names("InterPodAffinity")}}, 1),
        ({"multiPoint": {"disabled": names("*"), "enabled": names("NodeResourcesFit")}}, 1),
        ({"multiPoint": {"disabled": names("*")}, "filter": {"enabled": names("InterPodAffinity")}}, 3),
        ({"score": {"disabled": names("InterPodAffinity")}}, 3),
    ],
)
def test_a_disabled_filter_refuses_no_node(flag_for, plugins, nodes):
    world = World(flag_for({"plugins": plugins}))
    world.group("g")
    world.pods("web", 3, spec=apart("web"))
    assert world.growth() == {"g": nodes}


def test_default_spread_counts_the_pods_of_one_controller():
    world = zones(EXAMPLE)
    world.pods("web", 4)
    assert len(world.decide().scale_up.resizes) == 1

    world.controller("web", 4, selector={"matchLabels": {"app": "web"}})
    assert world.growth() == {"a": 1, "b": 1}


def test_default_spread_follows_the_services_that_select_a_pod():
    world = zones(EXAMPLE)
    world.pods("web", 4, owner=None)
    world.put(manifests.manifest("v1", "Service", "web", "default", spec={"selector": {"app": "web"}}))
    assert len(world.decide().scale_up.resizes) == 2

    world.snapshot.put(Kind.SERVICE, "default/web", None)
    assert len(world.decide().scale_up.resizes) == 1


def test_default_spread_holds_nothing_of_a_workload_that_has_gone():
    world = World(EXAMPLE)
    world.controller("web", 1, selector={"matchLabels": {"app": "web"}})
    (key,) = world.pods("web")
    shape = weakref.ref(world.snapshot.pods[key].shape)
    assert shape().spread

    world.delete_pods([key])
    world.decide()
    assert shape() is None


def test_a_pod_with_a_constraint_of_its_own_gets_no_default_even_if_that_is_only_preferred():
    world = zones(EXAMPLE)
    world.pods("web", 4, spec=spread("web", HOSTNAME, whenUnsatisfiable="ScheduleAnyway"))
    world.controller("web", 4, selector={"matchLabels": {"app": "web"}})
    assert len(world.growth()) == 1


def test_what_is_not_modelled_is_named_at_start_up(flag_for):
    extender = {"filterVerb": "filter", "managedResources": [{"name": "a.io/b", "ignoredByScheduler": True}]}
    flag = flag_for({"plugins": {"filter": {"enabled": names("Coscheduling")}}}, extenders=[extender])
    options = parse_run_flags([flag], {})
    assert [notice.split(": ")[1].partition(" is not")[0] for notice in options.notices] == [
        "an extender's filter",
        "the plugin Coscheduling of default-scheduler",
    ]
    (profile,) = options.settings.pods.scheduler_config.profiles
    assert (profile.ignores("a.io/b"), profile.disabled) == (True, set())


@pytest.mark.parametrize(
    ("profiles", "fields", "cause"),
    [
        ([{}, {}], {}, "two profiles are for default-scheduler"),
        ([{"plugins": {"filter": {"disabled": names("NodePort")}}}], {}, "did you mean NodePorts?"),
        ([{"pluginsConfig": []}], {}, "unknown field `pluginsConfig`"),
        ([{"pluginConfig": [{"name": "NodeAffinity", "args": []}]}], {}, "the args of NodeAffinity"),
        ([], {"kind": "ConfigMap"}, "give the file that the scheduler gets as --config"),
    ],
)
def test_a_file_that_the_scheduler_would_refuse_is_refused(flag_for, profiles, fields, cause):
    with pytest.raises(UsageError, match=r"config\.yaml' for --scheduler-config-file") as raised:
        parse_run_flags([flag_for(*profiles, **fields)], {})
    assert cause in str(raised.value)


def test_every_filter_has_a_rule():
    assert {rule.plugin for rule in RULES} ^ FILTERS == {"", "NodeName"}  # An unbound pod has no nodeName.
