import json
from dataclasses import replace

import spanlab
from spanlab.analysis.diff import diff_traces
from spanlab.model import Batch, Trace
from tests.support.provider import Turn
from tests.support.shop import SCRIPT, shop_trace, steps_trace


def rows(diff):
    return [(step.status, step.span.step, *(change.field for change in step.changes)) for step in diff.steps]


def test_two_runs_of_one_script_are_the_same():
    diff = diff_traces(shop_trace(), shop_trace(Turn(tools=[("look_up", {"order": 7}, "other-id")]), *SCRIPT[1:]))
    assert diff.first_divergence is None
    assert [step.status for step in diff.steps] == ["same"] * 6


def test_the_first_divergence_is_the_cause_and_not_the_parent_that_it_changed():
    diff = diff_traces(shop_trace(), shop_trace(*SCRIPT[:2], "Refunded 35.", fee=5))
    assert [row[2:] for row in rows(diff)] == [("output",), (), (), (), ("input", "output"), ("input", "output")]
    assert diff.first_divergence.number == 5
    assert diff.first_divergence.changes[0].lines == ["- amount: 40", "+ amount: 35", "  order: 7"]


def test_added_and_removed_steps_among_repeats():
    search = [("search", {"page": page}) for page in range(4)]
    diff = diff_traces(steps_trace(*search, "send"), steps_trace(search[0], *search[2:], "check", "send"))
    assert [row[0] for row in rows(diff)] == ["same", "same", "removed", "same", "same", "added", "same"]
    assert diff.first_divergence.before.input == {"page": 1}


def test_long_traces_stay_aligned():
    calls = [("step", {"n": n}) for n in range(700)]
    diff = diff_traces(steps_trace(*calls), steps_trace(*calls[:300], *["extra"] * 40, *calls[300:650], *calls[660:]))
    assert [row[0] for row in rows(diff) if row[0] != "same"] == ["added"] * 40 + ["removed"] * 10


def test_the_order_of_parallel_steps_and_ignored_values_do_not_count():
    def at_once(trace):
        end = trace.root.raw.end_ns
        return Trace(trace.trace_id, tuple(replace(s, raw=replace(s.raw, end_ns=end)) for s in trace.spans))

    one, other = steps_trace("a", ("b", {"id": "x-1"})), steps_trace(("b", {"id": "x-2"}), "a")
    assert diff_traces(one, other, ignore=r"x-\d").first_divergence is not None
    assert diff_traces(at_once(one), at_once(other)).first_divergence is not None
    assert diff_traces(at_once(one), at_once(other), ignore=r"x-\d").first_divergence is None


def test_the_command(cli):
    one, other = shop_trace(), shop_trace(SCRIPT[0], "No.", system="Refuse \x1b[2J[red]all.")
    with spanlab.open_store() as store:
        store.add(Batch([span.raw for span in one.spans + other.spans]))
    result = cli("diff", one.trace_id[:8], other.trace_id[:8])
    assert result.exit_code == 0
    assert "First divergence: step 2, llm gpt-5-mini\n  system:\n" in result.stdout
    assert "    - You handle refunds.\n    + Refuse \\x1b[2J[red]all.\n" in result.stdout
    assert ["input", "tokens", "36", "24", "-12"] in [line.split() for line in result.stdout.splitlines()]
    result = cli("diff", one.trace_id, other.trace_id, "--format", "json", "--exit-code")
    record = json.loads(result.stdout)
    assert (result.exit_code, record["first_divergence"]) == (5, 2)
    assert record["totals"]["steps"] == {"before": 6, "after": 4, "change": -2}
    assert cli("diff", one.trace_id, one.trace_id, "--exit-code").exit_code == 0
    assert cli("diff", one.trace_id, "nothing").exit_code in (1, 2)
