"""The score cache: one entry an item, holding what each evaluator made of it."""

from collections.abc import Sequence

from spanlab.evals.evaluators.checks import Check, Finding, Findings
from spanlab.evals.running.items import Item, Spend
from spanlab.model import Json
from spanlab.store import Store

_FORMAT = 1
_MOST_RESULTS = 64
"""Results of evaluators that have since been edited are kept, up to this many, in case the edit is undone."""
_SPEND, _LISTED = "spend", "listed"


class Entry:
    """Each result notes the trace's revision if it read beyond the item, and holds only while that stays the same."""

    __slots__ = ("_item", "_results", "changed")

    def __init__(self, item: Item, stored: Json) -> None:
        self._item = item
        current = stored is not None and stored[0] == _FORMAT and stored[1] == item.revision
        self._results: dict[str, Json] = stored[2] if current else {}
        self.changed = False

    def findings(self, check: Check) -> Findings | None:
        found = self._get(check.cache_key) if self._results and self._item.caches(check) else None
        return found and [Finding(*finding) for finding in found]

    def keep(self, check: Check, findings: Findings, *, read_trace: bool) -> None:
        if check.cache_key and self._item.caches(check) and all(finding.error is None for finding in findings):
            self._put(check.cache_key, [tuple(finding) for finding in findings], read_trace)

    def relist(self, check: Check) -> bool:
        """Note this check's score as the store's newest of its name. False if it was so already."""
        listed = self._results.setdefault(_LISTED, {})
        if listed.get(check.name) == check.cache_key:
            return False
        listed[check.name], self.changed = check.cache_key, True
        return True

    def spend(self) -> Spend | None:
        found = self._get(_SPEND)
        return found and Spend(*found)

    def keep_spend(self, spend: Spend, *, read_trace: bool) -> None:
        self._put(_SPEND, tuple(spend), read_trace)

    def as_json(self) -> Json:
        while len(self._results) > _MOST_RESULTS:
            del self._results[next(iter(self._results))]
        return [_FORMAT, self._item.revision, self._results]

    def _get(self, key: str | None) -> Json:
        if (result := self._results.get(key or "")) is None:
            return None
        return result[1] if result[0] is None or result[0] == self._item.trace_revision else None

    def _put(self, key: str, value: Json, read_trace: bool) -> None:
        self._results[key] = self._item.trace_revision if read_trace else None, value
        self.changed = True


def read_entries(store: Store | None, items: Sequence[Item]) -> list[Entry | None]:
    """An entry for each item that can have one."""
    if store is None:
        return [None] * len(items)
    keys = [item.key for item in items]
    stored = store.cached([key for key in keys if key]) if any(keys) else {}
    return [Entry(item, stored.get(key)) if key else None for item, key in zip(items, keys, strict=True)]
