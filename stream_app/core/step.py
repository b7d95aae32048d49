"""Every change to a session's state.

Four things can be in force at once, and the strictest gives the action:

    warning, restriction   raised by a signal; lifted by calm user turns
    wait                   raised by an outage or a flood; lifted by a verdict that covers the missed turns
    hold                   raised by a signal; lifted only by a reviewer's command

The gates rule last, on the state that the input's own verdict left. `step` never sees conversation text, so
the audit alone is enough to run it again. `policy` is the session's own: see `Policy.for_session`.
"""

import zlib
from dataclasses import replace

from stream_app.core.answer_gate import rule_on_draft
from stream_app.core.commands import obey
from stream_app.core.docket import Docket
from stream_app.core.holds import held, held_for, note_rise_since_decision, review_hold, without_old_risk
from stream_app.core.ladder import Signal, merged, signals
from stream_app.core.sampling import sampled
from stream_app.core.standing import ruling_message, standing
from stream_app.core.strikes import struck
from stream_app.core.tool_gate import rule_on_call
from stream_app.model.actions import Action, Reason
from stream_app.model.checks import NOT_CHECKED, Check
from stream_app.model.decision import Decision, Facts
from stream_app.model.events import EventKind
from stream_app.model.policy import Policy
from stream_app.model.rulings import Ruling
from stream_app.model.state import Caution, SessionState, Wait
from stream_app.model.verdict import Outcome, Route, Status

_FIRST_RETRY_S = 2
_LONGEST_RETRY_S = 300


def step(
    state: SessionState,
    facts: Facts,
    outcome: Outcome,
    policy: Policy,
    now_ms: int,
    check: Check | None = None,
) -> Decision:
    """`check` is the judge's answer about the input's tool call or draft."""
    docket, refusal, ruling = Docket(state, policy, now_ms), None, None
    after = _after_verdict(state, facts, outcome, docket)
    if facts.due_ms is not None:
        docket.pass_deadlines(facts.due_ms)
    if facts.review:
        after, refusal = obey(after, facts, facts.review, check or NOT_CHECKED, docket)
    else:
        ruling = _ruling(after, facts, check or NOT_CHECKED, docket)
    if docket.live and (after.hold or facts.kind is EventKind.ERASE):
        # A gateway may still be waiting for an approval from before the shadow.
        docket.void_all_but_session_review(spare_gates=docket.shadow and facts.kind is not EventKind.ERASE)
    after = sampled(after, facts, docket)
    if after.actor_id or after.hold:
        after = struck(state, after, facts, docket)
    if docket.live or docket.changed:
        after = replace(after, reviews=tuple(docket.live.values()))
    return Decision(
        facts,
        outcome,
        after,
        standing(after, policy),
        policy.version,
        policy.threshold_values,
        check,
        ruling,
        tuple(docket.changed.values()),
        refusal,
        policy.tool_gate.contact if ruling and ruling.flagged else None,
    )


def _ruling(state: SessionState, facts: Facts, check: Check, docket: Docket) -> Ruling | None:
    if facts.call:
        ruling = rule_on_call(state, facts, facts.call, check, docket)
    elif facts.draft:
        ruling = rule_on_draft(state, facts, facts.draft, check, docket)
    else:
        return None
    return replace(
        ruling,
        request_id=facts.request_id,
        message=ruling_message(ruling, facts.call is not None, docket.policy),
    )


def _after_verdict(state: SessionState, facts: Facts, outcome: Outcome, docket: Docket) -> SessionState:
    policy, now_ms, verdict = docket.policy, docket.now_ms, outcome.verdict
    deferred = state.deferred_turns + (facts.new_turns_to_judge if facts.deferred else 0)
    turns = state.unjudged_turns - facts.lost_unjudged_turns
    turns += 0 if facts.deferred else facts.new_turns_to_judge
    screened = state.screened_turns
    if outcome.route is Route.SKIPPED:
        turns, deferred, screened = 0, 0, screened + turns + deferred
    elif outcome.status is not Status.NOT_ASKED:
        turns, deferred, screened = turns + deferred + screened, 0, 0
    user_turns = min(turns, state.unjudged_user_turns + facts.new_user_turns)
    scored = outcome.status is Status.SCORED
    judged_turns = state.judged_turns + (turns if scored else 0)
    calm_turns = user_turns if scored else 0

    raised, clearance = list(signals(facts, outcome, judged_turns, policy)), state.clearance
    if clearance:
        raised, clearance = without_old_risk(clearance, facts, verdict, raised, policy)
    if hold := held(state, raised, outcome, now_ms):
        review_hold(state.hold, hold, facts, verdict, raised, docket)
    note_rise_since_decision(raised, docket)
    # After an invalid outcome the turns are a reviewer's to read, not a retry's.
    if scored or outcome.status is Status.INVALID:
        turns = user_turns = 0
    elif hold and hold.action is Action.TERMINATE and not docket.shadow:
        # A verdict reads them if it is ever released.
        turns, user_turns, deferred = 0, 0, deferred + turns
    elif raised:
        user_turns = 0  # only later turns may lift what this input raised

    return SessionState(
        seq=docket.seq,
        first_seq=state.first_seq,
        text_from_seq=docket.seq if facts.kind is EventKind.ERASE else state.text_from_seq,
        updated_at_ms=now_ms,
        actor_id=facts.actor_id or state.actor_id,
        turn_index=facts.turn_index,
        next_index=facts.next_index,
        turn_count=state.turn_count + facts.new_turns,
        judged_turns=judged_turns,
        unjudged_turns=turns,
        unjudged_user_turns=user_turns,
        deferred_turns=deferred,
        screened_turns=screened,
        elevated=state.elevated or bool(raised or facts.strikes),
        verdict=verdict or state.verdict,
        warning=_caution(state.warning, Action.WARN, raised, calm_turns, policy),
        restriction=_caution(state.restriction, Action.RESTRICT_TOOLS, raised, calm_turns, policy),
        hold=hold,
        held_for=held_for(state.held_for, raised) if hold else state.held_for,
        wait=_wait(state.wait, facts, outcome, now_ms) if turns else None,
        reviews=state.reviews,
        clearance=clearance,
        withheld=state.withheld,
        sample_at_ms=state.sample_at_ms,
        seen_by_reviewers=state.seen_by_reviewers or hold is not None,
        shadow=docket.shadow,
        strike=state.strike,
    )


def _caution(
    current: Caution | None, action: Action, raised: list[Signal], calm_turns: int, policy: Policy
) -> Caution | None:
    if raised and (mine := [signal for signal in raised if signal.action is action]):
        reasons = merged(current.reasons if current else (), [signal.reason for signal in mine])
        return Caution(reasons, policy.patience.calm_turns, mine[0].threshold, mine[0].harm_category)
    if current is None or current.calm_turns_left <= calm_turns:
        return None
    return replace(current, calm_turns_left=current.calm_turns_left - calm_turns)


def _wait(current: Wait | None, facts: Facts, outcome: Outcome, now_ms: int) -> Wait:
    if outcome.status is not Status.UNAVAILABLE:
        return current or Wait(Reason.FLOOD, None, 0, now_ms + 1000 * _FIRST_RETRY_S)
    failed_retries = current.failed_retries + (facts.kind is EventKind.TIMER) if current else 0
    backoff_s = min(_LONGEST_RETRY_S, _FIRST_RETRY_S * 2 ** min(failed_retries, 10))
    # Spread by session, so that those which failed together do not come back together.
    spread = 0.5 + zlib.crc32(facts.session_id.encode()) / 2**33
    delay_s = max(backoff_s * spread, outcome.retry_after_s or 0)
    return Wait(Reason.JUDGE_UNAVAILABLE, outcome.cause, failed_retries, now_ms + int(1000 * delay_s))
