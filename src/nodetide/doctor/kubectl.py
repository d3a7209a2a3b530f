"""Commands for a person to paste into a POSIX shell. Whatever came from a cluster is quoted."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import yaml

from nodetide.kube.client import Json
from nodetide.model.groups import ObjectRef


@dataclass(frozen=True, slots=True)
class Kubectl:
    flags: tuple[str, ...] = ()
    """Those that select the cluster."""

    def __call__(self, *words: str) -> str:
        return shlex.join(("kubectl", *self.flags, *words))

    def on(self, verb: str, ref: ObjectRef, *words: str) -> str:
        group = ref.api_version.rpartition("/")[0]
        kind = ".".join(filter(None, (ref.kind.lower(), group)))
        return self(*(("-n", ref.namespace) if ref.namespace else ()), verb, kind, ref.name, *words)

    def annotate(self, ref: ObjectRef, changes: Mapping[str, str | None]) -> str:
        """None removes a key. A value that a terminal cannot show faithfully is left to the reader."""
        words = [
            f"{key}-" if value is None else f"{key}={value if value.isprintable() else 'VALUE'}"
            for key, value in changes.items()
        ]
        return self.on("annotate", ref, "--overwrite", *words)

    def apply(self, objects: Sequence[Json]) -> str:
        """One document in quotes, since a here-document breaks when it is pasted with an indent."""
        whole = {"apiVersion": "v1", "kind": "List", "items": list(objects)}
        text = yaml.dump(whole, Dumper=_Dumper, sort_keys=False, default_flow_style=None, width=200)
        return f"printf %s {shlex.quote(chr(10) + text)} | {self('apply', '-f', '-')}"


class _Dumper(yaml.SafeDumper):
    def choose_scalar_style(self) -> str:
        """kubectl takes `y` and `1e3` for other than text, and a single quote would end the shell's."""
        style: str = super().choose_scalar_style()
        is_word = isinstance(self.event, yaml.ScalarEvent) and re.fullmatch(
            r"[A-Za-z][\w./-]+", self.event.value
        )
        return "" if is_word and not style else '"'
