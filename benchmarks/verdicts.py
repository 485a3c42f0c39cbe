"""How often `compare` and the gates reach a wrong verdict, and how often they find a real gap, on simulated scores.

Run `python -m benchmarks.verdicts`. It exits with 1 if a target is missed by more than simulation error.
"""

import math
import sys
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

from tests.support.simulations import comparisons, gate_failures, lopsided, pass_fail


class Row(NamedTuple):
    figure: str
    rates: tuple[float, ...] | None
    """Each variant's pass rate. None for lopsided scores."""
    cases: int
    runs: int = 1
    rare: float = 0.0
    """For lopsided scores, the share of cases that score 0."""
    count: int = 1
    """Lopsided rivals, or a gate's metrics."""
    target: float | None = 0.05


FALSE_WINNER, FALSE_FAILURE = "false winners", "false gate failures"
FOUND, CAUGHT, CALLS = "gap found", "drop caught", "share of calls made"
ROWS = [
    *(Row(FALSE_WINNER, (0.7, 0.7), *size) for size in ((1, 30), (20, 1), (40, 3), (100, 3), (500, 1))),
    *(Row(FALSE_WINNER, None, cases, rare=rare) for cases, rare in ((10, 0.25), (30, 0.1), (100, 0.05), (100, 0.2))),
    *(Row(FALSE_WINNER, None, 500, rare=rare) for rare in (0.02, 0.1)),
    Row(FALSE_WINNER, (0.7,) * 5, 50, 3),
    Row(FALSE_WINNER, None, 100, rare=0.1, count=4),
    *(Row(FALSE_FAILURE, (0.8, 0.8), *size) for size in ((20, 1), (100, 3))),
    Row(FALSE_FAILURE, (0.8, 0.8), 50, 3, count=3),
    *(Row(FALSE_FAILURE, None, cases, rare=rare) for cases, rare in ((10, 0.25), (30, 0.1), (100, 0.05), (100, 0.2))),
    Row(FOUND, (0.7, 0.8), 100, 3, target=0.75),
    Row(FOUND, (0.7, 0.8), 500, target=None),
    Row(CAUGHT, (0.8, 0.7), 100, 3, target=0.85),
    Row(CAUGHT, (0.8, 0.7), 20, target=None),
    Row(CALLS, (0.7, 0.9), 500, target=0.3),
    Row(CALLS, (0.7, 0.7), 500, target=0.6),
]


def measure(row, trials):
    is_gate = row.figure in (FALSE_FAILURE, CAUGHT)
    # One prompt is equally hard for equal variants. The gate's risk is a steady build after a lopsided one.
    likeness = 1 if row.cases == 1 else 0.8
    draw = (
        pass_fail(*row.rates, likeness=likeness)
        if row.rates
        else lopsided(row.rare, row.count + 1, steady_first=not is_gate)
    )
    if is_gate:
        return gate_failures(draw, cases=row.cases, runs=row.runs, metrics=row.count, trials=trials)
    rates = comparisons(draw, cases=row.cases, runs=row.runs, trials=trials)
    return {FALSE_WINNER: rates.any_pair, FOUND: rates.winners, CALLS: rates.calls}[row.figure]


def main(trials=2000):
    missed = False
    print(f"{trials:,} seeded trials a row. A false winner is any pair called better or worse.\n")
    print("| Figure | Scores | Cases x runs | Measured | Target |\n| --- | --- | --- | --- | --- |")
    with ProcessPoolExecutor() as pool:
        for row, value in zip(ROWS, pool.map(measure, ROWS, [trials] * len(ROWS)), strict=True):
            if row.rates:
                scores = "pass rates " + ", ".join(f"{rate:.0%}" for rate in row.rates)
                scores += f"; {row.count} metrics" if row.count > 1 else ""
            else:
                scores = f"lopsided, {row.rare:.0%} zeros, {row.count + 1} variants"
            target = ""
            if row.target is not None:
                floor = row.figure in (FOUND, CAUGHT)
                shortfall = row.target - value if floor else value - row.target
                held = shortfall <= 2 * math.sqrt(row.target * (1 - row.target) / trials)
                target = f"at {'least' if floor else 'most'} {row.target:.0%}" + ("" if held else ": MISSED")
                missed |= not held
            print(f"| {row.figure} | {scores} | {row.cases} x {row.runs} | {value:.1%} | {target} |", flush=True)
    if missed:
        sys.exit(1)


if __name__ == "__main__":
    main()
