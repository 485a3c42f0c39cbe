import json

import pytest
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected

from spanlab import SpanlabError
from spanlab.evals import EXPECTATIONS, expect_completed, expect_ordered, expect_tool_calls, load_dataset

CLEAN = [("Rain in Oslo, today?", "Yes"), ('Say "hi"\nin Ålesund', "007")]


def load(project, name, content):
    (project / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_dataset(project / name)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'input,expected\n"Rain in Oslo, today?",Yes\n"Say ""hi""\nin Ålesund",007\n'),
        ("a.CSV", '\ufeffQuestion;Expected Output\r\nRain in Oslo, today?;Yes\r\n"Say ""hi""\r\nin Ålesund";007\r\n'),
        ("a.tsv", 'PROMPT\tanswer\t\nRain in Oslo, today?\tYes\t\n\n\t\t\n"Say ""hi""\nin Ålesund"\t007\t\n'),
        ("a.csv", 'sep=;\nQuestion\n;\ninput; expected\nRain in Oslo, today?; Yes\n"Say ""hi""\nin Ålesund"; 007'),
        ("a.csv", 'input,ideal\n"Rain in Oslo, today?",Yes\ninput,ideal\n"Say ""hi""\nin Ålesund",007\n'),
        ("a.csv", '```csv\ninput,ideal\n"Rain in Oslo, today?",Yes\n"Say ""hi""\nin Ålesund",007\n```\n'),
        ("a.jsonl", "\r\n\r\n".join(json.dumps({"Input": i, "expectedOutput": e}) for i, e in CLEAN)),
        ("a.json", json.dumps([{"inputs": i, "target": e} for i, e in CLEAN], indent=2)),
        ("a.json", "\ufeff" + json.dumps({"cases": [{"inputs": i, "expected_output": e} for i, e in CLEAN]})),
        ("a.yml", "".join(f"- input: {json.dumps(i)}\n  expected: '{e}'\n" for i, e in CLEAN)),
    ],
)  # fmt: skip
def test_files_as_people_save_them(project, name, content):
    dataset = load(project, name, content)
    assert dataset.name == "a"
    assert [(case.inputs, case.expected_output, case.metadata) for case in dataset.cases] == [
        (*pair, None) for pair in CLEAN
    ]


def test_other_columns_are_metadata_and_repeated_names_are_numbered(project):
    dataset = load(project, "a.csv", "id,input,Topic,question\n1,a,x,\n1,b,,q\n")
    assert [(case.name, case.inputs, case.metadata) for case in dataset.cases] == [
        ("1", "a", {"Topic": "x"}),
        ("1 (2)", "b", {"question": "q"}),
    ]


def test_a_long_cell(project):
    assert len(load(project, "a.csv", "input\n" + "x" * 300_000).cases[0].inputs) == 300_000


def test_expectations_survive_a_file(project):
    evaluators = [expect_completed(), expect_ordered("a", "b"), expect_tool_calls([("a", {"n": 1}), "b"], "any_order")]
    saved = Dataset[str, str, None](
        name="d", cases=[Case(inputs="x", evaluators=evaluators)], evaluators=[EqualsExpected()]
    )
    saved.to_file("d.yaml", custom_evaluator_types=EXPECTATIONS)
    loaded = load_dataset("d.yaml")
    assert (loaded.cases[0].evaluators, loaded.evaluators) == (evaluators, [EqualsExpected()])


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "has no cases"),
        ("a.csv", "input,expected\n", "has no cases"),
        ("a.yaml", "cases: []", "has no cases"),
        ("a.csv", "city,weather\nOslo,rain\n", "needs a header row with a column named one of: inputs, input"),
        ("a.csv", "input,expected\nRain, today?,Yes\n", "line 2: more cells than the header's 2"),
        ("a.csv", 'input,expected\na,b\n"open,c\nd,e\n', "line 3: unexpected end of data"),
        ("a.csv", "input,expected\na,b\n,c\n", "line 3: the row has no input"),
        ("a.csv", "input,Input\na,b\n", "two columns are named 'input'"),
        ("a.csv", "input\nÅ".encode("cp1252"), "is not UTF-8 text"),
        ("a.jsonl", '{"input": "a"}\n{"input": \n', "line 2: not valid JSON"),
        ("a.jsonl", '{"input": "a"}\n7\n', "line 2: expected an object"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.yaml", "[" * 100_000, "nest"),
        ("a.yaml", BOMB, "holds over 20,000,000 values"),
        ("a.yaml", "cases: &c [*c]", "holds over 20,000,000 values"),
        ("a.json", "// mine\n[]", "line 1: not valid JSON .* at '// mine'"),
        ("a.yaml", "cases:\n- inputs: a\n b: [", "line 3: not valid YAML"),
        ("a.yaml", "cases:\n- inputs: !!python/object/apply:os.getcwd []", "line 2: not valid YAML"),
        ("a.yaml", "cases:\n- inputs: a\n- input: b", "case 2 input"),
        ("a.yaml", "cases:\n- inputs: a\n  evaluators: [Nope]", "'Nope' is not in"),
        ("a.yaml", "cases:\n- {name: n, inputs: a}\n- {name: n, inputs: b}", "Duplicate case name"),
        ("a.xlsx", "PK", "Cannot tell which format"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_gets_one_line_that_names_the_cause(project, name, content, message):
    with pytest.raises(SpanlabError, match=message) as caught:
        load(project, name, content)
    assert name in str(caught.value)
    assert "\n" not in str(caught.value)


def test_a_missing_file():
    with pytest.raises(SpanlabError, match=r"Cannot read gone\.csv"):
        load_dataset("gone.csv")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("inputs: b", "'inputs' is given twice"),
        ("expected_output: no", "YAML reads no as False"),
        ("expected_output: 010", "YAML reads 010 as 8"),
        ("expected_output: 12:30", "YAML reads 12:30 as 750"),
    ],
)
def test_yaml_that_would_lose_a_case_or_change_an_answer_is_refused(project, line, cause):
    (project / "d.yaml").write_text(f"cases:\n- inputs: a\n  {line}\n")
    with pytest.raises(SpanlabError, match=f"line 3: {cause}"):
        load_dataset("d.yaml")


def test_yaml_with_quotes_flags_and_merges_is_read(project):
    first = "- &first {inputs: {query: yes, x: [a, a]}, expected_output: 'no'}\n"
    (project / "d.yaml").write_text(f"cases:\n{first}- {{<<: *first, expected_output: false}}\n")
    inputs = {"query": True, "x": ["a", "a"]}
    assert [(c.inputs, c.expected_output) for c in load_dataset("d.yaml").cases] == [(inputs, "no"), (inputs, False)]
