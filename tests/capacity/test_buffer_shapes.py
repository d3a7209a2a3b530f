"""From pods and templates to a buffer's shape."""

import copy

import msgspec
import pytest

from nodetide.capacity.buffers.newest_pods import NewestPods
from nodetide.capacity.buffers.objects import Buffer, NotReady, RecordMetadata
from nodetide.capacity.buffers.templates import placeholder, resolved_locally, sibling_of
from nodetide.capacity.buffers.workloads import parse_selector
from nodetide.kube.decode.pods import decode_pod
from nodetide.model.pod import SafeToEvict
from nodetide.model.selectors import matches
from nodetide.model.storage import ClaimRef
from nodetide.sandbox import manifests

BUFFER = Buffer(RecordMetadata("spare"))
POD_NAME = "statefulset.kubernetes.io/pod-name"


def test_a_sibling_leaves_behind_what_belongs_to_one_pod():
    claims = ["data-db-1", "db-1-wal", "x7f", "db-10", "shared"]
    labels = {"app": "db", POD_NAME: "db-1"}
    pod = manifests.pod("db-1", node_name="a", labels=labels, claims=claims, spec={"hostname": "db-1"})
    pod["spec"]["volumes"].append({"name": "kube-api-access-q8z2k", "projected": {}})
    pod["spec"]["containers"][0]["volumeMounts"] = [{"name": each["name"]} for each in pod["spec"]["volumes"]]
    original = copy.deepcopy(pod)

    expected = manifests.pod_template(labels={"app": "db"}, claims=["db-10", "shared"])
    expected["spec"]["containers"][0]["volumeMounts"] = [{"name": "db-10"}, {"name": "shared"}]
    assert sibling_of(pod, {"x7f"}) == expected
    assert pod == original


def test_a_placeholder_has_only_claims_that_it_could_use_and_never_blocks_a_drain():
    annotations = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}
    template = manifests.pod_template(
        labels={POD_NAME: "db-0"}, annotations=annotations, claims=["data-db-0", "shared"], node_name="a"
    )
    template["spec"]["volumes"].append({"name": "scratch", "ephemeral": {}})

    pod = placeholder(BUFFER, template)

    assert (pod.volumes, pod.node_name) == ((ClaimRef("default/shared"),), "")
    assert pod.policy.safe_to_evict is SafeToEvict.YES


def test_locally_a_limit_stands_in_for_a_missing_request():
    resources = {"limits": {"cpu": "2", "memory": "1Gi"}, "requests": {"cpu": "1"}}
    resolved = resolved_locally({"spec": {"initContainers": [{"resources": resources}]}})
    assert resolved["spec"]["initContainers"][0]["resources"]["requests"] == {"cpu": "1", "memory": "1Gi"}


@pytest.mark.parametrize(
    ("text", "selects"),
    [
        ("app=web", True),
        ("app == web, tier!=db", True),
        ("app in (api, web),example.com/size>2", True),
        ("app notin (web)", False),
        ("app,!canary", True),
        ("!app", False),
        ("app=", False),
    ],
)
def test_selectors(text, selects):
    assert matches(parse_selector(text), {"app": "web", "example.com/size": "3"}) is selects


@pytest.mark.parametrize("text", ["<none>", "a=b c=d", "a in b", ",", '{"app":"web"}'])
def test_text_that_is_no_selector_selects_nothing(text):
    with pytest.raises(NotReady, match="not a label selector"):
        parse_selector(text)


class Follower:
    def __init__(self):
        self.pods, self.notices = {}, 0
        self.index = NewestPods(self.pods)
        self.selector = parse_selector("app=web")

    def newest(self):
        return self.index.follow(self, "default", self.selector, self._notify)

    def add(self, name, second, app="web", **options):
        manifest = manifests.pod(name, labels={"app": app}, **options)
        manifest["metadata"]["creationTimestamp"] = f"2025-01-01T00:00:{second:02}Z"
        pod = decode_pod(msgspec.json.encode(manifest))
        self.pods[pod.key] = pod
        self.index.pod_changed(None, pod)
        return pod

    def _notify(self):
        self.notices += 1


def test_a_follower_hears_only_of_pods_that_may_change_its_shape():
    follower = Follower()
    assert follower.newest() is None
    follower.add("other", 9, app="db")
    follower.add("elsewhere", 9, namespace="other")
    first = follower.add("a", 1)
    assert (follower.newest(), follower.notices) == (first, 1)

    twin = follower.add("b", 2)
    follower.add("older", 0, cpu="3")
    assert (follower.newest(), follower.notices) == (twin, 1)

    canary = follower.add("c", 3, cpu="2")
    assert (follower.newest(), follower.notices) == (canary, 2)
    follower.index.pod_changed(follower.pods.pop(canary.key), None)
    assert (follower.newest(), follower.notices) == (twin, 3)


def test_a_claim_that_no_sibling_uses_is_the_pods_own():
    follower = Follower()
    pod = follower.add("a", 1, claims=["x7f", "shared"])
    assert follower.index.unshared_claims(pod, follower.selector) == set()
    follower.add("b", 2, claims=["k2q", "shared"])
    assert follower.index.unshared_claims(pod, follower.selector) == {"x7f"}
