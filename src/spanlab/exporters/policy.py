"""What this process redacts: the configuration's settings, the environment's and those given to `instrument()`."""

import os
import re
from collections.abc import Iterable

from spanlab.config import Config, load_config
from spanlab.exporters.problems import describe, report
from spanlab.model import ConfigError
from spanlab.redaction import Redactor

type Patterns = Iterable[str | re.Pattern[str]]

CONTENT_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"

_redactor: Redactor | None = None


def usable_config() -> Config:
    """A file that cannot be read may have named things to hide, so no content is kept until it is mended."""
    try:
        return load_config()
    except (ConfigError, OSError) as error:
        report("configuration", f"{describe(error)} Until that is fixed, spans are recorded without their content.")
        return Config(capture_content=False)


def content_turned_off() -> bool:
    return os.environ.get(CONTENT_VARIABLE, "").strip().lower() in ("false", "no_content")


def current_redactor() -> Redactor:
    global _redactor  # noqa: PLW0603
    if _redactor is None:
        config = usable_config()
        _redactor = Redactor(config.redact, config.capture_content and not content_turned_off())
    return _redactor


def use_redactor(redactor: Redactor | None) -> None:
    """With None, the configuration is read again."""
    global _redactor  # noqa: PLW0603
    _redactor = redactor


def adjust_redaction(patterns: Patterns, capture_content: bool | None) -> Redactor:
    """Add patterns to those in force, and turn content capture on or off."""
    before = current_redactor()
    joined = dict.fromkeys(before.patterns + Redactor(patterns).patterns)
    after = Redactor(joined, before.capture_content if capture_content is None else capture_content)
    use_redactor(after)
    return after
