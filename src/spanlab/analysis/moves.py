"""The items that two runs both scored, and not alike."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from spanlab.model import Score
from spanlab.store import Store


class Moved(NamedTuple):
    """Each score is its lowest repeat, and each figure the mean of the repeats."""

    before: Score
    after: Score
    old: float
    new: float


class Moves:
    """Largest drops first. An item is kept as a hash and two figures, since a run may have a million scores."""

    def __init__(self, store: Store, before: str, after: str) -> None:
        self._store, self._runs = store, (before, after)
        old, new = map(self._means, self._runs)
        moved = [(item, was, new[item]) for item, was in old.items() if abs(new.get(item, was) - was) > 1e-9]
        self._moved = sorted(moved, key=lambda one: one[2] - one[1])

    def __len__(self) -> int:
        return len(self._moved)

    def page(self, limit: int, offset: int) -> list[Moved]:
        if not (some := self._moved[offset : offset + limit]):
            return []
        before, after = (self._lowest(run_id, {item for item, _, _ in some}) for run_id in self._runs)
        return [Moved(before[item], after[item], old, new) for item, old, new in some]

    def _items(self, run_id: str) -> Iterator[tuple[int, float, Score]]:
        for s in self._store.iter_scores(run_id=run_id):
            if s.value is not None:
                yield hash((s.suite, s.variant, s.name, s.case or (s.trace_id, s.span_id))), s.value, s

    def _means(self, run_id: str) -> dict[int, float]:
        means: dict[int, float] = {}
        repeats: dict[int, int] = {}
        for item, value, _ in self._items(run_id):
            if item in means:
                repeats[item] = repeats.get(item, 1) + 1
                means[item] += (value - means[item]) / repeats[item]
            else:
                means[item] = value
        return means

    def _lowest(self, run_id: str, items: Collection[int]) -> dict[int, Score]:
        wanted = [one for one in self._items(run_id) if one[0] in items]
        return {item: score for item, _, score in sorted(wanted, key=lambda one: -one[1])}
