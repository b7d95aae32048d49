"""What a gate rules on, and what reviewers write. All of it is conversation text."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ToolCall:
    tool: str
    arguments: str  # JSON with sorted keys, or the sender's text if that was not JSON
    user_roles: tuple[str, ...] = ()
    data_classes: tuple[str, ...] = ()
    resources: str = ""
    context: str = ""
    correlation_id: str | None = None


@dataclass(frozen=True)
class Draft:
    """An answer that has not been shown yet."""

    query: str
    answer: str
    context: str
    risk_level: str | None = None


@dataclass(frozen=True)
class Reasoning:
    """The judge's words about a tool call or a draft."""

    justification: str = ""
    impact_summary: str = ""


@dataclass(frozen=True)
class Comment:
    review_seq: int
    reviewer: str
    text: str


@dataclass(frozen=True)
class Case:
    """The text that one decision adds to a review."""

    tool_call: ToolCall | None = None
    draft: Draft | None = None
    reasoning: Reasoning | None = None
    comment: Comment | None = None
