"""What the flags and the environment tell the Cluster API provider."""

from dataclasses import dataclass

from nodetide.model.errors import UserError, quoted
from nodetide.providers.clusterapi.names import DEFAULT_GROUP, is_label_key, is_label_value
from nodetide.providers.clusterapi.objects import Scalable


@dataclass(frozen=True, slots=True)
class DiscoverySpec:
    """One `--node-group-auto-discovery`. All of its parts must hold, and an empty part always does."""

    namespace: str = ""
    cluster_name: str = ""
    labels: tuple[tuple[str, str], ...] = ()

    def covers(self, namespace: str, cluster_name: str) -> bool:
        return self.namespace in ("", namespace) and self.cluster_name in ("", cluster_name)

    def matches(self, group: Scalable) -> bool:
        labels = group.labels
        return self.covers(*group.cluster) and all(labels.get(key) == value for key, value in self.labels)

    def __str__(self) -> str:
        reserved = (("namespace", self.namespace), ("clusterName", self.cluster_name))
        pairs = [pair for pair in reserved if pair[1]] + list(self.labels)
        return "clusterapi:" + ",".join(f"{key}={value}" for key, value in pairs)


def parse_discovery_spec(text: str) -> DiscoverySpec:
    def refuse(cause: str) -> UserError:
        return UserError(f"--node-group-auto-discovery={quoted(text)}: {cause}")

    provider, colon, pairs = text.partition(":")
    if provider != "clusterapi" or not colon or ":" in pairs:
        raise refuse("write it as clusterapi:key=value,key=value")
    reserved = {"namespace": "", "clusterName": ""}
    labels = []
    for pair in filter(None, pairs.split(",")):
        if pair.count("=") != 1:
            raise refuse(f"{quoted(pair)} is not key=value")
        key, value = pair.split("=")
        if key in reserved:
            reserved[key] = value
        elif not is_label_key(key):
            raise refuse(f"{quoted(key)} is neither namespace, clusterName nor a valid label key")
        elif not is_label_value(value):
            raise refuse(f"{quoted(value)} is not a valid label value")
        else:
            labels.append((key, value))
    return DiscoverySpec(reserved["namespace"], reserved["clusterName"], tuple(labels))


@dataclass(frozen=True, slots=True)
class ClusterApiSettings:
    specs: tuple[DiscoverySpec, ...] = ()
    group: str = DEFAULT_GROUP
    version: str = ""
    """Empty for the version that the server prefers."""
    default_arch: str = "amd64"
    shrink_machineless_pools: bool = False

    @property
    def effective_specs(self) -> tuple[DiscoverySpec, ...]:
        """No flag at all matches everything."""
        return self.specs or (DiscoverySpec(),)

    @property
    def namespaces(self) -> tuple[str, ...]:
        """Those to watch. The empty string stands for all, and then stands alone."""
        named = sorted({spec.namespace for spec in self.effective_specs})
        return ("",) if "" in named else tuple(named)

    def matches(self, group: Scalable) -> bool:
        return any(spec.matches(group) for spec in self.effective_specs)
