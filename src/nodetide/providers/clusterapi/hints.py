"""What to say about a discovery spec that finds no group."""

from collections.abc import Sequence
from difflib import get_close_matches

from nodetide.model.errors import quoted
from nodetide.providers.clusterapi.names import Keys
from nodetide.providers.clusterapi.objects import Scalable
from nodetide.providers.clusterapi.settings import DiscoverySpec


def fruitless(spec: DiscoverySpec, candidates: Sequence[Scalable], keys: Keys) -> str:
    """Why the spec matches nothing that is meant to scale. Empty if it does."""
    matched = [group for group in candidates if spec.matches(group)]
    if any(keys.max_size in group.annotations or keys.min_size in group.annotations for group in matched):
        return ""
    start = f"discovery by {quoted(str(spec))} matches"
    if matched:
        return f"{start} nothing with size bounds: annotate a group with {keys.min_size} and {keys.max_size}"
    hint = _hint(spec, candidates)
    return f"{start} no MachineDeployment, MachineSet or MachinePool" + (f"; {hint}" if hint else "")


def _hint(spec: DiscoverySpec, candidates: Sequence[Scalable]) -> str:
    known_labels = {key for group in candidates for key in group.labels}
    for key, _ in spec.labels:
        if key not in known_labels and (meant := _reserved_like(key) or _closest(key, known_labels)):
            return f"`{key}` is read as a label: did you mean `{meant}=`?"
    namespaces = {group.ref.namespace for group in candidates}
    if spec.namespace not in namespaces and (meant := _closest(spec.namespace, namespaces)):
        return f"did you mean {quoted(f'namespace={meant}')}?"
    names = {group.cluster_name for group in candidates if spec.namespace in ("", group.ref.namespace)}
    if spec.cluster_name not in names and (meant := _closest(spec.cluster_name, names)):
        return f"did you mean {quoted(f'clusterName={meant}')}?"
    for key, value in spec.labels:
        values = {group.labels[key] for group in candidates if key in group.labels}
        if value not in values and (meant := _closest(value, values)):
            return f"did you mean {quoted(f'{key}={meant}')}?"
    return ""


def _reserved_like(key: str) -> str:
    word = key.lower().replace("-", "").replace("_", "")
    if word == "ns" or "namespace" in word or _closest(word, {"namespace"}):
        return "namespace"
    return "clusterName" if word in ("cluster", "name") or _closest(word, {"clustername"}) else ""


def _closest(word: str, known: set[str]) -> str:
    return next(iter(get_close_matches(word, sorted(known), n=1, cutoff=0.75)), "")
