"""A proof that no nodes serve the pods for less than some price.

Give each pod any value. A node holds pods of only so much value, so at least the rest must be paid for.
The better the values, the higher the bound, and it holds for all of them. Limits that several types share
are left out, which can only lower it. A type whose price is 0 stands for room that exists.
"""

from dataclasses import replace

import numpy as np

from nodetide.fit.arrays import Floats
from nodetide.planning.cutting_stock.column_generation import ColumnGeneration
from nodetide.planning.cutting_stock.patterns import Steps
from nodetide.planning.cutting_stock.problem import Problem
from nodetide.planning.cutting_stock.programs import best_pattern, resource_prices
from nodetide.planning.cutting_stock.search import MOST_BRANCHES, cheapest, complete_program

_STEPS = 200_000
_MOST_CELLS = 8000
"""Each round solves a knapsack for every type. Their shapes are counted over all rounds."""
_FEWEST_ROUNDS = 5
_DEAREST = 1000
_TOLERANCE = 1e-5
"""The solver's tolerances are absolute, so the prices are scaled and the bound gives way by this."""
_ROUNDING = 1e-7


def lower_bound(problem: Problem) -> float:
    if not (problem.available @ problem.prices):
        return 0.0
    unit = problem.prices.max() / _DEAREST
    scaled = replace(problem, prices=problem.prices / unit, penalties=problem.penalties / unit)
    return float(max(_proved(scaled) * (1 - _ROUNDING) - _TOLERANCE, 0) * unit)


def _proved(problem: Problem) -> float:
    has_price = problem.prices > 0
    # The search divides by prices, also by those of types that it may not use.
    for_sale = replace(problem, most_nodes=problem.most_nodes * has_price, prices=problem.prices + ~has_price)
    rates, _ = resource_prices(for_sale)
    values = problem.sizes @ rates
    bounds = [_given(problem, values, np.minimum(problem.capacities @ rates, _most_value(problem, values)))]
    if program := complete_program(problem):
        bounds.append(program.solve(MOST_BRANCHES)[1])
    elif (rounds := _MOST_CELLS // (np.count_nonzero(for_sale.available) * len(values))) >= _FEWEST_ROUNDS:
        bounds.append(_by_column_generation(problem, for_sale, min(int(rounds), 10)))
    return max(bounds)


def _by_column_generation(problem: Problem, for_sale: Problem, rounds: int) -> float:
    steps, best = Steps(_STEPS), 0.0
    generation = ColumnGeneration(for_sale, cheapest(for_sale, steps.share(0.3)), steps)
    for _ in range(rounds):
        if not (found := generation.relax(for_sale)):
            break
        most_value, better = _most_value(problem, found.values), []
        for machine in for_sale.available.nonzero()[0].tolist():
            if most_value[machine] > problem.prices[machine]:
                pattern, most_value[machine] = best_pattern(problem, machine, found.values, 20)
                better += [(machine, pattern)] * bool(
                    pattern @ found.values > found.prices[machine] * 1.00001
                )
        best = max(best, _given(problem, found.values, most_value))
        if not generation.program.add(better):
            break
    return best


def _most_value(problem: Problem, values: Floats) -> Floats:
    """Returns, for each type, a value that no node holds more of: as if one resource alone counted."""
    most = np.minimum(problem.most_pods, problem.counts)
    bounds = [most @ values]
    for sizes, capacities in zip(problem.sizes.T, problem.capacities.T, strict=True):
        per_unit = np.divide(values, sizes, out=np.zeros(len(values)), where=sizes > 0)
        bounds.append(capacities * (per_unit * (most > 0)).max(axis=1) + most @ (values * (sizes == 0)))
    least: Floats = np.min(bounds, axis=0)
    return least


def _given(problem: Problem, values: Floats, most_value: Floats) -> float:
    """The values may all be scaled. The best factor is one at which some type just earns its price."""
    usable = (problem.available > 0) & (most_value > 0)
    prices, most_value, nodes = problem.prices[usable], most_value[usable], problem.available[usable]
    factors = np.unique(prices / most_value)[:, None]
    gains = np.maximum(factors * most_value - prices, 0) @ nodes
    return float((factors[:, 0] * (problem.counts @ values) - gains).max(initial=0))
