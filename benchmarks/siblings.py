"""Copying a stored pod inside etcd, which loads a large cluster ten times faster than the API does."""

import base64
import uuid

from nodetide.kube.client import ApiClient, Json


async def copy_pod(etcd: ApiClient, pod: Json, nodes: dict[str, str]) -> None:
    """`nodes` gives each copy's node by its name. Names keep their lengths, so the protobuf stays valid."""
    metadata = pod["metadata"]
    folder = f"/registry/pods/{metadata['namespace']}/"
    found = await etcd.create("/v3/kv/range", {"key": _encoded((folder + metadata["name"]).encode())})
    stored = base64.b64decode(found["kvs"][0]["value"])
    originals = metadata["name"], metadata["uid"], pod["spec"]["nodeName"]
    puts = []
    for name, node in nodes.items():
        value = stored
        for old, new in zip(originals, (name, str(uuid.uuid4()), node), strict=True):
            if len(old) != len(new):
                raise ValueError(f"{new} is not as long as {old}")
            value = value.replace(old.encode(), new.encode())
        puts.append({"requestPut": {"key": _encoded((folder + name).encode()), "value": _encoded(value)}})
    await etcd.create("/v3/kv/txn", {"success": puts})


def _encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()
