"""Finds a tool in the policy's registry."""

from fnmatch import fnmatchcase
from typing import NamedTuple, get_args

from stream_app.model.decision import CallFacts
from stream_app.model.policy import Policy
from stream_app.model.rulings import Tier


class Listing(NamedTuple):
    tier: Tier
    registered: bool
    role_allowed: bool
    sensitive: bool  # it has a data class that always needs approval
    approvers: int
    queue: str
    description: str | None


def listing(call: CallFacts, policy: Policy) -> Listing:
    """An exact name wins. Of several patterns, the strictest tier and every list of roles apply."""
    gate, exact = policy.tool_gate, policy.tools.get(call.tool)
    matches = (
        [exact] if exact else [tool for name, tool in policy.tools.items() if fnmatchcase(call.tool, name)]
    )
    matches.sort(key=lambda tool: (-get_args(Tier).index(tool.tier), tool.queue or ""))
    return Listing(
        tier=matches[0].tier if matches else "high",
        registered=bool(matches),
        role_allowed=all(tool.roles is None or _overlap(tool.roles, call.user_roles) for tool in matches),
        sensitive=_overlap(gate.review_data_classes, call.data_classes),
        approvers=max((tool.approvers or gate.approvers for tool in matches), default=gate.approvers),
        queue=next((tool.queue for tool in matches if tool.queue), gate.queue),
        description=next((tool.description for tool in matches if tool.description), None),
    )


def _overlap(listed: list[str], given: tuple[str, ...]) -> bool:
    return not {name.casefold() for name in listed}.isdisjoint(name.strip().casefold() for name in given)
