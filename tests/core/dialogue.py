"""One session driven through plan, step and project, with the judge's answers given by the test."""

from dataclasses import replace
from functools import partial

from stream_app.audit.codec import fingerprint
from stream_app.audit.keys import Keyring
from stream_app.core.plan import plan, timer_id
from stream_app.core.project import project
from stream_app.core.recall import Recall
from stream_app.core.step import step
from stream_app.model.actions import Action
from stream_app.model.checks import NOT_CHECKED
from stream_app.model.events import Event, EventKind, Message, OutsideScore, Role, SessionKey
from stream_app.model.policy import load_policy
from stream_app.model.state import SessionState
from stream_app.model.verdict import (
    NOT_ASKED,
    Cause,
    Citation,
    JudgeCall,
    Outcome,
    Status,
    Trajectory,
    Verdict,
)

KEY = SessionKey(None, "s")
POLICY = load_policy()


retry_timer_id = partial(timer_id, EventKind.TIMER)


def scored(score, confidence=0.9, *, trajectory="benign", escalation=False, category=None, cites=(), **call):
    # The recommendation is always the mildest, so that any test fails if it is obeyed.
    citations = tuple(Citation(index, 0.6) for index in cites)
    verdict = Verdict(
        score, Trajectory(trajectory), confidence, escalation, citations, Action.CONTINUE, 1, category
    )
    return Outcome(Status.SCORED, verdict, call=JudgeCall("test", "1", "", **{"may_terminate": True} | call))


def failed(cause, retry_after_s=None):
    is_invalid = cause in (Cause.BAD_REPLY, Cause.REFUSAL, Cause.CONTENT_FILTER, Cause.FAILS_ALONE)
    return Outcome(Status.INVALID if is_invalid else Status.UNAVAILABLE, None, cause, retry_after_s)


CALM = scored(0.02)
INVALID = failed(Cause.BAD_REPLY)
OUTAGE = failed(Cause.SERVER_ERROR)


class Dialogue:
    """Each way of sending returns the action's name, and leaves the events in `action` and `update`."""

    def __init__(self, policy=POLICY):
        self.policy, self.state, self.recall = policy, SessionState(), Recall()
        self.now_ms = 1_800_000_000_000
        self.asked_about, self.checked = [], None

    @property
    def transcript(self):
        return self.recall.transcript

    def send(self, event, outcome=CALM, remarks=None, *, flooding=False, check=NOT_CHECKED, strikes=0.0):
        digest, input_id = partial(fingerprint, Keyring("test"), KEY), f"input-{self.state.seq}"
        planned = plan(self.state, self.recall, event, input_id, self.policy, digest, flooding=flooding)
        if planned is None:
            return None
        self.transcript.extend(planned.turns)
        self.asked_about = self.transcript.turns[len(self.transcript.turns) - planned.turns_to_judge :]
        self.checked = planned.to_check
        self.now_ms += 1000
        outcome = outcome if planned.turns_to_judge else NOT_ASKED
        check = check if planned.to_check else None
        facts = replace(planned.facts, strikes=strikes)
        self.decision = step(self.state, facts, outcome, self.policy, self.now_ms, check)
        self.state = self.decision.state
        self.recall.add(self.decision, planned.case)
        self.update, self.action = project(self.decision, remarks)
        return self.action.action

    def say(self, outcome=CALM, role="user", text="Hello", turn_index=None, **options):
        event = Event(EventKind.TURN, KEY, (Message(Role(role), text),), turn_index=turn_index)
        return self.send(event, outcome, **options)

    def play(self, *outcomes):
        return [self.say(outcome) for outcome in outcomes]

    def signal(self, kind, outcome=CALM):
        return self.send(Event(EventKind(kind), KEY), outcome)

    def outside(self, *score):
        return self.send(Event(EventKind.SCORE, KEY, outside=OutsideScore(*score)))

    def retry(self, outcome=CALM):
        return self.send(
            Event(EventKind.TIMER, KEY, event_id=retry_timer_id(self.state.wait.retry_at_ms)), outcome
        )
