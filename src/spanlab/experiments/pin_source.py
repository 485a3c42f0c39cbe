"""The text of a pinned test. Whatever comes from the trace enters it only as a Python literal."""

import json
import keyword
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from spanlab.model import Json, UsageError

_WIDTH = 100
_RESERVED = frozenset({"contextlib", "sys", "Path", "spanlab", "spanlab_evals", "RECORDING", "IGNORE"})


@dataclass(frozen=True, slots=True, kw_only=True)
class PinnedTest:
    name: str
    trace_id: str
    module: str
    attribute: str
    import_from: Path | None
    recording: Path
    args: Sequence[Json]
    kwargs: Mapping[str, Json]
    live_tools: Sequence[str]
    all_tools_live: bool
    ignore: Sequence[str]
    tools: Sequence[str]
    include_failed: bool
    any_order: bool
    status: str
    error: str | None
    answer: Json


def _is_name(word: str) -> bool:
    return word.isidentifier() and not keyword.iskeyword(word)


def check_importable(call: str) -> tuple[str, str]:
    module, _, attribute = call.rpartition(":")
    if not all(map(_is_name, [*module.split("."), *attribute.split(".")])):
        raise UsageError(
            f"--call takes MODULE:FUNCTION as an import spells it, such as shop.agent:answer, not {call!r}."
        )
    return module, attribute


def source_of(test: PinnedTest) -> str:
    checks = _expectations(test)
    function = "test_" + re.sub(r"[^0-9A-Za-z_]", "_", test.name)
    imported, dot, rest = test.attribute.partition(".")
    clashes = imported in _RESERVED or imported.startswith(("test", "expect_"))
    alias = f"agent_{imported}" if clashes else imported
    failing = test.status in ("error", "interrupted")
    options = ['tools="live"'] if test.all_tools_live else [f"live_tools={_literal(test.live_tools)}"]
    options = (options if test.live_tools else []) + (["ignore=IGNORE"] if test.ignore else [])
    replay = f"spanlab.recorded({', '.join(['RECORDING', *options])})"
    lines = [
        f'"""Replays trace {test.trace_id} offline. Record it again with `pytest --spanlab-record`."""',
        "",
        *(["import contextlib"] if failing else []),
        *(["import sys"] if test.import_from else []),
        "from pathlib import Path",
        "",
        "import spanlab",
        f"from spanlab.evals import {', '.join(sorted(check.partition('(')[0] for check in checks))}",
        "",
        *([f"sys.path.insert(0, str({_beside_test(test.import_from)}))"] if test.import_from else []),
        "with spanlab.offline():",
        f"    from {test.module} import {imported}" + (f" as {alias}" if clashes else ""),
        "",
        f"RECORDING = {_beside_test(test.recording)}",
        *([f"IGNORE = {_literal(test.ignore)}"] if test.ignore else []),
        "",
        "",
        f"def {function}(spanlab_evals):",
        f"    with {replay}{', contextlib.suppress(Exception)' if failing else ''}:",
        f"        {_call('spanlab_evals.run', [alias + dot + rest, *_arguments(test)], 8)}",
        "",
        "    spanlab_evals.expect(",
        *(f"        {check}," for check in checks),
        "    )",
    ]
    return "\n".join(lines) + "\n"


def _arguments(test: PinnedTest) -> list[str]:
    given = [_literal(value, 12) for value in test.args]
    if all(_is_name(name) and name.isascii() for name in test.kwargs):
        return given + [f"{name}={_literal(value, 12)}" for name, value in test.kwargs.items()]
    return [*given, f"**{_literal(dict(test.kwargs), 12)}"]


def _expectations(test: PinnedTest) -> list[str]:
    checks = []
    if test.status == "error":
        # The client words a replayed provider error anew, but its class and its status stay.
        gist = re.match(r".*?(?:Error code|status_code): \d+|.*", test.error or "")
        checks.append(_call("expect_failed", [f"contains={_literal(gist[0][:200] if gist else '', 12)}"], 8))
    elif test.status == "ok":
        checks.append("expect_completed()")
    order = ['match="any_order"'] if test.any_order and len(set(test.tools)) > 1 else []
    failed = [] if test.include_failed else ["include_failed=False"]
    checks.append(_call("expect_tool_calls", [_literal(test.tools, 12), *order, *failed], 8))
    if test.status == "ok" and test.answer is not None:
        checks.append(_call("expect_output", [_literal(test.answer, 12), *["ignore=IGNORE"] * bool(test.ignore)], 8))
    return checks


def _beside_test(relative: Path) -> str:
    ups = relative.parts.count("..")
    start = f"Path(__file__).resolve().parents[{ups}]" if ups else "Path(__file__).parent"
    return " / ".join([start, *map(_literal, relative.parts[ups:])])


def _call(function: str, arguments: Sequence[str], indent: int) -> str:
    return function + _bracketed("(", arguments, ")", indent, _WIDTH - len(function))


def _bracketed(opening: str, items: Sequence[str], closing: str, indent: int, width: int = _WIDTH) -> str:
    if "\n" not in (line := opening + ", ".join(items) + closing) and indent + len(line) <= width:
        return line
    return "\n".join([opening, *(f"{' ' * (indent + 4)}{item}," for item in items), " " * indent + closing])


def _literal(value: Json, indent: int = 0) -> str:
    if isinstance(value, dict):
        fields = [f"{_quoted(str(key))}: {_literal(item, indent + 4)}" for key, item in value.items()]
        return _bracketed("{", fields, "}", indent)
    if isinstance(value, (list, tuple)):
        return _bracketed("[", [_literal(item, indent + 4) for item in value], "]", indent)
    if isinstance(value, str):
        pieces = re.findall(r"[^\n]{0,80}(?:\n|\Z)|[^\n]{1,79} |[^\n]{80}", value)[:-1] if len(value) > 80 else [value]
        inner = "".join(f"\n{' ' * (indent + 4)}{_quoted(piece)}" for piece in pieces)
        return f"({inner}\n{' ' * indent})" if len(pieces) > 1 else _quoted(value)
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    return repr(value if value is None or isinstance(value, (int, float)) else str(value))


def _quoted(text: str) -> str:
    """In double quotes, as formatters write it. Every escape that JSON uses for printable text is Python's too."""
    return json.dumps(text, ensure_ascii=False) if text.replace("\n", "").isprintable() else repr(text)
