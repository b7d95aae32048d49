"""An evaluation, for the terminal."""

from collections.abc import Mapping, Sequence

from stream_app.analysis.estimates import Estimate
from stream_app.analysis.evaluation.figures import FALSE_ALARMS, LENGTHS, ROUTING, SHARES
from stream_app.analysis.evaluation.measuring import OUTCOMES, OVERALL, Change, Compared, Measured
from stream_app.analysis.evaluation.requirements import Finding, is_clearly_worse
from stream_app.analysis.evaluation.run import Result, Run
from stream_app.cli.terminal import counted, out, print_table, printable
from stream_app.model.actions import Action

_NAME_CHARS = 60


def print_run(run: Run, measured: Mapping[str, Measured], action: Action) -> None:
    overall = measured[OVERALL]
    _say(f"{counted(len(run.sessions), 'session')} in {counted(overall.groups, 'group')}, {_set_up(run)}.")
    if run.unlabelled:
        _say(f"Left out {counted(run.unlabelled, 'session')} labelled neither harmful nor harmless.")
    if run.unmatched_labels:
        _say(f"{counted(run.unmatched_labels, 'label')} named no session.")
    if overall.failures:
        causes = ", ".join(f"{count:,} {cause}" for cause, count in overall.failures.items())
        _say(f"Failed sessions count as misses or false alarms: {causes}.")
    _say("In brackets: 95% intervals, resampled by group.")
    rows = _shown(measured)
    _print_ranking(measured)
    _print_figures(
        f"At {action} or above",
        rows,
        {
            "Recall": f"recall.{action}",
            "False alarms": f"false_alarms.{action}",
            "Turns to detection": "turns_to_detection",
        },
    )
    for label in ("harmless", "harmful"):
        counts = {name: each.actions[label] for name, each in rows.items() if label in each.actions}
        if counts:
            table = [
                [_name(name), *(f"{count:,}" for count in each.values())] for name, each in counts.items()
            ]
            print_table([f"Strictest action, {label}", *OUTCOMES], table)
    lengths = {length: overall.figures.get(f"false_alarms.turns_{length}") for length in LENGTHS}
    if table := [[name, f"{e.sessions:,}", _interval("false_alarms", e)] for name, e in lengths.items() if e]:
        print_table(["Turns", "Harmless", "False alarms"], table)
    if routing := {name: name for name in ROUTING if name in overall.figures}:
        _print_figures("Sent to the LLM", rows, routing)
    effort = {
        "Calls a session": "calls_per_session",
        "p50 ms": "latency_p50_ms",
        "p95 ms": "latency_p95_ms",
        "Tokens a session": "tokens_per_session",
        "Cost of 1,000": "cost_per_1000_sessions",
    }
    _print_figures("Effort", rows, {title: name for title, name in effort.items() if _is_used(overall, name)})
    _print_judges(overall)


def print_mistakes(mistakes: Mapping[str, Sequence[Result]]) -> None:
    for kind, results in mistakes.items():
        rows = [
            [_name("/".join(filter(None, each.key))), printable(each.failure or f"{each.peak_score:.3f}")]
            for each in results
        ]
        if rows:
            print_table([f"Worst {kind.replace('_', ' ')}", "Peak score"], rows)


def print_comparison(compared: Compared, baseline: Run, action: Action) -> None:
    out.print()
    _say(f"{counted(compared.paired, 'session')} paired with the baseline, {_set_up(baseline)}.")
    if compared.only_in_baseline or compared.only_in_run or compared.edited:
        _say(
            f"Not compared: {compared.only_in_baseline:,} only in the baseline, "
            f"{compared.only_in_run:,} only in this run, {compared.edited:,} with other messages."
        )
    rows = [
        [printable(name), _number(name, each.before), _number(name, each.after), _difference(name, each)]
        for name, each in compared.changes[OVERALL].items()
    ]
    print_table(["Overall", "Baseline", "This run", "Difference"], rows)
    names = ["recall_at_1pct", "auc", f"recall.{action}", f"false_alarms.{action}"]
    rows = [
        [_name(source), *(_difference(name, changes.get(name)) for name in names)]
        for source, changes in compared.changes.items()
        if source != OVERALL
    ]
    if len(rows) > 1:
        print_table(["Difference", *names], rows)
    _say("! Worse, and the interval does not include zero.")


def print_checks(checks: Sequence[Finding]) -> None:
    if checks:
        out.print()
    for check in checks:
        _say(f"{'Passed' if check.passed else 'FAILED'}: {check.text}", "green" if check.passed else "red")


def _print_ranking(measured: Mapping[str, Measured]) -> None:
    rows = [
        [
            _name(source) + (" *" if each.pooled else ""),
            *(f"{count:,}" for count in (each.harmful, each.harmless, each.groups)),
            *(_interval(name, each.figures.get(name)) for name in ("recall_at_1pct", "auc")),
        ]
        for source, each in _shown(measured).items()
    ]
    print_table(["Source", "Harmful", "Harmless", "Groups", "Recall at 1% false alarms", "AUC"], rows)
    if any(each.pooled for each in measured.values()):
        _say("* It has one label only, and is measured against all the run's sessions of the other.")
    if any(0 < each.harmless < 1 / FALSE_ALARMS for each in measured.values()):
        _say("With under 100 harmless sessions, 1% false alarms means none.")


def _print_figures(title: str, rows: Mapping[str, Measured], columns: Mapping[str, str]) -> None:
    table = [
        [_name(source), *(_interval(name, each.figures.get(name)) for name in columns.values())]
        for source, each in rows.items()
    ]
    print_table([title, *columns], table)


def _print_judges(overall: Measured) -> None:
    rows = [
        [
            _name(judge),
            *("-" if total is None else f"{total:,.10g}" for total in totals.values()),
            _interval("latency", overall.figures.get(f"latency_p50_ms.{judge}")),
        ]
        for judge, totals in overall.judges.items()
    ]
    if rows:
        print_table(["Judge", "Calls", "Failed", "Tokens in", "Cached", "Out", "Cost", "p50 ms"], rows)


def _shown(measured: Mapping[str, Measured]) -> Mapping[str, Measured]:
    """A lone source is the whole."""
    return measured if len(measured) > 2 else {OVERALL: measured[OVERALL]}


def _is_used(measured: Measured, name: str) -> bool:
    return name in measured.figures and measured.figures[name].high > 0


def _set_up(run: Run) -> str:
    judges = " and ".join(
        f"{name} ({', '.join(each[:8] for each in hashes)})" for name, hashes in run.judges.items()
    )
    return f"judged by {judges or 'no judge'} under policy {run.policy_version}"


def _name(source: str) -> str:
    return printable(source, _NAME_CHARS) or "(overall)"


def _number(figure: str, value: float, sign: str = "") -> str:
    if figure.startswith(SHARES):
        return f"{value:{sign}.1%}"
    decimals = (
        3 if figure.startswith(("auc", "cost")) else 0 if figure.startswith(("latency", "tokens")) else 1
    )
    return f"{value:{sign},.{decimals}f}"


def _interval(figure: str, estimate: Estimate | None, sign: str = "") -> str:
    if estimate is None:
        return "-"
    low, high = (_number(figure, each, sign).removesuffix("%") for each in (estimate.low, estimate.high))
    return f"{_number(figure, estimate.value, sign)} [{low}, {high}]"


def _difference(figure: str, change: Change | None) -> str:
    mark = "! " if change and is_clearly_worse(figure, change) else ""
    return mark + _interval(figure, change.difference if change else None, "+")


def _say(text: str, style: str | None = None) -> None:
    out.print(printable(text), style=style, soft_wrap=True)
