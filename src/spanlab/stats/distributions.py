"""The two distributions that the other modules need."""

import math
from functools import lru_cache
from statistics import NormalDist

ALPHA = 0.05
Z = NormalDist().inv_cdf(1 - ALPHA / 2)


def normal_cdf(z: float) -> float:
    return math.erfc(-z / math.sqrt(2)) / 2


def two_sided_p(z: float) -> float:
    return 2 * normal_cdf(-abs(z))


@lru_cache(maxsize=256)
def t_quantile(degrees: int) -> float:
    """The value that Student's t exceeds in size with probability ALPHA."""
    if degrees > 200:
        return Z + (Z**3 + Z) / (4 * degrees) + (5 * Z**5 + 16 * Z**3 + 3 * Z) / (96 * degrees**2)
    low, high = 0.0, math.pi / 2
    for _ in range(50):
        angle = (low + high) / 2
        low, high = (angle, high) if _t_within(angle, degrees) < 1 - ALPHA else (low, angle)
    return math.sqrt(degrees) * math.tan(low)


def _t_within(angle: float, degrees: int) -> float:
    """P(|t| < sqrt(degrees) * tan(angle)), which is a finite series for whole degrees of freedom."""
    odd = degrees % 2
    term, total = math.cos(angle) ** odd, 0.0
    for power in range(odd, degrees - 1, 2):
        total += term
        term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
    return (angle + math.sin(angle) * total) * 2 / math.pi if odd else math.sin(angle) * total
