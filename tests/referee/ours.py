"""Nodetide's side: from manifests to a Snapshot, and from that to verdicts."""

import msgspec

from nodetide.fit.cluster import Cluster
from nodetide.fit.feasibility import judge
from nodetide.fit.rules import RULES
from nodetide.kube.decode.readers import READERS
from nodetide.model.kinds import Kind
from nodetide.model.settings import PodSettings
from nodetide.planning.snapshot import Snapshot
from tests.referee.scheduler import key_of

EVERY_POD = PodSettings(expendable_below=-(2**31))


def decoded(objects):
    """The arguments of `Snapshot.put` for each object of a kind that is read."""
    return [
        (
            Kind(each["kind"]),
            key_of(each),
            READERS[each["kind"]].decode(msgspec.Raw(msgspec.json.encode(each))),
        )
        for each in objects
        if each["kind"] in READERS
    ]


def snapshot_of(entries, rules=RULES, minor=34):
    snapshot = Snapshot(EVERY_POD, Cluster(rules))
    snapshot.set_version(minor)
    for entry in entries:
        snapshot.put(*entry)
    return snapshot


def verdicts(snapshot, keys=None):
    """Yields the key and the Feasibility of each unbound pod."""
    nominees = [pod for pod in snapshot.unbound.values() if pod.nominated_node]
    for key in snapshot.unbound if keys is None else keys:
        yield key, judge(snapshot.cluster, snapshot.unbound[key], nominees)
