import json

import pytest
from structlog.testing import capture_logs

from nodetide.kube.codec import JsonCodec
from nodetide.kube.store import Store


def event(version, value):
    metadata = {"namespace": "default", "name": "md", "resourceVersion": str(version)}
    return json.dumps({"metadata": metadata, "value": value}).encode()


def store_with_a_write_ahead():
    store = Store(
        "Widget", JsonCodec(lambda raw: json.loads(raw)["value"]), lambda *_: None, write_through=True
    )
    store.put(event(8, "watched"))
    store.advance("default/md", "written", "12")
    return store


def test_a_lagging_watch_does_not_undo_a_write():
    store = store_with_a_write_ahead()
    store.put(event(9, "older"))
    assert store.items == {"default/md": "written"}
    store.put(event(13, "newer"))
    store.advance("default/md", "written", "12")
    assert store.items == {"default/md": "newer"}


def test_a_restored_etcd_is_believed():
    store = store_with_a_write_ahead()
    store.put(event(5, "restored"))
    assert store.items == {"default/md": "restored"}


def test_a_write_does_not_bring_a_deleted_object_back():
    store = store_with_a_write_ahead()
    store.discard("default/md")
    store.advance("default/md", "written", "14")
    assert store.items == {}


def numbers(stand_in=None):
    changes = []
    codec = JsonCodec(lambda raw: int(json.loads(raw)["value"]), stand_in)
    return Store("Widget", codec, lambda *change: changes.append(change)), changes


def test_only_a_different_value_is_a_change():
    store, changes = numbers()
    for version, value in enumerate(["0", "00", "2"]):
        store.put(event(version, value))
    store.discard("default/md")
    store.discard("default/md")
    assert changes == [("default/md", None, 0), ("default/md", 0, 2), ("default/md", 2, None)]


@pytest.mark.parametrize(
    ("stand_in", "left"), [(None, [1]), (lambda raw, cause: -1, [-1]), (lambda raw, cause: None, [])]
)
def test_an_unreadable_object_keeps_its_last_value_unless_the_codec_has_a_stand_in(stand_in, left):
    store, _ = numbers(stand_in)
    store.put(event(1, "1"))
    with capture_logs() as logs:
        assert store.put(event(2, "many")) == "default/md"
    assert list(store.items.values()) == left
    assert [(entry["kind"], entry["name"]) for entry in logs] == [("Widget", "default/md")]


def test_the_index_by_namespace_follows_changes():
    store, _ = numbers()
    store.put(event(1, "1"))
    assert (store.within("default"), store.within("other")) == ({"md": 1}, {})
    store.put(event(2, "2"))
    assert store.within("default") == {"md": 2}
    store.discard("default/md")
    assert store.within("default") == {}
