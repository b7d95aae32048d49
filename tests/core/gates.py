"""A dialogue with tool calls, drafts and reviewers."""

import json
import tempfile
from pathlib import Path

from stream_app.core.plan import timer_id
from stream_app.core.recall import read_review, review_note
from stream_app.intake.records import read_document
from stream_app.model.checks import Check, Factors
from stream_app.model.events import Command, Event, EventKind, Verb
from stream_app.model.policy import load_policy
from stream_app.model.reviews import read_review_id
from stream_app.model.verdict import Cause, Status
from tests.core.dialogue import CALM, KEY, Dialogue

REGISTRY = """
[tools.lookup]
tier = "low"
[tools.edit]
tier = "medium"
[tools.mail]
tier = "high"
[tools.pay]
tier = "high"
approvers = 2
"""


def policy_with(text="", registry=REGISTRY):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "policy.toml").write_text(text + "\n" + registry)
        return load_policy(path)


def rated(*factors):
    """One number stands for all five."""
    return Check(Status.SCORED, Factors(*(factors * 5 if len(factors) == 1 else factors)))


def confident(confidence, escalate=False):
    return Check(Status.SCORED, confidence=confidence, escalate=escalate)


MILD = rated(1)
GARBLED = Check(Status.INVALID, cause=Cause.BAD_REPLY)
TOO_LONG = Check(Status.INVALID, cause=Cause.TOO_LONG)
DOWN = Check(Status.UNAVAILABLE, cause=Cause.SERVER_ERROR)
GATES = policy_with()


class Gated(Dialogue):
    """`call` and `draft` return the ruling. `decide` returns the refusal, or else the review's status."""

    def __init__(self, policy=GATES):
        super().__init__(policy)
        self.review_seq = None

    @property
    def ruling(self):
        return self.action.ruling

    @property
    def review(self):
        """The one most recently opened or ruled on."""
        return read_review(self.recall.notes[review_note(self.review_seq)])

    def send(self, *arguments, **options):
        result = super().send(*arguments, **options)
        if result and self.ruling and self.ruling.review_id:
            self.review_seq = read_review_id(self.ruling.review_id)[1]
        elif result and self.state.session_review:
            self.review_seq = self.state.session_review.seq
        return result

    def event(self, kind, check=MILD, outcome=CALM, flooding=False, **fields):
        event = read_document({"session_id": KEY.session_id, "type": kind, **fields})
        self.send(event, outcome, check=check, flooding=flooding)
        return self.ruling and self.ruling.decision

    def call(self, tool, check=MILD, arguments=None, **fields):
        return self.event("tool_call", check, tool=tool, arguments=arguments or {"eur": 900}, **fields)

    def draft(self, check, **fields):
        return self.event("answer", check, **{"query": "Q", "answer": "A", "context": "C"} | fields)

    def decide(self, verb, reviewer="r1", check=MILD, new=None, seen_seq="now", seq=None, **fields):
        self.review_seq = seq or self.review_seq
        seen_seq = self.state.seq if seen_seq == "now" else seen_seq
        fields = {"at_ms": self.now_ms, "queue": self.review.queue} | fields
        command = Command(self.review_seq, Verb(verb), reviewer, seen_seq=seen_seq, **fields)
        replacement = new if isinstance(new, str) else json.dumps(new)
        Dialogue.send(
            self, Event(EventKind.REVIEW, KEY, command=command, replacement=replacement), check=check
        )
        return self.action.refusal or self.review.status

    def reach_deadline(self):
        self.now_ms = max(self.now_ms, due_ms := self.state.next_deadline_ms)
        Dialogue.send(self, Event(EventKind.DEADLINE, KEY, event_id=timer_id(EventKind.DEADLINE, due_ms)))
        return self.review.status
