"""What every back end must do. A module inherits from Contract and gives it a `reopen` fixture for an empty store."""

import math
import random
from dataclasses import replace

import pytest

from spanlab import dialects
from spanlab.config import Config
from spanlab.model import (
    Attempt,
    Batch,
    Event,
    Link,
    LogRecord,
    ModelPrice,
    NotFoundError,
    Resource,
    Run,
    Score,
    TraceSummary,
    UsageError,
    short_id,
)
from spanlab.store import ScoreStats, Selection, open_store, to_spans
from spanlab.store.copying import copy_store
from spanlab.store.selection import CONVERSATION_COLUMNS, EVERYTHING, SPAN_COLUMNS, TRACE_COLUMNS
from tests.store.scenes import SCENES, twice
from tests.support.spans import EPOCH_NS, agent, llm, span, span_id, tool, trace_id

DAY_MS = 86_400_000
KEY = "sk-proj-" + "Ab1" * 16


def tagged(*tags):
    return {"spanlab.tags": list(tags)}


SHOP = [
    agent("Support", attributes=tagged("prod") | {"gen_ai.conversation.id": "c-1"}),
    llm("plan", "Refund order 7 für Zoë", "Checking", at=10, parent="Support", attributes=tagged("prod", "eu")),
    tool(
        "refund", {"order": 7}, "done", at=200, ms=20, parent="Support", error="Bank is down", attributes=tagged("eu")
    ),
    llm("weather", "東京の天気は?", "Rain", trace="u", at=DAY_MS, ms=300, model="my-model", tokens=(100, 50)),
    llm("verdict", "Grade it", "8", trace="j", at=DAY_MS + 500, attributes={"spanlab.judge": True}),
]


def ids(*names):
    return [span_id(name) for name in names]


def moved(raws, number):
    """The same scene an hour later for each number, in traces of its own."""
    later = number * 3600 * 10**9
    return [
        replace(r, trace_id=trace_id((r.trace_id, number)), start_ns=r.start_ns + later, end_ns=r.end_ns + later)
        for r in raws
    ]


class Contract:
    orders = 3
    """How many arrival orders to try."""

    @pytest.fixture
    def store(self, reopen):
        return reopen()

    @pytest.fixture
    def shop(self, store):
        store.add(Batch(SHOP))
        return store

    def test_an_empty_store_has_nothing_and_knows_no_totals(self, store):
        assert (store.spans(), store.traces(), store.scores(), store.runs(), store.count()) == ([], [], [], [], 0)
        totals = store.metrics(by="model")
        assert (totals.traces, totals.model_calls, totals.input_tokens, totals.cost_usd) == (0, 0, None, None)

    def test_a_span_comes_back_whole(self, store):
        values = {
            "text": "a\tb\nc \x00 'q' \\ 😀",
            "numbers": [1, -(2**63), 2**63 - 1, 1.0, math.inf, True, None],
            "bytes": b"\x00\xff" * 9000,
            "nested": {"p": [1], "t": {"m": b"x"}},
            "long": '[{"role": "user", "content": "' + "word " * 4000 + '"}, {"role": "user"}]',
        }
        raw = replace(
            span("odd 'name' \\", parent="gone", attributes=values, error="bad\x00'"),
            span_id="f" * 16,
            events=(Event("retry", EPOCH_NS + 1, values, 2),),
            links=(Link("a" * 32, "b" * 16, {"why": "x"}, 1, "k=v", 257),),
            resource=Resource({"service.name": "shop", "ratio": 0.5}, 3, "https://example.test/schema"),
            kind=3, trace_state="a=b", flags=769, dropped_attributes=4, dropped_events=5, dropped_links=6,
        )  # fmt: skip
        log = LogRecord(raw.trace_id, raw.span_id, EPOCH_NS, "note", values, {"n": 1}, severity=9, severity_text="INFO")
        store.add(Batch([raw], [log]))
        assert list(store.iter_batches(EVERYTHING)) == [Batch([raw], [log])]

    def test_sending_again_adds_nothing(self, shop):
        before = shop.metrics(by="kind")
        added = shop.add(Batch(SHOP + SHOP[:1]))
        assert (added.spans, added.repeated, shop.metrics(by="kind")) == (0, 6, before)

    def test_credentials_are_replaced_in_spans_and_results(self, store):
        store.add(Batch([llm("a", f"my key is {KEY}")]))
        store.save_scores([Score("tone", error=f"bad key {KEY}")])
        store.save_attempts([Attempt("r", "v", "c", output={"said": KEY})])
        store.cache({"k": {"reason": KEY}})
        found = repr([store.spans()[0].raw, store.scores(), store.attempts("r"), store.cached(["k"])])
        assert KEY not in found
        assert "my key is" in found

    @pytest.mark.parametrize(
        ("filters", "wanted"),
        [
            ({}, ["weather", "refund", "plan", "Support"]),
            ({"judges": True, "limit": 2}, ["verdict", "weather"]),
            ({"limit": 2, "offset": 1, "order": "start"}, ["plan", "refund"]),
            ({"kind": "LLM,tool"}, ["weather", "refund", "plan"]),
            ({"name": "refund"}, ["refund"]),
            ({"name": "it's \\ not"}, []),
            ({"model": "my-model"}, ["weather"]),
            ({"tags": "eu,none"}, ["refund", "plan"]),
            ({"tags": "e"}, []),
            ({"exclude_tags": ["prod"]}, ["weather", "refund"]),
            ({"since": "2027-01-02"}, ["weather"]),
            ({"until": "2027-01-01T00:00:00.2"}, ["plan", "Support"]),
            ({"errors": True}, ["refund"]),
            ({"conversation": "c-1"}, ["refund", "plan", "Support"]),
            ({"trace_ids": [trace_id("u"), "'; --"]}, ["weather"]),
            ({"search": "ORDER refund"}, ["refund", "plan"]),
            ({"search": "zoe fur"}, ["plan"]),
            ({"search": "天気"}, ["weather"]),
            ({"search": "check*"}, ["plan"]),
            ({"search": "check"}, []),
            ({"search": 'gpt-4o "NEAR( OR'}, []),
            ({"search": "bank", "kind": "llm"}, []),
        ],
    )
    def test_filters(self, shop, filters, wanted):
        assert [found.span_id for found in shop.spans(**filters)] == ids(*wanted)
        if "limit" not in filters:
            assert sum(group.spans for group in shop.metrics(by="kind", **filters).groups) == len(wanted)
            traces = {found.trace_id for found in shop.spans(**filters)} - (
                {trace_id("t")} if "exclude_tags" in filters else set()
            )
            assert {found.trace_id for found in shop.traces(**filters)} == traces
            assert shop.count_traces(**filters) == len(traces)

    def test_sorting_by_every_column(self, shop):
        first_span = {column: shop.spans(order=f"-{column}", limit=1)[0].span_id for column in SPAN_COLUMNS}
        wanted = "weather", "Support", "Support", "refund", "weather", "refund", "weather", "plan"
        assert first_span == dict(zip(SPAN_COLUMNS, ids(*wanted), strict=True))
        first = {column: shop.trace_summaries(order=f"-{column}", limit=1)[0].trace_id for column in TRACE_COLUMNS}
        assert first == dict(zip(TRACE_COLUMNS, map(trace_id, "uttuttuut"), strict=True))
        with pytest.raises(UsageError, match="Cannot sort by 'colour'"):
            shop.spans(order="colour")

    def test_a_trace_summary_follows_its_spans_as_they_arrive(self, store):
        store.add(Batch(SHOP[1:3]))
        assert [(t.name, t.status) for t in store.trace_summaries()] == [("chat gpt-4o-mini", "unfinished")]
        store.add(Batch(SHOP[:1]))
        totals = 3, 1, 1, 10, 5, 4.5e-06, 0
        asked = "Refund order 7 für Zoë"
        assert store.trace_summaries() == [
            TraceSummary(trace_id("t"), "invoke_agent Support", EPOCH_NS, 1000, "ok", *totals, asked, "c-1")
        ]
        assert [(c.conversation, c.traces, c.errors, c.input_tokens) for c in store.conversations()] == [
            ("c-1", 1, 1, 10)
        ]

    def test_totals_leave_out_the_judge_and_say_what_is_unpriced(self, shop):
        m = shop.metrics(by="tag")
        assert (m.spans, m.traces, m.errors, m.model_calls, m.input_tokens, m.output_tokens) == (5, 2, 1, 2, 110, 55)
        assert (m.cost_usd, m.unpriced_calls) == (4.5e-06, 1)
        assert [(g.key, g.spans, g.mean_duration_ms) for g in m.groups] == [
            ("eu", 2, 60),
            ("prod", 2, 550),
            (None, 1, 300),
        ]
        assert [(g.key, g.spans) for g in shop.metrics(by="day").groups] == [("2027-01-01", 3), ("2027-01-02", 1)]
        assert [(g.key, g.cost_usd) for g in shop.metrics(by="model").groups] == [
            ("gpt-4o-mini", 4.5e-06),
            ("my-model", None),
        ]
        assert shop.metrics(since="2027-01-01T00:00:00.1", until="2027-01-02T00:00:00.1").spans == 2

    def test_a_call_that_was_cut_off_may_have_cost_something_and_a_refused_one_did_not(self, store):
        refused = ["RateLimitError: Error code: 429 - slow down", "overloaded_error", "context_length_exceeded"]
        cut_off = ["APITimeoutError: Request timed out.", "CancelledError", "Error code: 504", "KeyError: 'choices'"]
        cut_off.append("HTTPSConnectionPool(host='llm', port=443): reset by peer")
        errors = refused + cut_off
        store.add(Batch([llm(e, "Hi", None, trace=e, at=at, error=e, tokens=None) for at, e in enumerate(errors)]))
        wanted = [(0, ())] * len(refused) + [(1, ("unknown usage",))] * len(cut_off)
        assert [(trace.unpriced_calls, trace.gaps) for trace in store.traces(order="start")] == wanted
        assert store.metrics().unpriced_calls == len(cut_off)

    def test_a_trace_of_nothing_but_a_duplicate_is_no_run(self, store):
        store.add(Batch([agent("run"), *twice("a", nested=False)]))
        assert ([t.trace_id for t in store.traces()], store.metrics().traces) == ([trace_id("t")], 1)
        assert (len(store.traces(duplicates=True)), len(store.trace(trace_id("a alone")).spans)) == (2, 1)

    def test_children_are_in_order_of_starting(self, shop):
        assert [child.span_id for child in shop.children(shop.span(span_id("Support")))] == ids("plan", "refund")
        assert shop.children(shop.span(span_id("plan"))) == []

    def test_conversations_sort_by_every_column(self, store):
        def turn(name, conversation, **facts):
            return llm(name, trace=name, attributes={"gen_ai.conversation.id": conversation}, **facts)

        turns = turn("a", "Long", at=0), turn("b", "Long", at=5000, error="429", tokens=None)
        store.add(Batch([*turns, turn("c", "costly", at=9000, tokens=(1000, 1000))]))
        for way, place in (("-", 0), ("", 1)):
            ordered = {column: store.conversations(order=way + column) for column in CONVERSATION_COLUMNS}
            largest = {column for column, found in ordered.items() if found[place].conversation == "costly"}
            assert largest == {"end", "tokens", "cost"}

    def test_a_64_bit_trace_id_is_found_without_its_padding(self, store):
        store.add(Batch([replace(llm("a"), trace_id=(padded := "a1b2c3d4e5f60718".rjust(32, "0")))]))
        assert {store.trace(given).trace_id for given in (padded, padded[16:], short_id(padded))} == {padded}

    def test_ids_are_any_unique_prefix(self, store):
        store.add(Batch([replace(span("a"), span_id="abc1" * 4), replace(span("b", trace="u"), span_id="abd2" * 4)]))
        assert (store.span("ABC").name, store.trace(trace_id("u")[:5]).name, store.trace("abd2a").name) == (
            "a",
            "b",
            "b",
        )
        with pytest.raises(NotFoundError, match="ambiguous"):
            store.span("ab")
        for wrong in ("ff", "", "x' OR 1"):
            with pytest.raises(NotFoundError, match="No span has an id"):
                store.span(wrong)

    def test_each_call_counts_once_in_any_order_of_arrival(self, store):
        """Each write brings one more span of every scene."""
        chance, scenes = random.Random(1), list(SCENES.items()) * self.orders
        arrivals = [chance.sample(moved(raws, n), len(raws)) for n, (_, (raws, _, _)) in enumerate(scenes)]
        for turn in range(max(map(len, arrivals))):
            store.add(Batch([raws[turn] for raws in arrivals if turn < len(raws)]))
        stored = {found.key: found for found in store.spans(duplicates=True)}
        by_hour = store.metrics(by="hour").groups
        for number, ((name, (_, calls, tokens)), raws) in enumerate(zip(scenes, arrivals, strict=True)):
            assert (name, by_hour[number].model_calls, by_hour[number].input_tokens) == (name, calls, tokens)
            assert [stored[found.key] for found in to_spans(Batch(raws))] == to_spans(Batch(raws)), name
        assert sum(t.input_tokens or 0 for t in store.trace_summaries()) == store.metrics().input_tokens

    def test_the_counted_span_is_in_the_agents_trace_and_has_the_best_facts(self, store):
        outer, inner = twice("a", nested=False, reply_id="r1")
        store.add(Batch([inner]))
        store.add(Batch([agent("run"), llm("a", None, None, parent="run", by="framework", reply_id="r1", tokens=None)]))
        [call] = store.spans(kind="llm")
        assert (call.key, call.input, call.output, call.input_tokens) == (
            (outer.trace_id, outer.span_id),
            "Hi",
            "Hello",
            10,
        )
        assert store.span(inner.span_id).duplicate_of == outer.span_id

    @pytest.mark.parametrize("logs_first", [True, False])
    def test_log_records_join_their_span_whichever_comes_first(self, store, logs_first):
        raw = llm("a", None, None)
        said = LogRecord(raw.trace_id, raw.span_id, EPOCH_NS, "gen_ai.user.message", {"content": "Where is Tromsø?"})
        batches = [Batch([], [said]), Batch([raw])]
        for batch in batches if logs_first else reversed(batches):
            store.add(batch)
        assert store.add(Batch([], [said])).logs == 0
        assert [(found.input, found.input_tokens) for found in store.spans(search="where")] == [
            ("Where is Tromsø?", 10)
        ]
        assert store.trace_summaries()[0].input == "Where is Tromsø?"

    def test_a_revision_changes_only_with_what_it_covers(self, shop):
        calls = Selection(kinds=("llm",))
        weather, plan = shop.stamps(calls)
        shop.add(Batch([tool("late", parent="Support", at=900)]))
        same, grown = shop.stamps(calls)
        assert (same, grown.revision) == (weather, plan.revision)
        assert plan.trace_revision != grown.trace_revision == list(shop.trace_stamps(calls))[1].trace_revision

    def test_columns_are_derived_again_when_a_dialect_improves(self, reopen, monkeypatch):
        read_span = dialects.read_span
        with monkeypatch.context() as older:
            older.setattr(dialects, "VERSION", dialects.VERSION - 1)
            older.setattr(dialects, "read_span", lambda raw, logs=(): read_span(replace(raw, attributes={})))
            reopen().add(Batch([agent("run", tokens=(10, 5)), *twice("a")]))
            assert reopen().metrics().model_calls == 0
        store = reopen()
        assert (store.metrics().model_calls, store.metrics().input_tokens, len(store.spans(search="hello"))) == (
            1,
            10,
            1,
        )

    def test_a_price_applies_to_stored_calls_and_to_writers_started_earlier(self, shop, reopen):
        priced = reopen(Config(prices={"my-model": ModelPrice(1000, 2000)}))
        assert priced.metrics(model="my-model").cost_usd == 0.2
        shop.add(Batch([llm("more", trace="v", model="my-model", tokens=(100, 50))]))
        assert priced.metrics(model="my-model").cost_usd == 0.4
        assert reopen().metrics(model="my-model").unpriced_calls == 2

    def test_scores_runs_and_attempts(self, store):
        scores = [
            Score("tone", 1.0, True, reason="it's \\ fine", run_id="r1", trace_id=trace_id("t")),
            Score("tone", 0.0, False, run_id="r1", source="human"),
            Score("tone", error="429", run_id="r2"),
            Score("size", skipped=True, run_id="r2"),
        ]
        store.save_scores(scores)
        store.save_scores(store.scores())
        assert [replace(score, created_ns=0) for score in store.scores()] == scores
        assert [len(store.scores(**w)) for w in ({"run_id": "r2"}, {"source": "human"}, {"trace_id": []})] == [2, 1, 0]
        assert [score.name for score in store.scores(limit=2)] == ["tone", "size"]
        assert [[s.value for s in store.scores(failed=failed)] for failed in (True, False)] == [[0, None], [1, None]]
        assert [stats.mean for stats in store.score_stats()] == [None, 1]
        assert store.score_stats(source=("code", "human")) == [
            ScoreStats("size", 0, 0, 0, 1, None, None, None),
            ScoreStats("tone", 2, 1, 1, 0, 0.5, 0, 1),
        ]

        store.save_reused("r3", reused := [Score("tone", 1.0, run_id="r3", cached=True, created_ns=5)])
        assert (store.scores(run_id="r3"), len(store.scores())) == (reused, 4)
        assert [store.scores(run_id="r3", failed=failed) for failed in (True, False)] == [[], reused]

        runs = [Run("ab1", "eval", 1), Run("ab2", "compare", 2), Run("ab1", "eval", 1, 2.5, summary={"items": 3})]
        for run in runs:
            store.save_run(run)
        assert (store.runs(), store.runs(kind="eval"), store.run("ab2")) == (runs[1:], runs[2:], runs[1])
        with pytest.raises(NotFoundError, match="could be"):
            store.run("ab")
        attempts = [
            Attempt("ab1", "v", "z", error="slow"),
            Attempt("ab1", "v", "z", output=[1]),
            Attempt("ab1", "v", "a"),
        ]
        store.save_attempts(attempts)
        assert store.attempts("ab1") == attempts[1:]

    def test_prune_takes_whole_traces_and_clear_keeps_results(self, shop):
        shop.save_scores([Score("tone", 1.0)])
        shop.cache({"k": 1})
        assert shop.prune("2027-01-01T00:00:00.5") == 0
        assert (shop.prune("2027-01-02"), shop.count(), shop.spans(search="refund")) == (3, 2, [])
        assert [found.output for found in shop.spans(search="rain")] == ["Rain"]
        assert (shop.clear(), shop.count(), len(shop.scores()), shop.cache_size()) == (2, 0, 1, 1)
        shop.clear(everything=True)
        assert (shop.scores(), shop.cache_size(), shop.add(Batch(SHOP)).spans, len(shop.traces())) == ([], 0, 5, 2)

    def test_long_lists_and_searches_are_in_order(self, store):
        times = random.Random(2).sample(range(10**7), 1500)
        in_order = sorted(times[300:]) + times[:300]
        store.add(Batch([llm(f"c{at}", f"common {'rare' * (at % 9 == 0)}", trace=at, at=at) for at in in_order]))
        newest = sorted(times, reverse=True)
        assert [stamp.span_id for stamp in store.stamps(Selection())] == [span_id(f"c{at}") for at in newest]
        for word, wanted in (("common", newest), ("rare", [at for at in newest if at % 9 == 0])):
            assert [s.trace_id for s in store.spans(search=word, limit=3, offset=1)] == list(map(trace_id, wanted[1:4]))
            assert [t.trace_id for t in store.trace_summaries(search=word, limit=3)] == list(map(trace_id, wanted[:3]))
        assert 70 <= len(store.sample_rows(Selection(), 100)) <= 140

    def test_copy_moves_everything_both_ways_and_resumes(self, store, tmp_path):
        first, back = open_store(tmp_path / "first.db"), open_store(tmp_path / "back.db")
        first.add(Batch([*SHOP, *twice("a", at=400), *(span(f"s{at}", trace=at, at=at) for at in range(600))]))
        first.save_scores([Score("tone", 1.0, source="human")])
        first.save_run(Run("r", "eval", 1))

        def interrupt(done):
            if done:
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            copy_store(first, store, interrupt)
        copied = copy_store(first, store)
        assert (copied.resumed, copied.spans + 500, copied.repeated <= 2) == (True, first.count(), True)
        copy_store(store, back)
        assert copy_store(store, back).spans == 0
        assert {s.key: s for s in back.spans(EVERYTHING)} == {s.key: s for s in first.spans(EVERYTHING)}
        assert (back.metrics(by="name"), back.scores(), back.runs()) == (
            first.metrics(by="name"),
            first.scores(),
            first.runs(),
        )
