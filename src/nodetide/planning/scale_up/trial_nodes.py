"""As a last resort for pods that no group helps, one node is added to find out what a group's nodes are.

A group is worth a trial where its template may come from a damaged node, or where no node has been seen
and the template is silent on something that the other nodes all have.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from nodetide.fit.arrays import as_rows
from nodetide.fit.cluster import Cluster
from nodetide.fit.fill import fill
from nodetide.model.demand import Share
from nodetide.model.frozen import FrozenMap
from nodetide.model.groups import UpcomingNode
from nodetide.model.health import NodeClass
from nodetide.model.kinds import Kind
from nodetide.model.node import FEATURES, HOSTNAME, REGION, ZONE, Node, NodeTemplate, with_beta_labels
from nodetide.model.plan import Placement, Waiting
from nodetide.model.quantity import CPU, EPHEMERAL_STORAGE
from nodetide.model.reasons import WaitReason
from nodetide.model.storage import CsiNode
from nodetide.planning.scale_up.expanders import Estimate
from nodetide.planning.scale_up.orchestrator import Orchestrator
from nodetide.planning.scale_up.results import Results
from nodetide.planning.scale_up.supply import ExpansionOption
from nodetide.planning.state import daemons
from nodetide.planning.state.cluster_state import ClusterState

_MOST_PLACES = 12
_AMPLE = 2**50


class _Trial(NamedTuple):
    option: ExpansionOption
    template: NodeTemplate
    under_way: bool


def try_one_node(orchestrator: Orchestrator, results: Results) -> None:
    """Pods wait for a trial that is under way before they start another."""
    simulation = orchestrator.simulation
    refused = [each for each in results.waiting if each.reason is WaitReason.NO_GROUP_HELPS]
    if not (refused and (trials := _trials(orchestrator))):
        return
    simulation.show(None)
    hopeful = _helped_by(trials, refused, simulation.cluster)
    settled: dict[int, list[Waiting]] = {}
    for trial, helped in zip(trials, hopeful, strict=True):
        shares = {id(each): each.share for each in helped if id(each) not in settled}
        if shares and not (trial.under_way or simulation.added[trial.option.id]):
            shares = _buy(orchestrator, results, trial, shares)
        for key, share in shares.items():
            settled[key] = [Waiting(share, WaitReason.TRIAL_NODE)] if share.count else []
    results.waiting = [new for each in results.waiting for new in settled.get(id(each), [each])]


def _trials(orchestrator: Orchestrator) -> list[_Trial]:
    simulation, trials = orchestrator.simulation, list[_Trial]()
    guesses = _Guesses(simulation.state)
    for option in simulation.options:
        health = option.health
        under_way = health.growing or health.learning or simulation.added[option.id] > 0
        is_unsure = (health.at_best or health.unseen) and not option.group.options.zero_or_max
        if is_unsure and (under_way or health.may_grow):
            trials += (_Trial(option, template, under_way) for template in guesses.hoped_for(option))

    def preference(trial: _Trial) -> tuple[bool, float, int]:
        size = trial.template.node.capacity.get(CPU, 0)
        return not trial.under_way, orchestrator.expander.rank(trial.option.id), size

    return sorted(trials, key=preference)


def _helped_by(trials: list[_Trial], refused: list[Waiting], cluster: Cluster) -> list[list[Waiting]]:
    """Returns, for each trial, the pods that fit its hoped-for node and not the group's template."""
    helped: list[list[Waiting]] = [[] for _ in trials]
    with cluster.trial():
        hoped = [cluster.add_nodes(each.template, ["a trial node"], template_row=True)[0] for each in trials]
        rows = as_rows(hoped + [each.option.template_row for each in trials])
        for each in refused:
            at_best, as_known = cluster.check(each.share.demand.sample, rows).fits.reshape(2, -1)
            for index in (at_best & ~as_known).nonzero()[0].tolist():
                helped[index].append(each)
    return helped


def _buy(
    orchestrator: Orchestrator, results: Results, trial: _Trial, shares: dict[int, Share]
) -> dict[int, Share]:
    """Returns the pods that are left to wait for the node, or nothing if it is not bought."""
    simulation = orchestrator.simulation
    option, cluster = trial.option, simulation.cluster
    if not simulation.committed.room_for(option):
        return {}
    with cluster.trial():
        row = as_rows(simulation.state.add_nodes(option.id, trial.template, 1))
        counts = {
            key: sum(fill(cluster, share.demand.sample, share.count, row).values())
            for key, share in shares.items()
        }
    placed = tuple((shares[key].demand, count) for key, count in counts.items() if count)
    estimate = Estimate(option, option.group.target, 1, sum(counts.values()), 0.0, option.price, 1.0, placed)
    if not (placed and orchestrator.expander.choose([estimate])):
        return {}
    simulation.committed.reserve(option)
    simulation.added[option.id] += 1
    simulation.trials.add(option.id)
    left = {}
    for key, share in shares.items():
        if count := counts[key]:
            results.triggers.append(Share(share.demand, share.start, count))
            results.placements.append(Placement(share.demand, {UpcomingNode(option.id, 0): count}))
        left[key] = Share(share.demand, share.start + count, share.count - count)
    return left


@dataclass(frozen=True)
class _Guesses:
    state: ClusterState

    def hoped_for(self, option: ExpansionOption) -> Iterator[NodeTemplate]:
        template = option.health.at_best or option.template
        daemon_sets = self.state.snapshot.controllers[Kind.DAEMON_SET]
        for each in self._filled_in(template) if option.health.unseen else [template]:
            yield daemons.with_daemon_sets(each, daemon_sets, complete=False)

    def _filled_in(self, template: NodeTemplate) -> Iterator[NodeTemplate]:
        node, csi_node = template.node, template.csi_node or CsiNode()
        node = replace(
            node,
            allocatable=FrozenMap({EPHEMERAL_STORAGE: _AMPLE} | node.allocatable),
            features=node.features | self._features,
            storage=FrozenMap(self._local_storage | node.storage),
        )
        csi_node = replace(csi_node, limits=FrozenMap(self._drivers | csi_node.limits))
        for labels in dict.fromkeys(with_beta_labels(place | node.labels) for place in self._places):
            yield NodeTemplate(replace(node, labels=labels), template.pods, csi_node)

    @cached_property
    def _workers(self) -> list[Node]:
        """The control plane, and whatever else is in no group, is no guide to a group's nodes."""
        health, nodes = self.state.health, self.state.snapshot.nodes
        return [
            nodes[name]
            for name, group_id in health.group_of_node.items()
            if health.node_classes[name] is NodeClass.READY and not health.groups[group_id].learning
        ]

    @cached_property
    def _features(self) -> frozenset[str]:
        return FEATURES.intersection(*{node.features for node in self._workers})

    @cached_property
    def _drivers(self) -> dict[str, int | None]:
        cluster = self.state.snapshot.cluster
        csi_nodes = {cluster.columns.csi_nodes[cluster.row_of[node.name]] for node in self._workers}
        return {
            name: None
            for name in cluster.storage.drivers
            if all(each and name in each.limits for each in csi_nodes)
        }

    @cached_property
    def _local_storage(self) -> dict[str, int]:
        storage, nodes = self.state.snapshot.cluster.storage, self.state.snapshot.nodes
        names = {*nodes, *(node.labels.get(HOSTNAME, "") for node in nodes.values())}
        return {name: _AMPLE for name in storage.classes if storage.is_published_by_node(name, names)}

    @cached_property
    def _places(self) -> list[dict[str, str]]:
        nodes = self._workers or list(self.state.snapshot.nodes.values())
        keys = [key for key in (REGION, ZONE) if nodes and all(key in node.labels for node in nodes)]
        places = sorted({tuple(node.labels[key] for key in keys) for node in nodes})[:_MOST_PLACES]
        return [dict(zip(keys, place, strict=True)) for place in places] or [{}]
