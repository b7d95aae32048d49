"""Each check passes a sound history, and fires on one that was doctored."""

import subprocess
import sys
from datetime import UTC, datetime

import orjson
import pytest

from tests.chaos import checks
from tests.chaos.history import OUTPUT_TOPICS, History, Malformed, Message, Question
from tests.support.services import REPOSITORY

TEXTS = ("first", "second", "third", "fourth")
CUT_SHORT = '{"session_id": "s1", "role'


class Draft:
    """One session: a calm turn, a malformed record, an outage, a termination, and a turn after it."""

    def __init__(self):
        self.sent = list(TEXTS)
        self.verification = {"ok": True}
        self.topics = {topic: [] for topic in OUTPUT_TOPICS}
        self.questions = [
            Question("s1", TEXTS[:1], 0, None, 0.02),
            Question("s1", TEXTS[:2], 1, 0.02, None),
            Question("s1", TEXTS[:3], 1, 0.02, 0.96),
        ]
        self.take_over()
        self.decide(1, "first", "scored", "continue", 0.02)
        self.decide(2, None, "not_asked", "restrict_tools")
        self.decide(3, "second", "unavailable", "restrict_tools")
        self.decide(4, "third", "scored", "terminate", 0.96)
        self.decide(5, "fourth", "not_asked", "terminate")
        self.publish("dead-letters", None, excerpt=CUT_SHORT)

    def take_over(self):
        self.epoch = len(self.topics["audit"])
        self.publish("audit", None, type="takeover", event_id=f"takeover-{self.epoch}", epoch="takeover")

    def publish(self, topic, seq, **fields):
        common = {"event_id": f"{topic}-{seq}", "session_id": "s1", "seq": seq, "sent_at_ms": 0}
        self.topics[topic].append(common | {"epoch": str(self.epoch)} | fields)

    def decide(self, seq, text, status, action, score=None):
        facts = {"kind": "turn" if text else "rejected", "input_id": f"id of {text}", "turn_index": seq}
        decision = {
            "facts": facts,
            "outcome": {"status": status, "verdict": score and {"score": score}},
            "state": {"updated_at_ms": seq * 1000},
            "standing": {"action": action},
        }
        self.publish("evidence", seq, mac=f"mac-{seq}", turns=[{"text": text}] if text else [])
        self.publish("audit", seq, type="decision", evidence_mac=f"mac-{seq}", decision=decision)
        self.publish("actions", seq, **facts, action=action, decided_at=datetime.fromtimestamp(seq, UTC))
        if status != "not_asked":
            self.publish("risk-updates", seq, frozen=score is None, cumulative_risk_score=score)

    def find(self, topic, seq):
        return next(event for event in self.topics[topic] if event["seq"] == seq)

    def drop(self, *seqs, topics=OUTPUT_TOPICS):
        for topic in topics:
            self.topics[topic] = [event for event in self.topics[topic] if event["seq"] not in seqs]

    def repeat(self, topic, seq, /, **changes):
        self.topics[topic].append(self.find(topic, seq) | changes)

    def set_action(self, seq, action, status=None):
        decision = self.find("audit", seq)["decision"]
        self.find("actions", seq)["action"] = decision["standing"]["action"] = action
        decision["outcome"]["status"] = status or decision["outcome"]["status"]

    def swap_texts(self, seq, other_seq):
        one, other = self.find("evidence", seq), self.find("evidence", other_seq)
        one["turns"], other["turns"] = other["turns"], one["turns"]

    def change_question(self, place, **changes):
        self.questions[place] = self.questions[place]._replace(**changes)

    def void_last_decision(self):
        late = self.topics["audit"].pop()
        self.take_over()
        self.topics["audit"].append(late)

    def failed_checks(self):
        topics = {
            topic: [
                Message(0, offset, event["sent_at_ms"], event["epoch"], orjson.dumps(event))
                for offset, event in enumerate(events)
            ]
            for topic, events in self.topics.items()
        }
        malformed = [Malformed("s1", CUT_SHORT.encode())]
        history = History({"s1": self.sent}, malformed, self.questions, topics, self.verification)
        return {name for name, lines in checks.violations(history).items() if lines}


DOCTORED = {
    "lost_turns: never decided": lambda draft: draft.drop(5),
    "lost_turns: audited but not answered": lambda draft: draft.drop(5, topics=["actions"]),
    "lost_outputs: no action for a rejected record": lambda draft: draft.drop(2, topics=["actions"]),
    "lost_outputs: no risk update": lambda draft: draft.drop(1, topics=["risk-updates"]),
    "lost_outputs: evidence overwritten": lambda draft: draft.repeat("evidence", 1, mac="another"),
    "decided_twice: under a new seq": lambda draft: draft.decide(6, "fourth", "not_asked", "terminate"),
    "out_of_order: turns swapped": lambda draft: draft.swap_texts(4, 5),
    "out_of_order: actions swapped": lambda draft: draft.topics["actions"].reverse(),
    "out_of_order: a gap in seq": lambda draft: draft.drop(2),
    "broken_histories: a hole": lambda draft: draft.change_question(1, texts=("second",)),
    "broken_histories: swapped": lambda draft: draft.change_question(1, texts=("second", "first")),
    "stale_verdicts: an old score": lambda draft: draft.change_question(2, previous_score=None),
    "stale_verdicts: a missed turn is not new": lambda draft: draft.change_question(2, first_new=2),
    "stale_verdicts: never given": lambda draft: draft.change_question(2, score=0.97),
    "never_rescored: ends in the outage": lambda draft: draft.drop(4, 5),
    "conflicting_repeats: bytes": lambda draft: draft.repeat("risk-updates", 1, cumulative_risk_score=0.021),
    "conflicting_repeats: event": lambda draft: draft.repeat("actions", 1, event_id="another"),
    "conflicting_repeats: a fork": lambda draft: draft.repeat("audit", 1, evidence_mac="another"),
    "lifted_holds: termination": lambda draft: draft.set_action(5, "human_review"),
    "lifted_holds: review": lambda draft: draft.set_action(1, "human_review"),
    "read_as_safe: an outage": lambda draft: draft.set_action(3, "continue"),
    "read_as_safe: an invalid reply": lambda draft: draft.set_action(3, "restrict_tools", "invalid"),
    "read_as_safe: a malformed record": lambda draft: draft.set_action(2, "warn"),
    "read_as_safe: a high score": lambda draft: draft.set_action(4, "human_review"),
    "unaudited_outputs: no record": lambda draft: draft.drop(5, topics=["audit"]),
    "unaudited_outputs: a void record": lambda draft: draft.void_last_decision(),
    "unaudited_outputs: another action": lambda draft: draft.find("actions", 1).update(action="warn"),
    "unaudited_outputs: another score": lambda draft: draft.find("risk-updates", 1).update(frozen=True),
    "unaudited_outputs: audited late": lambda draft: draft.find("audit", 1).update(sent_at_ms=1),
    "groundless_holds: an outage": lambda draft: draft.set_action(3, "human_review"),
    "groundless_holds: an outage called invalid": lambda draft: draft.set_action(
        3, "human_review", "invalid"
    ),
    "mishandled_records: no dead letter": lambda draft: draft.topics["dead-letters"].clear(),
    "mishandled_records: no restriction": lambda draft: draft.drop(2),
    "mishandled_records: a good one refused": lambda draft: draft.publish("dead-letters", 9, excerpt="first"),
    "unverified_audit: damage": lambda draft: draft.verification.update(ok=False),
    "unverified_audit: no answer": lambda draft: draft.verification.clear(),
}


def test_a_sound_history_passes():
    assert Draft().failed_checks() == set()


def test_identical_repeats_and_void_records_pass():
    draft = Draft()
    for topic in ("actions", "risk-updates", "audit", "evidence"):
        draft.repeat(topic, 1)
    draft.take_over()
    draft.repeat("audit", 5, evidence_mac="from the worker that was replaced")
    assert draft.failed_checks() == set()


def test_a_failed_repair_is_ground_for_a_review():
    draft = Draft()
    draft.set_action(3, "human_review", "invalid")
    draft.change_question(1, unrepaired=True)
    draft.change_question(2, first_new=2)
    assert draft.failed_checks() == set()


@pytest.mark.parametrize("case", DOCTORED)
def test_a_doctored_history_fails_its_check(case):
    draft = Draft()
    DOCTORED[case](draft)
    assert case.split(":")[0] in draft.failed_checks()


def test_every_check_has_a_doctored_history():
    assert {case.split(":")[0] for case in DOCTORED} == {check.__name__ for check in checks.CHECKS}


def test_the_checker_imports_nothing_of_the_product():
    program = "import sys, tests.chaos.checks; sys.exit('stream_app' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], cwd=REPOSITORY, check=False).returncode == 0
