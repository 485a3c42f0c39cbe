"""Where the marks of a chart go. Positions are percentages, so one drawing fits any width with no script."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

type Point = tuple[float, float]


class Series(NamedTuple):
    name: str
    colour: str
    """A class of the style sheet."""
    values: Sequence[float | None]
    intervals: Sequence[tuple[float, float] | None] = ()


class Slot(NamedTuple):
    """One position along the horizontal axis: a period or a run."""

    label: str
    link: str | None = None


class Bar(NamedTuple):
    colour: str
    top: float
    height: float


def round_up(value: float) -> float:
    """The next round number whose half is round too."""
    if value <= 0:
        return 1.0
    power = 10.0 ** math.floor(math.log10(value))
    return next(step * power for step in (1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10) if step * power >= value * (1 - 1e-9))


@dataclass(frozen=True)
class Chart:
    title: str
    slots: Sequence[Slot]
    series: Sequence[Series]
    show: Callable[[float], str]
    stacked: bool = False
    """Bars on top of one another. Otherwise lines."""
    ceiling: float | None = None

    @property
    def empty(self) -> bool:
        return all(value is None for one in self.series for value in one.values)

    @cached_property
    def top(self) -> float:
        columns = zip(*([value or 0 for value in one.values] for one in self.series), strict=True)
        return self.ceiling or round_up(max((sum(c) if self.stacked else max(c) for c in columns), default=0))

    @property
    def width(self) -> float:
        return 100 / len(self.slots)

    def x(self, index: int) -> float:
        return round((index + 0.5) * self.width, 2)

    def y(self, value: float) -> float:
        return round(100 - 100 * value / self.top, 2)

    def bars(self, index: int) -> list[Bar]:
        bars, total = [], 0.0
        for one in self.series:
            if value := one.values[index]:
                total += value
                bars.append(Bar(one.colour, self.y(total), round(100 - self.y(value), 2)))
        return bars

    def points(self, series: Series) -> list[Point]:
        return [(self.x(index), self.y(value)) for index, value in enumerate(series.values) if value is not None]

    def segments(self, series: Series) -> list[tuple[Point, Point]]:
        return list(pairwise(self.points(series)))

    def caption(self, index: int) -> str:
        lines = [self.slots[index].label]
        for one in self.series:
            if (value := one.values[index]) is not None:
                interval = one.intervals[index] if one.intervals else None
                within = f" ({'–'.join(map(self.show, interval))})" if interval else ""
                lines.append(f"{one.name}: {self.show(value)}{within}")
        return "\n".join(lines)
