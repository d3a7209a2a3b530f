"""DeviceClasses whose pods could never be judged."""

from nodetide.doctor.evidence import Evidence
from nodetide.doctor.findings import Results, fault
from nodetide.fit.devices.selection import select
from nodetide.model.devices import Traits
from nodetide.model.kinds import Kind
from nodetide.providers.clusterapi.names import quoted


def check_devices(evidence: Evidence) -> Results:
    classes, slices = evidence.lists[Kind.DEVICE_CLASS], evidence.lists[Kind.DEVICE_SLICE]
    yield from classes.shortcomings(Kind.DEVICE_CLASS)
    yield from slices.shortcomings(Kind.DEVICE_SLICE)
    published = {device.traits: None for each in slices.items.values() for device in each.devices}
    for name, found in classes.items.items():
        if failure := _failure(found.selectors, list(published)):
            yield fault(
                "BadSelector",
                f"{Kind.DEVICE_CLASS}/{name}",
                f"{failure}, so a pod that claims from it cannot be judged",
                "test device.driver first and guard attributes with has(); the URL, IP, CIDR and format "
                "libraries are not available",
                evidence.kubectl("edit", "deviceclass", name),
            )


def _failure(selectors: tuple[str, ...], published: list[Traits]) -> str:
    for traits in published:
        if isinstance(answer := select(selectors, traits), str):
            return f"its selectors fail on a device of {traits.driver}: {answer}"
    for selector in selectors:
        # On a device with no attributes, only a missing key is the device's doing.
        answer = select((selector,), Traits(""))
        if isinstance(answer, str) and not answer.startswith("no such key"):
            return f"its selector {quoted(selector)} cannot be evaluated: {answer}"
    return ""
