import json
import random

import pytest

from nodetide.kube.codec import JsonListSplitter


def item(number):
    """Both its nested objects and its text look like the start of another item."""
    return {"metadata": {"name": f"n{number}"}, "parts": [{}, {"metadata": {}}], "text": '},{"metadata":'}


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("layout", [{"separators": (",", ":")}, {"indent": 2}, {"sort_keys": True}])
def test_any_chunks_give_each_item_once_and_leave_a_valid_list(seed, layout):
    dice = random.Random(seed)
    whole = {"kind": "List", "metadata": {"resourceVersion": "7"}, "items": list(map(item, range(seed)))}
    text, splitter, early = json.dumps(whole, **layout).encode(), JsonListSplitter(), []
    while text:
        size = dice.choice([1, 7, 300])
        early += [json.loads(bytes(raw)) for raw in splitter.feed(text[:size])]
        text = text[size:]

    assert early == whole["items"][:-1]
    assert json.loads(splitter.rest()) == whole | {"items": whole["items"][-1:]}
