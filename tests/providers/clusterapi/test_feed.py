import json

from nodetide.providers.clusterapi.feed import Cache


def event(version, value):
    metadata = {"namespace": "default", "name": "md", "resourceVersion": str(version)}
    return json.dumps({"metadata": metadata, "value": value}).encode()


def cache_with_a_write_ahead():
    cache = Cache(lambda raw: json.loads(raw)["value"], lambda item: None)
    cache.put(event(8, "watched"))
    cache.advance("default/md", "written", "12")
    return cache


def test_a_lagging_watch_does_not_undo_a_write():
    cache = cache_with_a_write_ahead()
    cache.put(event(9, "older"))
    assert cache.items == {"default/md": "written"}
    cache.put(event(13, "newer"))
    cache.advance("default/md", "written", "12")
    assert cache.items == {"default/md": "newer"}


def test_a_restored_etcd_is_believed():
    cache = cache_with_a_write_ahead()
    cache.put(event(5, "restored"))
    assert cache.items == {"default/md": "restored"}


def test_a_write_does_not_bring_a_deleted_object_back():
    cache = cache_with_a_write_ahead()
    cache.discard("default/md")
    cache.advance("default/md", "written", "14")
    assert cache.items == {}
