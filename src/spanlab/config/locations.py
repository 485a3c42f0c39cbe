"""Where the store is."""

import os
from pathlib import Path

from spanlab.config.files import config_in, home_folder, is_ours, project_folders
from spanlab.config.settings import Config, load_config


def is_url(location: str) -> bool:
    return "://" in location


def find_store(given: str | os.PathLike[str] | None = None, config: Config | None = None) -> str:
    """A URL or an absolute path, which stays right when the program changes folder or starts a child."""
    if named := os.fspath(given or os.environ.get("SPANLAB_STORE", "")):
        return named if is_url(named) else str(Path(named).expanduser().absolute())
    config = config or load_config()
    if config.store:
        return config.store if is_url(config.store) else str(config.resolve(config.store))
    return str(default_folder() / "spans.db")


def store_folder(location: str) -> Path:
    """The folder for files that go with a store: beside it, or the project's own when the store is a server."""
    return default_folder() if is_url(location) else Path(location).parent


def private_folder(path: Path) -> Path:
    """Make a folder that only this user can read. One that is spanlab's own also ignores itself in git."""
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    for folder in (path, *path.parents):
        if folder.name == ".spanlab" and not (folder / ".gitignore").exists():
            folder.chmod(0o700)
            (folder / ".gitignore").write_text("*\n", encoding="utf-8")
    return path


def default_folder() -> Path:
    """`.spanlab` in the project's root, or in the user's home when this is no project."""
    for folder in project_folders():
        if is_ours(folder) and (is_ours(folder / ".spanlab") or is_ours(folder / ".git") or config_in(folder)):
            return folder / ".spanlab"
    return home_folder()
