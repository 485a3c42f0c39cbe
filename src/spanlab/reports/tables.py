"""Rows as a terminal table, CSV or JSON. Each writes as it goes, and users' text stays text."""

import csv
import json
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from itertools import chain, islice
from typing import Any, NamedTuple, TextIO

import click
import orjson

from spanlab.model import Json, as_text
from spanlab.model.printing import printable
from spanlab.reports.text import UNKNOWN, one_line

_MEASURED_ROWS = 200
_NARROWEST, _READABLE, _LONGEST_NAME = 8, 18, 40
_GAP = "  "
_FIGURE = re.compile(r"[-+<$]*\d[\d,.]*(%|x| ?m?s| → [-\d,]+|m \d\ds|h \d\dm| ?/ ?[\d,]+)?\*?")
_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?([eE][-+]?\d+)?")
# Outside these letters and marks, a character may take two cells or none.
_IRREGULAR = re.compile("[^ -\xac\xae-\u02ff\u0370-\u0482→…│├└─]")
_C1_CONTROL = re.compile(b"\xc2[\x80-\x9f]")


class Styled(NamedTuple):
    """A cell in one of click's colours, or `dim`. `brief` stands in for the text where the table would not fit."""

    text: str
    colour: str = ""
    brief: str = ""


def paint(text: str, colour: str) -> str:
    return click.style(text, **{colour: True}) if colour in ("dim", "bold") else click.style(text, fg=colour)


def width_of(text: str) -> int:
    if text.isascii() or not _IRREGULAR.search(text):
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def fitted(text: str, width: int) -> str:
    """Exactly `width` terminal cells."""
    start = text[: width + 1]
    if start.isascii() or not _IRREGULAR.search(start):
        return text.ljust(width) if len(text) <= width else text[: width - 1] + "…"
    from rich.cells import cell_len, set_cell_size

    spare = width - cell_len(text)
    return text + " " * spare if spare >= 0 else set_cell_size(text, width - 1) + "…"


def terminal_width(file: TextIO) -> int:
    """A pipe or a file is given plenty, unless COLUMNS says otherwise."""
    return shutil.get_terminal_size((160, 24) if not file.isatty() else (100, 24)).columns


def write_table(
    file: TextIO,
    headings: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    whole: Sequence[int] = (),
    name: int | None = None,
    spare: Sequence[int] = (),
    measured: int = _MEASURED_ROWS,
) -> None:
    """Figures are set to the right. The widest text is cut to fit the terminal, but never a column in `whole`.

    The columns in `spare` are left out, in that order, while the text would be cut too short to read.
    The column `name` tells the rows apart, so it is cut last.
    """
    cells = ([_cell(value) for value in row] for row in rows)
    first = list(islice(cells, measured))
    room = terminal_width(file) + len(_GAP)
    columns = [
        _Column.of(at, heading, first, whole=at in whole, name=at == name) for at, heading in enumerate(headings)
    ]
    if name is not None and sum(column.needed + len(_GAP) for column in columns) > room:
        cells = ([Styled(cell.brief or cell.text, cell.colour) for cell in row] for row in chain(first, cells))
        first = list(islice(cells, measured))
        columns[name] = _Column.of(name, headings[name], first, whole=False, name=True)
    for at in spare:
        if sum(column.needed + len(_GAP) for column in columns) > room:
            columns = [column for column in columns if column.at != at]
    for _ in range(sum(column.width + len(_GAP) for column in columns) - room):
        if not (cuttable := [column for column in columns if column.flexible and column.width > _NARROWEST]):
            break
        widest = max(cuttable, key=lambda column: (column.width > column.needed, column.at != name, column.width))
        widest.width, widest.cut = widest.width - 1, True
    colours = file.isatty()
    for row in chain([[Styled(heading, "bold") for heading in headings]], first, cells):
        line = []
        for column in columns:
            text, colour, _ = row[column.at]
            line.append(paint(column.set(text), colour) if colour and colours else column.set(text))
        file.write(_GAP.join(line).rstrip() + "\n")


@dataclass(slots=True)
class _Column:
    at: int
    width: int
    needed: int
    """The least width at which it is still worth reading."""
    figures: bool
    flexible: bool
    cut: bool = False

    @classmethod
    def of(cls, at: int, heading: str, rows: Sequence[Sequence[Styled]], *, whole: bool, name: bool) -> _Column:
        texts = [row[at].text for row in rows]
        figures = not whole and any(texts) and all(_FIGURE.fullmatch(text) or text in (UNKNOWN, "") for text in texts)
        width, flexible = max(map(width_of, [heading, *texts])), not (figures or whole)
        needed = min(width, _LONGEST_NAME if name else _READABLE) if flexible else width
        return cls(at, width, needed, figures, flexible)

    def set(self, text: str) -> str:
        """A row past those that were measured may be wider, and is cut only where the others are."""
        if self.figures:
            return text.rjust(self.width)
        return fitted(text, self.width) if self.cut else text + " " * (self.width - width_of(text))


def _cell(value: object) -> Styled:
    if isinstance(value, Styled):
        return Styled(one_line(value.text), value.colour, value.brief)
    return Styled(UNKNOWN if value is None else one_line(str(value)))


def write_csv(file: TextIO, headings: Iterable[str], rows: Iterable[Iterable[Json]]) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerows(map(_inert, row) for row in chain([headings], rows))


def write_records(file: TextIO, names: Sequence[str], records: Iterable[Mapping[str, Json]]) -> None:
    """As CSV, a column for each name."""
    write_csv(file, names, ([record[name] for name in names] for record in records))


def _inert(value: Json) -> object:
    """A spreadsheet would run text that begins like a formula, so that gets an apostrophe."""
    if isinstance(value, int | float):
        return value
    text = printable(as_text(value))
    formula = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith("\t")
    return f"'{text}" if formula and not _NUMBER.fullmatch(text) else text


def write_json(file: TextIO, value: Json) -> None:
    """An iterator is written as a list, one item a line."""
    if not isinstance(value, Iterator):
        file.writelines((json_bytes(value, indented=True).decode(), "\n"))
        return
    separator = "[\n"
    for item in value:
        file.writelines((separator, json_bytes(item).decode()))
        separator = ",\n"
    file.write("[]\n" if separator == "[\n" else "\n]\n")


def json_bytes(value: Json, *, indented: bool = False) -> bytes:
    """JSON escapes the other control characters itself."""
    try:
        data = orjson.dumps(value, default=_plain, option=orjson.OPT_INDENT_2 * indented | orjson.OPT_NON_STR_KEYS)
    except orjson.JSONEncodeError:  # an integer past 64 bits, or very deep nesting
        return json.dumps(value, default=_plain, indent=2 if indented else None).encode()
    return _C1_CONTROL.sub(lambda found: b"\\u%04x" % found[0][1], data).replace(b"\x7f", b"\\u007f")


def _plain(value: Any) -> Json:
    if isinstance(value, bytes):
        from base64 import b64encode

        return b64encode(value).decode()
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    return list(value) if isinstance(value, tuple | set | frozenset) else str(value)
