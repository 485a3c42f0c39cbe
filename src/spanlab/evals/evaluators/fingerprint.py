"""A digest of everything that decides an evaluator's result, so that no edit can be answered from the cache."""

import dis
import functools
import hashlib
import inspect
import logging
import os
import re
import sys
from annotationlib import Format, get_annotations
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import MISSING, fields, is_dataclass
from datetime import date, time, timedelta, tzinfo
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from importlib import import_module
from importlib.util import resolve_name
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, get_args, get_origin, get_type_hints
from uuid import UUID

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_ai.models import Model
from pydantic_core import PydanticUndefined
from pydantic_evals.evaluators import GEval, LLMJudge, StructuredJudge, llm_as_a_judge

from spanlab.evals.evaluators.bytecode import resolved
from spanlab.evals.evaluators.evaluator import ScoringEvaluator, metric
from spanlab.evals.evaluators.sources import (
    file_digest,
    imported_project_files,
    is_project_module,
    library_version,
    only_computes,
)
from spanlab.model import ConfigError

_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, type(...))
_BY_REPR = (date, time, timedelta, tzinfo, Decimal, Fraction, UUID, logging.Logger)
_READS_UNNAMED = re.compile(
    r"open|input|FileHandler|from_file|parse_file|load_dataset|open_store|read_spans|compare|recorded"
    r"|Judge|expect_judged|LLMJudge|GEval|StructuredJudge|judge_(input_)?output\w*|infer_model"
)
"""How the libraries that otherwise only compute reach a file, a store, or a judge that the settings name."""
_READS_WORLD = frozenset({"environ", "getenv", "now", "today", "utcnow", "urlopen", "subprocess", "eval", "exec"})
_READS_WORLD |= {"time", "globals", "import_module", "__import__", "requests", "httpx", "httpx2"}
_READS_WORLD |= {"modules", "expandvars", "environb", "time_ns", "localtime", "gmtime", "socket"}
_NAMES_AT_RUN_TIME = frozenset({"getattr", "vars", "__dict__", "attrgetter"})
_BEHIND_A_NAME = ("__value__", "__supertype__", "__bound__", "__constraints__", "__default__")
"""What a type alias, a NewType or a TypeVar stands for."""
_METHODS = (FunctionType, property, staticmethod, classmethod, functools.cached_property)
_CLASS_MACHINERY = re.compile(
    r"_abc_impl|__(dict|weakref|module|firstlineno|static_attributes|annot\w+|dataclass_\w+)__"
)


class _Unknown(Exception):
    """Something that the result may depend on cannot be read."""


def fingerprint(evaluator: object, settings: metric) -> str | None:
    """None when the evaluator holds or reads something that cannot be compared, such as a connection."""
    if settings.reads is None and isinstance(evaluator, ScoringEvaluator) and hasattr(evaluator, "fingerprint"):
        own: str | None = evaluator.fingerprint
        return own
    named = [settings.reads] if isinstance(settings.reads, str | os.PathLike) else settings.reads or ()
    home = Path(getattr(getattr(evaluator, "__code__", None), "co_filename", "")).parent
    files = [[path for path in (Path(name), home / name) if path.exists()] for name in named]
    if [] in files:
        raise ConfigError(f"An evaluator says that it reads {named[files.index([])]}, which does not exist.")
    contents = [file_digest(path) for paths in files for path in paths]
    return digest([evaluator, contents], reads_named=settings.reads is not None)


def digest(value: object, *, reads_named: bool = False) -> str | None:
    """Equal for values that are the same all the way down, in any process. None when that cannot be told.

    With `reads_named`, the value holds all that its code reads, so any library may be used.
    """
    try:
        text = repr(_Walk(reads_named).describe(value))
    except _Unknown, RecursionError, OSError, ImportError, SyntaxError, NameError:
        return None
    return hashlib.blake2b(text.encode(errors="backslashreplace"), digest_size=12).hexdigest()


class _Walk:
    """Turns a value into nested plain values. Project code is followed; a library is known by its version."""

    def __init__(self, reads_named: bool) -> None:
        self._reads_named = reads_named
        # The values are kept so that their ids cannot be used again during the walk.
        self._seen: dict[int, tuple[int, object]] = {}

    def describe(self, value: Any) -> object:
        if type(value) in _PLAIN:
            return value
        if type(value) in (tuple, frozenset):  # Whether two of these are one object is the interpreter's choice.
            return self._members(value)
        if type(value) is slice:
            return "slice", self._members((value.start, value.stop, value.step))
        if id(value) in self._seen:
            return "again", self._seen[id(value)][0]
        self._seen[id(value)] = len(self._seen), value
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, ModuleType):
            return self._module(value)
        if isinstance(value, type):
            return self._class(value)
        return self.describe(type(value)), self._state(value)

    def _library(self, module: str) -> object:
        if not (self._reads_named or only_computes(module)):
            raise _Unknown
        return module, library_version(module)

    def _members(self, values: Any) -> object:
        ordered = sorted(values, key=repr) if isinstance(values, set | frozenset) else values
        return type(values).__name__, [self.describe(member) for member in ordered]

    def _state(self, value: Any) -> object:
        if isinstance(value, Mapping) and value is not os.environ:
            return [(self.describe(key), self.describe(member)) for key, member in value.items()]
        if isinstance(value, list | tuple | set | frozenset):
            return self._members(value)
        if isinstance(value, Enum):
            return value.name, self.describe(value.value)
        if (origin := get_origin(value)) is not None:
            return self.describe((origin, get_args(value)))
        if isinstance(value, str | bytes | int | float):
            return repr(value), self.describe(getattr(value, "__dict__", None))
        if isinstance(value, _BY_REPR):
            return repr(value)
        if type(value).__module__ in ("typing", "typing_extensions") or type(value).__name__ == "sentinel":
            return repr(value), self.describe([getattr(value, name, None) for name in _BEHIND_A_NAME])
        if isinstance(value, re.Pattern):
            return value.pattern, value.flags
        if isinstance(value, Path):
            return str(value), file_digest(value) if value.is_file() else None
        if isinstance(value, functools.partial):
            return self.describe((value.func, value.args, value.keywords))
        if isinstance(value, MethodType):
            return self.describe((value.__func__, value.__self__))
        if inspect.isbuiltin(value):
            return value.__qualname__, self.describe(value.__self__)
        if isinstance(value, property | functools.cached_property):
            return self.describe(value.fget if isinstance(value, property) else value.func)
        if isinstance(value, Model) and value.base_url:
            return value.model_id, value.base_url, self.describe(value.settings)
        if isinstance(value, ScoringEvaluator) and hasattr(value, "fingerprint"):
            if value.fingerprint is None:
                raise _Unknown
            return value.fingerprint
        if isinstance(value, staticmethod | classmethod) or type(value).__module__ == "functools":
            return self.describe(getattr(value, "__wrapped__", _Unknown()))
        return self._attributes(value)

    def _attributes(self, value: Any) -> object:
        kind = type(value)
        open_to_view = is_dataclass(value) or isinstance(value, BaseModel | SimpleNamespace)
        # A project class may inherit from one that keeps its state where Python cannot see it.
        if not open_to_view and not (_is_project(kind) and all(_is_plain_class(base) for base in kind.__mro__[:-1])):
            raise _Unknown
        slots = [name for base in kind.__mro__ for name, one in vars(base).items() if inspect.ismemberdescriptor(one)]
        state = {name: getattr(value, name, None) for name in slots} | getattr(value, "__dict__", {})
        if isinstance(value, LLMJudge | GEval | StructuredJudge):
            addresses = {name: url for name, url in sorted(os.environ.items()) if name.endswith("_BASE_URL")}
            state["resolved"] = value.model or llm_as_a_judge._default_model, addresses
        return self.describe(state)

    def _class(self, kind: type) -> object:
        if not _is_project(kind):
            return self._library(kind.__module__), kind.__qualname__
        members = {name: one for name, one in vars(kind).items() if not _is_machinery(name, one)}
        if issubclass(kind, BaseModel | Enum):
            members = {name: one for name, one in members.items() if isinstance(one, _METHODS)}
        if issubclass(kind, BaseModel):
            members["schema"] = kind.model_config, _field_settings(kind.model_fields.values()), list(kind.model_fields)
            members["validators"] = _validator_settings(kind)
            members["constants"] = {name: getattr(kind, name, None) for name in sorted(kind.__class_vars__)}
            private = kind.__private_attributes__.items()
            members["private"] = [(name, _given(one.default), one.default_factory) for name, one in private]
        elif issubclass(kind, Enum):
            members["values"] = [(one.name, one.value) for one in kind]
        else:  # pydantic validates by these, and the name `_` is a dataclass's marker.
            members["types"] = [one for one in get_type_hints(kind, include_extras=True).items() if one[0] != "_"]
        if is_dataclass(kind):
            members["options"] = repr(getattr(kind, "__dataclass_params__", None))
            members["fields"] = [
                (f.name, _given(f.default), _given(f.default_factory), f.init, f.repr, f.compare, f.kw_only)
                for f in fields(kind)
            ]
        return kind.__qualname__, self.describe(kind.__bases__), self.describe(members)

    def _module(self, module: ModuleType) -> object:
        if not is_project_module(module):
            return self._library(module.__name__)
        return [file_digest(path) for path in imported_project_files(module)]

    def _function(self, function: FunctionType) -> object:
        cells = []
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # A variable that has no value yet.
                cells.append(cell.cell_contents)
        # A wrapper takes the `__module__` of what it wraps, so ask where its code really lives.
        home = function.__globals__.get("__name__", "")
        if home in sys.modules and not is_project_module(sys.modules[home]):
            if function.__name__ in _READS_WORLD:
                raise _Unknown
            return self._library(home), function.__qualname__, self.describe(cells)
        codes = list(_nested(function.__code__))
        names = sorted({name for code in codes for name in code.co_names})
        if not _READS_WORLD.isdisjoint(names) or (not self._reads_named and any(map(_READS_UNNAMED.fullmatch, names))):
            raise _Unknown
        used = {name: resolved(function.__globals__[name]) for name in names if name in function.__globals__}
        imported = list(_imports(codes, function.__globals__.get("__package__")))
        held = [*cells, *used.values(), *imported]
        return (
            sys.version_info[:2],
            [(c.co_code, c.co_exceptiontable, c.co_names, c.co_varnames, c.co_freevars) for c in codes],
            [(c.co_flags, c.co_argcount, c.co_posonlyargcount, c.co_kwonlyargcount) for c in codes],
            [self.describe(constant) for c in codes for constant in c.co_consts if not isinstance(constant, CodeType)],
            self.describe([function.__defaults__, function.__kwdefaults__, vars(function), cells, used, imported]),
            get_annotations(function, format=Format.STRING),
            self.describe(_module_values(held, names)),
        )


def _is_project(kind: type) -> bool:
    return kind.__module__ not in sys.modules or is_project_module(sys.modules[kind.__module__])


def _is_plain_class(kind: type) -> bool:
    return _is_project(kind) or kind.__module__.partition(".")[0] in ("abc", "typing", "pydantic_evals", "spanlab")


def _is_machinery(name: str, member: object) -> bool:
    """What Python and `dataclass` add to a class. Its fields and its instances say the same."""
    code = getattr(inspect.unwrap(member), "__code__", None) if isinstance(member, FunctionType) else None
    generated = code is not None and code.co_filename == "<string>" and name.startswith("__")
    generated |= name == "__doc__" and not isinstance(member, str)  # Python 3.15 writes a dataclass's on demand.
    return generated or inspect.ismemberdescriptor(member) or bool(_CLASS_MACHINERY.fullmatch(name))


def _given(default: object) -> object:
    return ... if default is MISSING or default is PydanticUndefined else default


def _field_settings(declared: Iterable[FieldInfo]) -> list[object]:
    names = "annotation", "default", "default_factory", "validate_default", "metadata", "discriminator", "exclude"
    return [
        [_given(getattr(f, name)) for name in (*names, "validation_alias", "serialization_alias")] for f in declared
    ]


def _validator_settings(model: type[BaseModel]) -> list[object]:
    """Which fields each decorated method applies to, and in which mode."""
    declared = model.__pydantic_decorators__
    return [(name, repr(one.info)) for group in fields(declared) for name, one in getattr(declared, group.name).items()]


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _imports(codes: list[CodeType], package: str | None) -> Iterator[ModuleType]:
    """The modules that a function imports as it runs."""
    for code in codes:
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        for index, step in enumerate(steps):
            if step.opname == "IMPORT_NAME":
                name = resolve_name("." * steps[index - 2].argval + step.argval, package)
                try:
                    __import__(name, fromlist=steps[index - 1].argval or ())
                except Exception:
                    raise _Unknown from None
                yield from (import_module(name), import_module(name.partition(".")[0]))


def _module_values(held: list[object], names: list[str]) -> list[object]:
    """What the code can reach as `module.name`. A module's source does not show what it loaded from a data file."""
    modules = [value for value in held if isinstance(value, ModuleType) and is_project_module(value)]
    values = []
    for module in modules:
        every = [name for name in vars(module) if not name.startswith("__")]
        reached = names if _NAMES_AT_RUN_TIME.isdisjoint(names) else every
        for value in (resolved(vars(module)[name]) for name in reached if name in vars(module)):
            values.append(value)
            if isinstance(value, ModuleType) and is_project_module(value) and value not in modules:
                modules.append(value)
    return values
