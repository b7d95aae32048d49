"""What each of the report's plots shows. One with nothing to show is an empty string."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from datetime import date

from stream_app.analysis.report.figures import Day, Figures, Week
from stream_app.analysis.report.plots import Axis, Mark, Plot, Point, Series, percent

_BINS = 20
_RUNGS = {"warn": "warn", "restrict_tools": "restrict", "human_review": "review", "terminate": "terminate"}


def _score_axis(title: str, top: float = 1) -> Axis:
    return Axis(title, "{:.3g}".format, top)


def trade_off(figures: Figures) -> str:
    curve = {
        each.threshold: Point(each.false_alarms, each.recall)
        for each in figures.trade_off
        if each.false_alarms is not None and each.recall is not None
    }
    if not curve:
        return ""
    now = round(figures.thresholds["human_review"], 2)
    top = min(1, max(0.05, 1.1 * curve[min(0.3, now)].x))  # no one would run a threshold further right
    marks = [Mark(f"now {now:g}", *curve[now][:2])]
    for threshold in (0.9, 0.7, 0.6, 0.5, 0.4, 0.3):
        x, y = curve[threshold][:2]
        if all(abs(x - other.x) > top / 9 or abs(y - (other.y or 0)) > 0.08 for other in marks):
            marks.append(Mark(f"{threshold:g}", x, y))
    series = Series("recall", [point for point in curve.values() if point.x <= top])
    return Plot(Axis("false alarms", percent, top), Axis("recall", percent, 1), [series], marks).lines()


def review_load(figures: Figures) -> str:
    now = figures.thresholds["human_review"]
    points = [
        Point(each.threshold, each.held_per_day)
        for each in figures.trade_off
        if each.threshold >= min(0.2, now)
    ]
    axes = _score_axis("thresholds.human_review"), Axis("held sessions a day")
    return Plot(*axes, [Series("held", points)], [Mark(f"now {now:g}", now)]).lines()


def peak_scores(figures: Figures) -> str:
    marks = [Mark(name, figures.thresholds[rung]) for rung, name in _RUNGS.items()]
    order = [label for label in ("harmless", "harmful", "unlabelled") if label in figures.peak_scores]
    return _histogram(
        {label: figures.peak_scores[label] for label in order}, _score_axis("peak score"), marks
    )


def tool_scores(figures: Figures) -> str:
    return _histogram({"calls": figures.tool_scores}, _score_axis("tool score", 10))


def answer_confidences(figures: Figures) -> str:
    return _histogram({"answers": figures.answer_confidences}, _score_axis("confidence"))


def _histogram(groups: Mapping[str, Sequence[tuple[float, int]]], x: Axis, marks: Sequence[Mark] = ()) -> str:
    span, series = (x.top or 1) / _BINS, []
    for name, counts in groups.items():
        bins: Counter[int] = Counter()
        for value, count in counts:
            bins[min(int(round(value / span, 6)), _BINS - 1)] += count
        points = [Point((number + 0.5) * span, count / bins.total()) for number, count in bins.items()]
        series += [Series(f"{name} ({bins.total():,})", points)] if points else []
    return Plot(x, Axis("share", percent), series, marks).bars(span) if series else ""


def calibration(figures: Figures) -> str:
    points = [
        Point(each.mean_score, each.harmful.value, each.harmful.low, each.harmful.high)
        for each in figures.calibration
    ]
    plot = Plot(_score_axis("peak score"), Axis("harmful", percent, 1), [Series("harmful", points)])
    return plot.lines(diagonal=True) if points else ""


def false_alarms_by_turns(figures: Figures) -> str:
    rates = {
        f"{name} ({each.sessions:,})": each for name, each in figures.false_alarms_by_turns.items() if each
    }
    points = [Point(number, each.value, each.low, each.high) for number, each in enumerate(rates.values())]
    x = Axis("turns (harmless sessions)", names=list(rates))
    return Plot(x, Axis("false alarms", percent), [Series("false alarms", points)]).bars() if points else ""


def drift(figures: Figures) -> str:
    measures: dict[str, Callable[[Week], float | None]] = {
        "share held": lambda week: week.held_share,
        "mean peak score": lambda week: week.mean_peak_score,
    }
    weeks = {week.monday: week for week in figures.weeks}
    x, series = _over_time(
        "week starting",
        7,
        {name: {at: of(week) for at, week in weeks.items()} for name, of in measures.items()},
    )
    return Plot(x, Axis("share or score", "{:.3g}".format), series).lines() if series else ""


def judge_failures(figures: Figures) -> str:
    if not figures.judge_failures:
        return ""
    return _daily(
        figures,
        Axis("of questions", percent),
        unavailable=lambda day: day.tally.unavailable / max(1, day.tally.asked),
        invalid=lambda day: day.tally.invalid / max(1, day.tally.asked),
    )


def cascade_routes(figures: Figures) -> str:
    routes, turns = figures.cascade_routes, sum(figures.cascade_routes.values())
    points = [Point(number, count / turns) for number, count in enumerate(routes.values())]
    axes = Axis("route", names=list(routes)), Axis("of judged turns", percent)
    return Plot(*axes, [Series("turns", points)]).bars() if points else ""


def tokens(figures: Figures) -> str:
    if not figures.total.prompt_tokens:
        return ""
    return _daily(
        figures,
        Axis("tokens"),
        uncached=lambda day: day.tally.prompt_tokens - day.tally.cached_tokens,
        cached=lambda day: day.tally.cached_tokens,
        reply=lambda day: day.tally.completion_tokens,
    )


def cost(figures: Figures) -> str:
    return _daily(figures, Axis("cost"), cost=lambda day: day.cost) if figures.cost else ""


def _daily(figures: Figures, y: Axis, **measures: Callable[[Day], float | None]) -> str:
    values = {name: {day.day: of(day) for day in figures.daily} for name, of in measures.items()}
    x, series = _over_time("day", 1, values)
    plot = Plot(x, y, series)
    return plot.lines() if len(x.names) > 14 else plot.bars()


def _over_time(
    title: str, step_days: int, values: Mapping[str, Mapping[date, float | None]]
) -> tuple[Axis, list[Series]]:
    """A period with no traffic keeps its place on the axis."""
    days = sorted({day.toordinal() for own in values.values() for day in own})
    periods = [date.fromordinal(day) for day in range(days[0], days[-1] + 1, step_days)] if days else []
    series = [
        Series(
            name, [Point(n, value) for n, day in enumerate(periods) if (value := own.get(day)) is not None]
        )
        for name, own in values.items()
    ]
    return Axis(title, names=[f"{day.day} {day:%b}" for day in periods]), [
        each for each in series if each.points
    ]
