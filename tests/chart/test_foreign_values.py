"""Values files that were written for the Cluster Autoscaler's chart, which has no schema."""

import json
import re

import pytest
import yaml

from nodetide.cli.flags.options import parse_run_flags
from tests.chart.helm import CHART, FULL_NAME, Refused


def unused(notes):
    listed = re.search(r"not used, and can be removed: (.*)\.\n", notes)
    return listed[1].split(", ") if listed else []


async def test_unused_keys_change_nothing_and_are_named_in_the_notes(helm):
    used = {
        "autoDiscovery": {"clusterName": "{{ .Values.clusterName }}"},
        "clusterName": "c1",
        "extraVolumeSecrets": {"certs": {"name": "tls", "mountPath": "/certs"}},
    }
    values = used | {
        "autoDiscovery": used["autoDiscovery"] | {"enabled": True, "roles": ["worker"], "tags": ["mine"]},
        "extraVolumeSecrets": {"certs": {"name": "tls", "mountPath": "/certs", "readOnly": True}},
        "awsRegion": "us-east-1",
        "awsAccessKeyID": "",
        "azureVMType": "vmss",
        "cloudConfigPath": "/etc/gce.conf",
        "sslCertPath": "/etc/ssl/certs/ca-bundle.crt",
        "extraArg": {},
        "rbac": {"pspEnabled": True},
        "livenessProbe": {"enabled": True},
    }
    assert await helm.render(**values) == await helm.render(**used)
    assert unused(await helm.notes(**used)) == []
    assert unused(await helm.notes(**values)) == [
        "autoDiscovery.enabled",
        "autoDiscovery.tags",
        "awsRegion",
        "cloudConfigPath",
        "extraArg",
        "extraVolumeSecrets.certs.readOnly",
        "livenessProbe.enabled",
        "rbac.pspEnabled",
        "sslCertPath",
    ]


@pytest.mark.parametrize(
    ("values", "meant"),
    [
        ({"clusterApiMode": "single-kubeconfig"}, "clusterAPIMode"),
        ({"extra_args": {"v": 1}}, "extraArgs"),
        ({"toleratoins": [{"operator": "Exists"}]}, "tolerations"),
        ({"image": {"tags": "1"}}, "image.tag"),
        ({"rbac": {"serviceAccount": {"craete": False}}}, "rbac.serviceAccount.create"),
        ({"autoDiscovery": {"clustername": "a"}}, "autoDiscovery.clusterName"),
        ({"autoDiscovery": {"clusterName": "a", "clusterNamespace": "b"}}, "autoDiscovery.namespace"),
        ({"autoDiscovery": {"clusterName": "a", "extraArgs": {"v": 1}}}, "extraArgs"),
        ({"autoDiscovery": {"namespace": "a"}, "clusterName": "b"}, "autoDiscovery.clusterName"),
        ({"scale-down-enabled": False}, "extraArgs.scale-down-enabled"),
        ({"extraVolumeSecrets": {"a": {"secretName": "b", "mountPath": "/a"}}}, "extraVolumeSecrets.a.name"),
    ],
)
async def test_a_slip_that_would_lose_a_setting_fails(values, meant, helm):
    with pytest.raises(Refused, match=f"not allowed.* would be lost; write {meant}, or remove it"):
        await helm.render(**values)


async def test_empty_values_of_any_type_and_quoted_numbers_are_taken(helm):
    loose = await helm.render(
        tolerations={},
        podAnnotations=[],
        extraEnv=[],
        resources="",
        extraVolumeMounts="",
        clusterAPIMode="",
        clusterAPICloudConfigPath="",
        replicaCount="2",
        hostNetwork="true",
        nodeSelector={"system": True},
        podDisruptionBudget={"minAvailable": ""},
        service={"servicePort": "8085"},
        rbac={"clusterScoped": "true", "additionalRules": {}},
    )
    assert loose == await helm.render(replicaCount=2, hostNetwork=True, nodeSelector={"system": "true"})


async def test_static_groups_alone_discover_every_group(helm):
    rendered = await helm.render(autoDiscovery={}, autoscalingGroups=[{"name": "a"}])
    assert parse_run_flags(rendered.flags, {}).provider == parse_run_flags([], {}).provider
    assert not [flag for flag in rendered.flags if "discovery" in flag]


async def test_templates_and_default_names_mean_what_they_did(helm):
    name = '{{ include "cluster-autoscaler.fullname" . }}'
    rendered = await helm.render(
        extraObjects=[{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}}],
        extraVolumeSecrets={"certs": {"mountPath": "/certs"}},
        extraArgs={"lease-resource-name": "former"},
        rbac={"serviceAccount": {"annotations": {"role": "{{ .Release.Name }}"}}},
        serviceMonitor={"enabled": True, "relabelings": [{"replacement": "{{ .Release.Name }}"}]},
        prometheusRule={"enabled": True, "rules": [{"alert": "{{`{{ $value }}`}}"}]},
    )
    assert rendered.one("Secret")["metadata"]["name"] == FULL_NAME
    assert rendered.pod["volumes"] == [{"name": "certs", "secret": {"secretName": FULL_NAME}}]
    assert "update coordination.k8s.io/leases:former" in rendered.grants("scaling")
    assert rendered.one("ServiceAccount")["metadata"]["annotations"] == {"role": "prod"}
    assert rendered.one("ServiceMonitor")["spec"]["endpoints"][0]["relabelings"] == [{"replacement": "prod"}]
    assert rendered.one("PrometheusRule")["spec"]["groups"][0]["rules"][-1] == {"alert": "{{ $value }}"}

    unescaped = await helm.render(prometheusRule={"enabled": True, "rules": [{"alert": "{{ $value }}"}]})
    assert unescaped.one("PrometheusRule") == rendered.one("PrometheusRule")


async def test_a_monitor_without_the_service_earns_a_warning(helm):
    notes = await helm.notes(serviceMonitor={"enabled": True}, service={"create": False})
    assert "WARNING: the ServiceMonitor needs a Service" in notes


def test_the_known_keys_are_the_schemas():
    schema = json.loads((CHART / "values.schema.json").read_text())

    def open_sections(node, path):
        node = schema["definitions"].get(node.get("$ref", "").rpartition("/")[2], node)
        others = node.get("additionalProperties")
        if "properties" in node and others is not False:
            yield path, list(node["properties"])
        for key, child in node.get("properties", {"*": others} if others else {}).items():
            yield from open_sections(child, f"{path}.{key}".lstrip("."))

    assert yaml.safe_load((CHART / "files/keys.yaml").read_text())["known"] == dict(open_sections(schema, ""))


async def test_values_for_aws_give_its_flags_its_keys_and_no_role_for_cluster_api(helm):
    values = {
        "cloudProvider": "aws",
        "awsRegion": "eu-west-1",
        "awsAccessKeyID": "a",
        "awsSecretAccessKey": "b",
    }
    rendered = await helm.render(autoDiscovery={"clusterName": "c1"}, **values)
    tags = "k8s.io/cluster-autoscaler/enabled,k8s.io/cluster-autoscaler/c1"
    assert f"--node-group-auto-discovery=asg:tag={tags}" in rendered.flags
    assert parse_run_flags(rendered.flags, {}).provider_name == "aws"
    secret, environment = rendered.one("Secret"), {each["name"]: each for each in rendered.container["env"]}
    source = environment["AWS_SECRET_ACCESS_KEY"]["valueFrom"]["secretKeyRef"]
    assert (secret["metadata"]["name"], secret["data"][source["key"]]) == (source["name"], "Yg==")
    assert (source["name"].endswith("-aws-cluster-autoscaler"), environment["AWS_REGION"]["value"]) == (
        True,
        "eu-west-1",
    )
    assert "cluster.x-k8s.io" not in str(rendered.of("ClusterRole"))
    assert unused(await helm.notes(**values)) == []

    named = await helm.render(autoscalingGroups=[{"name": "a", "minSize": 0, "maxSize": 3}], **values)
    assert [flag for flag in named.flags if "node" in flag] == ["--nodes=0:3:a"]


async def test_values_for_external_grpc_give_no_discovery_flag(helm):
    rendered = await helm.render(
        cloudProvider="externalgrpc", extraArgs={"cloud-config": "/config/grpc.yaml"}
    )
    assert parse_run_flags(rendered.flags, {}).provider_name == "externalgrpc"
    assert not [flag for flag in rendered.flags if "discovery" in flag]
