"""Running every check, whatever becomes of the others."""

import asyncio
import time
from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack
from itertools import chain

from nodetide.doctor.annotations import check_annotations
from nodetide.doctor.apis import check_apis
from nodetide.doctor.connection import CheckedCluster, Endpoint, reach
from nodetide.doctor.findings import (
    VERSION,
    Check,
    CheckResult,
    Connection,
    Diagnosis,
    Finding,
    Role,
    Severity,
    Unchecked,
    fault,
)
from nodetide.doctor.from_zero import check_from_zero
from nodetide.doctor.needs import workload_needs
from nodetide.doctor.objects import check_capacity, check_devices, check_priorities
from nodetide.doctor.permissions import check_permissions
from nodetide.doctor.provider import ProviderDoctor
from nodetide.doctor.workload import Setup, WorkloadState, read_workload
from nodetide.model.kinds import Kind

_WORKLOAD, _MANAGEMENT = "the workload cluster", "the management cluster"


async def diagnose(
    setup: Setup,
    provider: ProviderDoctor,
    workload: Endpoint,
    management: Endpoint | None,
    progress: Callable[[str], None],
) -> Diagnosis:
    """Without `management`, the workload cluster manages itself."""
    async with AsyncExitStack() as stack:
        progress("Connecting")
        attempts = [reach(workload, "Workload", progress)]
        attempts += [reach(management, "Management", progress)] if management else []
        reached = await asyncio.gather(*map(stack.enter_async_context, attempts))
        here, there = reached[0][0], reached[-1][0]

        state = (
            await read_workload(here, setup)
            if here
            else WorkloadState.lacking(f"{_WORKLOAD} was not reached")
        )
        if there:
            there.try_again()
        unreachable = f"{_MANAGEMENT if management else _WORKLOAD} was not reached"
        report = await provider(setup, there or unreachable, state.lists[Kind.NODE])

        progress("Reviewing permissions")
        ours, theirs = workload_needs(setup, state), list(report.permissions)
        if management:
            permissions = await check_permissions(here, ours, setup, _WORKLOAD, apart=True)
            permissions += await check_permissions(there, theirs, setup, _MANAGEMENT, apart=True)
        else:  # The workload cluster's own need for Events covers the groups'.
            theirs = [need for need in theirs if need.resource.group]
            permissions = await check_permissions(here, ours + theirs, setup, _WORKLOAD, apart=False)

    unreached = [] if here else [Unchecked(f"{_WORKLOAD} was not reached")]
    checks: dict[Check, Iterable[Finding | Unchecked]] = {
        Check.CONNECTION: chain(
            *(findings for _, findings in reached), *(each.faults.values() for each, _ in reached if each)
        ),
        Check.PERMISSIONS: chain(permissions, map(Unchecked, report.gaps)),
        Check.APIS: chain(check_apis(setup, state), unreached),
        Check.FROM_ZERO: check_from_zero(setup, report, state),
        Check.PRIORITIES: check_priorities(setup, report, state),
        Check.ANNOTATIONS: check_annotations(state),
        Check.DEVICES: check_devices(state),
        Check.CAPACITY: chain(check_capacity(setup, state, report.gpu_label, time.time()), unreached),
    }
    unused = {Check.PRIORITIES: not setup.uses_priorities, Check.DEVICES: here and not state.uses_devices}
    results = [
        conclude(name, chain(report.checks.get(name, ()), checks.get(name, ())))
        for name in Check
        if not unused.get(name)
    ]
    severities = [finding.severity for result in results for finding in result.findings]
    roles: list[list[Role]] = [["Workload"], ["Management"]] if management else [["Workload", "Management"]]
    return Diagnosis(
        version=VERSION,
        faults=severities.count(Severity.FAULT),
        notes=severities.count(Severity.NOTE),
        namespace=setup.namespace,
        clusters=[
            _connection(cluster, each) for (cluster, _), each in zip(reached, roles, strict=True) if cluster
        ],
        groups=sorted(each.group.id for each in report.groups),
        checks=results,
    )


def conclude(name: Check, results: Iterable[Finding | Unchecked]) -> CheckResult:
    """Run the check, which is a generator. If it breaks, what it found until then is kept."""
    found: dict[Finding | Unchecked, None] = {}
    try:
        for each in results:
            found[each] = None
    except Exception as error:
        message = f"the check broke off: {type(error).__name__}: {error}"
        found[fault("CheckBroke", "nodetide doctor", message, "report this as a bug in Nodetide")] = None
    findings = sorted((each for each in found if isinstance(each, Finding)), key=lambda each: each.severity)
    unchecked = [each.why for each in found if isinstance(each, Unchecked)]
    if any(each.severity is Severity.FAULT for each in findings):
        return CheckResult(name, "Failed", findings, unchecked)
    return CheckResult(name, "Incomplete" if unchecked else "Passed", findings, unchecked)


def _connection(cluster: CheckedCluster, roles: list[Role]) -> Connection:
    return Connection(roles, cluster.server, cluster.reviewer.user if cluster.reviewer else "")
