"""Writing pods straight to etcd. The API server still serves them, and is spared most of the work."""

import base64
import uuid

from nodetide.kube.client import ApiClient, Json

_MOST_IN_A_TRANSACTION = 128


async def stored(etcd: ApiClient, name: str) -> bytes:
    found = await etcd.create("/v3/kv/range", {"key": _key(name)})
    return base64.b64decode(found["kvs"][0]["value"])


async def store(etcd: ApiClient, pods: dict[str, bytes]) -> None:
    puts = [{"key": _key(name), "value": base64.b64encode(pod).decode()} for name, pod in pods.items()]
    await etcd.create("/v3/kv/txn", {"success": [{"requestPut": put} for put in puts]})


async def copy_pod(etcd: ApiClient, pod: Json, nodes: dict[str, str]) -> None:
    """`nodes` gives each copy's node by its name. Names keep their lengths, so the protobuf stays valid."""
    originals = pod["metadata"]["name"], pod["metadata"]["uid"], pod["spec"].get("nodeName", "")
    copies = dict.fromkeys(nodes, await stored(etcd, originals[0]))
    for name, node in nodes.items():
        for old, new in zip(originals, (name, str(uuid.uuid4()), node), strict=True):
            if len(old) != len(new):
                raise ValueError(f"{new} is not as long as {old}")
            copies[name] = copies[name].replace(old.encode(), new.encode())
    names = list(copies)
    for start in range(0, len(names), _MOST_IN_A_TRANSACTION):
        await store(etcd, {name: copies[name] for name in names[start:][:_MOST_IN_A_TRANSACTION]})


def _key(name: str) -> str:
    return base64.b64encode(f"/registry/pods/default/{name}".encode()).decode()
