"""Whatever stands in any field of any object, the answer is a plan or a clear error."""

import contextlib
import copy
import json
import os
import random

import pytest
import yaml

from nodetide.api import UserError
from nodetide.kube.files.snapshots import KIND
from nodetide.sandbox import manifests
from nodetide.sandbox.manifests import manifest
from tests.offline.building import EXAMPLES, SAMPLE, group
from tests.support.buffers import fixed

ROUNDS = int(os.environ.get("NODETIDE_JUNK_ROUNDS", "100"))
JUNK = [None, "", "x", -1, 1.5, True, [], {}, ["x"], [None], [{}], {"x": 1}, {"x": None}, 10**30]


def ordinary():
    claim = {"metadata": {"labels": {"a": "b"}}, "spec": manifests.claim("a", "fast")["spec"]}
    spec = {
        "volumes": [{"name": "a", "ephemeral": {"volumeClaimTemplate": claim}}],
        "runtimeClassName": "vm",
        "priorityClassName": "high",
    }
    rich = {
        "spec": spec,
        "tolerate": ["a"],
        "node_selector": {"kubernetes.io/os": "linux"},
        "annotations": {"a": "b"},
    }
    scheduling = {"nodeSelector": {"kubernetes.io/os": "linux"}, "tolerations": [{"key": "vm"}]}
    bounds = {"scaleTargetRef": {"kind": "Deployment", "name": "web"}, "minReplicas": 2, "maxReplicas": 3}
    return [
        *(
            each
            for path in sorted(EXAMPLES.glob("*/*.yaml"))
            for each in yaml.safe_load_all(path.read_text())
        ),
        *fixed("spare", 1, **rich),
        *group(),
        manifests.pod("rich", **rich),
        manifests.stateful_set("db", storage_class="fast", **rich),
        manifests.storage_class("fast"),
        manifests.claim("data", "fast"),
        manifests.disruption_budget("api", min_available="50%"),
        manifest(
            "node.k8s.io/v1", "RuntimeClass", "vm", overhead={"podFixed": {"cpu": 1}}, scheduling=scheduling
        ),
        manifest("scheduling.k8s.io/v1", "PriorityClass", "high", value=5),
        manifest("v1", "LimitRange", "a", spec={"limits": [{"type": "Container", "default": {"cpu": 1}}]}),
        manifest("autoscaling/v2", "HorizontalPodAutoscaler", "web", spec=bounds),
    ]


def places(value):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(inner, dict | list):
            yield from places(inner)


@pytest.mark.parametrize("objects", [ordinary(), [json.loads(SAMPLE.read_text())]], ids=["files", KIND])
def test_no_traceback(plan, objects):
    assert plan(*objects).report.basis.groups
    dice, objects = random.Random(0), copy.deepcopy(objects)
    everywhere = list(places(objects))
    for _ in range(ROUNDS):
        holder, key = dice.choice(everywhere)
        if holder is objects:
            continue
        original, holder[key] = holder[key], dice.choice(JUNK)
        with contextlib.suppress(UserError):
            plan(*objects)
        holder[key] = original
