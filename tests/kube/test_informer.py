import asyncio

import pytest

from nodetide.kube.codec import JsonCodec, decode_json
from nodetide.kube.discovery import DiscoveredVersion, Discovery, KnownVersions
from nodetide.kube.errors import Forbidden, Gone, NotFound, Stalled
from nodetide.kube.informer import Informer
from nodetide.kube.resources import CONFIG_MAPS, Resource
from nodetide.sandbox.cluster_api import DEFINITIONS, definition, install_definitions
from nodetide.sandbox.manifests import create, manifest
from tests.support.waiting import eventually

RBAC = "rbac.authorization.k8s.io/v1"


class Copy:
    """A running watch of the default namespace, and the errors that it has been through."""

    def __init__(self, client, resource, **options):
        self.errors = []
        self.believed = []
        self.informer = Informer(
            client, resource, JsonCodec(decode_json), namespace="default", on_state=self._note, **options
        )
        self.task = asyncio.create_task(self.informer.run())

    def _note(self):
        if self.informer.current:
            self.believed.append(tuple(self.names()))
        if self.informer.error:
            self.errors.append(type(self.informer.error))

    def names(self):
        return sorted(key.removeprefix("default/") for key in self.informer.items)


@pytest.fixture
async def client(proxy):
    async with proxy.connect() as through_proxy:
        yield through_proxy


@pytest.fixture
async def plain_user(control_plane):
    async with control_plane.connect("user-a") as unprivileged:
        yield unprivileged


@pytest.fixture
async def follow(client, plain_user):
    copies = []

    def start(through=client, resource=CONFIG_MAPS, **options):
        copies.append(Copy(through, resource, **options))
        return copies[-1]

    yield start
    for copy in copies:
        copy.task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await copy.task


async def add(api, *names):
    await create(api, *(manifest("v1", "ConfigMap", name, "default") for name in names))


async def remove(api, name):
    await api.delete(CONFIG_MAPS.path("default", name))


async def grant(api, name, *verbs):
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name}
    rule = {"apiGroups": [""], "resources": ["configmaps"], "verbs": verbs}
    await create(
        api,
        manifest(RBAC, "Role", name, "default", rules=[rule]),
        manifest(
            RBAC, "RoleBinding", name, "default", roleRef=role, subjects=[{"kind": "User", "name": "user-a"}]
        ),
    )


async def streaming(api, copy):
    """Return once an object has come through the open watch."""
    await copy.informer.tried.wait()
    await add(api, "first")
    await eventually(lambda: "first" in copy.names())


def lists(proxy):
    return [request for request in proxy.requests if request.method == "GET"]


async def test_a_paged_list_is_followed_by_changes(api, proxy, follow):
    await add(api, *"abcde")
    copy = follow(page_size=2)
    await copy.informer.tried.wait()
    assert (copy.names(), copy.informer.current) == (list("abcde"), True)

    await remove(api, "a")
    await api.patch(CONFIG_MAPS.path("default", "b"), {"data": {"changed": "yes"}})
    await add(api, "f")
    await eventually(copy.names, equals=list("bcdef"))
    assert copy.informer.items["default/b"]["data"] == {"changed": "yes"}
    assert len(lists(proxy)) == 3


async def test_a_change_between_two_pages_is_not_lost(api, proxy, follow):
    async def change(_):
        await remove(api, "a")
        await add(api, "aa")

    await add(api, *"abc")
    proxy.on("GET", when=lambda request: "continue" in request.query).before(change)
    await eventually(follow(page_size=2).names, equals=["aa", "b", "c"])


async def test_an_expired_page_token_starts_the_list_over(api, proxy, follow):
    await add(api, *"abc")
    second_page = proxy.on("GET", when=lambda request: "continue" in request.query)
    second_page.before(lambda _: remove(api, "a")).answer(410)
    copy = follow(page_size=2)
    await copy.informer.tried.wait()
    assert (copy.names(), copy.errors) == (["b", "c"], [Gone])


async def test_a_relist_after_410_notices_what_was_deleted(api, proxy, follow):
    await add(api, "a", "b")
    proxy.on("WATCH").before(lambda _: remove(api, "a")).answer(410)
    copy = follow()
    await eventually(lambda: len(lists(proxy)) == 2 and copy.informer.current)
    assert (copy.names(), copy.errors) == (["b"], [Gone])


async def test_a_broken_connection_resumes_without_a_relist(api, proxy, follow):
    copy = follow()
    await streaming(api, copy)
    reconnection = proxy.on("WATCH", when=lambda request: request.query["timeoutSeconds"] == "1").hold()
    proxy.cut()
    await reconnection.reached()
    assert not copy.informer.current
    assert not await copy.informer.confirm()

    await add(api, "missed")
    reconnection.release()
    await eventually(lambda: copy.informer.current)
    assert (copy.names(), len(lists(proxy))) == (["first", "missed"], 1)


async def test_a_silent_connection_is_replaced_after_the_idle_time(api, proxy, follow):
    copy = follow(idle_timeout=2)
    await streaming(api, copy)
    proxy.go_silent()
    await add(api, "missed")
    await eventually(copy.names, equals=["first", "missed"])
    await eventually(lambda: copy.informer.current)
    assert (copy.errors, len(lists(proxy))) == ([Stalled], 1)


async def test_lists_stand_in_while_every_watch_is_silent(api, proxy, follow):
    silence = proxy.on("WATCH", times=None).hold()
    copy = follow(idle_timeout=1.5)
    await silence.reached()
    await add(api, "listed")
    await eventually(copy.names, equals=["listed"])
    assert (copy.informer.current, await copy.informer.confirm()) == (False, False)
    silence.release()
    await eventually(lambda: copy.informer.current)


async def test_a_quiet_cluster_is_no_fault(proxy, follow):
    short_watches = proxy.on("WATCH", times=None)
    copy = follow(idle_timeout=3)
    await short_watches.reached(3)
    assert (copy.informer.current, copy.errors, len(lists(proxy))) == (True, [], 1)


async def test_confirm_fetches_what_a_silent_connection_hid(api, proxy, follow):
    copy = follow()
    await streaming(api, copy)
    proxy.go_silent()
    await add(api, "hidden")
    assert copy.names() == ["first"]
    assert await asyncio.gather(copy.informer.confirm(), copy.informer.confirm()) == [True, True]
    assert copy.names() == ["first", "hidden"]


async def test_confirm_sees_through_a_watch_that_ends_on_time_and_lacks_a_change(api, proxy, follow):
    async def edit(name):
        await api.patch(CONFIG_MAPS.path("default", name), {"data": {"changed": "yes"}})

    async def case(name, change, page_size):
        await create(
            api, *(manifest("v1", "ConfigMap", f"{name}-{n}", "default", labels={name: ""}) for n in "123")
        )
        copy = follow(idle_timeout=2, page_size=page_size, params={"labelSelector": name})
        await copy.informer.tried.wait()
        before = dict(copy.informer.items)
        await change(f"{name}-3")
        assert not await copy.informer.confirm()
        await eventually(lambda: copy.informer.items != before and copy.informer.current)
        await add(api, f"{name}-unrelated")
        assert await copy.informer.confirm()
        assert copy.errors == [Stalled]

    proxy.on("WATCH", times=None).drop_events()
    await asyncio.gather(
        case("edited", edit, 5), case("paged", edit, 2), case("deleted", lambda name: remove(api, name), 5)
    )


async def test_a_watch_that_passes_the_lists_version_spares_confirm_the_later_pages(api, proxy, follow):
    # A page must be more than a second's changes, or the watch takes them for a backlog.
    await add(api, "a", *(f"b{number}" for number in range(100)))
    copy = follow(page_size=100)
    await copy.informer.tried.wait()
    await create(api, manifest("v1", "Secret", "unrelated", "default"))
    later_pages = proxy.on("GET", times=None, when=lambda request: "continue" in request.query)
    confirming = asyncio.create_task(copy.informer.confirm())

    async def confirmed_amid_changes():
        await api.patch(
            CONFIG_MAPS.path("default", "a"),
            {"data": {"after": copy.informer.items["default/a"]["metadata"]["resourceVersion"]}},
        )
        return confirming.done()

    await eventually(confirmed_amid_changes)
    assert (confirming.result(), later_pages.requests) == (True, [])


async def test_confirm_fails_where_no_consistent_list_is_to_be_had(proxy, follow):
    copy = follow()
    await copy.informer.tried.wait()
    proxy.on("GET", times=None).answer(500)
    assert not await copy.informer.confirm()
    await eventually(lambda: copy.errors)


async def test_confirm_fails_while_the_server_stays_silent(api, proxy, follow):
    copy = follow(idle_timeout=2)
    await streaming(api, copy)
    proxy.on(times=None).hold()
    proxy.go_silent()
    assert not await copy.informer.confirm()
    assert (copy.informer.current, copy.errors) == (False, [Stalled])


async def test_a_restart_of_the_server_loses_no_change(control_plane, api, proxy, follow):
    copy = follow()
    await streaming(api, copy)
    held = proxy.on("WATCH", times=None).hold()
    control_plane.stop_api_server()
    await eventually(lambda: not copy.informer.current)
    await control_plane.start_api_server()
    await remove(api, "first")
    await add(api, "later")
    held.release()
    await eventually(lambda: copy.informer.current)
    assert copy.names() == ["later"]


async def test_an_unreachable_server_is_never_taken_for_an_empty_one(api, proxy, follow):
    await add(api, "a")
    outage = proxy.on(times=None).answer(503)
    copy = follow()
    await outage.reached(2)
    assert (copy.informer.tried.is_set(), copy.informer.current, copy.informer.listed) == (
        False,
        False,
        False,
    )
    outage.release()
    await copy.informer.tried.wait()
    assert copy.names() == ["a"]


async def test_a_missing_permission_is_reported_until_it_is_granted(api, plain_user, follow):
    await add(api, "a")
    copy = follow(plain_user)
    await copy.informer.tried.wait()
    assert (copy.informer.current, copy.errors) == (False, [Forbidden])

    await grant(api, "lister", "list")
    await eventually(lambda: copy.informer.listed)
    assert not copy.informer.current

    await grant(api, "watcher", "watch")
    await eventually(lambda: copy.informer.current)
    assert (copy.names(), copy.informer.error) == (["a"], None)


async def test_an_absent_api_is_empty_until_it_is_installed_and_once_it_is_removed(api, follow):
    widgets = Resource("example.com/v1", "widgets", "Widget")
    copy = follow(resource=widgets)
    await copy.informer.tried.wait()
    assert (copy.errors, await copy.informer.confirm()) == ([NotFound], True)

    await install_definitions(api, [definition(widgets)])
    await create(api, manifest("example.com/v1", "Widget", "w", "default"))
    await eventually(copy.names, equals=["w"])

    await api.delete(DEFINITIONS.path(name="widgets.example.com"))
    await eventually(lambda: isinstance(copy.informer.error, NotFound))
    assert (copy.names(), copy.informer.current) == ([], True)


async def test_a_first_list_from_the_cache_is_whole_though_long_and_compressed(api, follow):
    names = [f"big-{number:02}" for number in range(12)]
    data = {"text": "x" * 300_000}
    await create(api, *(manifest("v1", "ConfigMap", name, "default", data=data) for name in names))
    copy = follow(api, from_cache=True, page_size=5)
    await add(api, "later")

    await eventually(copy.names, equals=[*names, "later"])
    assert copy.errors == []


NEW, OLD = (Resource(f"example.com/{version}", "widgets", "Widget") for version in ("v2", "v1"))


def locator(kind, client):
    if kind == "known":
        return KnownVersions((NEW, OLD))
    discovered = DiscoveredVersion(Discovery(client), "example.com", "", "Widget")
    discovered.wanted.set()
    return discovered


@pytest.mark.parametrize("kind", ["known", "discovered"])
async def test_a_kind_is_followed_to_its_next_version_and_never_taken_for_absent(api, client, follow, kind):
    copy = follow(resource=locator(kind, client))
    await copy.informer.tried.wait()
    assert (copy.informer.absent, await copy.informer.confirm()) == (True, True)

    await install_definitions(api, [definition(OLD)])
    await create(api, manifest(OLD.api_version, "Widget", "w", "default"))
    await eventually(lambda: (copy.names(), copy.informer.error), equals=(["w"], None))
    assert copy.informer.resource == OLD

    copy.believed.clear()
    (old,), (new,) = (definition(each)["spec"]["versions"] for each in (OLD, NEW))
    path = DEFINITIONS.path(name="widgets.example.com")
    await api.patch(path, {"spec": {"versions": [old, {**new, "storage": False}]}})
    await eventually(lambda: Discovery(api).resolve("example.com", "Widget", "v2"))
    await api.patch(path, {"spec": {"versions": [{**old, "served": False}, {**new, "storage": False}]}})
    await eventually(lambda: (copy.informer.resource, copy.informer.current), equals=(NEW, True))
    assert set(copy.believed) == {("w",)}

    await api.delete(path)
    await eventually(lambda: copy.informer.absent)
    assert copy.names() == []
