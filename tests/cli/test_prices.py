"""Where prices come from, and how `plan` shows them."""

import json

import pytest
import yaml

from nodetide.kube.files.prices import parse_price_list
from nodetide.model.errors import UserError
from nodetide.model.node import INSTANCE_TYPE, ZONE
from nodetide.model.prices import HOURLY_PRICE, Offering
from nodetide.sandbox import manifests, node_groups
from nodetide.sandbox.cluster_api import ClusterApi
from tests.support.commands import command

LIST = """
prices:
- {instanceType: m, hourly: 0.5}
- {instanceType: m, zone: b, hourly: "0.6"}
- {instanceType: m, capacityType: SPOT, hourly: 0.2}
"""


@pytest.fixture
def plan(tmp_path):
    """Each group is given as its annotated price and its node labels."""

    def run(*flags, **groups):
        objects = [manifests.deployment("web", 3, cpu="3")]
        for name, (price, labels) in groups.items():
            annotations = {} if price is None else {HOURLY_PRICE: price}
            objects += node_groups.node_group(ClusterApi(), name, annotations=annotations, node_labels=labels)
        (tmp_path / "cluster.yaml").write_text(yaml.safe_dump_all(json.loads(json.dumps(objects))))
        return command("plan", "-f", tmp_path / "cluster.yaml", "--expander=cheapest", *flags)

    return run


def prices_in(ended):
    return {
        key.rpartition("/")[2]: tuple(each.values()) for key, each in ended.document["cost"]["prices"].items()
    }


@pytest.mark.flags("price-file")
def test_the_annotation_wins_then_the_closest_entry_and_the_rest_is_as_dear_as_the_dearest(plan, tmp_path):
    (path := tmp_path / "prices.yaml").write_text(LIST)
    typed = {INSTANCE_TYPE: "m", ZONE: "b"}
    groups = {
        "annotated": ("0.3", typed),
        "zoned": (None, typed),
        "plain": (None, typed | {ZONE: "a"}),
        "spot": (None, typed | {"karpenter.sh/capacity-type": "spot"}),
        "unknown": (None, {INSTANCE_TYPE: "x"}),
    }
    assert prices_in(plan("-ojson", f"--price-file={path}", **groups)) == {
        "annotated": (0.3, "Group"),
        "zoned": (0.6, "PriceList"),
        "plain": (0.5, "PriceList"),
        "spot": (0.2, "PriceList"),
        "unknown": (0.6, "Estimate"),
    }
    assert plan(f"--price-file={path}", **groups).out.splitlines()[-3:] == [
        "New nodes cost 0.600 an hour; nothing cheaper exists.",
        "The groups cost 0.00 an hour, and 0.600 with the new nodes.",
        "This includes estimates for 1 group without a price.",
    ]


def test_a_list_that_matches_no_group_is_reported(plan, tmp_path):
    (path := tmp_path / "prices.yaml").write_text(LIST)
    assert "matches no group" in plan(f"--price-file={path}", workers=(None, None)).err


def test_without_any_price_the_figures_are_never_called_money(plan):
    ended = plan(workers=(None, None))
    assert ("an hour" in ended.out, "not money" in ended.out) == (False, True)
    assert plan("-ojson", workers=(None, None)).document["cost"]["relative"]


@pytest.mark.parametrize("text", ["0", "-1", "", "free", "NaN", "inf", "0,10", "$0.10", "1e400", "1_0"])
def test_a_bad_price_is_reported_and_never_read_as_free(plan, text):
    report = plan("-ojson", a_bad=(text, None), good=("0.5", None), dear=("0.9", None)).document
    assert [each["group"] for each in report["resizes"]] == ["MachineDeployment/default/good"]
    assert [HOURLY_PRICE in each and "use a decimal" in each for each in report["warnings"]] == [True]


@pytest.mark.parametrize(
    "text",
    [
        LIST.replace("\n", "\r\n"),
        json.dumps(yaml.safe_load(LIST)),
        json.dumps(yaml.safe_load(LIST)["prices"]),
        yaml.safe_dump({"kind": "ConfigMap", "data": {"prices": LIST}}),
        f"{LIST}---\n{LIST}",
        f"version: '1'{LIST}",
    ],
    ids=["CRLF", "JSON", "bare list", "ConfigMap", "twice", "quoted version"],
)
def test_a_list_may_be_saved_in_any_of_these_ways(text):
    assert parse_price_list(text, "file") == parse_price_list(LIST, "file")


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("{instanceType: x, hourly: 0}", "use a decimal"),
        ("{instanceType: x, price: 1}", "unknown field `price`"),
        ("{instanceType: x, hourly: 1, capacityType: reserved}", "use on-demand or spot"),
        ("{instanceType: '', hourly: 1}", "instanceType is empty"),
        ("{instanceType: m, hourly: 0.7}", "another price already"),
    ],
)
def test_a_bad_entry_is_left_out_and_named(entry, cause):
    found = parse_price_list(f"{LIST}- {entry}", "file")
    assert [each.startswith("file: price 4 is ignored") and cause in each for each in found.faults] == [True]
    assert (found.prices[Offering("m", "b")], len(found.prices)) == (0.6, 2 if "already" in cause else 3)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "has no prices"),
        ("m5.large: 0.1", "has no prices"),
        ("prices: [", "line"),
        (f"version: 2{LIST}", "upgrade Nodetide"),
        ("#" * 9_000_000, "larger than 8 MiB"),
    ],
    ids=["empty", "map", "cut", "newer", "huge"],
)
def test_a_list_that_cannot_be_read_says_why(text, cause):
    with pytest.raises(UserError, match=f"^file: .*{cause}"):
        parse_price_list(text, "file")
