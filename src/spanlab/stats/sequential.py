"""Looking at a two-variant comparison as it runs, without more false winners."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from spanlab.stats.differences import PADDING, Difference, around, direction, lopsidedness
from spanlab.stats.distributions import normal_cdf, two_sided_p

_FEWEST_CASES = 50
_LARGE = 200
_LOOKS = 10


@dataclass(frozen=True, slots=True)
class Look:
    difference: Difference
    """Its interval allows for the repeated looks. Its `p` does not, and decides nothing."""
    futile: bool
    """The remaining cases are unlikely to settle it. That means "cannot tell", not "equal"."""

    @property
    def settled(self) -> bool:
        return self.difference.outcome != "cannot tell"


@dataclass(frozen=True, slots=True)
class StoppingRule:
    """For a number of cases that is fixed in advance, run in random order.

    A large dataset gets a Wang-Tsiatis boundary, which saves the most calls. A smaller one has no power to spare for
    that, so it stops only on overwhelming evidence and keeps nearly all of its error rate for the last look.
    """

    cases: int

    @classmethod
    def for_dataset(cls, cases: int) -> StoppingRule | None:
        return cls(cases) if cases >= _FEWEST_CASES else None

    @property
    def look_points(self) -> list[int]:
        """After how many cases to look."""
        return [math.ceil(self.cases * look / _LOOKS) for look in range(1, _LOOKS + 1)]

    def look(self, differences: Sequence[float], cases_run: int) -> Look:
        """A case that could not be scored is run, but has no difference."""
        done, size, total = cases_run / self.cases, max(len(differences), 1), math.fsum(differences)
        error = math.sqrt(math.fsum(d * d for d in differences) + PADDING) * lopsidedness(differences) / size
        mean, boundary = total / size, self._boundary(done)
        z = abs(mean) / error
        outcome = direction(mean, settled=z >= boundary)
        difference = Difference(mean, around(mean, boundary * error, mean), two_sided_p(z), outcome, size, error)
        hopeless = 0.10 if self.cases >= _LARGE else 0.01
        return Look(difference, z < boundary and done < 1 and self._chance_of_winner(z, done) < hopeless)

    def _boundary(self, done: float) -> float:
        if self.cases >= _LARGE:
            return 2.25 / math.pow(done, 0.25)
        return 3.3 if done < 1 else 2.0

    def _chance_of_winner(self, z: float, done: float) -> float:
        """At the last look, if the trend so far holds."""
        trend, noise, boundary = z / math.sqrt(done), math.sqrt((1 - done) / done), self._boundary(1)
        return normal_cdf((trend - boundary) / noise) + normal_cdf((-trend - boundary) / noise)
