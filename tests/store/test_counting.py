from hypothesis import given
from hypothesis import strategies as st

from spanlab.model import Batch
from spanlab.store import open_store, to_spans, to_traces
from tests.store.scenes import SCENES
from tests.support import corpus
from tests.support.spans import agent, llm, span, tool


def counts(spans):
    return {s.key: (s.duplicate_of, s.usage, s.cost_usd) for s in spans}


@st.composite
def crowds(draw):
    """Spans that are alike in every way that counting looks at, in a random order and random batches."""
    spans, unit = [], draw(st.sampled_from([1, 500]))
    for n in range(draw(st.integers(2, 9))):
        make = draw(st.sampled_from([llm, llm, llm, agent]))
        place = {"trace": draw(st.sampled_from("tu")), "parent": draw(st.sampled_from([None, *map(str, range(n + 1))]))}
        times = {"at": unit * draw(st.integers(0, 60)), "ms": unit * draw(st.integers(1, 90))}
        facts = {"by": draw(st.sampled_from("abc")), "tokens": draw(st.sampled_from([None, (10, 5), (10, 5), (30, 9)]))}
        facts |= {"reply_id": draw(st.sampled_from([None, "1", "2"]))} if make is llm else {}
        spans.append(make(str(n), **place, **times, **facts))
    return draw(st.permutations(spans)), draw(st.integers(1, 3))


def test_arrival_order_never_changes_a_count():
    store = open_store()

    @given(crowds())
    def check(crowd):
        spans, size = crowd
        store.clear()
        for start in range(0, len(spans), size):
            store.add(Batch(spans[start : start + size]))
        wanted = counts(to_spans(Batch(sorted(spans, key=lambda raw: raw.span_id))))
        assert counts(store.spans(duplicates=True)) == counts(to_spans(Batch(spans))) == wanted

    check()


def test_a_neighbour_is_read_with_the_calls_around_it():
    """The stored wrapper of two calls must not look like a plain duplicate when only one of them is nearby."""
    spans = [
        llm("5", trace="t", parent="2", at=4, ms=75, by="c", tokens=(10, 5), reply_id="2"),
        llm("4", trace="t", parent="0", at=26, ms=64, by="c", tokens=(10, 5), reply_id="1"),
        llm("2", trace="t", parent="2", at=39, ms=29, by="c", tokens=(30, 9), reply_id="2"),
        llm("6", trace="t", parent="2", at=27, ms=74, by="b", tokens=(30, 9)),
        llm("8", trace="u", parent="6", at=15, ms=81, by="a", tokens=(30, 9)),
        llm("0", trace="t", at=30, ms=75, by="b", tokens=None, reply_id="1"),
        agent("3", trace="t", parent="3", at=20, ms=54, by="b", tokens=(10, 5)),
        llm("1", trace="t", parent="0", at=33, ms=38, by="c", tokens=(30, 9)),
        agent("7", trace="t", parent="1", at=59, ms=17, by="a", tokens=(10, 5)),
    ]
    store = open_store()
    for start in range(0, len(spans), 2):
        store.add(Batch(spans[start : start + 2]))
    assert counts(store.spans(duplicates=True)) == counts(to_spans(Batch(spans)))


def test_real_recordings_count_alike_one_span_at_a_time_and_backwards(tmp_path):
    for name in ("logfire-anthropic", "openllmetry-anthropic", "vercel-ai-7", "openinference-langchain-plus-openai"):
        batch, store = corpus.batch(name), open_store(tmp_path / f"{name}.db")
        for raw in reversed(batch.spans):
            store.add(Batch([raw]))
        assert counts(store.spans(duplicates=True)) == counts(to_spans(batch))
        assert store.metrics().model_calls == corpus.expected(name)["model_calls"]


def test_a_tool_that_two_instrumentations_record_is_one_step_but_recursion_is_two():
    spans = [
        agent("run"),
        tool("search", id="framework's", parent="run", by="framework"),
        tool("search", id="ours", at=1, ms=90, parent="framework's"),
        tool("walk", id="outer", at=200, parent="run"),
        tool("walk", id="inner", at=201, ms=50, parent="outer"),
    ]
    assert [step.step for step in to_traces(Batch(spans))[0].tool_calls] == ["search", "walk", "walk"]


def test_a_trace_knows_its_gaps():
    def gaps(*spans):
        return to_traces(Batch(spans))[0].gaps

    assert (
        gaps(
            agent("run"),
            llm("a", parent="run"),
            llm("refused", answer=None, at=200, parent="run", tokens=None, error="429"),
        )
        == ()
    )
    assert gaps(*SCENES["only the parent has usage"][0]) == ()
    assert gaps(agent("run"), tool("x", parent="lost")) == ("lost parent",)
    assert gaps(span("x", dropped_attributes=1)) == ("dropped attributes",)
    assert gaps(llm("a", tokens=None, error="cut", attributes={"spanlab.partial": True})) == (
        "cut stream",
        "unknown usage",
    )
