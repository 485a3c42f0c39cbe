"""What do failing runs have in common?"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass

from spanlab.stats.corrections import benjamini_hochberg
from spanlab.stats.distributions import ALPHA, two_sided_p


@dataclass(frozen=True, slots=True)
class Association[F: Hashable]:
    """How a feature goes with failure. It is no evidence of a cause: it may only mark the hard cases."""

    feature: F
    runs_with: int
    failures_with: int
    runs_without: int
    failures_without: int
    z: float
    """Above zero when runs with the feature fail more."""
    q: float
    """The p-value after Benjamini-Hochberg over all the features tested."""

    @property
    def significant(self) -> bool:
        return self.q <= ALPHA


def associations[F: Hashable](
    runs: Iterable[tuple[Hashable, bool, Collection[F]]], *, at_least: int = 5
) -> list[Association[F]]:
    """Test each feature that `at_least` runs have and as many lack, strongest first. A run is (case, failed, features).

    Repeats of one case share its difficulty, so the score test sums within each case before it estimates the variance.
    """
    sizes: Counter[Hashable] = Counter()
    failures: Counter[Hashable] = Counter()
    seen: defaultdict[F, dict[Hashable, tuple[int, int]]] = defaultdict(dict)
    for case, failed, features in runs:
        sizes[case] += 1
        failures[case] += failed
        for feature in dict.fromkeys(features):
            count, failing = seen[feature].get(case, (0, 0))
            seen[feature][case] = count + 1, failing + failed
    total, failed_total = sizes.total(), failures.total()
    if failed_total in (0, total):
        return []
    rate = failed_total / total
    excess = {case: failures[case] - rate * size for case, size in sizes.items()}
    excess_squares = math.fsum(value * value for value in excess.values())
    tested = []
    for feature, cases in seen.items():
        having, failing = map(sum, zip(*cases.values(), strict=True))
        if min(having, total - having) < at_least:
            continue
        share = having / total
        # A case without the feature adds (share * excess)^2, so only the cases with it need a visit.
        squares = share**2 * excess_squares + math.fsum(
            (bad - rate * count - share * excess[case]) ** 2 - (share * excess[case]) ** 2
            for case, (count, bad) in cases.items()
        )
        # A rare feature whose few runs all agree looks certain to the clustered variance; independence is its floor.
        squares = max(squares, total * share * (1 - share) * rate * (1 - rate))
        tested.append((feature, having, failing, (failing - rate * having) / math.sqrt(squares)))
    corrected = benjamini_hochberg([two_sided_p(z) for *_, z in tested])
    found = [
        Association(feature, having, failing, total - having, failed_total - failing, z, q)
        for (feature, having, failing, z), q in zip(tested, corrected, strict=True)
    ]
    return sorted(found, key=lambda association: -abs(association.z))
