"""A quicker way to make the frozen dataclasses of which every span needs one."""

from collections.abc import Callable
from dataclasses import field, fields, make_dataclass
from typing import Any, cast


def quick_constructor[**P, T](frozen: Callable[P, T]) -> Callable[P, T]:
    """Takes the arguments of a frozen dataclass with slots, and gives an instance of that very class.

    A frozen `__init__` sets each field through a call of `object.__setattr__`, which is several times slower than an
    assignment. So a twin with the same slots, which is not frozen, fills them in and then changes its class.
    """

    def freeze(self: Any) -> None:
        self.__class__ = frozen

    model: Any = frozen
    same: list[Any] = [
        (one.name, one.type, field(default=one.default, default_factory=one.default_factory)) for one in fields(model)
    ]
    twin = make_dataclass(model.__name__, same, namespace={"__post_init__": freeze}, slots=True, repr=False, eq=False)
    return cast(Callable[P, T], twin)
