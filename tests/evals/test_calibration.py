import csv
import json

import pytest

import spanlab
from spanlab.evals import Judge
from tests.support.judging import provider_fixture, sections  # noqa: F401
from tests.support.suites import run_json, write


@spanlab.llm
def echo(prompt):
    return prompt


def judge_numbers(provider, numbers=(), criterion="Is small", model="referee", name=None):
    """The judge passes numbers under 30 of each 40. People pass only those under 20."""
    provider.default = lambda request: f"Score: {10 * (int(sections(request)['output']) % 40 < 30)}"
    with spanlab.capture() as captured:
        for number in numbers:
            echo(str(number))
    with spanlab.open_store() as store:
        store.add(captured.batch)
        return spanlab.score(store.spans(kind="llm"), [Judge(criterion, model=model, name=name)]).run_id


def label_by_sheet(cli, project, size):
    assert cli("label", "-o", "sample.csv", "-l", size).exit_code == 0
    with (project / "sample.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    lines = [f"{row['id']};{'PASS' if int(row['output']) < 20 else 'No'}\r\n" for row in rows]
    (project / "labels.csv").write_text(
        "My labels\r\n\r\nID;Label\r\n" + "".join(lines), encoding="utf-8-sig", newline=""
    )
    assert cli("label", "labels.csv").exit_code == 0
    return rows


def calibration(cli):
    done = cli("calibrate", "--format", "json")
    return done, json.loads(done.stdout)["judges"][0]


def test_labels_give_agreement_kappa_the_table_and_the_corrected_rate(cli, provider, project):
    judge_numbers(provider, range(40))
    rows = label_by_sheet(cli, project, 0)
    assert list(rows[0]) == ["id", "metric", "context", "input", "output", "label", "note"]
    assert sorted(int(row["output"]) for row in rows) == list(range(40)) != [int(row["output"]) for row in rows]
    _, found = calibration(cli)
    figures = [found[name] for name in ("agreement", "kappa", "true_pass", "false_pass", "false_fail", "true_fail")]
    assert (figures, len(found["disagreements"])) == ([0.75, 0.5, 20, 10, 0, 10], 10)
    (rate,) = found["corrected"]
    assert (rate["judge_rate"], rate["rate"], rate["carried_over"]) == (0.75, pytest.approx(0.5), False)
    assert all(
        text in cli("calibrate").stdout for text in ("Agreement 75%", "kappa 0.500", "corrected by 40 labels, 50%")
    )


def test_a_later_run_shows_the_corrected_rate(cli, provider, project):
    judge_numbers(provider, range(40))
    label_by_sheet(cli, project, 0)
    assert "corrected by 40 labels, 50%" in cli("evals", judge_numbers(provider)).stdout


def test_labels_of_other_items_are_carried_over_and_said_to_be(cli, provider, project):
    judge_numbers(provider, range(40))
    label_by_sheet(cli, project, 0)
    judge_numbers(provider, range(70, 80))
    (rate,) = calibration(cli)[1]["corrected"]
    assert (rate["judge_rate"], rate["rate"], rate["carried_over"]) == (0.6, pytest.approx(0.2), True)


def test_any_judges_fails_are_sampled_but_a_crash_is_not(cli, project):
    is_even = spanlab.evals.metric(name="even", judge=True)(lambda ctx: ctx.output % 2 == 0)
    spanlab.compare([0, 1, 2, 3], {"only": lambda n: 6 // n}, evaluators=is_even)
    assert sorted(row["output"] for row in label_by_sheet(cli, project, 0)) == ["2", "3", "6"]


def test_a_new_rubric_makes_the_labels_stale(cli, provider, project):
    judge_numbers(provider, range(5))
    label_by_sheet(cli, project, 0)
    judge_numbers(provider, criterion="Is large", name="Is small")
    done, found = calibration(cli)
    assert (done.exit_code, found["stale"], found["corrected"], "stale" in done.stderr) == (1, "rubric", [], True)


def test_another_criterion_is_stale_only_where_it_replaced_the_labelled_one_in_a_suite(cli, provider, project):
    judge_numbers(provider, range(2))
    label_by_sheet(cli, project, 0)
    with spanlab.open_store() as store:
        assert store.run(judge_numbers(provider, criterion="Is large")).summary["uncorrected"] == []
    write("evals/a.py", "Suite('score', [Judge('Is large', model='referee')], kind='llm')")
    assert run_json(cli, "eval")["uncorrected"] == [{"suite": "score", "metric": "Is small", "cause": "rubric"}]


def test_a_new_model_is_measured_again_on_labelled_items_and_is_stale_on_others(cli, provider, project):
    judge_numbers(provider, range(5))
    label_by_sheet(cli, project, 0)
    judge_numbers(provider, model="other")
    assert (calibration(cli)[1]["remeasured"], calibration(cli)[1]["labels"]) == (True, 5)
    cli("clear", "--yes")
    judge_numbers(provider, range(5), model="third")
    assert calibration(cli)[1]["stale"] == "model"


def test_the_terminal_saves_each_answer_hides_the_judge_and_carries_on(cli, provider):
    judge_numbers(provider, range(4))
    first = cli("label", input="p\nwhat\nfail\nq\n")
    assert ("Saved 2 labels" in first.stderr, "Score" in first.stdout) == (True, False)
    assert "1 of 2" in cli("label", input="s\n").stdout
    assert (calibration(cli)[1]["true_pass"], calibration(cli)[1]["false_pass"]) == (1, 1)


@pytest.mark.parametrize(
    ("row", "cause"),
    [("{id},maybe", "line 3: cannot read 'maybe'"), ("zzz,pass", "line 3: 'zzz' is not"), ("{id},fail", "contradicts")],
)
def test_one_bad_row_refuses_the_file(cli, provider, project, row, cause):
    judge_numbers(provider, range(2))
    with spanlab.open_store() as store:
        span_id = store.spans()[0].span_id
    (project / "labels.csv").write_text(f"id,label\n{{id}},pass\n{row}\n".format(id=span_id))
    done = cli("label", "labels.csv")
    assert (done.exit_code, cause in done.stderr) == (1, True)
    assert "has labels" in cli("calibrate").stderr


def test_labels_can_be_deleted_and_given_again(cli, provider, project):
    judge_numbers(provider, [1, 2, 25, 35])
    rows = label_by_sheet(cli, project, 0)
    (project / "some.csv").write_text(f"id\n{rows[0]['id']}\n")
    assert "Deleted 1 label " in cli("label", "some.csv", "--delete").stderr
    assert calibration(cli)[1]["labels"] == 3
    assert "Deleted 3 labels" in cli("label", "--delete").stderr
    assert "No judge of run" in cli("calibrate").stderr
    assert cli("label", "labels.csv", "--run", judge_numbers(provider)).exit_code == 0
    assert calibration(cli)[1]["labels"] == 4
    (history,) = json.loads(cli("evals", "--format", "json").stdout)["metrics"]
    assert history["mean"] == 0.75


def test_a_sheet_is_never_overwritten(cli, provider, project):
    judge_numbers(provider, range(2))
    (project / "sample.csv").write_text("an hour of work")
    assert (cli("label", "-o", "sample.csv").exit_code, (project / "sample.csv").read_text()) == (2, "an hour of work")


@pytest.mark.parametrize(("yes", "no"), [("pass", "FAIL"), ("1", "0"), ("A", "B"), ("1", "2")])
def test_a_table_of_both_verdicts_needs_no_run(cli, project, yes, no):
    (project / "both.csv").write_text(f"Human,Judge\n{yes},{yes}\n{no},{no}\n{no},{yes}\n{no},{no}\n{yes},\n")
    (found,) = json.loads(cli("calibrate", "both.csv", "--format", "json").stdout)["judges"]
    assert (found["labels"], found["agreement"], found["kappa"], found["false_pass"]) == (4, 0.75, 0.5, 1)


def test_with_no_judged_run_it_says_what_to_do(cli):
    assert "spanlab judge" in cli("label").stderr


@pytest.mark.parametrize(
    ("change", "cause", "said"),
    [
        ({"criterion": "Is large", "name": "Is small"}, "rubric", "stale, because the judge's rubric changed"),
        ({"model": "other"}, "model", "stale, because the judge's model or settings changed"),
        ({}, "chance", "do not show the judge to be better than chance"),
    ],
)
def test_a_report_says_why_it_has_no_corrected_rate(cli, provider, project, change, cause, said):
    judge_numbers(provider, range(3))
    label_by_sheet(cli, project, 0)
    cli("clear", "--yes")
    run_id = judge_numbers(provider, range(3), **change)
    with spanlab.open_store() as store:
        assert store.run(run_id).summary["uncorrected"] == [{"suite": "score", "metric": "Is small", "cause": cause}]
    (line,) = [line for line in cli("evals", run_id).stdout.splitlines() if "no corrected pass rate" in line]
    assert said in line


def test_a_short_id_is_refused_and_the_metrics_letter_case_is_free(cli, provider, project):
    judge_numbers(provider, range(1))
    with spanlab.open_store() as store:
        span_id = store.spans()[0].span_id
    for length, exit_code in (1, 1), (8, 0):
        (project / "labels.csv").write_text(f"id,metric,label\n{span_id[:length]},IS SMALL,pass\n")
        assert cli("label", "labels.csv").exit_code == exit_code
