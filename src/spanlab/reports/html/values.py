"""Users' values as a page shows them. Nothing here lets their text become markup or an address to fetch."""

import json
import re
from contextlib import suppress
from datetime import datetime

import orjson
from markupsafe import Markup, escape

from spanlab.model import Attributes, Json, Media, as_text, iso_time
from spanlab.model.printing import printable

_ONE_LINE = 72
_KEY = re.compile(r"^( +)(&#34;.{0,200}?&#34;)(?=: )", re.MULTILINE)
_MEMBER = re.compile(r"\.\d+\.")
_PICTURES = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp"})
_BASE64 = re.compile(r"[A-Za-z0-9+/=\s]+")


def shown(value: Json, longest: int) -> Markup:
    """Prose as it is, and JSON indented, whether it was recorded as a value or as text."""
    text = as_text(value)
    indented = _indented(text) if _ONE_LINE < len(text) <= longest and text[0] in "[{" else None
    if indented is not None:
        keyed = _KEY.sub(r"\1<i>\2</i>", str(escape(printable(indented))))
        return Markup(f'<code class="json">{keyed}</code>')
    start = escape(printable(text[:longest]))
    if len(text) <= longest:
        return start
    return start + Markup(f'<em class="cut">… and {len(text) - longest:,} more characters</em>')


def _indented(text: str) -> str | None:
    # The standard parser keeps long integers exact, and orjson then refuses them, so no digit is ever changed.
    with suppress(ValueError, TypeError, RecursionError):
        return orjson.dumps(json.loads(text, parse_constant=str), option=orjson.OPT_INDENT_2).decode()
    return None


def unwrapped(value: Json) -> Json:
    """A function's only argument, without its name."""
    return next(iter(value.values())) if isinstance(value, dict) and len(value) == 1 else value


def unflattened(attributes: Attributes) -> Attributes:
    """Without the members of lists that were flattened into names such as `llm.input_messages.3.message.role`."""
    return {name: value for name, value in attributes.items() if not _MEMBER.search(name)}


def picture(media: Media) -> str | None:
    """A `data:` address for an image that the span itself holds."""
    kind = (media.mime_type or "image/png").lower()
    if media.modality == "image" and kind in _PICTURES and media.data and _BASE64.fullmatch(media.data):
        return f"data:{kind};base64,{media.data}"
    return None


def moment(time: int | str, form: str = "%Y-%m-%d %H:%M:%S") -> str:
    """Nanoseconds or ISO 8601, in UTC."""
    return datetime.fromisoformat(iso_time(time) if isinstance(time, int) else time).strftime(form)


def compact(value: float | None) -> str:
    """`950`, `12.4k`, `3.1M`."""
    if value is None:
        return "-"
    for size, suffix in (1e9, "B"), (1e6, "M"), (1e3, "k"):
        if abs(value) >= size * 0.9995:
            return f"{value / size:.3g}{suffix}"
    return f"{value:.3g}"
