"""`turnwatch replay`."""

import asyncio
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import typer
from rich.progress import Progress

from stream_app.analysis.comparison import Comparison, Replayed, change_of, compare
from stream_app.analysis.decisions import Recorded
from stream_app.analysis.reading import AuditReader
from stream_app.cli.analysis_source import Selection, exit_code, require_decisions
from stream_app.cli.process import run, stop_on_signal
from stream_app.cli.replay_summary import change_line, print_replayed
from stream_app.cli.terminal import complain, counted, err, out, print_json
from stream_app.judge.choose import open_judge
from stream_app.model.clock import now_ms
from stream_app.model.decision import Decision
from stream_app.model.environment import from_environment
from stream_app.model.errors import TurnwatchError
from stream_app.model.events import SessionKey
from stream_app.model.judge_settings import JudgeSettings
from stream_app.model.policy import Policy, load_policy
from stream_app.model.settings import load_settings
from stream_app.pipeline.context import Context
from stream_app.pipeline.live_policy import judged_by
from stream_app.pipeline.tasks import Crew

_SESSIONS_SHOWN = 10


def replay(selection: Selection, policy_file: Path | None, show: int | None, as_json: bool) -> int:
    settings = load_settings()
    audit = selection.open(settings)
    replayed = run(compare(audit, _candidate(policy_file)), settings)
    require_decisions(audit)
    return _finish(audit, replayed, show, as_json)


class _DamageWarning:
    """Or a follower with the wrong secret would stay silent, as it does when nothing differs."""

    def __init__(self, audit: AuditReader) -> None:
        self._audit, self._warned = audit, False

    def take(self, run: list[Recorded]) -> None:
        if self._audit.damaged and not self._warned:
            self._warned = True
            complain("Records are being left out: they are damaged, or TURNWATCH_SECRET is not theirs.")

    def forget(self, keys: Sequence[SessionKey]) -> None:
        """It keeps no state for a session."""


def follow(selection: Selection, policy_file: Path | None, show: int | None, as_json: bool) -> int:
    settings = load_settings()
    audit = selection.open(settings)
    if not selection.since:
        audit.scope = replace(audit.scope, since_ms=now_ms())

    def watch(recorded: Recorded, decision: Decision, differs: bool) -> None:
        if differs and as_json:
            print_json(change_of(recorded, decision))
        elif differs:
            out.print(change_line(change_of(recorded, decision)), soft_wrap=True)

    comparison = Comparison(audit, _candidate(policy_file), watch)

    async def work() -> None:
        stop, crew = stop_on_signal(), Crew()
        err.print("Following. Each difference is printed as it is decided. Ctrl-C gives the totals.")
        crew.start(audit.follow(comparison, _DamageWarning(audit)))
        ends = asyncio.create_task(stop.wait()), asyncio.create_task(crew.until_failure())
        try:
            done, _ = await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
            await done.pop()
        finally:
            await crew.end()

    run(work(), settings)
    if not audit.last_ms:
        complain("No decision came, so nothing was compared.")
    return _finish(audit, comparison.result(), show, as_json)


def rejudge(
    selection: Selection, policy_file: Path | None, show: int | None, yes: bool, as_json: bool
) -> int:
    from stream_app.analysis import rejudge as rejudging

    if selection.unverified:
        raise TurnwatchError("--rejudge reads conversation text, which takes the secret. Drop --unverified.")
    settings, judge, candidate = load_settings(), from_environment(JudgeSettings), _candidate(policy_file)
    audit = selection.open(settings)
    # So that what is sent is what was estimated, however long the user thinks it over.
    audit.scope = replace(audit.scope, until_ms=min(audit.scope.until_ms, now_ms() + 1))
    bill = run(rejudging.estimate(audit, candidate, judge.context_tokens), settings)
    require_decisions(audit)
    if not bill.calls:
        gone = counted(bill.sessions_without_their_text, "session")
        raise TurnwatchError(f"There is no text to judge. It is erased, expired or incomplete for {gone}.")
    policy = candidate or audit.newest_policy
    assert audit.keyring

    cost = judge.prices.of(bill.prompt_tokens, 0, bill.completion_tokens)
    tokens = f"about {bill.prompt_tokens:,} prompt and {bill.completion_tokens:,} reply tokens before caching"
    price = "" if cost is None else f", costing about {cost:,.2f}"
    size = f"{judge.model}: {tokens}{price}" if judge.model else "the built-in judge, which uses no tokens"
    err.print(
        f"{counted(bill.sessions, 'session')}, {counted(bill.calls, 'call')} to {size}.", soft_wrap=True
    )
    estimate = asdict(bill) | {"judge": judge.model, "cost": cost}
    if judge.model and not yes and not (sys.stdin.isatty() and typer.confirm("Send them?", err=True)):
        if as_json:
            print_json({"estimate": estimate})
        raise TurnwatchError("Nothing was sent. Pass --yes to accept the estimate.")

    comparison, keyring = Comparison(audit, candidate), audit.keyring

    async def work() -> Counter[str]:
        context = Context.of(settings, policy, asked := open_judge(settings, judged_by(policy)), keyring)
        try:
            with Progress(console=err, transient=True, disable=not err.is_terminal) as bar:
                task = bar.add_task("Judging", total=bill.sessions)
                return await rejudging.rejudge(audit, comparison, context, lambda: bar.advance(task))
        finally:
            await asked.close()

    failures = run(work(), settings)
    code = _finish(audit, comparison.result(), show, as_json, estimate=estimate, judge_failures=failures)
    if failures:
        causes = ", ".join(f"{count:,} {cause}" for cause, count in failures.most_common())
        complain(f"The judge failed {counted(failures.total(), 'time')} ({causes}), which shows as changes.")
    return code or int(bool(failures))


def _candidate(policy_file: Path | None) -> Policy | None:
    return load_policy(policy_file) if policy_file else None


def _finish(audit: AuditReader, replayed: Replayed, show: int | None, as_json: bool, **more: object) -> int:
    shown = _SESSIONS_SHOWN if show is None and not as_json else show
    replayed = replace(replayed, sessions=replayed.sessions[:shown])
    if as_json:
        print_json(vars(replayed) | more)
    else:
        print_replayed(replayed, rejudged=bool(more))
    return exit_code(audit)
