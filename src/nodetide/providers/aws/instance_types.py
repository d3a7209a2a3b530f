"""The machine that a group launches, by way of its launch template, configuration or mixed policy."""

import copy
import json
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar, cast

from nodetide.kube.pacing import loop_time
from nodetide.providers.aws.api import Aws, Reply
from nodetide.providers.protocol import ProviderError, Unavailable

T = TypeVar("T")

_DEFINITIONS_LAST = 1200.0
_TYPES_LAST = 86_400.0
_FAILURES_LAST = 60.0
_GPU_RESOURCES = {"nvidia": "nvidia.com/gpu", "amd": "amd.com/gpu"}


@dataclass(frozen=True, slots=True)
class MachineType:
    """For a group of several types, it has the least of each amount."""

    name: str
    arch: str
    cpu: int
    memory_mib: int
    gpus: dict[str, int]
    version: str = ""
    """It names the version of the launch template or configuration."""
    alternatives: tuple[str, ...] = ()
    """These are all the types that it may be. It is empty where requirements decide."""
    is_spot: bool = False

    @property
    def capacity(self) -> dict[str, str]:
        gpus = {name: str(count) for name, count in self.gpus.items() if count}
        return {"cpu": str(self.cpu), "memory": f"{self.memory_mib}Mi"} | gpus


@dataclass(frozen=True, slots=True)
class _Answer:
    value: Any
    """It is a ProviderError if there has never been a better one."""
    time: float
    failed: bool = False


class Definitions:
    """These change rarely, so each is kept for a while. Its methods raise ProviderError."""

    def __init__(self, aws: Aws) -> None:
        self._aws = aws
        self._lasts = _DEFINITIONS_LAST
        self._kept: dict[str, _Answer] = {}

    def no_older_than(self, seconds: float) -> "Definitions":
        """Returns one that shares what this one keeps."""
        stricter = copy.copy(self)
        stricter._lasts = seconds
        return stricter

    def forget_unused(self) -> None:
        for key in [key for key, each in self._kept.items() if loop_time() > each.time + 2 * _TYPES_LAST]:
            del self._kept[key]

    async def node_group(self, cluster: str, name: str) -> Reply:
        reply = await self._call("eks:DescribeNodegroup", clusterName=cluster, nodegroupName=name)
        return dict(reply.get("nodegroup", {}))

    async def machine_of(self, group: Reply) -> MachineType:
        if name := group.get("LaunchConfigurationName"):
            reply = await self._call(
                "autoscaling:DescribeLaunchConfigurations", LaunchConfigurationNames=[name]
            )
            found = _only(reply.get("LaunchConfigurations"), f"the launch configuration {name}")
            machine = await self._smallest([found["InstanceType"]], name)
            return replace(machine, is_spot=bool(found.get("SpotPrice")))
        policy = group.get("MixedInstancesPolicy", {}).get("LaunchTemplate", {})
        overrides = policy.get("Overrides") or [{}]
        types = [each["InstanceType"] for each in overrides if each.get("InstanceType")]
        launched = group.get("LaunchTemplate") or policy.get("LaunchTemplateSpecification") or {}
        try:
            data, version = await self._launch_template(launched)
        except ProviderError as error:
            if not types or isinstance(error, Unavailable):
                raise
            data, version = {}, ""
        if not types and (
            wanted := overrides[0].get("InstanceRequirements") or data.get("InstanceRequirements")
        ):
            return await self._by_requirements(wanted, data.get("ImageId", ""), version)
        types = types or [_only([data.get("InstanceType")], "an instance type in its launch template")]
        is_spot = data.get("InstanceMarketOptions", {}).get("MarketType") == "spot"
        return replace(await self._smallest(types, version), is_spot=is_spot)

    async def _launch_template(self, launched: Reply) -> tuple[Reply, str]:
        key = "LaunchTemplateId" if launched.get("LaunchTemplateId") else "LaunchTemplateName"
        name = _only([launched.get(key)], "its launch template")
        versions = [launched.get("Version") or "$Default"]
        reply = await self._call("ec2:DescribeLaunchTemplateVersions", **{key: name}, Versions=versions)
        found = _only(reply.get("LaunchTemplateVersions"), f"version {versions[0]} of {name}")
        return found.get("LaunchTemplateData", {}), f"{name}/{found.get('VersionNumber')}"

    async def _by_requirements(self, wanted: Reply, image_id: str, version: str) -> MachineType:
        """AWS may launch any type that meets them, so only their minimums can be counted on."""
        images = (
            (await self._call("ec2:DescribeImages", ImageIds=[image_id])).get("Images")
            if image_id.startswith("ami-")
            else ()
        )
        cpu, memory, accelerators = (
            wanted.get(key, {}).get("Min", 0) for key in ("VCpuCount", "MemoryMiB", "AcceleratorCount")
        )
        image = images[0] if images else {"Architecture": "x86_64"}
        makers = (
            wanted.get("AcceleratorManufacturers", []) if wanted.get("AcceleratorTypes") == ["gpu"] else []
        )
        gpus = (
            {_GPU_RESOURCES[makers[0]]: accelerators}
            if len(makers) == 1 and makers[0] in _GPU_RESOURCES
            else {}
        )
        if not (cpu and memory):
            reply = await self._call(
                "ec2:GetInstanceTypesFromInstanceRequirements",
                ArchitectureTypes=[image["Architecture"]],
                VirtualizationTypes=[image.get("VirtualizationType", "hvm")],
                InstanceRequirements=wanted,
                MaxResults=100,
            )
            least = await self._smallest(
                [each["InstanceType"] for each in reply.get("InstanceTypes", ())], version
            )
            cpu, memory = least.cpu, least.memory_mib
        return MachineType("", _arch([image["Architecture"]]), cpu, memory, gpus, version)

    async def _smallest(self, names: list[str], version: str) -> MachineType:
        _only(names, "an instance type that meets its requirements")
        # As a filter, one unknown name does not fail the call.
        filters = [{"Name": "instance-type", "Values": sorted(set(names))}]
        fetch = partial(self._aws.pages, "ec2:DescribeInstanceTypes", "InstanceTypes", Filters=filters)
        found = await self._keep(json.dumps(filters), fetch, _TYPES_LAST)
        first = _only(found, f"the instance type {names[0]}")
        gpus = [_gpus(each) for each in found]
        return MachineType(
            names[0],
            _arch(first.get("ProcessorInfo", {}).get("SupportedArchitectures", ())),
            min(each["VCpuInfo"]["DefaultVCpus"] for each in found),
            min(each["MemoryInfo"]["SizeInMiB"] for each in found),
            {name: min(each.get(name, 0) for each in gpus) for name in gpus[0]},
            version,
            tuple(names),
        )

    async def _call(self, action: str, **parameters: Any) -> Reply:
        key = json.dumps([action, parameters], sort_keys=True)
        return await self._keep(key, partial(self._aws.call, action, **parameters), self._lasts)

    async def _keep(self, key: str, fetch: Callable[[], Coroutine[Any, Any, T]], lasts: float) -> T:
        """A failure leaves an earlier answer in use."""
        kept = self._kept.get(key)
        if not kept or kept.time + (_FAILURES_LAST if kept.failed else lasts) <= loop_time():
            try:
                kept = _Answer(await fetch(), loop_time())
            except ProviderError as error:
                value = kept.value if kept and not isinstance(kept.value, ProviderError) else error
                kept = _Answer(value, loop_time(), failed=True)
            self._kept[key] = kept
        if isinstance(kept.value, ProviderError):
            raise kept.value.with_traceback(None)
        return cast(T, kept.value)


def _only(found: list[Any] | None, what: str) -> Any:
    if not (found and found[0]):
        raise ProviderError(f"cannot find {what}")
    return found[0]


def _arch(architectures: list[str]) -> str:
    return "arm64" if any(each.startswith("arm64") for each in architectures) else "amd64"


def _gpus(instance_type: Reply) -> dict[str, int]:
    counts: dict[str, int] = {}
    for each in instance_type.get("GpuInfo", {}).get("Gpus", ()):
        if name := _GPU_RESOURCES.get(each.get("Manufacturer", "").lower()):
            counts[name] = counts.get(name, 0) + each.get("Count", 0)
    return counts
