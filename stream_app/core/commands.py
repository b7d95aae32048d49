"""What a reviewer's command does. This is the only code that lifts a hold or grants an approval."""

from dataclasses import replace

from stream_app.core.docket import Docket
from stream_app.core.holds import released
from stream_app.core.recall import is_among
from stream_app.core.rubric import grade
from stream_app.model.actions import Action, Reason
from stream_app.model.checks import Check
from stream_app.model.decision import CallFacts, CommandFacts, Facts
from stream_app.model.events import Command, Verb
from stream_app.model.reviews import VERBS, Refusal, Review, ReviewClaim, ReviewKind, ReviewStatus
from stream_app.model.rulings import Ruled
from stream_app.model.state import Hold, SessionState
from stream_app.model.verdict import Cause, Status

_GRANTS = (Verb.APPROVE, Verb.MODIFY, Verb.CORRECT)
_LOOSENS = (*_GRANTS, Verb.RELEASE, Verb.RESTRICT)
_RESCORED = (Reason.TOOL_SCORE, Reason.CRITICAL_FACTOR, Reason.REPETITION, Reason.TOO_LONG)


def refusal(state: SessionState, review: Review | None, facts: CommandFacts) -> Refusal | None:
    command = facts.command
    verb, reviewer = command.verb, command.reviewer
    if review is None:
        return Refusal.CLOSED
    if verb not in VERBS[review.kind]:
        return Refusal.WRONG_DECISION
    if verb not in review.verbs:
        return Refusal.CLOSED
    claim = review.claim
    if claim and claim.reviewer != reviewer and command.at_ms < claim.until_ms:
        return Refusal.CLAIMED
    if verb not in _LOOSENS:
        return None

    if state.actor_id and is_among(reviewer, (state.actor_id,)):
        return Refusal.OWN_SESSION
    if not review.changed_seq <= _seen_seq(review, command) <= state.seq:
        return Refusal.CHANGED
    if verb in _GRANTS and not facts.has_text:
        return Refusal.TEXT_LOST
    if verb is Verb.APPROVE and is_among(reviewer, review.reviewers):
        return Refusal.SAME_REVIEWER
    return Refusal.EVERY_STAGE if facts.approved_every_stage else None


def _seen_seq(review: Review, command: Command) -> int:
    """A reviewer who does not say is taken to have looked when they claimed it, or else when it opened."""
    if command.seen_seq is not None:
        return command.seen_seq
    return review.claim.seq if review.claim and review.claim.reviewer == command.reviewer else review.seq


def obey(
    state: SessionState, facts: Facts, given: CommandFacts, check: Check, docket: Docket
) -> tuple[SessionState, Refusal | None]:
    command = given.command
    # By the reviewer's time, so that a worker's backlog neither costs an approval nor excuses a late one.
    docket.pass_deadlines(command.at_ms)
    review = docket.live.get(command.review_seq)
    if review and review.queue != command.queue:
        return state, Refusal.MOVED
    if refused := refusal(state, review, given):
        return state, refused
    assert review

    decided = {"reviewers": (command.reviewer,), "label": command.label or review.label}
    match command.verb:
        case Verb.CLAIM:
            until_ms = command.at_ms + int(1000 * docket.policy.reviews.claim_s)
            docket.update(review, claim=ReviewClaim(command.reviewer, docket.seq, until_ms))
        case Verb.UNCLAIM:
            docket.update(review, claim=None)
        case Verb.RELEASE | Verb.RESTRICT:
            status = ReviewStatus.RELEASED if command.verb is Verb.RELEASE else ReviewStatus.RESTRICTED
            docket.close(review, status, changed_seq=docket.seq, **decided)
            state = released(state, docket.policy)
        case Verb.TERMINATE:
            docket.close(review, ReviewStatus.TERMINATED, changed_seq=docket.seq, **decided)
            hold = state.hold or Hold(Action.TERMINATE, (), docket.now_ms)
            reasons = tuple(dict.fromkeys((Reason.REVIEWER, *hold.reasons)))
            hold = replace(hold, action=Action.TERMINATE, reasons=reasons, threshold=None)
            unread = state.unjudged_turns + state.deferred_turns
            state = replace(
                state, hold=hold, wait=None, unjudged_turns=0, unjudged_user_turns=0, deferred_turns=unread
            )
        case Verb.REJECT:
            docket.close(review, ReviewStatus.REJECTED, **decided)
        case Verb.LABEL:
            docket.close(review, ReviewStatus.LABELLED, **decided)
        case Verb.CORRECT:
            docket.close(review, ReviewStatus.CORRECTED, changed_seq=docket.seq, modified=True, **decided)
        case Verb.APPROVE:
            _approve(review, command, docket)
        case Verb.MODIFY:
            assert facts.call
            return state, _modify(review, facts, facts.call, command, check, docket)
    return state, None


def _approve(review: Review, command: Command, docket: Docket) -> None:
    reviewers = (*review.reviewers, command.reviewer)
    review = docket.update(review, reviewers=reviewers, label=command.label or review.label, claim=None)
    if len(reviewers) < review.approvers_needed:
        return
    if review.kind is ReviewKind.TOOL_CALL:
        review = replace(review, deadline_ms=docket.now_ms + int(1000 * docket.policy.tool_gate.use_within_s))
    docket.close(review, ReviewStatus.APPROVED)


def _modify(
    review: Review, facts: Facts, call: CallFacts, command: Command, check: Check, docket: Docket
) -> Refusal | None:
    """Earlier approvals were for other arguments, so the count starts again with this reviewer."""
    if any(
        other.fingerprint == call.fingerprint and other.seq != review.seq for other in docket.gate_reviews
    ):
        return Refusal.DUPLICATE
    if call.denial and call.denial.reason is not Reason.MODIFIED_BEFORE:
        return Refusal.DENIED_BEFORE
    failed = check.status in (Status.INVALID, Status.UNAVAILABLE) and check.cause is not Cause.TOO_LONG
    if failed or facts.flooding:
        return Refusal.NOT_SCORED
    graded = check.factors and grade(check.factors, call.earlier_runs, docket.policy.tool_gate)
    kept = tuple(reason for reason in review.reasons if reason not in _RESCORED)
    review = replace(
        review,
        changed_seq=docket.seq,
        modified=True,
        replaced_fingerprint=None if call.fingerprint == review.fingerprint else review.fingerprint,
        fingerprint=call.fingerprint,
        reviewers=(),
        reasons=(*kept, *graded.reasons) if graded else review.reasons,
        score=graded.score if graded else None,
        threshold=graded.threshold if graded else None,
        factors=check.factors,
    )
    if graded and graded.decision is Ruled.BLOCK:
        docket.close(review, ReviewStatus.BLOCKED, reviewers=(command.reviewer,))
    else:
        _approve(review, command, docket)
    return None
