"""Which rows a node selector or a set of tolerations admits."""

import numpy as np

from nodetide.fit.arrays import Mask, Rows
from nodetide.fit.columns import Columns
from nodetide.model.selectors import NodeSelector, Operator, Requirement, Selector
from nodetide.model.taints import Toleration, first_untolerated


def selected(columns: Columns, selector: NodeSelector, rows: Rows) -> Mask:
    if len(selector) == 1:
        return matching(columns, selector[0], rows)
    mask = np.zeros(len(rows), np.bool_)
    for term in selector:
        mask |= matching(columns, term, rows)
    return mask


def matching(columns: Columns, selector: Selector, rows: Rows) -> Mask:
    if not selector:
        return np.ones(len(rows), np.bool_)
    mask = _meeting(columns, selector[0], rows)
    for requirement in selector[1:]:
        mask &= _meeting(columns, requirement, rows)
    return mask


def tolerated(columns: Columns, tolerations: tuple[Toleration, ...], rows: Rows) -> Mask:
    codes, taint_sets = columns.taints.values[rows], columns.taints.meanings
    if not tolerations:
        return np.logical_not(codes)
    table = np.zeros(len(taint_sets), np.bool_)
    in_use = np.bincount(codes).nonzero()[0]
    table[in_use] = [first_untolerated(taint_sets[code], tolerations) is None for code in in_use.tolist()]
    return table[codes]


def explain_mismatch(columns: Columns, selector: NodeSelector, row: int) -> str:
    """Name the first requirement of each term that the row does not meet."""
    unmet = []
    for term in selector:
        for requirement in term:
            value = columns.label_of(row, requirement.key)
            if not requirement.accepts(value):
                found = "has no such label" if value is None else f"has {value}"
                unmet.append(f"needs {requirement}, the node {found}")
                break
    return "; or ".join(unmet) or "no node can match an empty or malformed selector"


def _meeting(columns: Columns, requirement: Requirement, rows: Rows) -> Mask:
    column = columns.label(requirement.key)
    codes = column.values[rows]
    if requirement.operator is Operator.IN and len(requirement.values) == 1:
        mask: Mask = codes == column.code_of.get(requirement.values[0], -1)
        return mask
    if requirement.operator in (Operator.GT, Operator.LT):
        return np.array([requirement.accepts(value) for value in column.meanings])[codes]
    # Every value that the requirement does not name gets the same answer.
    table = np.full(len(column.meanings), requirement.operator in (Operator.NOT_IN, Operator.EXISTS))
    for value in (None, *requirement.values):
        if value in column.code_of:
            table[column.code_of[value]] = requirement.accepts(value)
    return table[codes]
