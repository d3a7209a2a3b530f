"""Whether the discovery specs find this cluster's groups, and no other's."""

import shlex
from dataclasses import replace

from nodetide.doctor.findings import Results, Unchecked, fault, note, some
from nodetide.doctor.fleet import Fleet
from nodetide.providers.clusterapi.hints import fruitless
from nodetide.providers.clusterapi.names import SCALABLE_KINDS, Keys
from nodetide.providers.clusterapi.objects import Cluster
from nodetide.providers.clusterapi.settings import ClusterApiSettings, DiscoverySpec

_FLAG = "--node-group-auto-discovery"


def check_discovery(settings: ClusterApiSettings, fleet: Fleet) -> Results:
    yield from map(Unchecked, (*fleet.gaps, *fleet.member_gaps))
    keys, candidates = Keys(settings.group), [each.scalable for each in fleet.candidates]
    kinds = ",".join(str(fleet.kinds[kind]) for kind in SCALABLE_KINDS if kind in fleet.kinds)
    for spec in () if fleet.gaps else settings.effective_specs:
        if message := fruitless(spec, candidates, keys):
            fix = "compare the spec with the objects that exist, and with their labels"
            yield fault(
                "MatchesNothing", _FLAG, message, fix, fleet.kubectl("get", kinds, "-A", "--show-labels")
            )

    for cluster, (evidence, groups) in sorted(fleet.foreign.items()):
        named = any(spec.cluster_name and spec.covers(*cluster) for spec in settings.specs)
        effect = "would be scaled for this cluster's pods" if named else "is left alone"
        yield fault(
            "ForeignCluster",
            f"Cluster/{'/'.join(cluster)}",
            f"discovery matches {some(groups)}, which {effect}; "
            f"that seems to be another workload cluster, as {evidence}",
            f"name this cluster, as in {_narrowed(settings, fleet.ours)}, or check which cluster is read",
        )
    maxima = {each.annotations.get(keys.max_size) for each in fleet.matched} - {None}
    if maxima == {"0"} and not fleet.gaps:
        yield note(
            "NoGroups", _FLAG, "every match has a maximum of 0, so nothing is scaled", "raise a maximum"
        )
    clusters = sorted({each.scalable.cluster for each in fleet.members})
    if len(clusters) > 1:
        yield note(
            "SeveralClusters",
            _FLAG,
            f"the groups belong to the Clusters {some(['/'.join(each) for each in clusters])}, "
            "and all are taken for this one",
            f"name this cluster, as in {_narrowed(settings, fleet.ours)}",
        )


def _narrowed(settings: ClusterApiSettings, ours: set[Cluster]) -> str:
    namespace, name = max(ours) if len({name for _, name in ours}) == 1 else ("NAMESPACE", "NAME")
    spec = settings.specs[0] if len(settings.specs) == 1 else DiscoverySpec()
    return shlex.quote(f"{_FLAG}={replace(spec, namespace=namespace, cluster_name=name)}")
