"""The solver and its bound, against exhaustive search."""

import functools
import itertools
import random
from dataclasses import replace

import numpy as np
import pytest

from nodetide.planning.cutting_stock import bound, search
from nodetide.planning.cutting_stock.patterns import Steps
from nodetide.planning.cutting_stock.problem import Problem
from nodetide.planning.cutting_stock.survival import expected_bill

SEEDS = range(120)


def problem(sizes, counts, capacities, prices, most_pods=100, most_nodes=100):
    sizes, capacities, prices = (np.array(each, float) for each in (sizes, capacities, prices))
    most = np.broadcast_to(most_pods, (len(prices), len(counts))), np.broadcast_to(most_nodes, len(prices))
    return Problem.without_shared_limits(
        sizes, np.array(counts), 50 * prices.max(), capacities, prices, *most
    )


def generate(seed):
    dice = random.Random(seed)
    shapes, machines = range(dice.randint(1, 4)), range(dice.randint(1, 3))
    return problem(
        [[dice.randint(1, 9), dice.randint(0, 9), 1] for _ in shapes],
        [dice.randint(1, 3) for _ in shapes],
        [[dice.randint(6, 20), dice.randint(6, 20), dice.choice([3, 110])] for _ in machines],
        [round(dice.uniform(0.5, 3), 2) for _ in machines],
        [[dice.choice([0, 1, 100, 100, 100]) for _ in shapes] for _ in machines],
        [dice.choice([1, 2, 100]) for _ in machines],
    )


def optimum(given):
    """Tries every pattern for every node."""

    @functools.cache
    def least(counts, nodes):
        costs = [np.dot(counts, given.penalties)]
        for machine in np.flatnonzero(nodes):
            fewer = tuple(count - (index == machine) for index, count in enumerate(nodes))
            for pattern in itertools.product(
                *(range(n + 1) for n in np.minimum(counts, given.most_pods[machine]))
            ):
                if any(pattern) and (pattern @ given.sizes <= given.capacities[machine]).all():
                    costs.append(given.prices[machine] + least(tuple(np.subtract(counts, pattern)), fewer))
        return min(costs)

    return least(tuple(given.counts), tuple(given.most_nodes))


def checked_cost(given, solution):
    for machine, pattern, _ in solution:
        assert (pattern <= given.most_pods[machine]).all()
        assert (pattern @ given.sizes <= given.capacities[machine]).all()
    assert (sum(each.pattern * each.times for each in solution) <= given.counts).all()
    rest = given.after(solution)
    assert min(rest.most_nodes.min(), rest.headroom.min(initial=0)) >= 0
    return given.cost_of(solution)


@functools.cache
def solved(seed):
    return generate(seed), optimum(generate(seed))


@pytest.fixture
def as_if_large(monkeypatch):
    monkeypatch.setattr(search, "FEW_SHAPES", 0)


def test_a_small_problem_is_solved_exactly():
    for given, least in map(solved, SEEDS):
        assert checked_cost(given, search.cheapest(given, Steps(0))) == pytest.approx(least)


def test_the_search_for_large_problems_comes_near_on_small_ones(as_if_large):
    ratios = [
        checked_cost(given, search.solve(given, Steps(8000))) / least for given, least in map(solved, SEEDS)
    ]
    assert min(ratios) > 1 - 1e-9
    assert np.mean(np.array(ratios) < 1.03) > 0.9


@pytest.mark.parametrize("is_exact", [True, False])
def test_no_bound_exceeds_the_optimum_with_or_without_room_that_exists(request, monkeypatch, is_exact):
    monkeypatch.setattr(search, "FEW_SHAPES", 8 * is_exact)
    monkeypatch.setattr(bound, "_STEPS", 5000)
    ratios = []
    for seed in SEEDS:
        given, least = solved(seed)
        if seed % 3 == 0 and len(given.prices) > 1:
            is_old = np.arange(len(given.prices)) == 0
            given = replace(
                given, prices=given.prices * ~is_old, most_nodes=np.where(is_old, 1, given.most_nodes)
            )
            least = optimum(given)
        if 0 < least < given.penalties[0]:
            ratios.append(bound.lower_bound(given) / least)
    assert len(ratios) > 50
    assert max(ratios) <= 1
    assert np.mean(ratios) > (0.999 if is_exact else 0.75)


def test_a_shared_limit_goes_to_the_pods_whose_penalty_is_highest(as_if_large):
    given = problem([[4, 1], [4, 1]], [30, 30], [[8, 8], [16, 8]], [1, 3])
    given = replace(
        given, penalties=np.array([100.0, 10_000]), usage=np.array([[1.0, 1]]), headroom=np.array([8.0])
    )
    solution = search.solve(given, Steps(50_000))
    checked_cost(given, solution)
    assert given.after(solution).counts.tolist() == [28, 0]


def test_the_same_problem_and_steps_give_the_same_nodes():
    dice = random.Random(1)
    sizes = [[dice.randint(1, 60), dice.randint(1, 60)] for _ in range(20)]
    given = problem(sizes, [7] * 20, [[100, 200], [200, 100], [70, 70]], [3, 3.1, 1.5])
    first, second = (search.solve(given, Steps(60_000)) for _ in range(2))
    assert [(*each[::2], *each.pattern) for each in first] == [(*each[::2], *each.pattern) for each in second]


def test_nodes_that_hold_the_pods_in_only_one_way_are_expected_to_cost_more():
    given = problem([[6, 2], [2, 6], [3, 1], [1, 3]], [20] * 4, [[48, 16], [16, 48], [32, 32]], [1, 1, 1])
    values = given.sizes.sum(axis=1) / 64
    apart, alike = (expected_bill(given, np.array(nodes), values) for nodes in ([4, 4, 0], [0, 0, 8]))
    assert 8 <= alike < apart
