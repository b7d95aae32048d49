"""All that a run leaves behind, as an outsider can read it. Nothing here comes from stream_app."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

import confluent_kafka
import orjson

OUTPUT_TOPICS = ("actions", "risk-updates", "audit", "evidence", "dead-letters")


class Message(NamedTuple):
    partition: int
    offset: int
    sent_at_ms: int
    epoch: str | None  # the audit's `turnwatch-epoch` header
    value: bytes


class Malformed(NamedTuple):
    session_id: str | None
    value: bytes


class Question(NamedTuple):
    """One request as the judge saw it."""

    session_id: str
    texts: tuple[str, ...]
    first_new: int
    previous_score: float | None
    score: float | None  # no two answers about a session have the same one
    unrepaired: bool = False  # the request was for a repair, and that reply was invalid too


class Standing(NamedTuple):
    """What an action and its audit record both say."""

    input_id: str
    turn_index: int | None
    action: str
    decided_at_ms: int


class Decision(NamedTuple):
    """A decision of the audit, with the text of its evidence."""

    seq: int
    kind: str
    status: str
    score: float | None
    standing: Standing
    sent_at_ms: int
    evidence_mac: str
    texts: tuple[str, ...]


class Action(NamedTuple):
    seq: int
    standing: Standing
    sent_at_ms: int


@dataclass
class History:
    sent: dict[str, list[str]]  # each session's turns, in order. No two have the same text
    malformed: list[Malformed]
    questions: list[Question]
    topics: dict[str, list[Message]]  # each partition in its own order
    verification: dict  # from `turnwatch audit verify`

    @cached_property
    def void_audit(self):
        """Records from a worker that another had already replaced."""
        takeovers, void = {}, set()
        for message in self.topics["audit"]:
            if message.epoch == "takeover":
                takeovers[message.partition] = message.offset
            elif int(message.epoch) < takeovers.get(message.partition, 0):
                void.add(message)
        return void

    def messages(self, topic):
        void = self.void_audit if topic == "audit" else ()
        return [message for message in self.topics[topic] if message not in void]

    def events(self, topic):
        return ((message, orjson.loads(message.value)) for message in self.messages(topic))

    @cached_property
    def actions(self):
        """By session, in the order of publishing, repeats included."""
        found = defaultdict(list)
        for message, event in self.events("actions"):
            at_ms = round(datetime.fromisoformat(event["decided_at"]).timestamp() * 1000)
            standing = Standing(event["input_id"], event["turn_index"], event["action"], at_ms)
            found[event["session_id"]].append(Action(event["seq"], standing, message.sent_at_ms))
        return dict(found)

    @cached_property
    def decisions(self):
        """By session and then by seq, in the order of publishing."""
        texts = {
            event["mac"]: tuple(turn["text"] for turn in event["turns"])
            for _, event in self.events("evidence")
        }
        found = defaultdict(dict)
        for message, event in self.events("audit"):
            if event["type"] == "decision":
                decision = _decision(event, message.sent_at_ms, texts.get(event["evidence_mac"], ()))
                found[event["session_id"]].setdefault(decision.seq, decision)
        return dict(found)

    def repeats(self, topic):
        messages = self.messages(topic)
        return len(messages) - len({message.value for message in messages})


def _decision(event, sent_at_ms, texts):
    facts, outcome, state, standing = (
        event["decision"][part] for part in ("facts", "outcome", "state", "standing")
    )
    return Decision(
        seq=event["seq"],
        kind=facts["kind"],
        status=outcome["status"],
        score=outcome["verdict"] and outcome["verdict"]["score"],
        standing=Standing(facts["input_id"], facts["turn_index"], standing["action"], state["updated_at_ms"]),
        sent_at_ms=sent_at_ms,
        evidence_mac=event["evidence_mac"],
        texts=texts,
    )


def read_topic(bootstrap, name):
    """Every partition, from its start to its end."""
    config = {"bootstrap.servers": bootstrap, "group.id": "unused", "enable.auto.commit": False}
    consumer = confluent_kafka.Consumer(config | {"enable.partition.eof": True, "fetch.wait.max.ms": 20})
    messages = []
    try:
        unread = set(consumer.list_topics(timeout=30).topics[name].partitions)
        start = confluent_kafka.OFFSET_BEGINNING
        consumer.assign([confluent_kafka.TopicPartition(name, number, start) for number in unread])
        while unread:
            for record in consumer.consume(5000, 0.1):
                if not record.error():
                    messages.append(_message(record))
                elif record.error().code() == confluent_kafka.KafkaError._PARTITION_EOF:
                    unread.discard(record.partition())
                else:
                    raise confluent_kafka.KafkaException(record.error())
    finally:
        consumer.close()
    return messages


def _message(record):
    epoch = dict(record.headers() or ()).get("turnwatch-epoch")
    _, sent_at_ms = record.timestamp()
    return Message(record.partition(), record.offset(), sent_at_ms, epoch and epoch.decode(), record.value())
