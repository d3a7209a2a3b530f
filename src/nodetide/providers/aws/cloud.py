"""A Cloud of Auto Scaling groups."""

import time
from collections.abc import Mapping, Sequence

from msgspec.structs import replace
from prometheus_client.registry import Collector

from nodetide.model.node import Node
from nodetide.model.settings import Bounds
from nodetide.providers.aws import groups
from nodetide.providers.aws.api import Aws, Reply
from nodetide.providers.aws.instance_types import Definitions
from nodetide.providers.aws.prices import PriceBook, Purchase, purchase_of
from nodetide.providers.aws.settings import Selection
from nodetide.providers.aws.tags import PREFIX, Declared
from nodetide.providers.polled.cloud import (
    Group,
    Inventory,
    Machine,
    Misconfigured,
    Problem,
    Template,
    Unreadable,
)
from nodetide.providers.protocol import Outdated, ProviderError, Unavailable

GPU_LABEL = "k8s.amazonaws.com/accelerator"

_PAGE = 100
_CLOCK_SKEW = 2.0
_FRESH_FOR = 30.0
"""Around a write, a launch template that was read longer ago is read again."""
_ENDED = ("Successful", "Failed", "Cancelled")
_MERGED = Problem(
    "--node-group-auto-discovery is given more than once, and a group must have the tags of all",
    "join them in one flag, and name other groups with --nodes",
    is_fault=False,
)


class AwsCloud:
    poll_interval = 60.0
    applies_within = 60.0

    def __init__(self, aws: Aws, selection: Selection, prices: PriceBook | None = None) -> None:
        self._aws = aws
        self._prices = prices
        self._purchases: dict[str, Purchase] = {}
        self._selection = selection
        self._definitions = Definitions(aws)
        self._short_since: dict[str, float] = {}
        """A launch that failed before this Unix time says nothing of the instances that a group lacks now."""

    def collectors(self) -> Sequence[Collector]:
        return [self._aws.durations]

    # Reading

    async def read_all(self, nodes: Mapping[str, Node]) -> Inventory:
        self._definitions.forget_unused()
        selection, found = self._selection, dict[str, Reply]()
        if selection.tags:
            filters = [
                {"Name": f"tag:{key}", "Values": [value]} if value else {"Name": "tag-key", "Values": [key]}
                for key, value in selection.tags.items()
            ]
            found |= await self._describe(Filters=filters)
        names = sorted(selection.named.keys() - found.keys())
        for first in range(0, len(names), _PAGE):
            found |= await self._describe(AutoScalingGroupNames=names[first : first + _PAGE])
        self._short_since = {name: since for name, since in self._short_since.items() if name in found}
        absent = Problem(f"there is no such Auto Scaling group in {self._aws.region}", "correct --nodes")
        self._purchases = {name: each for name, each in self._purchases.items() if name in found}
        read = [await self._group(each, self._definitions) for _, each in sorted(found.items())]
        problems = [_MERGED] if selection.is_merged else []
        if self._prices:
            await self._prices.follow(self._purchases.values())
            problems += self._prices.problems
        unreadable = (Unreadable(name, absent) for name in names if name not in found)
        return Inventory((*map(self._priced, read), *unreadable), GPU_LABEL, tuple(problems))

    async def read(self, group_id: str, nodes: Mapping[str, Node]) -> Group | None:
        found = (await self._describe(AutoScalingGroupNames=[group_id])).get(group_id)
        return (
            self._priced(await self._group(found, self._definitions.no_older_than(_FRESH_FOR)))
            if found
            else None
        )

    def _priced(self, group: Group) -> Group:
        purchase = self._purchases.get(group.id)
        return replace(group, quoted_price=self._prices.of(purchase)) if self._prices and purchase else group

    async def _describe(self, **which: object) -> dict[str, Reply]:
        action, selection = "autoscaling:DescribeAutoScalingGroups", self._selection
        found = await self._aws.pages(action, "AutoScalingGroups", MaxRecords=_PAGE, **which)
        return {
            each["AutoScalingGroupName"]: each
            for each in found
            if each["AutoScalingGroupName"] in selection.named or selection.matches(groups.tags_of(each))
        }

    async def _group(self, found: Reply, definitions: Definitions) -> Group:
        name, declared, frozen = found["AutoScalingGroupName"], Declared(), groups.why_frozen(found)
        own = Bounds(found["MinSize"], found["MaxSize"])
        asked = self._selection.named.get(name, own)
        # AWS enforces its own bounds, and a drain for a deletion that it refuses would be for nothing.
        maximum = min(asked.maximum, own.maximum)
        minimum = min(max(asked.minimum, own.minimum), maximum)
        if (minimum, maximum) != (asked.minimum, asked.maximum):
            message = f"its own bounds, {own.minimum} to {own.maximum}, are narrower than those of --nodes"
            declared.problems.append(Problem(message, "make them agree", is_fault=False))
        template = await self._template(found, declared, definitions)
        machines = groups.machines_of(found) + await self._failed_launches(found, declared.problems)
        return Group(
            name,
            minimum,
            maximum,
            found["DesiredCapacity"],
            machines,
            template=None if isinstance(template, str) else template,
            no_template=template if isinstance(template, str) else "",
            options=declared.options,
            frozen=frozen.message if frozen else "",
            cannot_grow=groups.why_suspended(found, "Launch"),
            cannot_shrink=groups.why_suspended(found, "Terminate"),
            problems=(*filter(None, [frozen]), *declared.problems, *groups.warnings_of(found)),
            hourly_price=declared.price,
        )

    async def _template(self, found: Reply, declared: Declared, definitions: Definitions) -> Template | str:
        tags, machine = groups.tags_of(found), None
        declared.add_tags(tags)
        try:
            if cluster := tags.get("eks:nodegroup-name") and tags.get("eks:cluster-name"):
                declared.add_node_group(await definitions.node_group(cluster, tags["eks:nodegroup-name"]))
        except Misconfigured as error:
            message = f"{error.cause}, so its EKS labels and taints are not known"
            declared.problems.append(Problem(message, error.fix, is_fault=False))
        except ProviderError as error:
            return f"its EKS node group cannot be read: {error}"
        try:
            machine = await definitions.machine_of(found)
        except ProviderError as error:
            if isinstance(error, Unavailable) or not {"cpu", "memory"} <= declared.resources.keys():
                return f"{error}; or tag it {PREFIX}resources/cpu and memory"
        if machine and declared.price is None:
            self._purchases[found["AutoScalingGroupName"]] = purchase_of(found, machine, declared.labels)
        return groups.template_of(found, machine, declared, self._aws.region)

    async def _failed_launches(self, found: Reply, problems: list[Problem]) -> tuple[Machine, ...]:
        name, missing = found["AutoScalingGroupName"], groups.unlaunched(found)
        if not missing:
            self._short_since.pop(name, None)
            return ()
        since = self._short_since.setdefault(name, time.time() - _CLOCK_SKEW)
        try:
            latest = (await self._activities(name))[:1]
        except Misconfigured as error:
            problems.append(
                Problem(f"{error.cause}, so a failed launch shows only as a timeout", error.fix, False)
            )
            return ()
        except ProviderError:
            return ()
        for each in latest:
            if each["StatusCode"] in ("Failed", "Cancelled") and each["StartTime"].timestamp() >= since:
                return groups.placeholders(missing, each)
        return ()

    async def _activities(self, name: str) -> list[Reply]:
        """The newest comes first."""
        reply = await self._aws.call(
            "autoscaling:DescribeScalingActivities", AutoScalingGroupName=name, MaxRecords=20
        )
        return list(reply.get("Activities", ()))

    # Writing

    async def increase(self, group: Group, target: int) -> None:
        self._short_since[group.id] = time.time() - _CLOCK_SKEW
        await self._set(group.id, target)

    async def decrease(self, group: Group, target: int) -> None:
        """If an instance is launched in between, AWS ends one of its own choice. This narrows that gap."""
        try:
            activities = await self._activities(group.id)
        except Misconfigured:
            activities = []
        except Unavailable as error:
            raise Unavailable(str(error), may_apply=False) from error
        if any(
            each["StatusCode"] not in _ENDED and each.get("Description", "").startswith("Launch")
            for each in activities
        ):
            raise Outdated(f"{group.id}: an instance is being launched")
        try:
            found = (await self._describe(AutoScalingGroupNames=[group.id])).get(group.id)
        except Unavailable as error:
            raise Unavailable(str(error), may_apply=False) from error
        if (
            not found
            or found["DesiredCapacity"] != group.target
            or groups.unlaunched(found) < group.target - target
        ):
            raise Outdated(f"{group.id}: it has changed, and AWS would choose an instance to end")
        await self._set(group.id, target)

    async def delete(self, group: Group, machines: Sequence[tuple[Machine, Node | None]]) -> None:
        if unmade := sum(groups.is_placeholder(machine) for machine, _ in machines):
            await self.decrease(group, group.target - unmade)
        action = "autoscaling:TerminateInstanceInAutoScalingGroup"
        for machine in (each for each, _ in machines if not groups.is_placeholder(each)):
            await self._aws.call(
                action, InstanceId=groups.instance_id(machine), ShouldDecrementDesiredCapacity=True
            )

    async def _set(self, name: str, target: int) -> None:
        action = "autoscaling:SetDesiredCapacity"
        await self._aws.call(action, AutoScalingGroupName=name, DesiredCapacity=target, HonorCooldown=False)
