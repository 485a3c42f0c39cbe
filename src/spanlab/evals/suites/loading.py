"""Importing the user's suite files, metrics and functions."""

import importlib
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import TYPE_CHECKING, Any

from spanlab.config import default_folder, home_folder, load_config
from spanlab.config.files import is_ours
from spanlab.evals.evaluators.checks import describe_error
from spanlab.evals.evaluators.sources import is_project_module
from spanlab.evals.suites.left_out import tests_without_case
from spanlab.model import ConfigError, NoSuitesError, UsageError

if TYPE_CHECKING:
    from spanlab.evals.suites.suite import Suite

_PACKAGE = "_spanlab_suites"


@dataclass(frozen=True, slots=True)
class SuiteSource:
    """Where suites are. It is all that another process needs to load the same ones."""

    path: Path
    """A folder or one file."""
    metrics_path: Path | None = None

    @classmethod
    def configured(cls, path: Path | None = None, metrics_path: Path | None = None) -> SuiteSource:
        """The configuration fills in what was not given. With none in the project, evals/ is here or in its root."""
        config = load_config()
        if path is None:
            # Every file in the folder is executed, so one in any other parent is not trusted to be ours.
            root = [default_folder().parent] if default_folder() != home_folder() else []
            bases = [Path.cwd(), *root] if config.path in (None, home_folder() / "config.toml") else []
            near = [folder / config.suites_path for folder in bases] or [config.resolve(config.suites_path)]
            path = next(filter(is_ours, near), near[0])
        if metrics_path is None and config.metrics_path:
            metrics_path = config.resolve(config.metrics_path)
        return cls(path.resolve(), metrics_path and metrics_path.resolve())

    @property
    def folder(self) -> Path:
        return self.path if self.path.is_dir() else self.path.parent

    @property
    def metrics_folder(self) -> Path:
        return self.metrics_path or self.folder / "metrics"

    def files(self) -> list[Path]:
        if not self.path.is_dir():
            return [self.path] if self.path.is_file() else []
        return [file for file in _python_files(self.path) if not file.is_relative_to(self.metrics_folder)]


@dataclass(frozen=True, slots=True)
class Loaded:
    source: SuiteSource
    suites: Sequence[Suite]
    metrics: dict[str, Any] = field(default_factory=dict)
    """What the files in the metrics folder define, by name."""
    unrun: tuple[str, ...] = ()
    """Test functions that belong to no suite."""


@contextmanager
def load_suites(source: SuiteSource) -> Iterator[Loaded]:
    """Raises NoSuitesError, or ConfigError for a file that does not import. Their imports work inside the block."""
    from spanlab.evals.suites.suite import collected

    if source.metrics_path and not source.metrics_path.is_dir():
        raise ConfigError(f"The metrics folder {source.metrics_path} does not exist. Check --metrics-path.")
    made: list[Suite] = []
    metrics_folder = source.metrics_folder
    with _importable(source.folder, source.folder.parent, metrics_folder, metrics_folder.parent):
        token = collected.set(made)
        try:
            modules = {file: _execute(file, source.folder) for file in source.files()}
            metrics = {name: value for file in _python_files(metrics_folder) for name, value in _public(file, source)}
        finally:
            collected.reset(token)
        # In a folder, a file with no suite and no case is pytest's own.
        homes = {source.path, *(suite.file for suite in made)}
        homes |= {Path(test.place[0]) for suite in made for test in suite.tests if test.place}
        unrun = tuple(name for file in modules if file in homes for name in tests_without_case(modules[file], made))
        if unrun and not made:
            advice = "Make a Suite(...) and give each an @case, or run them with pytest."
            raise NoSuitesError(f"No suites found in {source.path}, so its test functions were not run. {advice}")
        if not made:
            advice = "Make one with Suite(...)" if source.path.is_file() else "Give --suites-path"
            raise NoSuitesError(f"No suites found in {source.path}. {advice}, or run `spanlab init` for a starter.")
        yield Loaded(source, _distinct(made), metrics, unrun)


def load_function(reference: str) -> Callable[..., Any]:
    """The function that `module:function` or `path/file.py:function` names."""
    home, _, name = reference.rpartition(":")
    if not home or not name:
        raise UsageError(f"{reference!r} should be MODULE:FUNCTION, such as my_app.agent:answer.")
    file = Path(home).absolute() if home.endswith(".py") else None
    if file and not file.is_file():
        raise UsageError(f"{home} does not exist.")
    # These stay on the path, since the function may import its neighbours when it is called.
    sys.path[:0] = [
        str(folder) for folder in (*_roots(), *([file.parent] if file else [])) if str(folder) not in sys.path
    ]
    importlib.invalidate_caches()
    with _as_import_error(home):
        module = _execute(file, file.parent) if file else importlib.import_module(home)
    function: object = module
    for part in name.split("."):
        function = getattr(function, part, None)
    if not callable(function):
        raise UsageError(f"{home} has no function {name}.")
    return function


class _FreshLoader(SourceFileLoader):
    """Cached bytecode is checked only by size and second, which a quick edit can leave the same."""

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)


def _python_files(folder: Path) -> list[Path]:
    files = sorted(folder.rglob("*.py"))
    hidden = ("_", ".", "conftest.py", "site-packages", "node_modules")
    return [file for file in files if not any(part.startswith(hidden) for part in file.relative_to(folder).parts)]


def _roots() -> list[Path]:
    return list(dict.fromkeys([Path.cwd(), load_config().resolve(".")]))


@contextmanager
def _importable(*folders: Path) -> Iterator[None]:
    """The project comes first on the path, and the suites' folders last, where an evals/json.py hides nothing."""
    path, modules, no_bytecode = list(sys.path), set(sys.modules), sys.dont_write_bytecode
    sys.path[:] = [*map(str, _roots()), *path, *map(str, folders)]
    sys.dont_write_bytecode = True
    importlib.invalidate_caches()
    try:
        yield
    finally:
        # Whoever loads the suites again in this process must get the project's code as it is then.
        new = {name: one for name, one in list(sys.modules.items()) if name not in modules and type(one) is ModuleType}
        on_disk = [name for name, one in new.items() if _file_of(one) or "__path__" in vars(one)]
        for name in [name for name in on_disk if is_project_module(new[name])]:
            del sys.modules[name]
        sys.path[:], sys.dont_write_bytecode = path, no_bytecode


def _file_of(module: object) -> str | None:
    return vars(module).get("__file__") if isinstance(module, ModuleType) else None


def _execute(file: Path, folder: Path) -> ModuleType:
    """As part of a package of its own, so that relative imports work and no name can clash."""
    if done := next((one for one in list(sys.modules.values()) if _file_of(one) == str(file)), None):
        return done
    package = f"{_PACKAGE}_{sum(name.startswith(_PACKAGE) for name in list(sys.modules))}"
    for name, module in list(sys.modules.items()):
        if name.startswith(_PACKAGE) and getattr(module, "__path__", None) == [str(folder)]:
            package = name
    sys.modules.setdefault(package, ModuleType(package)).__path__ = [str(folder)]
    name = ".".join([package, *(part.replace(".", "_") for part in file.relative_to(folder).with_suffix("").parts)])
    spec = spec_from_file_location(name, file, loader=_FreshLoader(name, str(file)))
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[name] = module_from_spec(spec)
    with _as_import_error(str(file)):
        spec.loader.exec_module(module)
    return module


@contextmanager
def _as_import_error(what: str) -> Iterator[None]:
    """`sys.exit(0)` in a suite file is a failure too."""
    try:
        yield
    except KeyboardInterrupt, _ImportFailed:
        raise
    except BaseException as error:
        frames = [one for one in traceback.extract_tb(error.__traceback__) if one.filename == what]
        line = f", line {frames[-1].lineno}" if frames else ""
        cause = " ".join(describe_error(error).split()).rstrip(".")
        raise _ImportFailed(f"Cannot import {what}{line}: {cause}. Fix it and run again.") from error


class _ImportFailed(ConfigError):
    pass


def _public(file: Path, source: SuiteSource) -> list[tuple[str, Any]]:
    module = _execute(file, source.folder if file.is_relative_to(source.folder) else source.metrics_folder)
    return [(name, value) for name, value in vars(module).items() if not name.startswith("_")]


def _distinct(made: Sequence[Suite]) -> list[Suite]:
    """A suite file that another imports under its plain name runs twice, and each copy may have been given cases."""
    by_name: dict[str, Suite] = {}
    for suite in made:
        first = by_name.setdefault(suite.name, suite)
        if first is suite:
            continue
        if first.file != suite.file or first.module == suite.module:
            files = " and ".join(dict.fromkeys(map(str, (first.file, suite.file))))
            raise ConfigError(f"Two suites are named {suite.name}, in {files}. Rename one.")
        known = {test.place for test in first.tests}
        first.tests += [test for test in suite.tests if test.place not in known]
    return list(by_name.values())
