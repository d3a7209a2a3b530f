import time
from dataclasses import replace

import pytest

from nodetide.kube.access import FixedCredentials
from nodetide.kube.client import ApiClient, WriteAttempted
from nodetide.kube.errors import (
    ApiError,
    Conflict,
    Forbidden,
    NotFound,
    TooManyRequests,
    Unauthorized,
    Unreachable,
)
from nodetide.kube.pacing import RateLimit
from nodetide.kube.resources import CONFIG_MAPS
from nodetide.sandbox.manifests import manifest
from tests.support.waiting import eventually

ALL = CONFIG_MAPS.path("default")
ONE = CONFIG_MAPS.path("default", "one")
BODY = manifest("v1", "ConfigMap", "one", data={"a": "1"})
WRITES = {
    "POST": lambda client: client.create(ALL, manifest("v1", "ConfigMap", "two")),
    "PUT": lambda client: client.update(ONE, {**BODY, "data": {"a": "2"}}),
    "PATCH": lambda client: client.patch(ONE, {"data": {"a": "2"}}),
    "DELETE": lambda client: client.delete(ONE),
}


@pytest.fixture
async def client(api, proxy):
    await api.create(ALL, BODY)
    async with proxy.connect() as through_proxy:
        yield through_proxy


async def test_a_read_only_client_and_its_views_send_no_write(api, control_plane):
    await api.create(ALL, BODY)
    before = await contents(api)
    async with ApiClient(FixedCredentials(control_plane.access()), read_only=True) as client:
        for view in (client, client.guarded(lambda: None), client.unthrottled()):
            assert (await view.get(ONE))["data"] == BODY["data"]
            for write in WRITES.values():
                with pytest.raises(WriteAttempted):
                    await write(view)
    assert await contents(api) == before


async def contents(api):
    return {item["metadata"]["name"]: item.get("data") for item in (await api.get(ALL))["items"]}


async def test_an_object_is_created_changed_and_deleted(api):
    created = await api.create(ALL, BODY)
    assert (await api.patch(ONE, {"data": {"a": None, "b": "2"}}))["data"] == {"b": "2"}
    with pytest.raises(Conflict):
        await api.update(ONE, created)
    with pytest.raises(Conflict):
        await api.delete(ONE, {"preconditions": {"uid": "another"}})
    await api.delete(ONE)
    with pytest.raises(NotFound, match='configmaps "one" not found') as refusal:
        await api.get(ONE)
    assert not refusal.value.may_have_applied


async def test_a_missing_permission_is_named(control_plane):
    async with control_plane.connect("user-a") as client:
        with pytest.raises(Forbidden, match='"user-a" cannot list resource "configmaps"'):
            await client.get(ALL)


async def test_a_server_signed_by_another_authority_is_not_trusted(control_plane):
    async with ApiClient(FixedCredentials(replace(control_plane.access(), tls=None))) as client:
        with pytest.raises(Unreachable, match="certificate") as failure:
            await client.request("GET", ALL, attempts=1)
    assert control_plane.tokens["admin"] not in str(failure.value)


async def test_refused_credentials_are_reloaded_and_the_write_repeated(control_plane):
    expired = replace(control_plane.access(), headers={"Authorization": "Bearer expired"})

    class Rotating:
        access = expired

        async def current(self):
            return self.access

        def refused(self):
            self.access = control_plane.access()

    async with ApiClient(Rotating()) as client:
        assert (await client.create(ALL, BODY))["data"] == {"a": "1"}
    async with ApiClient(FixedCredentials(expired)) as client:
        with pytest.raises(Unauthorized):
            await client.get(ALL)


async def test_a_read_is_repeated_after_any_passing_fault(proxy, client):
    faults = [proxy.on("GET").answer(503), proxy.on("GET").drop_reply(), proxy.on("GET").answer(429)]
    assert (await client.get(ONE))["data"] == {"a": "1"}
    assert [len(fault.requests) for fault in faults] == [1, 1, 1]


async def test_repeats_come_to_an_end(proxy, client):
    proxy.on(times=None).answer(429)
    with pytest.raises(TooManyRequests):
        await client.get(ONE)
    assert len(proxy.requests) == 4


async def test_a_shed_write_is_repeated_no_sooner_than_asked(proxy, client):
    proxy.on("PATCH").answer(429, retry_after=1)
    started = time.monotonic()
    assert (await WRITES["PATCH"](client))["data"] == {"a": "2"}
    assert time.monotonic() - started >= 0.99


@pytest.mark.parametrize("method", WRITES)
async def test_a_write_is_not_repeated_after_a_server_error(proxy, client, method):
    proxy.on(method).answer(500)
    with pytest.raises(ApiError) as failure:
        await WRITES[method](client)
    assert (failure.value.status, failure.value.may_have_applied) == (500, True)
    assert len(proxy.requests) == 1


@pytest.mark.parametrize("method", WRITES)
async def test_a_write_whose_reply_is_lost_is_not_repeated(api, proxy, client, method):
    await client.get(ONE)  # HTTP libraries are readiest to repeat a request on a reused connection.
    proxy.on(method).drop_reply()
    with pytest.raises(Unreachable) as failure:
        await WRITES[method](client)
    assert failure.value.may_have_applied
    assert [request.method for request in proxy.requests] == ["GET", method]
    assert await contents(api) != {"one": {"a": "1"}}


async def test_a_write_that_timed_out_may_still_land(api, proxy, client):
    held = proxy.on("PATCH").hold()
    with pytest.raises(Unreachable, match="timed out") as failure:
        await client.request(
            "PATCH",
            ONE,
            body={"data": {"a": "2"}},
            headers={"Content-Type": "application/merge-patch+json"},
            timeout=1.5,
        )
    assert failure.value.may_have_applied
    assert await contents(api) == {"one": {"a": "1"}}
    held.release()
    await eventually(lambda: contents(api), equals={"one": {"a": "2"}})


class Deposed(Exception):
    pass


async def test_the_guard_stops_every_write_and_no_read(proxy, client):
    def refuse():
        raise Deposed

    guarded = client.guarded(refuse).unthrottled()
    for write in WRITES.values():
        with pytest.raises(Deposed):
            await write(guarded)
    await guarded.get(ONE)
    await WRITES["PATCH"](client)
    assert [request.method for request in proxy.requests] == ["GET", "PATCH"]


async def test_the_guard_is_asked_again_before_a_repeat(proxy, client):
    deposed = []

    def guard():
        if deposed:
            raise Deposed

    proxy.on("PATCH").before(deposed.append).answer(429)
    with pytest.raises(Deposed):
        await WRITES["PATCH"](client.guarded(guard))
    assert len(proxy.requests) == 1


async def test_only_the_unthrottled_view_skips_the_rate_limit(proxy):
    class Counting(RateLimit):
        taken = 0

        def reserve(self, now):
            self.taken += 1
            return super().reserve(now)

    limit = Counting(per_second=100, burst=1)
    async with proxy.connect(limit=limit) as client:
        await client.unthrottled().get(ALL)
        assert limit.taken == 0
        await client.get(ALL)
        assert limit.taken == 1
