"""What a configuration file may say."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from spanlab.config.files import find_config, read_table
from spanlab.model import ModelPrice


@dataclass(frozen=True, slots=True)
class Config:
    """Each field but `path` is a key of the file. Relative paths are relative to the file."""

    path: Path | None = None
    store: str | None = None
    judge: str | None = None
    capture_content: bool = True
    redact: tuple[str, ...] = ()
    prices: Mapping[str, ModelPrice] = field(default_factory=dict)
    suites_path: str = "evals"
    metrics_path: str | None = None
    batch_size: int | None = None
    concurrency: int | None = None
    min_score: float | None = None
    require_all_pass: bool = False
    budget: str | None = None

    def resolve(self, path: str) -> Path:
        """A path that the file gave, as an absolute one."""
        return ((self.path.parent if self.path else Path.cwd()) / Path(path).expanduser()).absolute()


def load_config(path: str | os.PathLike[str] | None = None) -> Config:
    """The configuration at `path`, or the one that applies here, or the defaults. Raises ConfigError."""
    found = find_config(path)
    if found is None:
        return Config()
    from spanlab.config.validation import validated

    return validated(read_table(found) or {}, found)
