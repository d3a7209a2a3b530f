"""Inputs for plans, and short forms of their answers."""

from pathlib import Path

from nodetide.sandbox import manifests, node_groups
from nodetide.sandbox.cluster_api import ClusterApi

EXAMPLES = Path(__file__).parents[2] / "examples"
DEMO = EXAMPLES / "snapshot.json"
"""Six 4-CPU nodes in three zones run 21 `web` pods of 900m, and two more 6 `batch` pods. All run `agent`."""
SAMPLE = Path(__file__).with_name("snapshot_v1.json")


def group(name="workers", **options):
    """A new node has 3.9 of its 4 CPUs free."""
    return node_groups.node_group(ClusterApi(), name, **{"max_size": 100, **options})


def job(name, spec, **template):
    return manifests.manifest(
        "batch/v1", "Job", name, spec={"template": manifests.pod_template(**template), **spec}
    )


def sized(workload, resources):
    workload["spec"]["template"]["spec"]["containers"][0]["resources"] = resources
    return workload


def saved(manifest, **fields):
    """As if it came from a cluster."""
    manifest["metadata"]["uid"] = f"uid-{manifest['metadata']['name']}"
    return manifest | fields


def added(plan):
    return {each.group.rpartition("/")[2]: each.target - each.current for each in plan.report.resizes}


def pods(plan, workload):
    """How many of its pods need room."""
    report = plan.report
    return sum(
        each.count for each in (*report.placed, *report.waiting) if each.workload.endswith(f"/{workload}")
    )
