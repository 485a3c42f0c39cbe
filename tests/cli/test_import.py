import json

from spanlab.formats import to_otlp_json
from spanlab.model import Batch
from tests.support.telemetry import log_of, numbered

SPANS = numbered(3)
LINES = [to_otlp_json(Batch([span])) for span in SPANS]


def test_importing_again_adds_nothing(cli, project):
    (project / "spans.jsonl").write_bytes(to_otlp_json(Batch(SPANS, [log_of(SPANS[0])])))
    rows = json.dumps({"prompt": "hi", "output": "hello"}) + "\n"
    first, second = (cli("import", "spans.jsonl", "-", input=rows * 2) for _ in range(2))
    assert (first.exit_code, first.stderr) == (0, "Imported 5 spans and 1 log record.\n")
    assert (second.exit_code, second.stderr) == (0, "Imported 0 spans. Skipped 5 spans that the store already had.\n")
    assert cli("count").stdout == "5\n"


def test_bad_lines_and_files_are_named_and_the_rest_is_kept(cli, project):
    (project / "cut.jsonl").write_bytes(b"\n".join([LINES[0], LINES[1][:99], LINES[2]]))
    result = cli("import", "missing.json", "cut.jsonl")
    assert result.stderr.splitlines() == [
        "missing.json: No such file or directory",
        "cut.jsonl:2: the JSON on this line is cut short",
        "Imported 2 spans.",
        "Error: 2 problems in 2 files. The rest was kept.",
    ]
    assert (result.exit_code, cli("count").stdout) == (1, "2\n")


def test_many_problems_are_summed_up_unless_asked_for(cli):
    damaged = LINES[0] + b"\noops" * 50
    assert cli("import", "-", input=damaged).stderr.count("not a JSON object") == 20
    assert cli("import", "-v", "-", input=damaged).stderr.count("not a JSON object") == 50


def test_nothing_to_import_is_an_error(cli):
    result = cli("import", "-", input="")
    assert (result.exit_code, result.stderr) == (1, "Error: No spans found in standard input.\n")


def test_a_file_of_rows_adds_nothing_twice_after_it_is_edited_or_copied(cli, project):
    def imported(name, prompts):
        (project / name).write_text("".join(json.dumps({"prompt": p, "output": "ok"}) + "\n" for p in prompts))
        return cli("import", name).stderr

    assert imported("rows.jsonl", "abcc") == "Imported 4 spans.\n"
    assert imported("rows.jsonl", "bccd") == "Imported 1 span. Skipped 3 spans that the store already had.\n"
    assert imported("copy.jsonl", "bccd") == "Imported 0 spans. Skipped 4 spans that the store already had.\n"
    assert imported("copy.jsonl", "edc") == "Imported 1 span. Skipped 2 spans that the store already had.\n"


def test_equal_rows_in_two_files_are_two_calls_unless_they_have_a_time(cli, project):
    row = {"prompt": "hi", "output": "hello"}
    for day in ("monday", "tuesday"):
        (project / day).mkdir()
        (project / day / "rows.jsonl").write_text(
            "\n".join(map(json.dumps, [row | {"prompt": day}, row, row | {"time": 1.8e9}]))
        )
    cli("import", "monday", "tuesday")
    assert cli("count").stdout == "5\n"
    cli("import", "-", input=(project / "monday" / "rows.jsonl").read_text())
    assert cli("count").stdout == "5\n"
