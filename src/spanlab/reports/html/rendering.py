"""Fills templates. A page is either served by the dashboard or stands alone as one file."""

import base64
import hashlib
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined

from spanlab.model import KINDS, Media, short_id
from spanlab.reports import run_words, text, triage
from spanlab.reports.analyses import analysis_tables
from spanlab.reports.html import values


@dataclass(frozen=True, slots=True)
class Site:
    """Where a page is shown, which decides what it can link to and how much text it holds."""

    served: bool
    held: Collection[str] = ()
    """The traces that a standalone file carries."""

    @property
    def longest(self) -> int:
        return 200_000 if self.served else 20_000

    @property
    def longest_attribute(self) -> int:
        """A file would otherwise repeat a conversation's whole history for each of its calls."""
        return self.longest if self.served else 300

    @property
    def most_earlier(self) -> int | None:
        """Of the messages before a call's latest. Each trace of a long conversation would repeat them all."""
        return None if self.served else 20

    def holds(self, media: Media) -> bool:
        """A few photographs would leave a file no room for other traces."""
        return self.served or len(media.data or "") <= 1_400_000

    def link(self, trace_id: str | None, span_id: str | None = None) -> str | None:
        if trace_id and self.served:
            return f"/traces/{quote(trace_id, safe='')}" + (f"?span={quote(span_id, safe='')}" if span_id else "")
        return f"#{trace_id}" + (f"/{span_id}" if span_id else "") if trace_id in self.held else None


SERVED = Site(served=True)


def render(template: str, site: Site, **context: object) -> str:
    return _environment().get_template(template).render(context, site=site)


@cache
def asset(name: str) -> str:
    return (files(__package__) / "static" / name).read_text(encoding="utf-8")


@cache
def digest(name: str) -> str:
    return base64.b64encode(hashlib.sha256(asset(name).encode()).digest()).decode()


def _standalone_policy() -> str:
    allowed = f"script-src 'sha256-{digest('script.js')}'; style-src 'sha256-{digest('style.css')}'"
    return f"default-src 'none'; {allowed}; img-src data:; form-action 'none'; base-uri 'none'"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(
        line=text.one_line,
        short_id=short_id,
        duration=text.duration,
        dollars=text.dollars,
        number=text.number,
        counted=text.counted,
        score=run_words.score_text,
        percent=run_words.percent,
        shown=values.shown,
        unwrapped=values.unwrapped,
        unflattened=values.unflattened,
        picture=values.picture,
        moment=values.moment,
        compact=values.compact,
        class_name=lambda value: type(value).__name__,
    )
    environment.globals.update(KINDS=KINDS, words=run_words, triage_words=triage, tokens=text.tokens)
    environment.globals.update(asset=asset, digest=digest, policy=_standalone_policy, analysis_tables=analysis_tables)
    return environment
