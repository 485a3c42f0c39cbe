"""Rows as a terminal table, CSV or JSON. Each writes as it goes, and users' text stays text."""

import csv
import json
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from itertools import chain, islice
from typing import Any, NamedTuple, TextIO

import click
import orjson

from spanlab.model import Json, as_text
from spanlab.model.printing import printable
from spanlab.reports.text import UNKNOWN, one_line

_MEASURED_ROWS = 200
_NARROWEST, _READABLE = 8, 18
_GAP = "  "
_FIGURE = re.compile(r"[-+<$]*\d[\d,.]*(%|x| ?m?s| → [-\d,]+|m \d\ds|h \d\dm| ?/ ?[\d,]+)?\*?")
_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?([eE][-+]?\d+)?")
_C1_CONTROL = re.compile(b"\xc2[\x80-\x9f]")


class Styled(NamedTuple):
    """A cell in one of click's colours, or `dim`."""

    text: str
    colour: str


def paint(text: str, colour: str) -> str:
    return click.style(text, **{colour: True}) if colour in ("dim", "bold") else click.style(text, fg=colour)


def width_of(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def fitted(text: str, width: int) -> str:
    """Exactly `width` terminal cells."""
    spare = width - width_of(text)
    if spare < 0:
        from rich.cells import set_cell_size

        return set_cell_size(text, width - 1) + "…"
    return text + " " * spare


def terminal_width(file: TextIO) -> int:
    """A pipe or a file is given plenty, unless COLUMNS says otherwise."""
    return shutil.get_terminal_size((160, 24) if not file.isatty() else (100, 24)).columns


def write_table(
    file: TextIO,
    headings: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    whole: Sequence[int] = (),
    spare: Sequence[int] = (),
    measured: int = _MEASURED_ROWS,
) -> None:
    """Figures are set to the right. The widest text is cut to fit the terminal, but never a column in `whole`.

    The columns in `spare` are left out, in that order, while the text would be cut too short to read.
    """
    cells = ([_cell(value) for value in row] for row in rows)
    first = list(islice(cells, measured))
    columns = [[row[index].text for row in first] for index in range(len(headings))]
    figures = [all(_FIGURE.fullmatch(text) or text in (UNKNOWN, "") for text in column) for column in columns]
    figures = [flag and index not in whole and any(columns[index]) for index, flag in enumerate(figures)]
    widths = [max(map(width_of, [heading, *column])) for heading, column in zip(headings, columns, strict=True)]
    flexible = [index for index, figure in enumerate(figures) if not figure and index not in whole]
    room, kept = terminal_width(file) + len(_GAP), list(range(len(headings)))
    for index in spare:
        if sum((min(widths[at], _READABLE) if at in flexible else widths[at]) + len(_GAP) for at in kept) > room:
            kept.remove(index)
    for _ in range(sum(widths[at] + len(_GAP) for at in kept) - room):
        widest = max((at for at in flexible if at in kept), key=widths.__getitem__, default=None)
        if widest is None or widths[widest] <= _NARROWEST:
            break
        widths[widest] -= 1
    colours = file.isatty()
    for row in chain([[Styled(heading, "bold") for heading in headings]], first, cells):
        line = []
        for at in kept:
            text, colour = row[at]
            shown = text.rjust(widths[at]) if figures[at] else fitted(text, widths[at])
            line.append(paint(shown, colour) if colour and colours else shown)
        file.write(_GAP.join(line).rstrip() + "\n")


def _cell(value: object) -> Styled:
    if isinstance(value, Styled):
        return Styled(one_line(value.text), value.colour)
    return Styled(UNKNOWN if value is None else one_line(value if isinstance(value, str) else str(value)), "")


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
