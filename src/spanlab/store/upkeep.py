"""Keeping derived columns current when a dialect improves or the user sets a price."""

import time
from collections.abc import Iterable
from dataclasses import asdict
from itertools import batched
from typing import TYPE_CHECKING
from zlib import crc32

import orjson

from spanlab import dialects
from spanlab.config import Config
from spanlab.model import ModelPrice
from spanlab.store.backend import NOTES, Backend, Document
from spanlab.store.rows import Row
from spanlab.store.selection import EVERYTHING

if TYPE_CHECKING:
    from spanlab.pricing import Prices

_DERIVED_BY, PRICES = "derived by", "prices"
_AT_ONCE = 1000


class Upkeep:
    """Users' prices are noted in the store, by configuration, so that a writer started earlier uses them too."""

    def __init__(self, backend: Backend, config: Config) -> None:
        self._backend = backend
        self._origin = str(crc32(str(config.path).encode(errors="replace")))
        self._own = {model: asdict(price) for model, price in config.prices.items()}
        self._first_noted: bytes | None = None
        self._prices: tuple[bytes, Prices] | None = None

    def before_write(self) -> Prices:
        derived_by, noted = self._notes()
        if derived_by is None or derived_by > dialects.VERSION:
            self._note(_DERIVED_BY, dialects.VERSION)
        # Calls are priced with these from now on, so a reader must know that they are in use.
        if self._own and self._origin not in (by_origin := orjson.loads(noted)):
            self._note(PRICES, by_origin | {self._origin: None})
        return self._prices_for(noted)

    def before_read(self) -> None:
        derived_by, noted = self._notes()
        if derived_by is None:
            return
        if derived_by < dialects.VERSION:
            import logging

            logging.getLogger("spanlab").warning("spanlab: reading the stored spans again with this release, once.")
            self._count_again(self._backend.rows(EVERYTHING, older_than=dialects.VERSION), noted, derive=True)
            self._note(_DERIVED_BY, dialects.VERSION)
        by_origin = orjson.loads(noted)
        if by_origin.get(self._origin, {}) != self._own:
            metered = (row for row in self._backend.rows(EVERYTHING) if row.claim and row.claim.usage.known)
            self._count_again(metered, noted, derive=False)
            self._note(PRICES, by_origin | {self._origin: self._own})

    def _count_again(self, rows: Iterable[Row], noted: bytes, *, derive: bool) -> None:
        """Each batch is a write of its own, so this holds no lock for long and carries on if it was killed."""
        from spanlab.store.ingest import derive_again, settle

        for keys in batched((row.key for row in rows), _AT_ONCE):
            with self._backend.writing() as writer:
                settle(writer, derive_again(writer, keys) if derive else writer.rows(keys), self._prices_for(noted))

    def _prices_for(self, noted: bytes) -> Prices:
        from spanlab.pricing import Prices

        if self._prices is None or self._prices[0] != noted:
            by_origin, at_first = orjson.loads(noted), orjson.loads(self._first_noted or b"{}")
            own = by_origin.pop(self._origin, None)
            # The configuration is the newer word, unless someone has noted an edit of it since it was read.
            tables = [*by_origin.values(), self._own if own in (None, at_first.get(self._origin)) else own]
            custom = {model: ModelPrice(**price) for table in tables for model, price in (table or {}).items()}
            self._prices = noted, Prices(custom)
        return self._prices[1]

    def _notes(self) -> tuple[int | None, bytes]:
        notes = {note.key: note.body for note in self._backend.get(NOTES, (_DERIVED_BY, PRICES))}
        noted = notes.get(PRICES, b"{}")
        self._first_noted = self._first_noted or noted
        return int(notes[_DERIVED_BY]) if _DERIVED_BY in notes else None, noted

    def _note(self, key: str, value: object) -> None:
        self._backend.put(NOTES, [Document(key, time.time_ns(), orjson.dumps(value))])
