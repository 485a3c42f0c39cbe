"""Redacting one value: text, JSON held in text, or lists and objects of either."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import orjson

from spanlab.model import Json
from spanlab.redaction.names import PLACEHOLDER, SecretName, looks_secret, placeholder, secret_name
from spanlab.redaction.rules import RULES, Rule
from spanlab.redaction.scanning import suspects

MAX_DEPTH = 200
"""What is nested deeper cannot be checked without overflowing the stack, so it is replaced."""

_SURROGATE = re.compile("[\ud800-\udfff]")
_JSON_START = re.compile(r'\s*[\[{"]')
_HEADERS = frozenset({"authorization", "proxy-authorization", "x-api-key", "api-key", "x-goog-api-key", "cookie"})
_SCHEMA_WORDS = frozenset({"type", "$ref", "anyOf", "oneOf", "allOf"})
_CUSTOM = placeholder("custom")


@dataclass(frozen=True, slots=True)
class Scrubber:
    """Applies the rules and the user's patterns. A value with nothing to replace comes back as itself."""

    patterns: Sequence[re.Pattern[str]]
    seen: dict[tuple[str, int], str] = field(default_factory=dict)
    """The texts that have been through already, at each depth. A conversation repeats its messages in every call."""

    def value(self, value: Json, secret: SecretName | None = None, depth: int = 0) -> Json:
        """`secret` is set when the value stands under a name such as `password`."""
        if isinstance(value, str):
            return placeholder(secret.kind) if secret and secret.holds(value) else self.text(value, depth)
        if isinstance(value, bytes):
            text = value.decode("latin-1")
            clean = self.value(text, secret, depth)
            return value if clean is text else clean.encode("latin-1", "backslashreplace")
        if type(value) is int:
            if secret and secret.certain:
                return placeholder(secret.kind)
            return _CUSTOM if self.patterns and self._custom(digits := str(value)) != digits else value
        if not isinstance(value, Mapping | list | tuple):
            return value
        if depth > MAX_DEPTH:
            return placeholder("too-deep")
        if isinstance(value, Mapping):
            return self._object(value, secret, depth + 1)
        pairs = zip(chain([None], value), value, strict=False)
        items = [self.value(item, secret or _after_option(before, item), depth + 1) for before, item in pairs]
        if len(items) == 2 and (header := _header(*items)):
            items[1] = self.value(items[1], header)
        return value if all(new is old for new, old in zip(items, value, strict=True)) else items

    def text(self, text: str, depth: int = 0) -> str:
        clean = self.seen.get((text, depth))
        if clean is None:
            clean = text if text.isascii() else _SURROGATE.sub("\ufffd", text)
            rules = self._rules_for(clean)
            if rules or self.patterns:
                clean = self._json(clean, depth) or self._plain(clean, rules)
            self.seen[text, depth] = clean
        return text if clean == text else clean

    def _rules_for(self, text: str) -> list[Rule]:
        """A rule's pattern costs a hundred times the scan, and one secret makes a whole span suspect."""
        found = suspects([orjson.dumps(text)]).get(0)
        return [rule for rule in RULES if rule in found] if found else []

    def _object(self, fields: Mapping[Any, Json], outer: SecretName | None, depth: int) -> Json:
        clean: dict[Any, Json] = {}
        changed = False
        for key, value in fields.items():
            name = str(key)
            if type(value) is int and "tokens" in name.lower():
                new = value  # a count, which no pattern of the user's is meant for
            else:
                new = self.value(value, _secret_field(name, fields, outer), depth)
            new_key = self.text(key, depth) if isinstance(key, str) else key
            changed = changed or new is not value or new_key is not key
            clean[f"{new_key} ({len(clean)})" if new_key in clean else new_key] = new
        return clean if changed else fields

    def _json(self, text: str, depth: int) -> str | None:
        """JSON is redacted value by value, so that it stays valid. None when the text is not JSON."""
        if not _JSON_START.match(text):
            return None
        try:
            parsed = json.loads(text, object_pairs_hook=_without_repeats)
        except ValueError, RecursionError:
            return None
        clean = self.value(parsed, depth=depth + 1)
        if clean is parsed:
            return text
        return json.dumps(clean, ensure_ascii=False, separators=(", ", ": ") if '": ' in text else (",", ":"))

    def _plain(self, text: str, rules: Sequence[Rule]) -> str:
        for rule in rules:
            text = rule.apply(text)
        return self._custom(text)

    def _custom(self, text: str) -> str:
        for pattern in self.patterns:
            if pattern.search(text):
                text = _replace_outside_placeholders(pattern, text)
        return text


def _secret_field(name: str, fields: Mapping[Any, Json], outer: SecretName | None) -> SecretName | None:
    if name == "value":
        label = fields.get("name") or fields.get("key")
        return outer or (secret_name(label) if isinstance(label, str) else None)
    if name == "token" and "logprob" in fields:
        return None
    own = secret_name(name)
    # A tool's schema has an object for `password`, which only describes one.
    if own or outer is None or not _SCHEMA_WORDS.isdisjoint(fields):
        return own
    if outer.kind == "cookie":
        return outer
    return replace(outer, certain=False) if outer.container else None


def _after_option(before: Json, item: Json) -> SecretName | None:
    """A command as a list of words, such as `["deploy", "--api-key", "..."]`."""
    if not (isinstance(before, str) and before.startswith("--") and isinstance(item, str)):
        return None
    return secret_name(before) if " " not in before and looks_secret(item) and not item.startswith("-") else None


def _header(name: Json, value: Json) -> SecretName | None:
    """Headers also come as pairs."""
    is_header = isinstance(name, str) and isinstance(value, str) and name.lower() in _HEADERS and looks_secret(value)
    return secret_name(name) if is_header else None


def _without_repeats(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError("a repeated key would hide its earlier value from the check")
    return fields


def _replace_outside_placeholders(pattern: re.Pattern[str], text: str) -> str:
    """Leaving placeholders alone makes a second pass change nothing."""
    taken = bytearray(len(text))
    for found in PLACEHOLDER.finditer(text):
        taken[found.start() : found.end()] = b"\1" * len(found[0])
    return pattern.sub(lambda found: _CUSTOM if 0 in taken[found.start() : found.end()] else found[0], text)
