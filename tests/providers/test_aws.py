"""Discovery, templates, and what AWS refuses. The server is moto's."""

import re
from datetime import UTC, datetime

import pytest
from aiohttp import web

from nodetide.cli.flags.options import parse_run_flags
from nodetide.model.errors import UserError
from nodetide.model.groups import GroupOptions, HoldKind, InstanceState
from nodetide.providers.aws import cloud, groups
from nodetide.providers.aws.settings import Endpoint, read_endpoints
from nodetide.providers.aws.tags import PREFIX
from nodetide.providers.polled.cloud import MachineState
from nodetide.providers.protocol import Outdated, Unavailable
from tests.support.aws_server import DISCOVERY, ENABLED, REGION, ZONE, error

AWS = "--cloud-provider=aws"
GIB = 2**30


@pytest.fixture
def listing(aws, connect):
    async def read(*flags):
        async with connect(AWS, *(flags or [DISCOVERY])) as provider:
            await provider.confirm()
            return provider.listing({})

    return read


def activities(status, started):
    member = (
        f"<ActivityId>a1</ActivityId><StatusCode>{status}</StatusCode><StartTime>{started.isoformat()}</StartTime>"
        "<Description>Launching a new EC2 instance</Description><StatusMessage>no capacity</StatusMessage>"
    )
    listed = f"<Activities><member>{member}</member></Activities>"
    result = f"<DescribeScalingActivitiesResult>{listed}</DescribeScalingActivitiesResult>"
    return lambda: web.Response(
        text=f"<DescribeScalingActivitiesResponse>{result}</DescribeScalingActivitiesResponse>"
    )


def launch_nothing(aws):
    """moto launches at once, so its instances are hidden."""

    async def without_instances(forward):
        text = (await forward()).body.decode()
        return web.Response(text=re.sub(r"(?s)<Instances>.*</Instances>", "<Instances/>", text))

    aws.faults["DescribeAutoScalingGroups"] += [without_instances] * 100


@pytest.mark.flags("nodes", "cloud-provider")
async def test_groups_are_found_by_all_their_tags_and_by_name(aws, listing):
    aws.add_group("ours", tags={ENABLED: "", "cluster": "blue"})
    aws.add_group("theirs", tags={ENABLED: "", "cluster": "red"})
    aws.add_group("named", max_size=5, tags={})
    found = await listing(f"{DISCOVERY},cluster=blue", "--nodes=0:3:named", "--nodes=0:1:absent")
    assert [(each.id, each.max_size) for each in found.groups] == [("named", 3), ("ours", 10)]
    assert [(each.group_id, "no such Auto Scaling group" in each.message) for each in found.problems] == [
        ("absent", True)
    ]


async def test_every_page_of_groups_is_read_and_each_definition_once(aws, listing):
    aws.add_group("first")
    for number in range(101):
        aws.asg.create_auto_scaling_group(
            AutoScalingGroupName=f"g{number}",
            MinSize=0,
            MaxSize=1,
            AvailabilityZones=[ZONE],
            LaunchTemplate={"LaunchTemplateName": "first", "Version": "$Latest"},
            Tags=[{"Key": ENABLED, "Value": ""}],
        )
    assert len((await listing()).groups) == 102
    assert aws.calls == {
        "DescribeAutoScalingGroups": 2,
        "DescribeLaunchTemplateVersions": 1,
        "DescribeInstanceTypes": 1,
    }


async def test_no_node_is_bought_by_a_launch_template_that_has_since_changed(aws, connect, monkeypatch):
    monkeypatch.setattr(cloud, "_FRESH_FOR", 0)
    aws.add_group("web")
    async with connect(AWS, DISCOVERY) as provider:
        await provider.confirm()
        data = {"InstanceType": "m5.large", "ImageId": "ami-12c6146b"}
        aws.ec2.create_launch_template_version(LaunchTemplateName="web", LaunchTemplateData=data)
        with pytest.raises(Outdated, match="its template has changed"):
            await provider.resize("web", 0, 1)
        await provider.confirm()
        assert provider.listing({}).groups[0].declared.node.capacity["cpu"] == 2000
        await provider.resize("web", 0, 2)


async def test_a_template_has_its_types_size_and_what_the_tags_declare(aws, listing):
    tags = {
        "label/pool": "gpu",
        "taint/db": ":NoSchedule",
        "taint/slip": "NoSchedule",
        "resources/ephemeral-storage": "100Gi",
        "autoscaling-options/scaledownunneededtime": "1h",
    }
    aws.add_group(
        "web", instance_type="g4dn.xlarge", tags={ENABLED: ""} | {PREFIX + key: tags[key] for key in tags}
    )
    found = await listing()
    node = found.groups[0].declared.node
    assert node.capacity == {
        "cpu": 4000,
        "memory": 16 * GIB,
        "nvidia.com/gpu": 1,
        "pods": 110,
        "ephemeral-storage": 100 * GIB,
    }
    assert (
        node.labels["pool"],
        node.labels["topology.kubernetes.io/zone"],
        node.labels["topology.kubernetes.io/region"],
    ) == ("gpu", ZONE, REGION)
    assert (list(map(str, node.taints)), found.groups[0].options) == (
        ["db:NoSchedule"],
        GroupOptions(unneeded_time=3600),
    )
    assert [f"{PREFIX}taint/slip is 'NoSchedule'" in each.message for each in found.problems] == [True]


@pytest.mark.parametrize(
    ("overrides", "cpu", "memory"),
    [
        ([{"InstanceType": "c5.2xlarge"}, {"InstanceType": "r5.xlarge"}], 4000, 16 * GIB),
        ([{"InstanceRequirements": {"VCpuCount": {"Min": 2}, "MemoryMiB": {"Min": 4096}}}], 2000, 4 * GIB),
    ],
)
async def test_a_mixed_group_promises_only_what_each_of_its_types_has(aws, listing, overrides, cpu, memory):
    launched = {"LaunchTemplateSpecification": {"LaunchTemplateName": "web"}, "Overrides": overrides}
    aws.add_group("web", MixedInstancesPolicy={"LaunchTemplate": launched})
    capacity = (await listing()).groups[0].declared.node.capacity
    assert (capacity["cpu"], capacity["memory"]) == (cpu, memory)


async def test_a_launch_configuration_gives_the_type_and_its_architecture(aws, listing):
    aws.asg.create_launch_configuration(
        LaunchConfigurationName="c", ImageId="ami-12c6146b", InstanceType="m6g.large"
    )
    aws.add_group("web", LaunchConfigurationName="c")
    assert (await listing()).groups[0].declared.node.labels["kubernetes.io/arch"] == "arm64"


async def test_a_managed_node_group_adds_its_labels_and_taints(aws, listing):
    role = "arn:aws:iam::123456789012:role/r"
    aws.eks.create_cluster(name="blue", roleArn=role, resourcesVpcConfig={})
    taints = [{"key": "db", "effect": "NO_EXECUTE"}]
    aws.eks.create_nodegroup(
        clusterName="blue", nodegroupName="n", nodeRole=role, subnets=["s"], labels={"a": "1"}, taints=taints
    )
    aws.add_group("web", tags={ENABLED: "", "eks:cluster-name": "blue", "eks:nodegroup-name": "n"})
    node = (await listing()).groups[0].declared.node
    assert (node.labels["a"], node.labels["eks.amazonaws.com/nodegroup"], str(node.taints[0])) == (
        "1",
        "n",
        "db:NoExecute",
    )


async def test_a_role_without_ec2_actions_loses_only_the_template_and_is_told_which(aws, listing):
    aws.add_group("web")
    body = "<Response><Errors><Error><Code>UnauthorizedOperation</Code></Error></Errors></Response>"
    aws.answer("DescribeLaunchTemplateVersions", lambda: web.Response(status=403, text=body))
    (group,) = (await listing()).groups
    assert "AWS denies ec2:DescribeLaunchTemplateVersions; allow that action" in group.undeclared


async def test_suspended_processes_hold_the_group(aws, listing):
    aws.add_group("web")
    aws.asg.suspend_processes(AutoScalingGroupName="web", ScalingProcesses=["Launch", "Terminate"])
    (group,) = (await listing()).groups
    assert (group.stall.detail, group.hold.kind) == (
        "its Launch process is suspended",
        HoldKind.NO_VICTIM_CHOICE,
    )


def test_each_lifecycle_state_counts_as_it_should_and_weights_freeze_a_group():
    states = ["Pending:Wait", "InService", "Terminating:Wait", "Detaching", "Standby", "Warmed:Running"]
    instances = [
        {"InstanceId": n, "AvailabilityZone": "z", "LifecycleState": each} for n, each in enumerate(states)
    ]
    found = {"Instances": instances, "DesiredCapacity": 3}
    expected = [MachineState.CREATING, MachineState.RUNNING, MachineState.LEAVING, MachineState.LEAVING]
    assert ([each.state for each in groups.machines_of(found)], groups.unlaunched(found)) == (expected, 1)
    assert (groups.why_frozen(found), bool(groups.why_frozen(found | {"DesiredCapacityType": "vcpu"}))) == (
        None,
        True,
    )


@pytest.mark.parametrize(("year", "failed"), [(2020, 0), (2999, 2)])
async def test_only_a_launch_that_failed_since_the_raise_fails_its_machines(aws, connect, year, failed):
    aws.add_group("web")
    launch_nothing(aws)
    aws.answer("DescribeScalingActivities", activities("Failed", datetime(year, 1, 1, tzinfo=UTC)), times=9)
    async with connect(AWS, DISCOVERY) as provider:
        await provider.confirm()
        provider.listing({})
        await provider.resize("web", 0, 2)
        instances = provider.listing().groups[0].instances
        assert [(each.state, each.error) for each in instances] == [
            (InstanceState.FAILED, "no capacity")
        ] * failed
        await provider.remove("web", [each.id for each in instances], unregistered=True)
    assert (aws.group("web")["DesiredCapacity"], aws.calls["TerminateInstanceInAutoScalingGroup"]) == (
        2 - failed,
        0,
    )


async def test_the_target_is_not_lowered_while_an_instance_is_being_launched(aws, connect):
    aws.add_group("web", 2)
    launch_nothing(aws)
    aws.answer("DescribeScalingActivities", activities("PreInService", datetime.now(UTC)), times=9)
    async with connect(AWS, DISCOVERY) as provider:
        await provider.confirm()
        with pytest.raises(Outdated, match="being launched"):
            await provider.resize("web", 2, 0)
    assert aws.calls["SetDesiredCapacity"] == 0


async def test_a_throttled_write_is_sent_once_and_may_be_made_again_at_once(aws, connect):
    aws.add_group("web")
    aws.answer("SetDesiredCapacity", lambda: error("Throttling"))
    async with connect(AWS, DISCOVERY) as provider:
        await provider.confirm()
        with pytest.raises(Unavailable, match="Throttling"):
            await provider.resize("web", 0, 1)
        assert aws.calls["SetDesiredCapacity"] == 1
        await provider.resize("web", 0, 1)
    ((durations,),) = (each.collect() for each in provider.collectors())
    counts = [each for each in durations.samples if each.name.endswith("duration_seconds_count")]
    writes = {each.labels["status"]: each.value for each in counts if "Set" in each.labels["endpoint"]}
    assert writes == {"Throttling": 1, "success": 1}


@pytest.mark.parametrize(
    ("flag", "fix"),
    [
        ("--nodes=3:1:g", "MIN no greater than MAX"),
        ("--node-group-auto-discovery=clusterapi:namespace=a", "use asg:tag="),
        ("--cloud-provider=gce", "behind --cloud-provider=externalgrpc"),
    ],
)
def test_a_bad_flag_is_refused_with_its_fix(flag, fix):
    with pytest.raises(UserError, match=fix):
        parse_run_flags([AWS, flag], {})


def test_service_overrides_hold_in_their_own_region(tmp_path):
    section = (
        '[ServiceOverride "{0}"]\n  Service=ec2\nRegion={0}\n URL=https://{0}.example\nSigningRegion=s\n'
    )
    (path := tmp_path / "cloud.conf").write_text("[Global]\n" + section.format("a") + section.format("b"))
    assert read_endpoints(str(path), "b") == {"ec2": Endpoint("https://b.example", "s")}
    path.write_text(section.format("a").replace("URL", "Address"))
    with pytest.raises(UserError, match="has no URL"):
        read_endpoints(str(path), "a")
    path.write_text(section.format("a").replace("ec2", "EC2"))
    with pytest.raises(UserError, match=r"Service .* is 'EC2'"):
        read_endpoints(str(path), "a")
