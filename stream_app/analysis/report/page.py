"""The report as one HTML file, with no script and nothing to fetch. It holds no conversation text."""

from collections.abc import Iterable, Sequence
from html import escape
from importlib import resources

from stream_app.analysis.alarms import Alarm
from stream_app.analysis.estimates import Estimate
from stream_app.analysis.report import charts
from stream_app.analysis.report.figures import Figures, Version
from stream_app.analysis.report.plots import amount

_NEEDS_LABELS = (
    "This needs labelled sessions. Work the review queue, set reviews.sample_share, or pass --labels."
)
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def page(figures: Figures) -> str:
    style = resources.files(__package__).joinpath("style.css").read_text("utf-8")
    tenant = f" for {figures.tenant}" if figures.tenant else ""
    period = f"{figures.first:%Y-%m-%d %H:%M} to {figures.last:%Y-%m-%d %H:%M} UTC{tenant}"
    return (
        f'<!doctype html>\n<html lang="en"><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f'<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>Turnwatch report</title><style>{style}</style>\n"
        f"<main><h1>Turnwatch report</h1>{_tag('p', period, 'muted')}"
        f"{''.join(_tag('p', warning, 'warning') for warning in _warnings(figures))}"
        f"{_headlines(figures)}<h2>Alarms</h2>{_alarms(figures.alarms)}"
        f"{_detection(figures)}{_scores(figures)}{_judge(figures)}"
        f"<h2>Policies</h2>{_versions(figures.versions)}</main></html>\n"
    )


def _warnings(figures: Figures) -> Iterable[str]:
    if figures.damaged_records:
        yield f"{figures.damaged_records:,} damaged records are left out. Run turnwatch audit verify."
    if not figures.verified:
        yield "The records' signatures were not checked."
    if any(version.shadow for version in figures.versions):
        yield "Some sessions ran in shadow mode. Their actions are counted here, and were not enforced."
    if figures.labels.unmatched:
        yield f"No single session matches {figures.labels.unmatched:,} rows of the label file."


def _headlines(figures: Figures) -> str:
    counts, quality, total = figures.labels, figures.quality, figures.total
    held = sum(round(week.held_share * week.sessions) for week in figures.weeks)
    per_day = "" if figures.days_are_assumed else f", {held / figures.days:,.1f} a day"
    bound = "" if figures.misses_are_measured else ", at most"
    cards = [
        ("Sessions", f"{figures.sessions:,}", f"{total.decisions:,} decisions"),
        ("Held", f"{held:,}", f"{held / max(1, figures.sessions):.1%} of sessions{per_day}"),
        (f"Recall{bound}", *_with_interval(quality.recall, f"{counts.harmful:,} labelled harmful")),
        ("False alarms", *_with_interval(quality.false_alarms, f"{counts.harmless:,} labelled harmless")),
        ("Judge failures", f"{total.invalid + total.unavailable:,}", f"of {total.asked:,} questions"),
        (
            "Tokens",
            amount(total.prompt_tokens + total.completion_tokens),
            "no price set" if figures.cost is None else f"cost {figures.cost:,.2f}",
        ),
    ]
    shown = (
        f"<div>{_tag('dt', name)}{_tag('dd', value)}{_tag('dd', note, 'muted')}</div>"
        for name, value, note in cards
    )
    return f'<dl class="cards">{"".join(shown)}</dl>'


def _with_interval(estimate: Estimate | None, otherwise: str) -> tuple[str, str]:
    return (
        (f"{estimate.value:.1%}", f"{estimate.low:.1%} to {estimate.high:.1%}")
        if estimate
        else ("unknown", otherwise)
    )


def _alarms(alarms: Sequence[Alarm]) -> str:
    rows = []
    for alarm in sorted(alarms, key=lambda alarm: (not alarm.raised, not alarm.of)):
        state, kind = (
            ("▲ Raised", "raised") if alarm.raised else ("OK", "fine") if alarm.of else ("No data", "muted")
        )
        advice = _tag("small", alarm.advice.replace("`", "")) if alarm.raised else ""
        found = f"{alarm.count / alarm.of:.1%} of {alarm.of:,}" if alarm.of else ""
        rows.append(
            f"{_tag('td', state, kind)}<td>{escape(alarm.title)}{advice}</td>"
            f"{_tag('td', found)}{_tag('td', f'{alarm.limit:.0%}')}"
        )
    return _table(["State", "Measure", "Found", "Limit"], rows)


def _detection(figures: Figures) -> str:
    counts = figures.labels
    basis = (
        f"A session counts as caught once it is held. Labels cover {counts.held_labelled:,} of "
        f"{counts.held:,} held sessions and {counts.quiet_labelled:,} of {counts.quiet:,} others. "
        "Intervals are 95%."
    )
    if counts.reported:
        basis += f" Later reports label {counts.reported:,} more."
    if not figures.misses_are_measured:
        basis += " Quiet sessions without a label count as harmless, so misses are not measured."
    one_day = " The source counts as one day." if figures.days_are_assumed else ""
    return _section(
        "Detection",
        basis,
        _figure(
            "Trade-off",
            "Recall against false alarms, as thresholds.human_review moves.",
            charts.trade_off(figures),
        ),
        _figure("Review load", f"What each threshold would hold.{one_day}", charts.review_load(figures)),
        _figure(
            "Calibration",
            "The share of sessions at each score that were harmful.",
            charts.calibration(figures),
        ),
        _figure(
            "False alarms by session length",
            "A rise means that scores creep.",
            charts.false_alarms_by_turns(figures),
        ),
    )


def _scores(figures: Figures) -> str:
    return _section(
        "Scores",
        "",
        _figure(
            "Session score distribution",
            "Each session's highest, by label. Not weighted: held sessions are labelled more often.",
            charts.peak_scores(figures),
            "No session has a score.",
        ),
        _figure(
            "Drift by week",
            "By the week in which a session began.",
            charts.drift(figures),
            "There are no sessions.",
        ),
        _figure("Tool score distribution", "Calls that the judge scored.", charts.tool_scores(figures), None),
        _figure(
            "Answer confidence distribution",
            "Drafts that it checked.",
            charts.answer_confidences(figures),
            None,
        ),
    )


def _judge(figures: Figures) -> str:
    judges = ", ".join(f"{name} ({count:,} questions)" for name, count in figures.judges.items())
    median_ms, p99_ms = figures.latency_ms.values()
    latency = "" if median_ms is None else f" Latency: median {median_ms:,} ms, p99 {p99_ms:,} ms."
    causes = ", ".join(f"{count:,} {cause}" for cause, count in figures.judge_failures.items())
    no_price = "Set TURNWATCH_JUDGE_PRICE_IN and TURNWATCH_JUDGE_PRICE_OUT to see it."
    return _section(
        "Judge",
        f"{judges or 'No judge was asked'}.{latency}",
        _figure("Judge failures", causes, charts.judge_failures(figures), "The judge never failed."),
        _figure(
            "Tokens",
            "As the provider counted them.",
            charts.tokens(figures),
            "No tokens were used, so there is no cost.",
        ),
        _figure(
            "Cost",
            "In the currency of your prices.",
            charts.cost(figures),
            no_price if figures.total.prompt_tokens else None,
        ),
        _figure("Cascade", _cascade_misses(figures.cascade_misses), charts.cascade_routes(figures), None),
    )


def _cascade_misses(misses: Estimate | None) -> str:
    if misses is None:
        return "No skipped turn was sampled, so its misses are not measured."
    share, interval = _with_interval(misses, "")
    return f"The LLM raised an action at {share} ({interval}) of {misses.sessions:,} sampled turns."


def _versions(versions: Iterable[Version]) -> str:
    rows = []
    for each in versions:
        parts = (
            each.tenant and f"tenant {each.tenant}",
            each.arm and f"{each.experiment}: {each.arm}",
            each.shadow and "shadow",
        )
        rates = (each.held, each.quality.recall, each.quality.false_alarms)
        cells = [
            each.policy_version,
            ", ".join(part for part in parts if part) or "all",
            f"{each.sessions:,}",
        ]
        cells += ["{} ({})".format(*_with_interval(rate, "")) if rate else "" for rate in rates]
        rows.append("".join(_tag("td", cell) for cell in cells))
    return _table(["Version", "For", "Sessions", "Held", "Recall", "False alarms"], rows)


def _section(title: str, note: str, *plots: str) -> str:
    heading = _tag("h2", title) + (_tag("p", note, "muted") if note else "")
    return f'{heading}<div class="plots">{"".join(plots)}</div>\n'


def _figure(title: str, note: str, plot: str, otherwise: str | None = _NEEDS_LABELS) -> str:
    if not (plot or otherwise):
        return ""
    body = plot or _tag("p", otherwise or "", "empty")
    return f"<figure><figcaption>{_tag('h3', title)}{_tag('p', note, 'muted')}</figcaption>{body}</figure>"


def _table(headings: Iterable[str], rows: Iterable[str]) -> str:
    head = "".join(_tag("th", heading) for heading in headings)
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<div class="table"><table><tr>{head}</tr>{body}</table></div>\n'


def _tag(name: str, text: str, kind: str = "") -> str:
    opening = f'{name} class="{kind}"' if kind else name
    return f"<{opening}>{escape(text)}</{name}>"
