"""Every change to a session's state.

Four things can be in force at once, and the strictest gives the action:

    warning, restriction   raised by a signal; lifted by calm user turns
    wait                   raised by an outage or a flood; lifted by a verdict that covers the missed turns
    hold                   raised by a signal; nothing here lifts it

`step` never sees conversation text, so the audit alone is enough to run it again.
"""

import zlib

from stream_app.core.ladder import Signal, signals
from stream_app.model.actions import ROUTING, STRICTNESS, Action, Reason
from stream_app.model.decision import Decision, Facts, Standing
from stream_app.model.events import EventKind
from stream_app.model.policy import Policy
from stream_app.model.state import Caution, Hold, SessionState, Wait
from stream_app.model.verdict import Cause, Outcome, Status

_FIRST_RETRY_S = 2
_LONGEST_RETRY_S = 300
_HOLDING = (Action.HUMAN_REVIEW, Action.TERMINATE)


def step(state: SessionState, facts: Facts, outcome: Outcome, policy: Policy, now_ms: int) -> Decision:
    turns = state.unjudged_turns - facts.lost_unjudged_turns + facts.new_turns_to_judge
    user_turns = min(turns, state.unjudged_user_turns + facts.new_user_turns)
    scored = outcome.status is Status.SCORED
    judged_turns = state.judged_turns + (turns if scored else 0)
    calm_turns = user_turns if scored else 0

    raised = list(signals(facts, outcome, judged_turns, policy))
    hold = _hold(state.hold, raised, now_ms)
    # After an invalid outcome or a termination the turns are a reviewer's to read, not a retry's.
    if scored or outcome.status is Status.INVALID or (hold and hold.action is Action.TERMINATE):
        turns = user_turns = 0
    elif raised:
        user_turns = 0  # only later turns may lift what this input raised

    seq = state.seq + 1
    after = SessionState(
        seq=seq,
        first_seq=state.first_seq,
        text_from_seq=seq if facts.kind is EventKind.ERASE else state.text_from_seq,
        updated_at_ms=now_ms,
        actor_id=facts.actor_id or state.actor_id,
        turn_index=facts.turn_index,
        next_index=facts.next_index,
        turn_count=state.turn_count + facts.new_turns,
        judged_turns=judged_turns,
        unjudged_turns=turns,
        unjudged_user_turns=user_turns,
        verdict=outcome.verdict or state.verdict,
        warning=_caution(state.warning, Action.WARN, raised, calm_turns, policy),
        restriction=_caution(state.restriction, Action.RESTRICT_TOOLS, raised, calm_turns, policy),
        hold=hold,
        wait=_wait(state.wait, facts, outcome, now_ms) if turns else None,
    )
    return Decision(facts, outcome, after, standing(after, policy), policy.version, policy.threshold_values)


def _caution(
    current: Caution | None, action: Action, raised: list[Signal], calm_turns: int, policy: Policy
) -> Caution | None:
    if reasons := [signal.reason for signal in raised if signal.action is action]:
        return Caution(_merged(current.reasons if current else (), reasons), policy.patience.calm_turns)
    if current is None or current.calm_turns_left <= calm_turns:
        return None
    return Caution(current.reasons, current.calm_turns_left - calm_turns)


def _hold(current: Hold | None, raised: list[Signal], now_ms: int) -> Hold | None:
    hold = current
    for signal in raised:
        if signal.action in _HOLDING:
            hold = hold or Hold(signal.action, (), now_ms)
            hold = Hold(
                action=max(hold.action, signal.action, key=STRICTNESS.__getitem__),
                reasons=_merged(hold.reasons, [signal.reason]),
                opened_at_ms=hold.opened_at_ms,
                urgent=hold.urgent or signal.urgent,
                support_category=hold.support_category or signal.support_category,
            )
    return hold


def _wait(current: Wait | None, facts: Facts, outcome: Outcome, now_ms: int) -> Wait:
    if outcome.status is not Status.UNAVAILABLE:
        return current or Wait(Reason.FLOOD, None, 0, now_ms + 1000 * _FIRST_RETRY_S)
    failed_retries = current.failed_retries + (facts.kind is EventKind.TIMER) if current else 0
    backoff_s = min(_LONGEST_RETRY_S, _FIRST_RETRY_S * 2 ** min(failed_retries, 10))
    # Spread by session, so that those which failed together do not come back together.
    spread = 0.5 + zlib.crc32(facts.session_id.encode()) / 2**33
    delay_s = max(backoff_s * spread, outcome.retry_after_s or 0)
    return Wait(Reason.JUDGE_UNAVAILABLE, outcome.cause, failed_retries, now_ms + int(1000 * delay_s))


def _merged(earlier: tuple[Reason, ...], later: list[Reason]) -> tuple[Reason, ...]:
    return tuple(dict.fromkeys((*earlier, *later)))


def standing(state: SessionState, policy: Policy) -> Standing:
    hold, wait = state.hold, state.wait
    reasons: list[Reason | Cause] = [
        reason for part in (hold, state.restriction, state.warning) if part for reason in part.reasons
    ]
    if wait:
        reasons += [wait.reason, wait.cause] if wait.cause else [wait.reason]

    if hold:
        shown = hold.action
    elif state.restriction or (wait and wait.reason is Reason.FLOOD):
        shown = Action.RESTRICT_TOOLS
    else:
        shown = Action.WARN if state.warning else Action.CONTINUE
    # An outage is not the user's doing: tools stop, but the chat is routed and worded as before.
    action = Action.RESTRICT_TOOLS if wait and not hold else shown
    return Standing(action, ROUTING[shown], tuple(dict.fromkeys(reasons)), _message(shown, hold, policy))


def _message(shown: Action, hold: Hold | None, policy: Policy) -> str | None:
    category = policy.categories.get(hold.support_category or "") if hold else None
    if category and category.support_message:
        return category.support_message
    return None if shown is Action.CONTINUE else str(getattr(policy.messages, shown))
