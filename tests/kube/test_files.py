import gzip
import io
import json
import sys

import pytest
import yaml

from nodetide.kube.files import limits, read_files
from nodetide.model.errors import UserError

NODE = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n1", "annotations": {"note": "café"}}}
POD = {
    "apiVersion": "v1",
    "kind": "Pod",
    "metadata": {"name": "web"},
    "spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": "500m"}}}]},
}
LIST = {"apiVersion": "v1", "kind": "List", "items": [NODE, POD]}
AS_JSON = json.dumps(LIST, indent=4, ensure_ascii=False)
AS_YAML = yaml.safe_dump_all([NODE, POD], allow_unicode=True)
POD_HEAD = "apiVersion: v1\nkind: Pod\n"


def typed_list(item):
    bare = {key: value for key, value in item.items() if key not in ("apiVersion", "kind")}
    return json.dumps({"kind": item["kind"] + "List", "apiVersion": "v1", "items": [bare]})


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def decoded(content):
        (tmp_path / "dump").write_bytes(content if isinstance(content, bytes) else content.encode())
        return {f"{each.kind} {each.key}": each.decode() for each in read_files(["dump"])}

    return decoded


SAVED = {
    "JSON List": AS_JSON,
    "YAML List": yaml.safe_dump(LIST),
    "documents": AS_YAML,
    "typed lists": typed_list(NODE) + typed_list(POD),
    "joined JSON": json.dumps(NODE, indent=2) + "\n" + json.dumps(POD, indent=2),
    "JSON lines": f"{json.dumps(NODE)}\n\nnull\n{json.dumps(POD)}\n",
    "JSON between dashes": f"{json.dumps(NODE)}\n---\n{json.dumps(POD)}\n",
    "array": json.dumps([NODE, POD]),
    "nested lists": json.dumps({"kind": "List", "items": [LIST, {"kind": "List", "items": None}]}),
    "flow YAML": yaml.safe_dump(LIST, default_flow_style=True),
    "helm template": f"---\n# Source: a.yaml\n---\n\n---\nnull\n---\n# Source: b.yaml\n{AS_YAML}...\n---\n",
    "CRLF": AS_YAML.replace("\n", "\r\n"),
    "BOM, YAML": AS_YAML.encode("utf-8-sig"),
    "BOM, JSON": AS_JSON.encode("utf-8-sig"),
    "BOMs from cat": b"".join(json.dumps(each).encode("utf-8-sig") for each in (NODE, POD)),
    "PowerShell, YAML": AS_YAML.replace("\n", "\r\n").encode("utf-16"),
    "PowerShell, JSON": AS_JSON.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 without a BOM": AS_JSON.encode("utf-16-be"),
    "Windows-1252": AS_YAML.encode("cp1252"),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_every_way_of_saving_gives_the_same_objects(read, content):
    found = read(content)
    assert list(found) == ["Node n1", "Pod default/web"]
    assert found["Pod default/web"].shape.requests == {"cpu": 500}


@pytest.mark.parametrize(
    "other",
    [
        {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "web"}},
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}},
        {"apiVersion": "longhorn.io/v1beta2", "kind": "Node", "metadata": {"name": "n2"}},
        {"apiVersion": "metrics.k8s.io/v1beta1", "kind": "NodeList", "items": [{"metadata": {"name": "n2"}}]},
        {"apiVersion": "example.com/v1", "kind": "AllowList", "items": {"a": 1}},
        {"kind": "Kustomization", "resources": []},
    ],
    ids=lambda other: other["kind"],
)
def test_other_kinds_are_passed_over(read, other):
    assert list(read(json.dumps([other, NODE]))) == ["Node n1"]


def test_unquoted_scalars_keep_their_spelling_where_text_is_expected(read):
    found = read(f"""{POD_HEAD}metadata:
  name: 123
  namespace: 2024
  creationTimestamp: 1970-01-01T00:01:00Z
  labels: {{version: 1.10, spot: no, build: 007, day: 2024-01-01, empty: , sha: 1e10}}
  annotations:
    cluster-autoscaler.kubernetes.io/safe-to-evict: false
spec:
  nodeName:
  hostNetwork: yes
  priority: -5
  nodeSelector: {{gpu: true}}
  tolerations: [{{key: on, value: 1.0}}]
  containers:
  - ports: [{{containerPort: 80}}]
    resources:
      limits:
      requests: {{cpu: 0.1, memory: 129e6, example.com/gpu: 1}}
status:
  conditions: [{{type: PodScheduled, status: False, reason: Unschedulable}}]
""")
    pod = found["Pod 2024/123"]
    spelt = {"version": "1.10", "spot": "no", "build": "007", "day": "2024-01-01", "empty": "", "sha": "1e10"}
    assert pod.labels == spelt
    assert pod.shape.requests == {"cpu": 100, "memory": 129_000_000, "example.com/gpu": 1}
    assert (pod.created, pod.shape.priority, pod.shape.host_ports[0].port) == (60, -5, 80)
    assert str(pod.shape.node_selector[0][0]) == "gpu=true"
    assert (pod.shape.tolerations[0].key, pod.shape.tolerations[0].value) == ("on", "1.0")
    assert (pod.policy.safe_to_evict.name, pod.stage.name) == ("NO", "UNSCHEDULABLE")


def test_json_with_nulls_and_numbers_for_text(read):
    pod = POD | {"metadata": {"name": 7, "namespace": None, "labels": {"n": 1}}, "spec": {"nodeName": None}}
    assert read(json.dumps(pod))["Pod default/7"].labels == {"n": "1"}


def test_anchors_and_merges(read):
    found = read("""
kind: List
shared: &shared {tier: web, shard: 1}
items:
- &first {apiVersion: v1, kind: Pod, metadata: {name: a, labels: *shared}}
- metadata: {name: b, labels: {tier: db, <<: *shared}}
  <<: *first
""")
    assert found["Pod default/a"].labels == {"tier": "web", "shard": "1"}
    assert found["Pod default/b"].labels == {"tier": "db", "shard": "1"}


def test_generated_names_do_not_replace_each_other(read):
    pod = POD | {"metadata": {"generateName": "job-"}}
    assert list(read(json.dumps([pod, pod]))) == ["Pod default/job-(1)", "Pod default/job-(2)"]


def test_folders_and_standard_input(tmp_path, monkeypatch):
    for name, item in {"b.JSON": POD, "a/deep.yml": NODE, ".git/x.json": 0, "README.md": 0}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(json.dumps(item))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(json.dumps(POD).encode("utf-16"))))
    assert [(each.source, each.kind) for each in read_files([str(tmp_path), "-"])] == [
        (str(tmp_path / "a/deep.yml"), "Node"),
        (str(tmp_path / "b.JSON"), "Pod"),
        ("standard input", "Pod"),
    ]


def laughs(levels):
    lines = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, levels)]
    return "\n".join(["a0: &a0 [lol]", *lines])


BROKEN = {
    '{\n"kind": "Pod",\n"metadata": ,\n"spec": {}}': "line 3: JSON is malformed: invalid character",
    AS_JSON[:60]: "line 4: the JSON stops short; was the file cut off?",
    "// mine\n" + AS_JSON: "line 1: JSON has no comments",
    f"\n```yaml\n{AS_YAML}```": "line 2: a Markdown fence",
    POD_HEAD + "metadata:\n\tname: a": "line 4: YAML is indented with spaces",
    POD_HEAD + "metadata:\n  name:\xa0a": "line 4: a no-break space",
    POD_HEAD + "metadata:\n  name: {{ .Values.name }}": "line 4: {{ }} is not YAML; render the file first",
    POD_HEAD + "metadata: {name: a\nspec: {}": "line 4: did not find expected ',' or '}'",
    POD_HEAD + "metadata: {name: \x1b}": "line 3: control characters are not allowed",
    POD_HEAD + "metadata: {name: a}\n" + POD_HEAD: "line 4: a second 'apiVersion' in one document",
    POD_HEAD + "metadata: &self {name: *self}": "line 3: the alias *self has no complete anchor before it",
    "---\n---\n" + POD_HEAD: "document at line 3: a Pod needs metadata.name",
    json.dumps([NODE, {"metadata": {}}]): "document 1, item 2: it has no `kind`",
    "NAME   READY\nweb    1/1\n": "document at line 1: not a Kubernetes object",
    AS_YAML.replace("kind: Node", "kind: node"): "document at line 1: write this as apiVersion v1, kind Node",
    AS_JSON.replace('"Pod"', '"Pod "'): "document 1, item 2: 'Pod ' is not a kind",
    AS_JSON.replace("List", "LIST"): "document 1: 'LIST' is not a kind",
    AS_JSON.replace("500m", "half"): "Pod default/web: 'half' is not a quantity",
    POD_HEAD + "metadata: {name: a}\nspec: {containers: 3}": "Pod default/a: Expected `array | null`",
    gzip.compress(AS_JSON.encode(), mtime=0): "the file is compressed",
    b"\x7fELF\x02\x01\x01\x00\x00": "the file is not text",
    '{"a":' * 100_000: "nested more than 500 levels deep",
    "a: " + "[" * 600: "line 1: nested more than 500 levels deep",
    laughs(30): "line 9: aliases expand to more than 128 MiB",
}


@pytest.mark.parametrize(("content", "message"), BROKEN.items(), ids=BROKEN.values())
def test_a_broken_file_gets_its_name_the_place_and_the_cause(read, content, message):
    with pytest.raises(UserError) as refusal:
        read(content)
    assert str(refusal.value).startswith(f"dump: {message}")
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize("start", ['{"kind": "Deep", "spec": ', "{kind: Deep, spec: "], ids=["JSON", "YAML"])
def test_nesting_up_to_the_limit_is_read(read, start):
    assert read(start + "[" * (limits.NESTING - 1) + "]" * (limits.NESTING - 1) + "}") == {}


def test_missing_and_oversized_input(tmp_path, monkeypatch):
    def refusal(path):
        with pytest.raises(UserError) as raised:
            list(read_files([path]))
        return str(raised.value)

    monkeypatch.chdir(tmp_path)
    assert refusal("absent.yaml") == "absent.yaml: No such file or directory"
    assert refusal(".") == ".: the folder has no .json, .yaml or .yml file"
    with (tmp_path / "sparse.json").open("wb") as file:
        file.truncate(limits.FILE_BYTES + 1)
    assert refusal("sparse.json").startswith("sparse.json: larger than 4 GiB")
    monkeypatch.setattr(limits, "FILE_BYTES", 100)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(AS_JSON.encode())))
    assert refusal("-").startswith("standard input: larger than")
