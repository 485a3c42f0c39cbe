"""Tables in CSV, TSV, JSON and JSON lines files, as people and spreadsheets save them."""

import csv
import io
import itertools
import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from spanlab.exporters.policy import current_redactor
from spanlab.model import Json, SpanlabError

MAX_BYTES = 256 * 2**20
MAX_TITLE_ROWS = 30
JSON_LINES = (".jsonl", ".ndjson")
SHEETS = (".csv", ".tsv")

type Columns = Mapping[str, Sequence[str]]
"""Each field that the caller knows, with the other headings that it goes by, the preferred ones first."""


@dataclass(frozen=True, slots=True)
class Row:
    place: str
    """The file and the line, for messages."""
    fields: Mapping[str, Json]
    """The known fields under the caller's names for them. Empty cells and nulls are left out."""
    others: Mapping[str, Json]
    """The remaining columns under their own headings."""


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise SpanlabError(f"{path} is larger than {MAX_BYTES >> 20} MB. Split it into several files.")
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise SpanlabError(f"{path} is not UTF-8 text. Save it as UTF-8 (in Excel, 'CSV UTF-8').") from None
    except OSError as error:
        raise SpanlabError(f"Cannot read {path}: {error.strerror}.") from None
    if text.lstrip().startswith("```"):  # copied from a chat; the line ends stay, so that line numbers hold
        return re.sub(r"```.*", "", text, count=1).rstrip().removesuffix("```")
    return text


def parse_json(text: str, path: Path, first_line: int = 1) -> Json:
    try:
        return json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        problem = f"not valid JSON ({error.msg}){quoted_place(text, error.lineno - 1, error.colno - 1)}"
        raise SpanlabError(f"{path}, line {first_line + error.lineno - 1}: {problem}.") from None
    except RecursionError, ValueError:
        raise SpanlabError(f"{path}, line {first_line}: a value is nested too deeply or is too long.") from None


def quoted_place(text: str, line: int, column: int) -> str:
    """The text around a syntax error, as a literal, which shows a comment, a tab or a no-break space for what it is."""
    whole = current_redactor().text("".join(text.split("\n", line + 1)[line : line + 1])[: column + 1000])
    near = whole[max(min(column, len(whole)) - 30, 0) : column + 30]
    return f" at {near!r}" if near.strip() else ""


def read_rows(path: Path, columns: Columns, *, required: Collection[str]) -> list[Row]:
    """Every row that is not empty. A sheet's header is the first row that names one of the `required` fields.

    Headings match whatever their letter case, spaces and punctuation. A sheet's cells are always text.
    """
    suffix = path.suffix.lower()
    if suffix not in (*SHEETS, *JSON_LINES, ".json"):
        raise SpanlabError(f"Cannot tell which format {path} has. Its name should end in .csv, .tsv, .jsonl or .json.")
    text = read_text(path)
    if suffix in SHEETS:
        return name_fields(_sheet_records(text, path, columns, required), columns)
    if suffix == ".json" or text.lstrip().startswith("["):
        return name_fields(list_records(parse_json(text, path), path), columns)
    lines = ((number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip())
    return name_fields(((f"{path}, line {n}", parse_json(line, path, n)) for n, line in lines), columns)


def list_records(items: Json, path: Path) -> Iterator[tuple[str, Json]]:
    if not isinstance(items, list):
        raise SpanlabError(f"{path} should hold a list with one object for each row.")
    return ((f"{path}, item {number}", item) for number, item in enumerate(items, 1))


def name_fields(records: Iterable[tuple[str, Json]], columns: Columns) -> list[Row]:
    """Sorts each record's keys into the known fields and the others."""
    rows: list[Row] = []
    names_by_layout: dict[tuple[str, ...], dict[str, str]] = {}
    for place, record in records:
        if not isinstance(record, dict):
            raise SpanlabError(f'{place}: expected an object such as {{"{next(iter(columns))}": ...}}.')
        layout = tuple(record)
        if (names := names_by_layout.get(layout)) is None:
            names = names_by_layout[layout] = _known_headings(layout, columns)
        given = {heading: value for heading, value in record.items() if value is not None}
        fields = {names[heading]: value for heading, value in given.items() if heading in names}
        if given:
            rows.append(Row(place, fields, {key: value for key, value in given.items() if key not in names}))
    return rows


def _plain(heading: object) -> str:
    return re.sub(r"[\W_]+", "", str(heading).casefold())


def _known_headings(headings: Iterable[str], columns: Columns) -> dict[str, str]:
    """Maps the heading that stands for each field to that field."""
    present = {_plain(heading): heading for heading in headings}
    found: dict[str, str] = {}
    for field, others in columns.items():
        if heading := next((present[plain] for plain in map(_plain, (field, *others)) if plain in present), None):
            found.setdefault(heading, field)
    return found


def _cells(text: str, separator: str, *, strict: bool) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not empty, with the line on which it starts."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise csv.Error(f"line {line}: {error}") from None


def _find_header(text: str, path: Path, columns: Columns, required: Collection[str]) -> tuple[str, int]:
    """The separator and the header's line: the reading under which a row near the top names the most fields."""
    best: tuple[tuple[int, int, int], str, int] | None = None
    for separator in "\t,;|" if path.suffix.lower() == ".tsv" else ",;\t|":
        for line, cells in itertools.islice(_cells(text[:1_000_000], separator, strict=False), MAX_TITLE_ROWS):
            fields = set(_known_headings(cells, columns).values())
            rank = (len(fields), -line, len(cells))
            if not fields.isdisjoint(required) and (best is None or rank > best[0]):
                best = rank, separator, line
    if best is None:
        wanted = ", ".join(name for field in required for name in (field, *columns[field]))
        start = text.strip().partition("\n")[0][:120]
        raise SpanlabError(f"{path} needs a header row with a column named one of: {wanted}. It starts with {start!r}.")
    return best[1:]


def _sheet_records(text: str, path: Path, columns: Columns, required: Collection[str]) -> Iterator[tuple[str, Json]]:
    if not text.strip():
        return
    # The module's default refuses a cell over 128 KB, which one long document reaches.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
    separator, header_line = _find_header(text, path, columns, required)
    rows = itertools.dropwhile(lambda row: row[0] < header_line, _cells(text, separator, strict=True))
    try:
        _, header = next(rows)
        if twice := [name for name, count in Counter(map(_plain, header)).items() if name and count > 1]:
            raise SpanlabError(f"{path}, line {header_line}: two columns are named {twice[0]!r}. Rename one.")
        width = max(index for index, heading in enumerate(header, 1) if heading)
        for line, cells in rows:
            if any(cells[width:]):
                raise SpanlabError(
                    f"{path}, line {line}: more cells than the header's {width}. "
                    f"Put double quotes around text that holds {separator!r}."
                )
            if cells != header:
                yield f"{path}, line {line}", {k: cell or None for k, cell in zip(header, cells, strict=False) if k}
    except csv.Error as error:
        raise SpanlabError(f"{path}, {error}. Check that row's double quotes.") from None
