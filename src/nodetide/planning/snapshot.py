"""All that a decision reads, kept current one object at a time."""

import itertools
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec.structs import replace

from nodetide.fit.cluster import Cluster
from nodetide.fit.devices.inventory import claims_of
from nodetide.model import versions
from nodetide.model.demand import Demand
from nodetide.model.devices import DeviceClaim, Slice, TaintRule
from nodetide.model.expansion import ExpanderAnswers
from nodetide.model.groups import GroupListing, Priorities
from nodetide.model.kinds import CONTROLLER_KINDS, Kind
from nodetide.model.node import Node
from nodetide.model.plan import Removal
from nodetide.model.pod import Pod, Stage
from nodetide.model.prices import PriceList
from nodetide.model.quotas import Quota
from nodetide.model.requests import Request
from nodetide.model.selectors import Selector
from nodetide.model.settings import PodSettings
from nodetide.model.workloads import Controller, Deployment
from nodetide.planning.default_spread import SELECTING_KINDS, DefaultSpread
from nodetide.planning.disruption_budgets import Budgets
from nodetide.planning.state.census import Census

_revisions = itertools.count(1)
"""All snapshots draw from it, so what was found in one is never taken to hold for another."""


class Snapshot:
    """Deciding leaves it as it found it, but must not overlap with a `put`."""

    def __init__(self, counted: PodSettings, cluster: Cluster | None = None) -> None:
        self.cluster = cluster or Cluster()
        self.cluster.columns.expendable_below = counted.expendable_below
        self.nodes: dict[str, Node] = {}
        self.pods: dict[str, Pod] = {}
        self.unbound: dict[str, Pod] = {}
        """Here pods whose device claims come to the same have one shape."""
        self.bystanders: dict[str, set[Pod]] = {}
        """By node: the bound pods of schedulers that are not allowed, which take no room."""
        self.expendable: dict[str, set[Pod]] = {}
        self.terminating: dict[str, set[Pod]] = {}
        """Both are by node."""
        self.released: dict[str, set[Pod]] = {}
        """By node, without terminating pods."""
        self.pods_by_owner: Counter[str] = Counter()
        """By the owner's UID, without terminating and released pods."""
        self.node_revisions: dict[str, int] = {}
        """By node: a number that changes with it and its pods."""
        self.deployments: dict[str, Deployment] = {}
        self.controllers: dict[str, dict[str, Controller]] = {kind: {} for kind in CONTROLLER_KINDS}
        self.budgets = Budgets()
        self.priorities: Priorities | None = None

        self.listing = GroupListing()
        self.price_list = PriceList()
        self.buffers: tuple[Demand, ...] = ()
        self.requests: tuple[Request, ...] = ()
        """In the order in which they are to be answered."""
        self.quotas: tuple[Quota, ...] = ()
        self.removing: dict[str, Removal] = {}
        """By node: the removals that this process has under way."""
        self.stale: tuple[str, ...] = ()
        """The caches that may be behind."""
        self.expander_answers = ExpanderAnswers()

        self.censuses: dict[str, Census] = {}
        """By group id. Decisions keep them here, and check each before they use it."""

        self._counted = counted
        self._default_spread = DefaultSpread(counted.scheduler_config.profiles)
        self.cluster.columns.profiles = {each.name: each for each in counted.scheduler_config.profiles}
        self._inventory = self.cluster.devices.inventory
        self._keepers: dict[Kind, Callable[[str, Any], None]] = {
            Kind.POD: self._put_with_defaults if self._default_spread else self._put_pod,
            Kind.SERVICE: self._put_service,
            Kind.DEPLOYMENT: partial(_store, self.deployments),
            Kind.NODE: self._put_node,
            Kind.CSI_NODE: self.cluster.put_csi_node,
            Kind.NAMESPACE: self.cluster.pod_index.set_namespace,
            Kind.DISRUPTION_BUDGET: self.budgets.put,
            Kind.PRIORITIES: self._put_priorities,
            Kind.DEVICE_CLASS: self.cluster.put_device_class,
            Kind.DEVICE_TAINT_RULE: self._put_taint_rule,
            Kind.DEVICE_CLAIM_TEMPLATE: self._inventory.put_template,
            Kind.DEVICE_CLAIM: self._put_device_claim,
            Kind.DEVICE_SLICE: self._put_slice,
        }

    @property
    def denied(self) -> frozenset[Kind]:
        """The kinds that may not be read."""
        return self._inventory.denied

    @denied.setter
    def denied(self, kinds: frozenset[Kind]) -> None:
        self._inventory.denied = kinds

    def put(self, kind: Kind, key: str, item: Any) -> None:
        """Add or replace an object, or with None remove it. Keys are `namespace/name`, or `name`."""
        if keeper := self._keepers.get(kind):
            keeper(key, item)
        elif kind in CONTROLLER_KINDS:
            _store(self.controllers[kind], key, item)
            if self._default_spread and kind in SELECTING_KINDS:
                self._put_pods(self._default_spread.put_controller(kind, key, item.selector if item else ()))
        else:
            self.cluster.storage.put(kind, key, item)

    def set_version(self, minor: int) -> None:
        """With 0, the newest kubelet stands for the control plane, which is never older."""
        kubelets = (node.minor for node in self.nodes.values())
        self.cluster.set_version(minor or max(kubelets, default=0) or versions.UNSTATED)

    def is_expendable(self, pod: Pod) -> bool:
        return pod.shape.priority < self._counted.expendable_below

    def must_move(self, pod: Pod) -> bool:
        """Tells whether it needs room elsewhere when its node goes."""
        return pod.shape.priority >= self._counted.expendable_below and pod.outlives_its_node

    def is_allowed(self, pod: Pod) -> bool:
        allowed = self._counted.allowed_schedulers
        return not allowed or pod.shape.scheduler in allowed

    def controller_of(self, pod: Pod) -> Controller | None:
        owner = pod.owner
        if owner is None or owner.kind not in self.controllers:
            return None
        return self.controllers[owner.kind].get(f"{pod.shape.namespace}/{owner.name}")

    def _put_node(self, name: str, node: Node | None) -> None:
        if node and (slices := self._inventory.slices_on(name)) != node.slices:
            node = replace(node, slices=slices)
        _store(self.nodes, name, node)
        _store(self.node_revisions, name, node and next(_revisions))
        self.cluster.put_node(name, node)

    def _put_slice(self, name: str, published: Slice | None) -> None:
        self._refresh_slices(self._inventory.put_slice(name, published))

    def _put_taint_rule(self, name: str, rule: TaintRule | None) -> None:
        self._refresh_slices(self._inventory.put_taint_rule(name, rule))

    def _refresh_slices(self, node_names: set[str]) -> None:
        for name in node_names & self.nodes.keys():
            self._put_node(name, self.nodes[name])

    def _put_device_claim(self, key: str, claim: DeviceClaim | None) -> None:
        self._inventory.put_claim(key, claim)
        self._liken_users(key)

    def _liken_users(self, claim_key: str) -> None:
        for key in self._inventory.users.get(claim_key, ()):
            if key in self.unbound:
                self.unbound[key] = self._inventory.likened(self.pods[key])

    def _count_claims(self, key: str, pod: Pod, change: int) -> None:
        inventory = self._inventory
        inventory.note_user(pod, present=change > 0)
        if change > 0 and not pod.node_name:
            self.unbound[key] = inventory.likened(pod)
        for _, claim_key in claims_of(pod):
            # A claim stops being one pod's own with its second user.
            if claim_key and len(inventory.users.get(claim_key, ())) == (2 if change > 0 else 1):
                self._liken_users(claim_key)

    def _put_priorities(self, key: str, priorities: Priorities | None) -> None:
        if priorities and priorities.fault and self.priorities:
            priorities = replace(priorities, tiers=self.priorities.tiers)
        self.priorities = priorities

    def _put_service(self, key: str, selector: Selector | None) -> None:
        self._put_pods(self._default_spread.put_service(key, selector))

    def _put_with_defaults(self, key: str, pod: Pod | None) -> None:
        self._put_pod(key, self._default_spread.put_pod(key, pod))

    def _put_pods(self, pods: dict[str, Pod]) -> None:
        for key, pod in pods.items():
            self._put_pod(key, pod)

    def _put_pod(self, key: str, pod: Pod | None) -> None:
        if pod is not None and pod.stage is Stage.FINISHED:
            pod = None
        if old := self.pods.get(key):
            if pod and not (pod.node_name or pod.policy.released) and replace(old, stage=pod.stage) == pod:
                # The scheduler has refused it, which is all that a burst's last events say.
                self.pods[key], likened = pod, self.unbound[key].shape
                self.unbound[key] = pod if likened is old.shape else replace(pod, shape=likened)
                return
            self._count(key, old, -1)
        _store(self.pods, key, pod)
        if pod:
            self._count(key, pod, 1)

    def _count(self, key: str, pod: Pod, change: int) -> None:
        if pod.policy.released and pod.gone_by is None:
            _toggle(self.released, pod)
        elif pod.owner and pod.gone_by is None:
            self.pods_by_owner[pod.owner.uid] += change
            if not self.pods_by_owner[pod.owner.uid]:
                del self.pods_by_owner[pod.owner.uid]
        if not pod.node_name:
            _store(self.unbound, key, pod if change > 0 else None)
        if pod.shape.device_claims:
            self._count_claims(key, pod, change)
        if not pod.node_name:
            return
        if pod.node_name in self.nodes:
            self.node_revisions[pod.node_name] = next(_revisions)
        if self.is_expendable(pod) and not pod.policy.daemon:
            _toggle(self.expendable, pod)
        if pod.gone_by is not None:
            _toggle(self.terminating, pod)
        if self.is_allowed(pod):
            (self.cluster.bind if change > 0 else self.cluster.unbind)(pod)
        else:
            _toggle(self.bystanders, pod)


def _toggle(by_node: dict[str, set[Pod]], pod: Pod) -> None:
    _store(by_node, pod.node_name, by_node.get(pod.node_name, set()) ^ {pod} or None)


def _store(table: dict[str, Any], key: str, item: object | None) -> None:
    if item is None:
        table.pop(key, None)
    else:
        table[key] = item
