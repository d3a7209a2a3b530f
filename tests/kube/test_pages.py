from nodetide.kube import pages as paging
from nodetide.kube.codec import key_of
from nodetide.kube.resources import NODES
from nodetide.sandbox import manifests


async def test_every_page_is_read_in_order(api, monkeypatch):
    monkeypatch.setattr(paging, "PAGE_SIZE", 2)
    await manifests.create(api, *map(manifests.node, "abcde"))
    found = [list(map(key_of, page)) async for page in paging.pages(api, NODES)]
    assert found == [["a", "b"], ["c", "d"], ["e"]]
