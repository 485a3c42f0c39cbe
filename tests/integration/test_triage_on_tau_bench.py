"""Triage on GPT-4o's 200 airline conversations, which the benchmark's environment scored."""

import json
import random
from collections import defaultdict

import pytest

import spanlab
from spanlab.analysis.triage import Facts, Outcome, summarise
from tests.support import airline, spans

SHUFFLES = 1000


@pytest.fixture(scope="module")
def location(tmp_path_factory):
    with spanlab.open_store(tmp_path_factory.mktemp("airline") / "spans.db") as store:
        airline.fill(store)
        return store.location


def test_it_finds_the_tools_that_go_with_failure(cli, location):
    found = json.loads(cli("triage", "--score", "reward", "--store", location, "--format", "json").stdout)
    assert (found["traces"], found["failed"], found["cases"]) == (200, 116, 50)
    links = {link["feature"]: link for link in found["associations"]}
    for tool, worse in {
        "book_reservation": True,
        "search_direct_flight": True,
        "transfer_to_human_agents": False,
    }.items():
        rewards = [run["reward"] for run in airline.runs() if any(turn.get("name") == tool for turn in run["traj"])]
        link = links[f"calls {tool}"]
        assert (link["runs_with"], link["failures_with"], link["z"] > 0) == (len(rewards), rewards.count(0), worse)
    errors = [turn for run in airline.runs() for turn in run["traj"] if (turn["content"] or "").startswith("Error")]
    assert sum(group["occurrences"] for group in found["errors"]) == len(errors)
    assert len(found["errors"]) < len({turn["content"] for turn in errors}) / 2


def test_it_finds_nothing_when_whole_tasks_trade_their_outcomes(location):
    with spanlab.open_store(location) as store:
        facts = [Facts.of(trace) for trace in store.iter_traces()]
    tasks = defaultdict(list)
    for run in airline.runs():
        tasks[run["task_id"]].append(run)

    def finds_something(seed):
        donors = random.Random(seed).sample(list(tasks.values()), len(tasks))
        outcomes = {
            spans.trace_id(airline.name_of(run)): Outcome(other["reward"] == 0, task)
            for (task, own), donor in zip(tasks.items(), donors, strict=True)
            for run, other in zip(own, donor, strict=True)
        }
        return bool(summarise(facts, outcomes).associations)

    false_findings = sum(map(finds_something, range(SHUFFLES)))
    print(f"{false_findings} of {SHUFFLES} shuffles had a finding")
    assert false_findings <= 0.05 * SHUFFLES
