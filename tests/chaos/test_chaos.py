"""The short chaos run, and proof that its judge can convict."""

import pytest

from nodetide.sandbox import manifests
from nodetide.sandbox.control_plane import AUTOSCALER
from tests.chaos.judge import Judge
from tests.chaos.run import run_chaos
from tests.chaos.sabotage import program_without
from tests.support.autoscaler import Autoscaler
from tests.support.waiting import eventually


@pytest.mark.timeout(480)
async def test_faults_hurt_no_workload_and_leave_nothing_behind(manager):
    outcome = await run_chaos(seed=1, faults=25, drains=8, manager=manager)
    print(*outcome.logs, outcome, sep="\n")
    assert outcome.violations == []


@pytest.mark.stand_in_only("which machine the real manager takes, and when, is up to chance")
async def test_without_the_mark_on_the_machine_the_judge_finds_the_wrong_one_gone(cluster):
    await cluster.add_group("md", replicas=2)
    chosen_by_cluster_api = min(await cluster.nodes())
    await cluster.create(manifests.pod("precious", node_name=chosen_by_cluster_api))

    async with Judge(cluster, [AUTOSCALER], {"md": (0, 10)}) as judge:
        autoscaler = Autoscaler(f"--kubeconfig={cluster.kubeconfig}", program=program_without("marking"))
        try:
            await autoscaler.start()
            await eventually(lambda: cluster.removals)
        finally:
            await autoscaler.stop()
        assert judge.violations() == [
            f"wrong machine: {chosen_by_cluster_api} went, and was not the one tainted for removal",
            f"undrained machine: {chosen_by_cluster_api} went with default/precious",
        ]
