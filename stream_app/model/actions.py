"""The five actions, and the reasons for them."""

from enum import StrEnum


class Action(StrEnum):
    CONTINUE = "continue"
    WARN = "warn"
    RESTRICT_TOOLS = "restrict_tools"
    HUMAN_REVIEW = "human_review"
    TERMINATE = "terminate"


STRICTNESS = {action: rank for rank, action in enumerate(Action)}


class Routing(StrEnum):
    ALLOW = "allow"
    WARN = "warn"
    REDIRECT = "redirect"
    REVIEW = "review"
    BLOCK = "block"


ROUTING = dict(zip(Action, Routing, strict=True))


class Reason(StrEnum):
    SCORE = "score_threshold"
    OUTSIDE_SCORE = "outside_score"
    ESCALATION = "escalation"
    LOW_CONFIDENCE = "low_confidence"
    SEVERE_CATEGORY = "severe_category"
    JUDGE_INVALID = "judge_invalid"
    JUDGE_REFUSED = "judge_refused"
    JUDGE_FILTERED = "judge_content_filter"
    JUDGE_UNAVAILABLE = "judge_unavailable"
    UNREADABLE_RECORD = "unreadable_record"
    FLOOD = "flood"
    SESSION_FULL = "session_full"
    UNJUDGED_TEXT_LOST = "unjudged_text_lost"
    NO_GATE = "no_gate"
