"""Keeping derived columns current when a dialect improves or the user sets a price."""

import logging
import time
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from itertools import islice
from typing import TypeVar

import orjson

from spanlab import dialects
from spanlab.config import Config
from spanlab.model import ModelPrice
from spanlab.pricing import Prices
from spanlab.store.backend import NOTES, Backend, Document
from spanlab.store.ingest import derive_again, settle
from spanlab.store.records import digest
from spanlab.store.selection import EVERYTHING

_DERIVED_BY, PRICES = "derived by", "prices"
_AT_ONCE = 1000
T = TypeVar("T")


def in_batches(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


class Upkeep:
    """Users' prices are noted in the store, by configuration, so that a writer started earlier uses them too."""

    def __init__(self, backend: Backend, config: Config) -> None:
        self._backend = backend
        self._config = config
        self._origin = str(digest(str(config.path).encode(errors="replace")))
        self._own = {model: asdict(price) for model, price in config.prices.items()}
        self._noted: bytes | None = None
        self._prices = Prices(config.prices)

    def before_write(self) -> Prices:
        notes = self._notes()
        if _DERIVED_BY not in notes or int(notes[_DERIVED_BY]) > dialects.VERSION:
            self._note(_DERIVED_BY, dialects.VERSION)
        return self._prices

    def before_read(self) -> None:
        """Each batch is a write of its own, so this holds no lock for long and carries on if it was killed."""
        notes = self._notes()
        if _DERIVED_BY not in notes:
            return
        if int(notes[_DERIVED_BY]) < dialects.VERSION:
            logging.getLogger("spanlab").warning("spanlab: reading the stored spans again with this release, once.")
            for rows in in_batches(self._backend.rows(EVERYTHING, older_than=dialects.VERSION), _AT_ONCE):
                with self._backend.writing() as writer:
                    settle(writer, derive_again(writer, [row.key for row in rows]), self._prices)
            self._note(_DERIVED_BY, dialects.VERSION)
        by_origin = orjson.loads(notes.get(PRICES, b"{}"))
        if by_origin.get(self._origin, {}) != self._own:
            priced = (row.key for row in self._backend.rows(EVERYTHING) if row.claim and row.claim.usage.known)
            for keys in in_batches(priced, _AT_ONCE):
                with self._backend.writing() as writer:
                    settle(writer, writer.rows(keys), self._prices)
            self._note(PRICES, by_origin | {self._origin: self._own})

    def _notes(self) -> dict[str, bytes]:
        notes = {note.key: note.body for note in self._backend.get(NOTES, (_DERIVED_BY, PRICES))}
        if (noted := notes.get(PRICES)) is not None and noted != self._noted:
            by_origin = orjson.loads(noted)
            if self._noted is None:
                by_origin.pop(self._origin, None)  # just read from the configuration, which is the newer word
            stored = {model: ModelPrice(**price) for table in by_origin.values() for model, price in table.items()}
            own = self._config.prices if self._origin not in by_origin else {}
            self._prices, self._noted = Prices({**stored, **own}), noted
        self._noted = self._noted or b""
        return notes

    def _note(self, key: str, value: object) -> None:
        self._backend.put(NOTES, [Document(key, time.time_ns(), orjson.dumps(value))])
