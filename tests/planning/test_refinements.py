"""Each expected size is the least that the pods' requests and rules allow, on nodes of 4 CPU."""

import pytest

from nodetide.model.node import HOSTNAME, ZONE
from tests.support.world import World, apart, spread

RULES = {
    "plain": lambda app: {},
    "apart": apart,
    "over hosts": lambda app: spread(app, HOSTNAME),
    "over zones": lambda app: spread(app, ZONE),
}


@pytest.mark.parametrize(
    ("apps", "sizes"),
    [
        ([(4, "2", "plain"), (6, "500m", "over hosts")], {"a": 4}),
        ([(4, "1", "over hosts"), (6, "500m", "over hosts")], {"a": 2}),
        ([(4, "1", "over hosts"), (4, "1", "apart")], {"a": 4}),
        ([(6, "2", "over hosts"), (6, "2", "apart")], {"a": 6}),
        ([(3, "2", "over zones"), (3, "2", "over zones")], {"a": 1, "b": 1, "c": 1}),
        ([(6, "2", "apart"), (4, "1500m", "over zones")], {"a": 2, "b": 2, "c": 2}),
    ],
)
def test_apps_with_rules_share_as_few_nodes_as_they_can(apps, sizes):
    world = World()
    for zone in sizes:
        world.group(zone, labels={ZONE: zone})
    for number, (count, cpu, rule) in enumerate(apps):
        world.pods(f"app{number}", count, cpu=cpu, spec=RULES[rule](f"app{number}"))

    assert world.growth() == sizes
    assert world.growth() == {}
