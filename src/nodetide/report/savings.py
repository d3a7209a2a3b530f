"""The savings on offer and the replacement under way, for `plan`, the page, the log and the metrics."""

from collections import Counter

from nodetide.model.plan import Plan
from nodetide.model.savings import Saving
from nodetide.report.documents import NodeSaving
from nodetide.report.text import ShortNames

_DIGITS = 6


def savings_on_offer(plan: Plan) -> list[NodeSaving]:
    """The replacement under way comes first. What plain scale-down will save anyway is left out."""
    down, unneeded = plan.scale_down, set(plan.scale_down.unneeded)
    found = (
        [_described(plan, down.replacement.saving, down.replacement.stage.value)] if down.replacement else []
    )
    if down.replaces or extra_saving(plan) > 0:
        state = "Waiting" if down.replaces else "ReplacementOff"
        found += (
            _described(plan, each, state)
            for each in down.savings
            if down.replaces or each.new_nodes or not unneeded.issuperset(each.nodes)
        )
    return found


def extra_saving(plan: Plan) -> float:
    """Returns what all savings add up to, beyond the nodes that are drained without them."""
    down, group_of = plan.scale_down, plan.health.group_of_node
    drained = [each.node.name for each in down.removals if each.pods]
    drained += (name for name in down.unneeded if (kept := down.kept.get(name)) and kept.has_pods)
    anyway = plan.prices.of_nodes(Counter(group_of.get(name, "") for name in drained))
    return round(max(sum(each.amount for each in down.savings) - anyway, 0.0), _DIGITS)


def new_nodes_text(new_nodes: dict[str, int], names: ShortNames) -> str:
    return ", ".join(f"{count} of {names[group_id]}" for group_id, count in new_nodes.items())


def _described(plan: Plan, saving: Saving, state: str) -> NodeSaving:
    return NodeSaving(
        nodes=list(saving.nodes),
        new_nodes=dict(sorted(Counter(saving.new_nodes).items())),
        evictions=len(saving.moves),
        hourly=round(saving.amount, _DIGITS),
        share=round(saving.amount / saving.price, 4) if saving.price else 0.0,
        state=state,
    )
