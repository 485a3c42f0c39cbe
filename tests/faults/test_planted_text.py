"""One tour of every command, and then a search of all that it printed, served, sent and wrote."""

import ast
import csv
import io
import os
import re
from pathlib import Path
from xml.etree import ElementTree

from markdown_it import MarkdownIt

from tests.faults import programs
from tests.faults.stores import contents
from tests.faults.texts import HOSTILE, keys_in
from tests.faults.tour import Tour
from tests.support.pages import Parsed

pytestmark = programs.linux


def leaked_keys(tour):
    everything = contents("..") | {name: text.encode() for name, text in tour.said.items()}
    everything |= {address: answer.content for address, answer in tour.pages.items()} | {"a collector": tour.sent}
    assert sum(b"[REDACTED:" in data for data in everything.values()) > 100
    return {name: keys_in(data) for name, data in everything.items() if not name.startswith("../given")}


def terminal_commands(tour):
    assert any("\\x1b[2J" in text for text in tour.said.values())
    not_a_colour = re.compile(r"(?!\x1b\[[\d;]*m)[\0-\x08\x0b-\x1f\x7f-\x9f\u202e]")
    return {name: set(not_a_colour.findall(text)) for name, text in tour.said.items()}


def written(extension):
    found = {path.name: path.read_bytes().decode() for path in Path("out").glob(f"*.{extension}")}
    assert any("planted" in text for text in found.values())
    return found.items()


def formulas(_):
    cells = {name: csv.reader(io.StringIO(text, newline="")) for name, text in written("csv")}
    return {name: [cell for row in rows for cell in row if cell.startswith("=")] for name, rows in cells.items()}


def junit_elements(_):
    known = {"testsuites", "testsuite", "testcase", "failure", "error", "skipped"}
    return {name: {each.tag for each in ElementTree.fromstring(text).iter()} - known for name, text in written("xml")}


def foreign_markup(page):
    elements = Parsed(page).elements
    return [(tag, found) for tag, found in elements if "planted" in f"{tag} {list(found)} {found.get('src')}"]


def markdown_elements(_):
    pages = {name: MarkdownIt().enable("table").render(text) for name, text in written("md")}
    return {name: foreign_markup(page) + re.findall("<h1>planted|<!--", page) for name, page in pages.items()}


def html_elements(tour):
    served = [(address, answer.text) for address, answer in tour.pages.items() if answer.text.startswith("<!")]
    assert len(served) > 10
    return {name: foreign_markup(page) for name, page in [*written("html"), *served]}


def python_statements(_):
    trees = {name: list(ast.walk(ast.parse(text))) for name, text in written("py")}
    assert all(any(getattr(node, "value", "") == HOSTILE for node in nodes) for nodes in trees.values())
    return {name: [node for node in nodes if getattr(node, "id", "") == "planted"] for name, nodes in trees.items()}


def text_after_clearing(_):
    store = Path(".spanlab/spans.db")
    before = store.stat().st_size
    assert programs.in_this_process("clear", "--all", "--yes").code == 0
    assert store.stat().st_size < before / 2
    return {name: data.count(b"planted") for name, data in contents(".spanlab").items()}


def test_no_key_gets_out_and_hostile_text_stays_text(monkeypatch):
    monkeypatch.syspath_prepend(programs.ROOT)
    monkeypatch.setenv("PYTHONPATH", str(programs.ROOT), prepend=os.pathsep)
    tour = Tour(programs.spanlab if programs.FULL else programs.in_this_process, monkeypatch)
    searches = leaked_keys, terminal_commands, formulas, junit_elements, markdown_elements, html_elements
    searches += python_statements, text_after_clearing
    found = [(search.__name__, *each) for search in searches for each in search(tour).items() if each[1]]
    assert not found, "\n".join(map(str, found))
