"""Checking a configuration's keys and values.

Every command reads the configuration, and importing pydantic would double the time that `spanlab spans` takes.
"""

import re
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any, get_args

from spanlab.config.settings import Config
from spanlab.model import ConfigError, ModelPrice

_WORDS = {str: "a string", bool: "true or false", int: "a whole number above 0", float: "a number from 0 to 1"}


def validated(table: dict[str, Any], path: Path) -> Config:
    types = {field.name: field.type for field in fields(Config) if field.name != "path"}
    values: dict[str, Any] = {}
    for written, value in table.items():
        key = _known_key(written, types, path)
        if key == "redact":
            values[key] = _patterns(value, path)
        elif key == "prices":
            values[key] = _prices(value, path)
        else:
            wanted = (get_args(types[key]) or (types[key],))[0]
            if not _fits(value, wanted):
                raise ConfigError(f"{path}: {written} must be {_WORDS[wanted]}, not {value!r}.")
            values[key] = value
    return Config(path=path, **values)


def _known_key(written: str, known: Iterable[str], path: Path) -> str:
    key = written.lower().replace("-", "_")
    if key in known:
        return key
    from difflib import get_close_matches

    close = get_close_matches(key, known, n=1)
    hint = f"Did you mean {close[0]!r}?" if close else f"The keys are {', '.join(known)}."
    raise ConfigError(f"{path}: unknown key {written!r}. {hint}")


def _fits(value: object, wanted: object) -> bool:
    if wanted is float:
        return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value <= 1
    return type(value) is wanted and (type(value) is not int or value > 0)


def _patterns(value: Any, path: Path) -> tuple[str, ...]:
    patterns = value if isinstance(value, list) else [value]
    for pattern in patterns:
        try:
            re.compile(pattern)
        except (re.error, TypeError) as error:
            raise ConfigError(f"{path}: redact holds {pattern!r}, which is not a regular expression: {error}") from None
    return tuple(patterns)


def _prices(table: Any, path: Path) -> dict[str, ModelPrice]:
    example = 'Write prices."my-model" = { input = 0.5, output = 1.5 }, in dollars for a million tokens.'
    if not isinstance(table, dict):
        raise ConfigError(f"{path}: prices must be a table. {example}")
    keys = [field.name for field in fields(ModelPrice)]
    prices = {}
    for model, price in table.items():
        if not isinstance(price, dict) or not all(type(n) in (int, float) and 0 <= n < 1e9 for n in price.values()):
            raise ConfigError(f"{path}: the price of {model!r} is not a table of numbers. {example}")
        amounts = {_known_key(key, keys, path): amount for key, amount in price.items()}
        if "input" not in amounts:
            raise ConfigError(f"{path}: the price of {model!r} has no input. {example}")
        prices[model] = ModelPrice(**amounts)
    return prices
