"""Small SVG plots. Their colours come from the page's style sheet, so they follow light and dark."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from html import escape
from typing import NamedTuple

_WIDTH, _HEIGHT = 540, 290
_LEFT, _RIGHT, _TOP, _BOTTOM = 62, 510, 30, 246
_MOST_NAMES = 7
_MOST_DOTS = 30


class Point(NamedTuple):
    x: float
    y: float
    low: float | None = None
    high: float | None = None


class Series(NamedTuple):
    name: str
    points: Sequence[Point]


class Mark(NamedTuple):
    """A named place on the x axis, or with `y` a named point."""

    name: str
    x: float
    y: float | None = None


def percent(value: float) -> str:
    return f"{round(100 * value, 2):g}%"


def amount(value: float) -> str:
    value = float(f"{value:.3g}")  # first, so that 999,600 is 1M
    size, unit = next(pair for pair in ((1e9, "B"), (1e6, "M"), (1e3, "k"), (0, "")) if value >= pair[0])
    return f"{value / (size or 1):.3g}{unit}"


@dataclass(frozen=True)
class Axis:
    title: str
    form: Callable[[float], str] = amount
    top: float | None = None  # by default a round number above the data
    names: Sequence[str] = ()  # makes the values 0, 1, 2 and so on into categories

    def fitted(self, values: Sequence[float]) -> "_Scale":
        if self.names:
            every = math.ceil(len(self.names) / _MOST_NAMES)
            return _Scale(-0.5, len(self.names) - 0.5, list(enumerate(self.names))[::every])
        highest = self.top or max(values, default=0) or 1
        magnitude = 10 ** math.floor(math.log10(highest / 5))
        step = next(magnitude * n for n in (1, 2, 5, 10) if magnitude * n * 5 >= highest * 0.999)
        ticks = [step * n for n in range(math.ceil(round(highest / step, 6)) + 1)]
        return _Scale(0, ticks[-1], [(tick, self.form(tick)) for tick in ticks])

    def shown(self, value: float) -> str:
        return self.names[int(value)] if self.names else self.form(value)


class _Scale(NamedTuple):
    start: float
    end: float
    ticks: Sequence[tuple[float, str]]

    def share(self, value: float) -> float:
        return (min(value, self.end) - self.start) / (self.end - self.start)


class Plot:
    def __init__(self, x: Axis, y: Axis, series: Sequence[Series], marks: Sequence[Mark] = ()) -> None:
        self._x, self._y, self._series, self._marks = x, y, series, marks
        points = [point for each in series for point in each.points]
        self._across = x.fitted([point.x for point in points])
        self._up = y.fitted([point.high or point.y for point in points])

    def lines(self, *, diagonal: bool = False) -> str:
        shapes = [f'<path class="guide" d="M{_LEFT} {_BOTTOM}L{_RIGHT} {_TOP}"/>'] if diagonal else []
        for number, series in enumerate(self._series):
            path = "L".join(f"{self._left(point.x)} {self._top(point.y)}" for point in series.points)
            shapes.append(f'<path class="line s{number}" d="M{path}"/>')
            for point in series.points if len(series.points) <= _MOST_DOTS else ():
                at = f'cx="{self._left(point.x)}" cy="{self._top(point.y)}"'
                shapes.append(self._interval(point, self._left(point.x)))
                shapes.append(
                    f'<circle class="fill s{number}" {at} r="3.5">{self._tip(series, point)}</circle>'
                )
        return self._framed(shapes)

    def bars(self, span: float = 1) -> str:
        """Each x is the middle of a stretch this wide, which the series share."""
        room = min(72, 0.84 * span * (_RIGHT - _LEFT) / (self._across.end - self._across.start))
        width, shapes = room / len(self._series), []
        for number, series in enumerate(self._series):
            for point in series.points:
                left, top = self._left(point.x) - room / 2 + number * width, self._top(point.y)
                box = f'x="{left:.1f}" y="{top}" width="{width:.1f}" height="{_BOTTOM - top:.1f}"'
                shapes.append(f'<rect class="fill s{number}" {box}>{self._tip(series, point)}</rect>')
                shapes.append(self._interval(point, left + width / 2))
        return self._framed(shapes)

    def _left(self, value: float) -> float:
        return round(_LEFT + self._across.share(value) * (_RIGHT - _LEFT), 1)

    def _top(self, value: float) -> float:
        return round(_BOTTOM - self._up.share(value) * (_BOTTOM - _TOP), 1)

    def _tip(self, series: Series, point: Point) -> str:
        return (
            f"<title>{escape(f'{series.name} at {self._x.shown(point.x)}: {self._y.shown(point.y)}')}</title>"
        )

    def _interval(self, point: Point, left: float) -> str:
        if point.low is None or point.high is None:
            return ""
        low, high = self._top(point.low), self._top(point.high)
        return f'<path class="interval" d="M{left - 4:.1f} {low}h8m-4 0V{high}m-4 0h8"/>'

    def _grid(self) -> Iterator[str]:
        for value, name in self._up.ticks:
            yield f'<path class="grid" d="M{_LEFT} {self._top(value)}H{_RIGHT}"/>'
            yield _text(name, _LEFT - 8, self._top(value) + 4, "end")
        for value, name in self._across.ticks:
            yield _text(name, self._left(value), _BOTTOM + 17, "middle")
        yield _text(self._x.title, (_LEFT + _RIGHT) / 2, _HEIGHT - 6, "middle")
        yield f'<g transform="rotate(-90)">{_text(self._y.title, -(_TOP + _BOTTOM) / 2, 13, "middle")}</g>'

    def _marked(self) -> Iterator[str]:
        for number, mark in enumerate(self._marks):
            left = self._left(mark.x)
            if mark.y is None:
                top: float = _TOP - 4 - 13 * (number % 2)  # in two rows, so that close names stay apart
                yield f'<path class="guide" d="M{left} {top}V{_BOTTOM}"/>'
                yield _text(mark.name, left, top - 3, "middle")
            elif mark.x <= self._across.end:
                top, side = self._top(mark.y), 1 if left < _RIGHT - 90 else -1
                yield f'<circle class="mark" cx="{left}" cy="{top}" r="4.5"/>'
                yield _text(
                    mark.name, left + 8 * side, min(top + 15, _BOTTOM - 5), "start" if side > 0 else "end"
                )

    def _framed(self, shapes: list[str]) -> str:
        keys = (
            f'<span><i class="s{number}"></i>{escape(series.name)}</span>'
            for number, series in enumerate(self._series if len(self._series) > 1 else ())
        )
        return (
            f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" '
            f'aria-label="{escape(f"{self._y.title} by {self._x.title}")}">'
            f'{"".join((*self._grid(), *shapes, *self._marked()))}</svg><p class="legend">{"".join(keys)}</p>'
        )


def _text(words: str, left: float, top: float, anchor: str) -> str:
    return f'<text x="{left}" y="{top}" text-anchor="{anchor}">{escape(words)}</text>'
