"""The live page in real Chromium."""

import pytest
from msgspec.structs import replace

from nodetide.report.page.server import serving_page
from nodetide.report.page.state import PAGE_SIZE, Paginator, Role
from nodetide.sandbox import manifests
from tests.report.page.worlds import ANY_PORT, crowded, page_state_of
from tests.support.browser import find_chromium, open_browser
from tests.support.waiting import eventually

MAX_SIZE = "cluster-api-autoscaler-node-group-max-size"
MARKUP = "<img src=x onerror=document.title=1><b>9</b>"


@pytest.fixture(scope="session")
def chromium():
    return find_chromium()


@pytest.fixture
async def browser(chromium, tmp_path):
    async with open_browser(chromium, tmp_path) as opened:
        yield opened
        assert opened.faults == []


@pytest.mark.cluster_api_only("it edits its objects")
async def test_the_page_follows_a_real_cluster_and_markup_stays_text(browser, cluster, autoscale):
    await cluster.add_group("typo", annotations={cluster.capi.key(MAX_SIZE): MARKUP})
    await cluster.add_group("md", replicas=1)
    (node,) = await cluster.nodes("md")
    await cluster.create(manifests.pod("shell", node_name=node), manifests.pod("huge", cpu="6"))
    autoscaler = await autoscale()
    await autoscaler.loops(1)
    urls = await autoscaler.page_url(), await (await autoscale()).page_url()

    await browser.open(urls[1])
    await browser.shows("#notices", "on standby")
    await browser.open(urls[0])
    await browser.shows("#problems", "MachineDeployment/default/typo", MARKUP)
    await browser.shows("#timeline", MARKUP)
    assert await browser.count("main img, #problems b, #timeline b") == 0
    assert await browser.evaluate("document.title") == "Nodetide"
    await browser.shows("#role", "Live")
    await browser.shows("#waiting", "huge", "No group can help", "needs 6 CPU")
    await browser.shows("#nodes", node, "Pod has no controller", "default/shell")

    await cluster.create(manifests.pod("large", cpu="4"))
    await browser.shows("#timeline", "Scaled up", "1 → 2")
    await browser.shows("#groups", "2 nodes", "min 0, max 10")
    await eventually(lambda: browser.count("#map .cells i"), equals=2)

    (event,) = await eventually(lambda: cluster.events("ScaleDownBlocked", about=node))
    assert "pod default/shell keeps it (NotReplicated)" in event["message"]

    await autoscaler.stop()
    await browser.shows("#notices", "The connection is lost")
    assert [each for each in browser.requested if not each.startswith(urls)] == []


async def test_the_page_is_usable_on_a_large_cluster_and_says_what_it_cannot_know(browser):
    state = page_state_of(crowded(nodes=5000, waiting=50_000))
    assert len(await Paginator(state).answer({})) < 250_000
    plan, state.plan, state.role = state.plan, None, Role.SYNCING

    async with serving_page(ANY_PORT, state) as url:
        await browser.open(url)
        await browser.shows("#notices", "Still reading the cluster")
        assert await browser.text("#totals") == ""

        state.role, state.dry_run = Role.LEADING, True
        state.decided(replace(plan, stale=("pods",)))
        state.failure = "the server is gone"
        await browser.shows("#notices", "Dry run", "Caches are stale", "pods", "failing", state.failure)
        await browser.shows("#totals", "5,000", "50,000", "Relative cost")
        assert await browser.count("#map .cells i") == 5000
        assert await browser.count("#nodes tbody tr") == PAGE_SIZE

        await browser.click("[aria-label^='Next page: Nodes']")
        await browser.shows("#nodes", f"{PAGE_SIZE + 1}\N{EN DASH}{2 * PAGE_SIZE} of 5,000")
        await browser.type("/huge-49999")
        await browser.shows("#nodes", "Nothing here matches")
        await browser.shows("#waiting", "huge", "50,000")
        await browser.open(f"{url}#q=pool9-4999")
        await eventually(lambda: browser.count("#map .cells i"), equals=1)

        tree = (await browser.call("Accessibility.getFullAXTree"))["nodes"]
        named = ("button", "searchbox", "region", "table", "image")
        parts = [each for each in tree if each.get("role", {}).get("value") in named]
        assert len(parts) > 10
        assert [each for each in parts if not each["name"]["value"]] == []

        ground = "getComputedStyle(document.body).backgroundColor"
        light = await browser.evaluate(ground)
        await browser.prefer("dark")
        assert await browser.evaluate(ground) != light
