"""The settings objects that flags fill in, by the names that the table uses for them."""

from dataclasses import fields, replace
from typing import Any

from nodetide.cli.flags.flag import Flag, Honoured
from nodetide.control.settings import LoopSettings, RemovalSettings, SoftTaintSettings
from nodetide.kube.access import ConnectionSettings
from nodetide.kube.lease import ElectionSettings
from nodetide.model.settings import BufferSettings, Settings
from nodetide.providers.registry import ProviderFlags
from nodetide.report.settings import LogSettings, ReportSettings

PLANNING = tuple(field.name for field in fields(Settings))


def default_sections() -> dict[str, Any]:
    return {
        **{name: getattr(Settings(), name) for name in PLANNING},
        "loop": LoopSettings(),
        "removal": RemovalSettings(),
        "soft_taints": SoftTaintSettings(),
        "buffers": BufferSettings(),
        "connection": ConnectionSettings(),
        "provider": ProviderFlags(),
        "election": ElectionSettings(),
        "report": ReportSettings(),
        "logging": LogSettings(),
    }


def assign(sections: dict[str, Any], flag: Honoured, value: Any) -> None:
    for target in flag.fields.split():
        section, name = target.split(".")
        # Two flags may fill one list.
        earlier = getattr(sections[section], name) if flag.kind.collect is tuple else None
        sections[section] = replace(sections[section], **{name: earlier + value if earlier else value})


def default_text(flag: Flag) -> str:
    """The default, as it would be typed."""
    if not isinstance(flag, Honoured):
        return flag.default
    section, name = flag.fields.split()[0].split(".")
    return flag.kind.show(getattr(default_sections()[section], name))
