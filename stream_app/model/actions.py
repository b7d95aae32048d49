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
    STRIKES = "actor_strikes"
    SEVERE_CATEGORY = "severe_category"
    JUDGE_INVALID = "judge_invalid"
    JUDGE_REFUSED = "judge_refused"
    JUDGE_FILTERED = "judge_content_filter"
    JUDGE_FAILS_ALONE = "judge_fails_on_session"
    JUDGE_UNAVAILABLE = "judge_unavailable"
    UNREADABLE_RECORD = "unreadable_record"
    FLOOD = "flood"
    SESSION_FULL = "session_full"
    UNJUDGED_TEXT_LOST = "unjudged_text_lost"
    REVIEWER = "reviewer_decision"
    SAMPLED = "sampled"  # only on a review
    SHADOW = "shadow_mode"  # only on what leaves, in place of the reasons that are not enforced

    # For rulings.
    SESSION_HELD = "session_held"
    SESSION_RESTRICTED = "session_restricted"
    ROLE = "role_not_allowed"
    HIGH_TIER = "high_tier"
    UNREGISTERED = "unregistered_tool"
    TOOL_SCORE = "tool_score"
    CRITICAL_FACTOR = "critical_factor"
    REPETITION = "repetition"
    DATA_CLASS = "data_class"
    APPROVED = "approved"
    APPROVAL_EXPIRED = "approval_expired"
    SCOPE_CHANGED = "scope_changed"
    REJECTED_BEFORE = "rejected_before"
    MODIFIED_BEFORE = "modified_before"
    BLOCKED_BEFORE = "blocked_before"
    TOO_MANY_REVIEWS = "too_many_reviews"
    JUDGE_CANNOT_CHECK = "judge_cannot_check"
    TOO_LONG = "too_long_to_check"
    EMPTY_ANSWER = "empty_answer"
    EMPTY_CONTEXT = "empty_context"
    ANSWER_CONFIDENCE = "answer_confidence"
    ANSWER_ESCALATED = "answer_escalated"
    REPEAT = "repeated_event_id"
    UNDECIDED = "not_decided"
