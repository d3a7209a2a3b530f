"""Prices in a running autoscaler."""

import json

import pytest

from nodetide.kube.resources import CONFIG_MAPS
from nodetide.model.node import INSTANCE_TYPE
from nodetide.sandbox import manifests
from tests.support.autoscaler import NO_SCALE_DOWN
from tests.support.commands import nodetide
from tests.support.waiting import eventually


def price_list(**prices):
    return json.dumps({"prices": [{"instanceType": name, "hourly": each} for name, each in prices.items()]})


@pytest.mark.flags("price-file", "price-config-map")
@pytest.mark.parametrize("source", ["file", "config-map"])
async def test_the_cheapest_mix_follows_a_list_that_changes_and_outlasts_a_broken_one(
    cluster, autoscale, tmp_path, source
):
    await cluster.create(manifests.manifest("v1", "ConfigMap", "prices", "kube-system"))
    flag = f"--price-file={tmp_path / 'prices.json'}" if source == "file" else "--price-config-map=prices"

    async def publish(text):
        (tmp_path / "draft").write_text(text)
        (tmp_path / "draft").replace(tmp_path / "prices.json")
        await cluster.api.patch(CONFIG_MAPS.path("kube-system", "prices"), {"data": {"prices": text}})

    await publish(price_list(small=1, large=2.5))
    for name, cpu in (("small", "4"), ("large", "13")):
        await cluster.add_group(name, cpu=cpu, node_labels={INSTANCE_TYPE: name})
    await cluster.deploy("web", 5, cpu="3")
    await cluster.wait_for_unschedulable("web", 5)
    saved = await nodetide(
        "snapshot", tmp_path / "now.json", flag, *cluster.flags, kubeconfig=cluster.kubeconfig
    )
    assert saved.status == 0, saved.err
    planned = await nodetide("plan", "-f", tmp_path / "now.json", "--expander=cheapest", *cluster.flags[:1])
    assert "New nodes cost 3.50 an hour; nothing cheaper exists." in planned.out

    autoscaler = await autoscale("--expander=cheapest", flag, NO_SCALE_DOWN)
    await cluster.wait_for_running("web", 5)
    assert sorted(cluster.scale_writes()) == [("large", 1), ("small", 1)]
    await eventually(lambda: autoscaler.metric("nodetide_hourly_cost", unit="price"), equals=3.5)
    assert autoscaler.logged("scaled up", '"hourly_cost_change": 2.5')

    await publish(price_list(small=3, large=2))
    await eventually(lambda: autoscaler.metric("nodetide_hourly_cost"), equals=5)
    await publish("prices: [")
    await eventually(lambda: autoscaler.logged("the last good prices stay in use"))
    await cluster.scale("web", 6)
    await cluster.wait_for_running("web", 6)
    assert cluster.scale_writes()[2:] == [("large", 2)]
