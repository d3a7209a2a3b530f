"""The counts that follow each move, against counting afresh."""

import random
from collections import Counter

import pytest

from nodetide.fit.columns import Columns
from nodetide.fit.domain_counts import DomainCounts, Domains
from nodetide.model.frozen import FrozenMap
from nodetide.model.node import ZONE, Node


def put_node(columns, row, dice):
    zone = dice.choice(["a", "b", "c", None])
    node = Node(f"n{row}", FrozenMap({ZONE: zone} if zone else {}))
    columns.write(range(row, row + 1), node, None, present=dice.random() < 0.8)


@pytest.mark.parametrize("seed", range(5))
def test_counts_follow_pods_that_move_and_nodes_that_change(seed):
    dice, columns, tables = random.Random(seed), Columns(), [{}, {}]
    counts, most = DomainCounts(columns), 0
    for row in columns.append([f"n{number}" for number in range(60)]):
        put_node(columns, row, dice)
    for _ in range(500):
        table, roll = dice.choice(tables), dice.random()
        if roll < 0.03:
            put_node(columns, dice.randrange(len(columns)), dice)
        elif roll < 0.06:  # The arrays are replaced at 64 rows.
            put_node(columns, (row := columns.append(["new"])[0]), dice)
            counts.move(table, row, 1)
        elif roll < 0.4 and table:
            counts.move(table, dice.choice(list(table)), -1)
        else:
            counts.move(table, dice.randrange(len(columns)), dice.randint(1, 3))

        asked, row = dice.choice([tables, [table]]), dice.randrange(len(columns))
        codes, present, expected = columns.label(ZONE).values, columns.present_mask(), Counter()
        for each, count in (entry for one in asked for entry in one.items()):
            expected[codes[each]] += count * bool(codes[each] and present[each])
        assert counts.near(asked, ZONE, row) == expected[codes[row]]
        assert counts.of(asked, Domains(codes, present)) == +expected
        most = max(most, expected[codes[row]])
    assert most > 10
