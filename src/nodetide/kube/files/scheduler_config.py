"""Reads what changes feasibility from a KubeSchedulerConfiguration."""

from dataclasses import dataclass
from typing import TypeVar

import msgspec
from msgspec import Raw

from nodetide.kube.decode import wire
from nodetide.kube.decode.shapes import SpreadConstraint
from nodetide.kube.decode.wire import NULL, NodeSelectorTerms, Wire
from nodetide.kube.files import limits
from nodetide.kube.files.objects import documents
from nodetide.kube.files.sources import read_sources
from nodetide.model.errors import UserError, did_you_mean
from nodetide.model.frozen import EMPTY
from nodetide.model.pod import DEFAULT_SCHEDULER
from nodetide.model.profiles import FILTERS, OTHER_PLUGINS, SchedulerConfig, SchedulerProfile
from nodetide.model.selectors import ANY_NODE

T = TypeVar("T")

_KIND = "KubeSchedulerConfiguration"
_GROUP = "kubescheduler.config.k8s.io"


class _Plugin(Wire):
    name: str


class _PluginSet(Wire, forbid_unknown_fields=True):
    enabled: list[_Plugin] | None = None
    disabled: list[_Plugin] | None = None

    @property
    def added(self) -> frozenset[str]:
        return frozenset(each.name for each in self.enabled or ())

    @property
    def removed(self) -> frozenset[str]:
        return frozenset(each.name for each in self.disabled or ())

    def applied_to(self, names: frozenset[str]) -> frozenset[str]:
        return self.added if "*" in self.removed else (names - self.removed) | self.added


class _PluginConfig(Wire, forbid_unknown_fields=True):
    name: str
    args: Raw = NULL


class _Profile(Wire, forbid_unknown_fields=True):
    scheduler_name: str | None = None
    plugins: dict[str, _PluginSet | None] | None = None
    plugin_config: list[_PluginConfig] | None = None
    percentage_of_nodes_to_score: Raw = NULL


class _ManagedResource(Wire):
    name: str
    ignored_by_scheduler: bool = False


class _Extender(Wire):
    filter_verb: str = ""
    managed_resources: list[_ManagedResource] | None = None


class _Type(Wire):
    api_version: str = ""
    kind: str = ""


class _Configuration(Wire):
    profiles: list[_Profile] | None = None
    extenders: list[_Extender] | None = None


class _FitArgs(Wire):
    ignored_resources: list[str] | None = None
    ignored_resource_groups: list[str] | None = None


class _Added(Wire):
    required_during_scheduling_ignored_during_execution: NodeSelectorTerms | None = None


class _AffinityArgs(Wire):
    added_affinity: _Added | None = None


class _SpreadArgs(Wire):
    default_constraints: list[SpreadConstraint] | None = None


def read_scheduler_config(path: str) -> SchedulerConfig:
    """Raises ValueError."""
    if not path:
        return SchedulerConfig()
    try:
        found = [raw for _, text in read_sources([path]) for _, raw in documents(text) if _is_config(raw)]
    except UserError as error:
        raise ValueError(str(error)) from error
    except RecursionError:
        raise ValueError(limits.TOO_DEEP) from None
    if len(found) != 1:
        raise ValueError(
            f"the file has {len(found)} objects of kind {_KIND} in {_GROUP}; "
            "give the file that the scheduler gets as --config"
        )
    return _config(path, msgspec.json.decode(found[0], type=_Configuration))


def _is_config(raw: Raw) -> bool:
    found = msgspec.json.decode(raw, type=_Type | None) or _Type()
    return found.kind == _KIND and found.api_version.partition("/")[0] == _GROUP


def _config(path: str, written: _Configuration) -> SchedulerConfig:
    extenders = written.extenders or ()
    unjudged = ["an extender's filter" for each in extenders if each.filter_verb][:1]
    managed = [
        resource.name
        for each in extenders
        for resource in each.managed_resources or ()
        if resource.ignored_by_scheduler
    ]
    profiles: dict[str, SchedulerProfile] = {}
    for each in written.profiles or [_Profile()]:
        profile = _ProfileReader(each, each.scheduler_name or DEFAULT_SCHEDULER)
        if profile.name in profiles:
            raise ValueError(f"two profiles are for {profile.name}; give each its own schedulerName")
        profiles[profile.name] = profile.decoded(managed)
        unjudged += [
            f"the plugin {name} of {profile.name}"
            for name in sorted(profile.running() - FILTERS - OTHER_PLUGINS)
        ]
    return SchedulerConfig(path, tuple(profiles.values()), tuple(unjudged))


@dataclass(frozen=True, slots=True)
class _ProfileReader:
    written: _Profile
    name: str

    def running(self) -> frozenset[str]:
        """Returns the plugins that may filter."""
        names = FILTERS
        for point in ("multiPoint", "filter"):
            changes = (self.written.plugins or {}).get(point) or _PluginSet()
            for unknown in sorted(changes.removed - names - FILTERS - OTHER_PLUGINS - {"*"}):
                if hint := did_you_mean(unknown, FILTERS):
                    raise ValueError(f"{self.name} disables {unknown}, which is no plugin{hint}")
            names = changes.applied_to(names)
        return names

    def decoded(self, managed: list[str]) -> SchedulerProfile:
        fit = self._args("NodeResourcesFit", _FitArgs)
        added = self._args("NodeAffinity", _AffinityArgs).added_affinity or _Added()
        required = added.required_during_scheduling_ignored_during_execution
        constraints = self._args("PodTopologySpread", _SpreadArgs).default_constraints or ()
        return SchedulerProfile(
            self.name,
            FILTERS - self.running(),
            wire.node_selector(required) if required else ANY_NODE,
            # The scheduler puts its extenders' list in place of the profile's.
            frozenset(managed or fit.ignored_resources or ()),
            frozenset(fit.ignored_resource_groups or ()),
            tuple(each.decoded("", EMPTY) for each in constraints if each.is_required),
        )

    def _args(self, plugin: str, shape: type[T]) -> T:
        given = [each.args for each in self.written.plugin_config or () if each.name == plugin]
        if len(given) > 1:
            raise ValueError(f"{self.name} configures {plugin} twice; join the two entries")
        try:
            return msgspec.json.decode(given[0] if given and given[0] != NULL else b"{}", type=shape)
        except ValueError as error:
            raise ValueError(f"the args of {plugin} in {self.name}: {error}") from error
