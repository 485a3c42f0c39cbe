"""Other people's data through the product's commands gives the figures that they published."""

import csv
import json
import sys

import pytest

import spanlab
from spanlab.evals import Judge
from tests.support.components import SHARED
from tests.support.judging import provider_fixture, sections  # noqa: F401

PUBLIC = SHARED / "public"

TRIALS = """
import csv
from collections import defaultdict

REWARDS = defaultdict(list)
with open({path!r}, newline="") as file:
    for row in csv.DictReader(file):
        REWARDS[row["task"]].append(float(row["reward"]))

def next_trial(task):
    return REWARDS[task].pop()
"""


def test_every_mt_bench_reply_gives_its_listed_score_or_no_verdict(provider):
    lines = (PUBLIC / "judges" / "mtbench-replies.jsonl").read_text(encoding="utf-8").splitlines()
    rows = [json.loads(line) for line in lines]
    provider.default = lambda request: rows[int(sections(request)["output"])]["reply"]
    judge = Judge("helpfulness", scale=(1, 10))
    listed = [None if row["upstream_score"] == -1 else row["upstream_score"] for row in rows]
    assert [judge.judge(str(index)).score for index in range(len(rows))] == listed
    assert (len(listed), None in listed) == (110, True)


def test_tau_bench_pass_hat_k_comes_out_of_compare(cli, provider, project, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (project / "tau_trials.py").write_text(TRIALS.format(path=str(PUBLIC / "tau-bench" / "rewards.csv")))
    cases = [{"inputs": str(task), "expected_output": 1.0} for task in range(50)]
    (project / "airline.json").write_text(json.dumps({"cases": cases, "evaluators": ["EqualsExpected"]}))
    done = cli(
        "compare", "--dataset", "airline.json", "--candidate", "tau_trials:next_trial", "-r", 4, "--format", "json"
    )
    del sys.modules["tau_trials"]
    (row,) = json.loads(done.stdout)["variants"]
    assert row["pass_hat_k"] == pytest.approx({"1": 0.420, "2": 0.273, "3": 0.220, "4": 0.200}, abs=5e-4)
    assert (row["interval"], row["runs"], row["errors"]) == (pytest.approx([0.321, 0.526], abs=5e-4), 200, 0)


@pytest.fixture
def llmbar():
    with (PUBLIC / "judges" / "llmbar-judge-vs-human.csv").open(newline="") as file:
        return [r for r in csv.DictReader(file) if (r["subset"], r["evaluator"]) == ("LLMBar/Natural", "GPT-4/Vanilla")]


def assert_published_accuracy(done):
    (found,) = json.loads(done.stdout)["judges"]
    assert (found["labels"], found["agreement"], len(found["disagreements"])) == (100, 0.95, 5)
    assert found["kappa"] == pytest.approx(0.898, abs=5e-4)


def test_llmbar_accuracy_comes_out_of_judge_label_and_calibrate(cli, provider, project, llmbar):
    rows = [{"prompt": f"item {index}", "output": str(index)} for index in range(len(llmbar))]
    (project / "items.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    provider.default = lambda request: f"Score: {10 * (llmbar[int(sections(request)['output'])]['judge'] == '1')}"
    assert cli("import", "items.jsonl").exit_code == 0
    assert cli("judge", "-c", "The first answer is the better one", "-l", 0).exit_code == 0
    with spanlab.open_store() as store:
        labels = [f"{span.span_id},{llmbar[int(span.output)]['human'] == '1'}\n" for span in store.spans()]
    (project / "labels.csv").write_text("id,label\n" + "".join(labels))
    assert cli("label", "labels.csv").exit_code == 0
    assert_published_accuracy(cli("calibrate", "--format", "json"))


def test_llmbar_accuracy_comes_out_of_its_own_rows(cli, project, llmbar):
    with (project / "rows.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, llmbar[0])
        writer.writeheader()
        writer.writerows(llmbar)
    assert_published_accuracy(cli("calibrate", "rows.csv", "--format", "json"))
