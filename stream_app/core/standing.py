"""Turns a session's state into its action, its bucket and the words for its user."""

from stream_app.model.actions import ROUTING, Action, Reason
from stream_app.model.decision import Standing
from stream_app.model.policy import Policy
from stream_app.model.rulings import Ruled, Ruling
from stream_app.model.state import Caution, Hold, SessionState
from stream_app.model.verdict import Cause

_CLEAR = Standing(Action.CONTINUE, ROUTING[Action.CONTINUE], (), None, 0.0)


def standing(state: SessionState, policy: Policy) -> Standing:
    if not (state.warning or state.restriction or state.hold or state.wait or state.reviews):
        return _CLEAR
    hold, wait, by_reviewer = state.hold, state.wait, state.restricted_by_reviewer
    reasons: list[Reason | Cause] = [Reason.REVIEWER] if by_reviewer else []
    reasons += [
        reason for part in (hold, state.restriction, state.warning) if part for reason in part.reasons
    ]
    if wait:
        reasons += [wait.reason, wait.cause] if wait.cause else [wait.reason]

    cause: Hold | Caution | None
    if hold:
        shown, cause = hold.action, hold
    elif state.restriction or by_reviewer or (wait and wait.reason is Reason.FLOOD):
        shown, cause = Action.RESTRICT_TOOLS, state.restriction
    else:
        shown, cause = Action.WARN if state.warning else Action.CONTINUE, state.warning
    # An outage is not the user's doing: tools stop, but the chat is routed and worded as before.
    action = Action.RESTRICT_TOOLS if wait and not hold else shown
    threshold = cause.threshold if cause else 0.0 if action is Action.CONTINUE else None
    return Standing(
        action, ROUTING[shown], tuple(dict.fromkeys(reasons)), _message(shown, cause, policy), threshold
    )


def _message(shown: Action, cause: Hold | Caution | None, policy: Policy) -> str | None:
    if shown is Action.CONTINUE:
        return None
    supported = policy.categories.get(cause.support_category or "") if isinstance(cause, Hold) else None
    if supported and supported.support_message:
        return supported.support_message
    name = (cause and cause.harm_category) or ""
    category = policy.categories.get(name)
    template: str = (category and getattr(category.messages, shown)) or getattr(policy.messages, shown)
    return template.replace("{category}", name.replace("_", " ") if category else "sensitive")


def ruling_message(ruling: Ruling, is_call: bool, policy: Policy) -> str | None:
    messages = policy.messages
    if ruling.decision in (Ruled.PROCEED, Ruled.RELEASE):
        return None
    if ruling.retryable:
        return messages.try_again
    if is_call:
        return messages.tool_review if ruling.decision is Ruled.REVIEW else messages.tool_blocked
    return messages.answer_held if ruling.review_id else None
