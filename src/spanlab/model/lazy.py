"""A value that is worked out when it is first read."""

from collections.abc import Callable
from typing import Any


class Lazy[T]:
    """Compares, prints and pickles as its value."""

    __slots__ = ("_compute", "_value")
    _value: T

    def __init__(self, compute: Callable[[], T] | None) -> None:
        self._compute = compute

    @staticmethod
    def of(value: T) -> Lazy[T]:
        ready: Lazy[T] = Lazy(None)
        ready._value = value
        return ready

    def get(self) -> T:
        if (compute := self._compute) is not None:
            self._value = compute()
            self._compute = None
        return self._value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Lazy) and self.get() == other.get()

    def __hash__(self) -> int:
        return 0

    def __repr__(self) -> str:
        return repr(self.get())

    def __reduce__(self) -> tuple[Any, ...]:
        return Lazy.of, (self.get(),)
