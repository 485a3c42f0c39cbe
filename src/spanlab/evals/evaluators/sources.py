"""Which code is the project's own and which is a library's, and what the files behind it hold."""

import ast
import functools
import hashlib
import importlib.metadata
import sys
import sysconfig
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType

_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))
_ONLY_COMPUTING = (  # noqa: SIM905
    "abc ast base64 binascii bisect builtins collections copy csv dataclasses datetime decimal difflib enum fractions "
    "functools hashlib heapq html itertools json logging math numbers operator re statistics string textwrap types "
    "typing unicodedata urllib.parse annotated_types pydantic pydantic_ai.models pydantic_core pydantic_evals pytest "
    "spanlab typing_extensions"
).split()


def is_project_module(module: ModuleType) -> bool:
    """A folder with no `__init__.py` is a package that has a path but no file."""
    known = vars(module)
    return _is_project(module.__name__, known.get("__file__") or next(iter(known.get("__path__") or ()), None))


@functools.cache
def _is_project(name: str, file: str | None) -> bool:
    top = name.partition(".")[0]
    if file is None:
        return top not in sys.stdlib_module_names
    path = Path(file)
    installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return top != "spanlab" and not installed and not path.is_relative_to(_STANDARD_LIBRARY)


def only_computes(module: str) -> bool:
    """Whether a library's results depend on its arguments alone. Any other may read a file, a server or the clock."""
    return any(f"{module.lstrip('_')}.".startswith(f"{known}.") for known in _ONLY_COMPUTING)


@functools.cache
def library_version(module: str) -> object:
    """What an upgrade changes and installing afresh does not. Nothing for Python's own modules."""
    top = module.partition(".")[0]
    if top in sys.stdlib_module_names:
        return None
    file = getattr(sys.modules.get(module), "__file__", None)
    # Another library's result may change with any package under it.
    return _version(top) if only_computes(module) else _installed(), file_digest(Path(file)) if file else None


@functools.cache
def _version(package: str) -> str:
    return importlib.metadata.version("pydantic-ai-slim" if package == "pydantic_ai" else package.lstrip("_"))


@functools.cache
def _installed() -> list[str]:
    """A package's RECORD has a hash of each of its files, so it also shows a new build of the same version."""
    return sorted({file_digest(record) for folder in sys.path for record in Path(folder).glob("*.dist-info/RECORD")})


def file_digest(path: Path) -> str:
    """Of a file's bytes, or of the names and bytes of every file in a folder."""
    if path.is_dir():
        files = [one for one in sorted(path.rglob("*")) if one.is_file() and "__pycache__" not in one.parts]
        listing = [(one.relative_to(path).as_posix(), file_digest(one)) for one in files]
        return hashlib.sha256(ascii(listing).encode()).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def imported_project_files(module: ModuleType) -> list[Path]:
    """The module's file and those of the project modules that its import statements lead to."""
    modules, files = [module], []
    for current in modules:
        if not (file := getattr(current, "__file__", None)):
            continue
        files.append(Path(file))
        for name in _imported_names(files[-1], current.__package__) if file.endswith(".py") else ():
            if (found := sys.modules.get(name)) and is_project_module(found) and found not in modules:
                modules.append(found)
    return files


def _imported_names(path: Path, package: str | None) -> list[str]:
    """Only top-level imports: those in a function are followed when that function is."""
    names = []
    for node in ast.parse(path.read_bytes()).body:
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            home = resolve_name("." * node.level + (node.module or ""), package)
            names += [home, *(f"{home}.{alias.name}" for alias in node.names)]
    return names
