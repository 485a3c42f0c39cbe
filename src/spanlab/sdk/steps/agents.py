"""`@agent`, on a function or on a class."""

import inspect
import os
import sys
import weakref
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any, overload

from opentelemetry.context import create_key, get_value, set_value

from spanlab.model import attributes as names
from spanlab.sdk.provider import current_provider
from spanlab.sdk.scope import Tags
from spanlab.sdk.steps.decorators import Decorator, decorator
from spanlab.sdk.steps.step import Parameters, Step
from spanlab.sdk.steps.wrapping import Call, traced

_RUNNING = create_key("spanlab-agent")
_NOT_THE_AGENTS = sys.stdlib_module_names | {"pydantic"}
_METHOD = "code.function.name"
_instance_ids: dict[int, str] = {}
_agent_classes: weakref.WeakSet[type] = weakref.WeakSet()


@overload
def agent[F: Callable[..., Any]](
    target: F, /, *, name: str | None = None, id: str | None = None, tags: Tags = ()
) -> F: ...
@overload
def agent(
    target: str | None = None, /, *, name: str | None = None, id: str | None = None, tags: Tags = ()
) -> Decorator: ...
def agent(target: Any = None, /, *, name: str | None = None, id: str | None = None, tags: Tags = ()) -> Any:
    """Record each call of a function, or each outermost call of a class's public methods, as a run of an agent.

    Without `id`, a function's id is the same in every process, and each instance of a class has its own.
    """

    def decorate(target: Any, found_name: str) -> Any:
        step = Step("agent", found_name, tags)
        if isinstance(target, type):
            return _agent_class(target, step, id)
        place = f"{getattr(target, '__module__', '')}.{getattr(target, '__qualname__', found_name)}"
        return _agent_function(target, step, id or f"{found_name}-{zlib.crc32(place.encode()):08x}")

    return decorator(target, name, decorate)


def _agent_function(function: Callable[..., Any], step: Step, agent_id: str) -> Any:
    parameters = Parameters(function)

    def begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
        if current_provider() is None:
            return None
        span = step.start(parameters.named(args, kwargs), {names.AGENT_ID: agent_id})
        return Call(step, span, function, set_value(_RUNNING, None))

    return traced(function, begin)


def _agent_class(cls: type, step: Step, agent_id: str | None) -> type:
    _wrap_methods(cls, step, agent_id)
    if not any(base in _agent_classes for base in cls.__mro__):
        _follow_subclasses(cls)
    _agent_classes.add(cls)
    cls.__spanlab_agent__ = step, agent_id  # type: ignore[attr-defined]
    return cls


def _follow_subclasses(cls: Any) -> None:
    """A subclass's own methods are the agent's too."""
    own_hook = vars(cls).get("__init_subclass__")

    def init_subclass(subclass: Any, /, **options: Any) -> None:
        (own_hook.__get__(None, subclass) if own_hook else super(cls, subclass).__init_subclass__)(**options)
        step, agent_id = subclass.__spanlab_agent__
        _wrap_methods(subclass, step, agent_id)

    cls.__init_subclass__ = classmethod(init_subclass)


def _wrap_methods(cls: type, step: Step, agent_id: str | None) -> None:
    for name in dir(cls):
        member = inspect.getattr_static(cls, name, None)
        is_public = name == "__call__" or not name.startswith(("_", "model_post_init"))
        if is_public and inspect.isfunction(member) and str(member.__module__).split(".")[0] not in _NOT_THE_AGENTS:
            body = member if name in vars(cls) else _inherited(cls, name)
            setattr(cls, name, _agent_method(member, body, step, agent_id))


def _inherited(cls: Any, name: str) -> Callable[..., Any]:
    """Looked up at each call, so that mixins and patches of the base class work as they did."""
    return lambda self, /, *args, **kwargs: getattr(super(cls, self), name)(*args, **kwargs)


def _agent_method(method: Callable[..., Any], body: Callable[..., Any], step: Step, agent_id: str | None) -> Any:
    parameters = Parameters(method)

    def begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
        if not args or current_provider() is None:
            return None
        instance = args[0]
        running: Any = get_value(_RUNNING)
        if running and running[0] is instance and running[1].is_recording():
            return None
        extra = {names.AGENT_ID: agent_id or _instance_id(instance, step.name), _METHOD: method.__qualname__}
        span = step.start(parameters.named(args, kwargs), extra)
        return Call(step, span, body, set_value(_RUNNING, (instance, span)))

    return traced(body, begin, like=method)


def _instance_id(instance: object, name: str) -> str:
    """Kept beside the instance, which may be frozen or unhashable. One with `__slots__` is known by its address."""
    key = id(instance)
    if key not in _instance_ids:
        with suppress(TypeError):
            weakref.finalize(instance, _instance_ids.pop, key, None)
            _instance_ids.setdefault(key, os.urandom(4).hex())
    return f"{name}-{_instance_ids.get(key) or f'{key:x}'}"
