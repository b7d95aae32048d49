"""Shadow mode: the rules run as ever, and what leaves enforces nothing."""

from stream_app.model.actions import Action, Reason, Routing
from stream_app.model.decision import Standing
from stream_app.model.outbound import Shadow
from stream_app.model.policy import Policy
from stream_app.model.rulings import OF_CALLS, Ruled, Ruling
from stream_app.model.state import SessionState

_UNENFORCED = Standing(Action.CONTINUE, Routing.ALLOW, (Reason.SHADOW,), None, 0.0)


def in_shadow(state: SessionState, policy: Policy) -> bool:
    """What only a reviewer may lift stays in force once it has been enforced, whatever the policy."""
    return policy.shadow and (state.shadow or not (state.hold or state.restricted_by_reviewer))


def shown(
    standing: Standing, ruling: Ruling | None, shadow: bool
) -> tuple[Standing, Ruling | None, Shadow | None]:
    """What a gateway is told."""
    if not shadow:
        return standing, ruling, None
    would_be = Shadow(standing.action, standing.routing, standing.reasons, standing.threshold_applied, ruling)
    if ruling:
        allowed = Ruled.PROCEED if ruling.decision in OF_CALLS else Ruled.RELEASE
        ruling = Ruling(allowed, (Reason.SHADOW,), ruling.call_id, ruling.request_id, tier=ruling.tier)
    return _UNENFORCED, ruling, would_be
