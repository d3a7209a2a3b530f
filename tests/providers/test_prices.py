"""The prices that AWS and a gRPC server quote."""

import json

import pytest
from aiohttp import web

from nodetide.model.prices import HOURLY_PRICE
from nodetide.providers.externalgrpc import messages_pb2 as wire
from tests.support.aws_server import DISCOVERY, ENABLED, error
from tests.support.grpc_server import ServedGroup, template_node

AWS = "--cloud-provider=aws", DISCOVERY
MOTO_SPOT_PRICE = 0.00001


@pytest.fixture
def listing(connect):
    async def read(*flags):
        async with connect(*flags) as provider:
            for _ in range(2):
                assert await provider.confirm()
            return provider.listing({})

    return read


def products():
    """moto has no price service."""
    offers = [
        {"terms": {"OnDemand": {"t": {"priceDimensions": {"d": {"pricePerUnit": {"USD": price}}}}}}}
        for price in ("0.0000000000", "0.2140000000")
    ]
    return web.json_response({"PriceList": [*map(json.dumps, offers), "garbled"]})


def add_groups(aws):
    aws.add_group("on-demand")
    aws.add_group("tagged", instance_type="c5.large", tags={ENABLED: "", HOURLY_PRICE: "0.5"})
    policy = {
        "LaunchTemplate": {
            "LaunchTemplateSpecification": {"LaunchTemplateName": "half", "Version": "$Latest"}
        },
        "InstancesDistribution": {"OnDemandPercentageAboveBaseCapacity": 50},
    }
    aws.add_group("half", MixedInstancesPolicy=policy)


async def test_aws_is_asked_once_for_each_type_and_a_mix_is_priced_by_its_shares(aws, listing):
    add_groups(aws)
    aws.answer("GetProducts", products)
    found = await listing(*AWS, "--expander=cheapest")
    assert {each.id: (each.price, each.quoted_price) for each in found.groups} == {
        "on-demand": (None, 0.214),
        "tagged": (0.5, None),
        "half": (None, pytest.approx((0.214 + MOTO_SPOT_PRICE) / 2)),
    }
    assert (aws.calls["GetProducts"], aws.calls["DescribeSpotPriceHistory"], found.problems) == (1, 1, ())


async def test_a_role_that_may_not_read_prices_is_told_and_scales_all_the_same(aws, listing):
    add_groups(aws)
    aws.answer("GetProducts", lambda: web.json_response({"__type": "AccessDeniedException"}, status=400))
    aws.answer("DescribeSpotPriceHistory", lambda: error("InvalidAction"))
    found = await listing(*AWS, "--expander=price")
    assert [(bool(each.declared), each.quoted_price) for each in found.groups] == [(True, None)] * 3
    assert ["denies pricing:GetProducts" in each.message for each in found.problems] == [False, True]


async def test_aws_is_not_asked_for_prices_that_no_expander_needs_and_a_bad_tag_is_named(aws, listing):
    aws.add_group("free", tags={ENABLED: "", HOURLY_PRICE: "0"})
    found = await listing(*AWS)
    assert (found.groups[0].price, aws.calls["GetProducts"]) == (None, 0)
    assert [f"the tag {HOURLY_PRICE}" in each.message for each in found.problems] == [True]


def serve_types(server, *names):
    for name in names:
        server.groups[name] = ServedGroup(
            template=wire.TemplateReply(node=template_node(labels={"type": name}))
        )


async def test_a_grpc_server_prices_each_template_once_and_a_price_of_zero_is_ignored(grpc_server, listing):
    serve_types(grpc_server, "free", "priced")
    grpc_server.prices = {"free": 0, "priced": 0.25, "cpu": 0.05}
    found = await listing(*grpc_server.flags)
    assert ([each.quoted_price for each in found.groups], found.rates) == ([None, 0.25], {"cpu": 0.05 / 1000})
    assert [(each.group_id, "is ignored" in each.message) for each in found.problems] == [("free", True)]
    assert (grpc_server.calls["PricingNodePrice"], grpc_server.calls["PricingPodPrice"]) == (2, 3)


async def test_a_grpc_server_without_prices_is_no_problem(grpc_server, listing):
    serve_types(grpc_server, "workers")
    found = await listing(*grpc_server.flags)
    assert (found.groups[0].quoted_price, found.problems, grpc_server.calls["PricingPodPrice"]) == (
        None,
        (),
        0,
    )
