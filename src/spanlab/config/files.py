"""Finding and reading the configuration file."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from spanlab.model import ConfigError


def home_folder() -> Path:
    return Path.home() / ".spanlab"


def is_ours(path: Path) -> bool:
    """Whether `path` exists and is this user's. Anyone can plant a folder in /tmp, so the search trusts no other."""
    try:
        owner = path.stat().st_uid
    except OSError:
        return False
    return not hasattr(os, "geteuid") or owner == os.geteuid()


def project_folders() -> Iterator[Path]:
    """The working folder and its parents, as far as the git root."""
    here = Path.cwd()
    for folder in (here, *here.parents):
        yield folder
        if is_ours(folder / ".git"):
            return


def read_table(path: Path) -> dict[str, Any] | None:
    """Our settings in a TOML file, or None for a pyproject.toml that has none."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        if path.name == "pyproject.toml" and "spanlab" not in text:
            return None
        import tomllib

        document = tomllib.loads(text)
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8, as TOML requires.") from None
    except (OSError, ValueError, RecursionError) as error:
        raise ConfigError(f"Cannot read the configuration {path}: {error}") from None
    tools = document.get("tool")
    table = tools.get("spanlab") if isinstance(tools, dict) else None
    if isinstance(table, dict):
        return table
    return None if path.name == "pyproject.toml" else document


def config_in(folder: Path) -> Path | None:
    candidates = (folder / "spanlab.toml", folder / "pyproject.toml")
    return next((path for path in candidates if is_ours(path) and read_table(path) is not None), None)


def find_config(given: str | os.PathLike[str] | None = None) -> Path | None:
    """The file that was named, then SPANLAB_CONFIG, then the nearest in this project, then the user's own."""
    if named := given or os.environ.get("SPANLAB_CONFIG"):
        path = Path(named).expanduser().absolute()
        if not path.is_file():
            raise ConfigError(f"The configuration {path} does not exist. Check --config and SPANLAB_CONFIG.")
        return path
    for folder in project_folders():
        if found := config_in(folder):
            return found
    personal = home_folder() / "config.toml"
    return personal if personal.is_file() else None
