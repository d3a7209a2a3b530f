"""DeviceClasses whose pods could never be judged."""

import re

from nodetide.doctor.evidence import Evidence
from nodetide.doctor.findings import Results, fault
from nodetide.fit.devices.selection import select
from nodetide.model.devices import Traits
from nodetide.model.kinds import Kind
from nodetide.providers.clusterapi.names import quoted

_STRINGS = re.compile(r"""["']([\w.-]+)["']""")
_ON_ANY_DEVICE = re.compile("Syntax error|No matching overloads found|No value with name")


def check_devices(evidence: Evidence) -> Results:
    classes, slices = evidence.lists[Kind.DEVICE_CLASS], evidence.lists[Kind.DEVICE_SLICE]
    yield from classes.shortcomings(Kind.DEVICE_CLASS)
    yield from slices.shortcomings(Kind.DEVICE_SLICE)
    published = {device.traits: None for each in slices.items.values() for device in each.devices}
    for name, found in classes.items.items():
        if failure := selector_failure(found.selectors, list(published)):
            yield fault(
                "BadSelector",
                f"{Kind.DEVICE_CLASS}/{name}",
                f"{failure}, so a pod that claims from it cannot be judged",
                "test device.driver first and guard attributes with has(); the URL, IP, CIDR and format "
                "libraries are not available",
                evidence.kubectl("edit", "deviceclass", name),
            )


def selector_failure(selectors: tuple[str, ...], published: list[Traits]) -> str:
    for traits in published:
        if isinstance(answer := select(selectors, traits), str):
            return f"its selectors fail on a device of {traits.driver}: {answer}"
    for selector in selectors:
        # What follows a test of the driver is evaluated only for that driver, which is among the strings.
        for driver in ("", *_STRINGS.findall(selector)):
            answer = select((selector,), Traits(driver))
            if isinstance(answer, str) and _ON_ANY_DEVICE.search(answer):
                return f"its selector {quoted(selector)} cannot be evaluated: {answer}"
    return ""
