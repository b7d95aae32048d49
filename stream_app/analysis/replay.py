"""Runs recorded inputs through `step` again, under their own policy or a candidate.

Until a session's action or ruling first differs, the result is exact. After that, its users and reviewers
might have done other things. Replay keeps what they did do, and counts where it had to assume.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from stream_app.analysis.decisions import Recorded
from stream_app.core.answer_gate import needs_check
from stream_app.core.step import step
from stream_app.core.tool_gate import needs_score
from stream_app.model.actions import Action
from stream_app.model.checks import Check
from stream_app.model.decision import CommandFacts, Decision, Facts
from stream_app.model.events import SessionKey
from stream_app.model.policy import Policy
from stream_app.model.reviews import GATE_KINDS, ReviewKind
from stream_app.model.rulings import Ruled
from stream_app.model.state import SessionState
from stream_app.model.verdict import Outcome, Status

_LET_THROUGH = (Ruled.PROCEED, Ruled.RELEASE)


class Unknown(StrEnum):
    AFTER_FIRST_CHANGE = "decisions_after_a_first_change"
    CUT_SHORT = "sessions_cut_short"
    NO_VERDICT = "turns_without_a_verdict"
    NOT_CHECKED = "gates_without_a_score"
    NOT_REVIEWED = "reviews_nobody_saw"
    JOINED_LATE = "sessions_without_their_start"
    OTHER_PROMPT = "verdicts_from_another_prompt"
    TEXT_GONE = "sessions_without_their_text"


# What each counts, and the words that follow the count.
UNKNOWNS = {
    Unknown.AFTER_FIRST_CHANGE: ("decision", "after a first change, where people might have acted otherwise"),
    Unknown.CUT_SHORT: ("session", "no longer terminated, with no record of what would have followed"),
    Unknown.NO_VERDICT: ("turn", "sent after a termination and never judged, taken to change nothing"),
    Unknown.NOT_CHECKED: ("ruling", "with no score to go on, decided by the registry or held"),
    Unknown.NOT_REVIEWED: ("new review", "that no reviewer saw, taken to get no decision"),
    Unknown.JOINED_LATE: ("session", "older than the records, taken up from the recorded state"),
    Unknown.OTHER_PROMPT: ("verdict", "given for other categories than the candidate's: see --rejudge"),
    Unknown.TEXT_GONE: ("session", "with erased or expired text, left with the recorded verdicts"),
}


@dataclass(slots=True)
class Course:
    """One session, as replay has it so far."""

    state: SessionState
    policy: Policy | None  # the candidate's for this session
    recorded_action: Action = Action.CONTINUE
    diverged: bool = False
    cut_short: bool = False
    held_alone: bool = False


class Replay:
    def __init__(self, recorded_policies: Mapping[str, Policy], candidate: Policy | None) -> None:
        self._recorded_policies, self.candidate = recorded_policies, candidate
        self._courses: dict[SessionKey, Course] = {}
        self.unknown: Counter[Unknown] = Counter()

    def forget(self, keys: Sequence[SessionKey]) -> None:
        for key in keys:
            self._courses.pop(key, None)

    def course(self, recorded: Recorded) -> Course | None:
        """None if the state before this decision is unknown. Replay then goes on from the recorded one."""
        key = recorded.key
        if recorded.continues and (course := self._courses.get(key)):
            return course
        policy = self.candidate and self.candidate.for_session(key)
        if recorded.begins:
            state = SessionState.starting_after(recorded.decision.state.seq - 1)
            course = self._courses[key] = Course(state, policy)
            return course
        self._courses[key] = Course(recorded.whole_state(), policy, recorded.decision.standing.action)
        self.unknown[Unknown.JOINED_LATE] += recorded.counts
        return None

    def policy_of(self, course: Course, recorded: Recorded) -> Policy:
        return course.policy or self._recorded_policies[recorded.decision.policy_version]

    def decide(
        self, course: Course, recorded: Recorded, rejudged: tuple[Outcome, Check | None] | None = None
    ) -> tuple[Decision, bool]:
        """Also says whether its action or ruling differs from the recorded one."""
        was, policy = recorded.decision, self.policy_of(course, recorded)
        facts, (outcome, check) = was.facts, rejudged or (was.outcome, was.check)
        if facts.review and (self.candidate or rejudged):
            facts = replace(facts, review=_retargeted(facts.review, recorded, course.state))
        elif course.diverged:
            facts = self._adapted(course, recorded, outcome)
        if recorded.counts and check is None and _wants_check(course.state, facts, policy):
            self.unknown[Unknown.NOT_CHECKED] += 1
        decision = step(course.state, facts, outcome, policy, was.state.updated_at_ms, check)
        action, ruling = decision.standing.action, decision.ruling
        differs = action is not was.standing.action or (
            (ruling and ruling.decision) is not (was.ruling and was.ruling.decision)
        )
        # Shadow changes no action, but it does change what its user met, and which approvals open.
        departs = differs or (
            decision.state.shadow is not was.state.shadow
            and (action is not Action.CONTINUE or bool(ruling and ruling.decision not in _LET_THROUGH))
        )
        if (departs or course.diverged) and recorded.counts:
            self._count_assumptions(course, recorded, decision)
        course.state, course.recorded_action = decision.state, was.standing.action
        course.diverged |= departs
        return decision, differs

    def _adapted(self, course: Course, recorded: Recorded, outcome: Outcome) -> Facts:
        was, state = recorded.decision, course.state
        facts, now_ms = was.facts, was.state.updated_at_ms
        unasked = outcome.status is Status.NOT_ASKED and facts.new_turns_to_judge
        if unasked and course.recorded_action is Action.TERMINATE and not state.terminated:
            # Or the missing verdict would look like a flood.
            facts = replace(facts, deferred=True)
            self.unknown[Unknown.NO_VERDICT] += recorded.counts * facts.new_turns_to_judge
        if (state.next_deadline_ms or now_ms) < now_ms:
            facts = replace(facts, due_ms=now_ms)  # no timer was recorded for a review that only replay has
        return facts

    def _count_assumptions(self, course: Course, recorded: Recorded, decision: Decision) -> None:
        was, seq = recorded.decision, decision.state.seq
        self.unknown[Unknown.AFTER_FIRST_CHANGE] += course.diverged
        if was.standing.action is Action.TERMINATE and not (decision.state.terminated or course.cut_short):
            course.cut_short = True
            self.unknown[Unknown.CUT_SHORT] += 1
        opened = {review.kind for review in decision.reviews if review.seq == seq}
        opened -= {review.kind for review in was.reviews if review.seq == seq}
        self.unknown[Unknown.NOT_REVIEWED] += len(opened.intersection(GATE_KINDS))
        # A hold that only comes at another turn still has its recorded review.
        was_held = was.standing.action in (Action.HUMAN_REVIEW, Action.TERMINATE)
        held_alone = not was_held and (course.held_alone or ReviewKind.SESSION in opened)
        self.unknown[Unknown.NOT_REVIEWED] += held_alone - course.held_alone
        course.held_alone = held_alone


def _wants_check(state: SessionState, facts: Facts, policy: Policy) -> bool:
    if facts.call:
        wanted = not facts.review and needs_score(state, facts.call, policy)
    else:
        wanted = facts.draft is not None and needs_check(state, facts.draft)
    return wanted and not (facts.flooding or facts.session_full)


def _retargeted(given: CommandFacts, recorded: Recorded, state: SessionState) -> CommandFacts:
    """A reviewer's view of a session stands also if it is now held at another turn, or in another queue."""
    was, command = recorded.decision, given.command
    decided = next((review for review in was.reviews if review.seq == command.review_seq), None)
    if was.refusal or decided is None:
        return given
    same = (review for review in state.reviews if review.seq == decided.seq)
    target = state.session_review if decided.kind is ReviewKind.SESSION else next(same, None)
    if target is None:
        return given
    return replace(
        given, command=replace(command, review_seq=target.seq, queue=target.queue, seen_seq=state.seq)
    )
