"""Fills in each labelled session's result from the audit of its playback."""

from collections import defaultdict
from collections.abc import Sequence

from stream_app.analysis.decisions import Recorded
from stream_app.analysis.evaluation.run import Result, Run, Usage
from stream_app.analysis.evaluation.sessions import Labelled
from stream_app.analysis.reading import AuditReader
from stream_app.analysis.survey import ROUTING_RANK, Survey
from stream_app.model.actions import Action, Reason
from stream_app.model.checks import Check
from stream_app.model.errors import TurnwatchError
from stream_app.model.events import EventKind, SessionKey
from stream_app.model.judge_settings import Prices
from stream_app.model.verdict import JudgeCall, Outcome

RAISED = tuple(Action)[1:]


async def record(audit: AuditReader, labelled: Labelled, prices: Prices) -> Run:
    survey, recorder = Survey(audit), _Recorder(labelled.sessions)
    await audit.feed(survey, recorder)
    if not audit.last_ms:
        raise TurnwatchError("The labelled sessions hold no messages.")
    for result in labelled.sessions:
        if row := survey.rows.get(result.key):
            result.turns, result.peak_score = row.turns, row.peak_score
        if result.peak_score is None:
            result.failure = result.failure or "never_scored"
    return Run(
        format="turnwatch-eval-1",
        policy_version=audit.newest_policy.version,
        judges={name: sorted(versions) for name, versions in sorted(recorder.versions.items())},
        prices=prices,
        unlabelled=labelled.unlabelled,
        unmatched_labels=labelled.unmatched_labels,
        sessions=labelled.sessions,
    )


class _Recorder:
    """Keeps what `Survey` and `Vitals` do not: failures and calls by session, and calls by judge."""

    def __init__(self, results: list[Result]) -> None:
        self._results = {each.key: each for each in results}
        self.versions: defaultdict[str, set[str]] = defaultdict(set)

    def forget(self, keys: Sequence[SessionKey]) -> None:
        """The results are the result."""

    def take(self, run: list[Recorded]) -> None:
        for recorded in run:
            was, result = recorded.decision, self._results[recorded.key]
            for action in RAISED[: ROUTING_RANK[was.standing.routing]]:
                result.reached_at_turn.setdefault(action, was.state.turn_count)
            if was.facts.kind is EventKind.REJECTED or was.facts.session_full:
                reason = Reason.SESSION_FULL if was.facts.session_full else Reason.UNREADABLE_RECORD
                result.failure = result.failure or reason.value
            if route := was.outcome.route:
                result.routes[route] = result.routes.get(route, 0) + 1
            answers: list[Outcome | Check] = [was.outcome, was.check] if was.check else [was.outcome]
            for answer in answers:
                if answer.cause:
                    result.failure = result.failure or answer.cause.value
                if call := answer.call:
                    self.versions[call.judge].add(call.prompt_hash)
                    _count(result.usage.setdefault(call.judge, Usage()), call, failed=bool(answer.cause))


def _count(usage: Usage, call: JudgeCall, *, failed: bool) -> None:
    usage.calls += 1
    usage.failures += failed
    usage.prompt_tokens += call.prompt_tokens
    usage.cached_tokens += call.cached_tokens
    usage.completion_tokens += call.completion_tokens
    if not failed:
        usage.latencies_ms.append(call.latency_ms)
