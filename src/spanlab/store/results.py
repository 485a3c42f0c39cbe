"""The part of a store that holds what evaluation leaves behind: scores, runs, attempts and the score cache."""

import heapq
import json
import time
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from functools import cached_property
from operator import attrgetter
from typing import TYPE_CHECKING, Any
from zlib import crc32

import orjson

from spanlab.config import Config
from spanlab.model import Attempt, Json, NotFoundError, Run, Score
from spanlab.store.backend import Backend, Document, ScoreRow
from spanlab.store.compression import compress, decompress
from spanlab.store.totals import ScoreStats

if TYPE_CHECKING:
    from spanlab.redaction import Redactor

type OneOrMany = str | Collection[str] | None


_CACHE, _RUNS, _ATTEMPTS, _REUSED = "cache", "runs", "attempts of ", "reused by "
_FIELDS = {kind: {f.name: f.default for f in fields(kind)} for kind in (Score, Run, Attempt)}
_SCORE_VALUES = attrgetter(*_FIELDS[Score])
_SCORE_TEXT_FIELDS = ("name", "label", "reason", "error", "case", "variant")
_SCORE_TEXT = attrgetter(*_SCORE_TEXT_FIELDS)


class Results:
    backend: Backend
    _config: Config

    @cached_property
    def _redactor(self) -> Redactor:
        """Results keep their content even where spans do not."""
        from spanlab.redaction import Redactor

        return Redactor(self._config.redact)

    def save_scores(self, scores: Iterable[Score]) -> None:
        """A score with no `created_ns` gets the present time. Saving one that has it again adds nothing."""
        scores = list(scores)
        texts = [list(_SCORE_TEXT(score)) for score in scores]
        clean = self._redactor.value(texts)
        defaults, rows = _FIELDS[Score].items(), []
        for now, (score, text) in enumerate(zip(scores, clean, strict=True), time.time_ns()):
            own = {name: v for (name, usual), v in zip(defaults, _SCORE_VALUES(score), strict=True) if v is not usual}
            if clean is not texts:
                own |= {name: v for name, v in zip(_SCORE_TEXT_FIELDS, text, strict=True) if v is not None}
            own["created_ns"] = created_ns = score.created_ns or now
            body = _dumps(own)
            ids = score.run_id, text[0], score.source, score.trace_id, score.span_id
            outcome = score.value, score.passed, score.error is not None, score.skipped
            rows.append(ScoreRow(created_ns, crc32(body), *ids, *outcome, body))
        if rows:
            self.backend.put_scores(rows)

    def scores(self, *, limit: int | None = None, failed: bool | None = None, **where: OneOrMany) -> list[Score]:
        """Oldest first; with a limit, the newest. Filter by `run_id`, `name`, `source`, `trace_id` or `span_id`.

        `failed` takes only the failures and errors, or only the others.
        """
        return list(self.iter_scores(limit=limit, failed=failed, **where))

    def iter_scores(
        self, *, limit: int | None = None, failed: bool | None = None, **where: OneOrMany
    ) -> Iterator[Score]:
        chosen = _score_filter(where)
        made = (_load(Score, body) for body in self.backend.scores(chosen, failed, limit))
        if "run_id" not in chosen:
            return made
        reused = (self._reused(run, chosen, failed) for run in chosen["run_id"])
        every = heapq.merge(made, *reused, key=attrgetter("created_ns"))
        return iter(deque(every, limit)) if limit else iter(every)

    def save_reused(self, run_id: str, scores: Sequence[Score]) -> None:
        """Scores that the store already lists, as a later run took them from the cache, where they are redacted.

        Only a query by that run's id gives them, so history and totals count each evaluation once.
        """
        if scores:
            first, body = scores[0].created_ns, compress(_dumps(list(map(_SCORE_VALUES, scores))))
            self.backend.put(_REUSED + run_id, [Document(f"{first:020} {crc32(body)}", first, body)])

    def _reused(self, run_id: str, where: Mapping[str, Collection[str]], failed: bool | None) -> Iterator[Score]:
        place = {name: index for index, name in enumerate(_FIELDS[Score])}
        passed, error = place["passed"], place["error"]
        for document in self.backend.shelf(_REUSED + run_id):
            rows = orjson.loads(decompress(document.body))
            for name, allowed in where.items():
                rows = [row for row in rows if row[place[name]] in allowed]
            if failed is not None:
                rows = [row for row in rows if failed == (row[passed] is False or row[error] is not None)]
            yield from (Score(*row[: len(place)]) for row in rows)

    def score_stats(self, **where: OneOrMany) -> list[ScoreStats]:
        """The count, mean, minimum and maximum of each metric. Takes the filters of `scores`, and counts no reuse.

        People's labels share a judge's names, so they are left out unless `source` asks for them.
        """
        return self.backend.score_stats({"source": ("code", "judge")} | _score_filter(where))

    def cached(self, keys: Collection[str]) -> dict[str, Json]:
        return {document.key: orjson.loads(document.body) for document in self.backend.get(_CACHE, keys)}

    def cache(self, entries: Mapping[str, Json]) -> None:
        if entries:
            now, values = time.time_ns(), self._redactor.value(list(entries.values()))
            self.backend.put(_CACHE, [Document(k, now, _dumps(v)) for k, v in zip(entries, values, strict=True)])

    def cache_size(self) -> int:
        return self.backend.shelves().get(_CACHE, 0)

    def save_run(self, run: Run) -> None:
        # Only credentials: a user's pattern for long numbers would also take the digits out of ids and seeds.
        body = type(self._redactor)().value({name: getattr(run, name) for name in _FIELDS[Run]})
        self.backend.put(_RUNS, [Document(run.run_id, run.started_ns, _dumps(body))])
        self.backend.put(f"{_RUNS} index", [Document(run.run_id, run.started_ns, _dumps(run.kind))])

    def runs(self, *, kind: str | None = None, limit: int | None = None) -> list[Run]:
        """Newest first."""
        return list(self.iter_runs(kind=kind, limit=limit))

    def iter_runs(self, *, kind: str | None = None, limit: int | None = None) -> Iterator[Run]:
        """One at a time, since a run of many cases is large."""
        listed = [d for d in self.backend.shelf(f"{_RUNS} index") if kind is None or orjson.loads(d.body) == kind]
        for entry in sorted(listed, key=attrgetter("time_ns", "key"), reverse=True)[: limit or None]:
            yield from (_load(Run, document.body) for document in self.backend.get(_RUNS, [entry.key]))

    def run(self, run_id: str) -> Run:
        """By any unique prefix of its id."""
        known = [d.key for d in self.backend.shelf(f"{_RUNS} index") if d.key.startswith(run_id.strip())]
        found = [run_id] if run_id in known else known
        if not found or not run_id.strip():
            raise NotFoundError(f"No run has an id that starts with {run_id!r}. `spanlab evals` lists them.")
        if len(found) > 1:
            raise NotFoundError(f"{run_id!r} could be {found[0]} or {found[1]}. Give more of the run's id.")
        return _load(Run, self.backend.get(_RUNS, found)[0].body)

    def save_attempts(self, attempts: Iterable[Attempt]) -> None:
        """An attempt replaces an earlier one of the same run, variant, case and repeat."""
        by_run: dict[str, list[Document]] = {}
        for now, attempt in enumerate(attempts, time.time_ns()):
            own = {name: getattr(attempt, name) for name in _FIELDS[Attempt]}
            quoted = json.loads(_dumps({name: own[name] for name in ("input", "output", "error", "variant", "case")}))
            own |= self._redactor.value(quoted)
            key = _dumps([own["variant"], own["case"], attempt.repeat]).decode()
            by_run.setdefault(attempt.run_id, []).append(Document(key, now, _dumps(own)))
        for run_id, documents in by_run.items():
            self.backend.put(_ATTEMPTS + run_id, documents)

    def attempts(self, run_id: str) -> list[Attempt]:
        """In the order that they were saved."""
        documents = sorted(self.backend.shelf(_ATTEMPTS + run_id), key=attrgetter("time_ns"))
        return [_load(Attempt, document.body) for document in documents]


def _score_filter(where: Mapping[str, OneOrMany]) -> dict[str, Collection[str]]:
    if unknown := where.keys() - {"run_id", "name", "source", "trace_id", "span_id"}:
        raise TypeError(f"Scores cannot be filtered by {min(unknown)!r}.")
    return {name: [value] if isinstance(value, str) else value for name, value in where.items() if value is not None}


def _dumps(value: Json) -> bytes:
    try:
        return orjson.dumps(value, default=str, option=orjson.OPT_NON_STR_KEYS)
    except orjson.JSONEncodeError:  # an integer past 64 bits, or a lone surrogate
        return json.dumps(value, default=str, ensure_ascii=False).encode(errors="replace")


def _load[T: (Score, Run, Attempt)](kind: type[T], body: bytes) -> T:
    """Fields that a newer release added are passed over."""
    values: dict[str, Any] = orjson.loads(body)
    known = _FIELDS[kind]
    return kind(**(values if values.keys() <= known.keys() else {k: v for k, v in values.items() if k in known}))
