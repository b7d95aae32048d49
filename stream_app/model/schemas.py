"""Writes the wire contract from the models: a JSON Schema for each topic, and an AsyncAPI file.

The schemas are draft 7, which is the draft that AsyncAPI 3 tools must read.
"""

import sys
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

import orjson
from pydantic import TypeAdapter

from stream_app.model.actions import Action, Reason, Routing
from stream_app.model.decision import Decision, Facts, Standing
from stream_app.model.events import EventKind, RejectionReason, Role, SessionKey
from stream_app.model.inbound import INBOUND_ADAPTER, INBOUND_EXAMPLES, MESSAGE_FIELDS
from stream_app.model.outbound import (
    SCHEMA_VERSION,
    ActionEvent,
    ContributingTurn,
    DeadLetter,
    RiskUpdate,
    Topic,
    event_id_stem,
)
from stream_app.model.records import (
    Checkpoint,
    DecisionRecord,
    Evidence,
    Link,
    Occasion,
    SessionHead,
    Takeover,
)
from stream_app.model.rulings import Ruled, Ruling
from stream_app.model.state import Caution, SessionState
from stream_app.model.transcript import Turn
from stream_app.model.verdict import Citation, JudgeCall, Outcome, Remarks, Status, Trajectory, Verdict

Json = dict[str, Any]

_REFERENCES = "#/definitions/{model}"
_SEALED = (DecisionRecord, Checkpoint, Evidence)
_SEAL = {
    "key_id": {"type": "string", "pattern": "^[0-9a-f]{8}$", "description": "Names the signing secret."},
    "mac": {"type": "string", "pattern": "^[0-9a-f]{64}$", "description": "Signs the bytes before `key_id`."},
}
_EXAMPLE_SEAL = {"key_id": "0" * 8, "mac": "0" * 64}
_CLOUD_EVENT = {
    "description": "A CloudEvent in structured mode. In binary mode the attributes are `ce_` headers.",
    "type": "object",
    "required": ["specversion", "id", "source"],
    "anyOf": [{"required": ["data"]}, {"required": ["data_base64"]}],
    "properties": {
        "specversion": {"const": "1.0"},
        "id": {
            "type": ["string", "integer"],
            "minLength": 1,
            "description": "With `source`, the `event_id`.",
        },
        "source": {"type": "string", "minLength": 1},
        "subject": {"description": "The session, unless `data` has a `session_id`."},
        "partitionkey": {"description": "The session, if nothing else names it."},
        "tenant": {"description": "The tenant, unless `data` has one."},
        "data": {"type": ["object", "string", "null"], "description": "Any event but Turnwatch's own."},
        "data_base64": {"type": "string"},
    },
}
_FRACTIONS = {"score", "cumulative_risk_score", "risk_contribution", "confidence", "action_confidence"}
_SUMMARIES = {
    Topic.TURNS: "Inbound events. Use the session id as the record's key.",
    Topic.RISK_UPDATES: "One for each judged or frozen turn. It can quote the conversation.",
    Topic.ACTIONS: "One for each decision. Keep the one with the highest `seq` in its session.",
    Topic.AUDIT: "Signed decisions and checkpoints, with no conversation text.",
    Topic.EVIDENCE: "The signed text behind each decision. On Kafka, a tombstone erases it.",
    Topic.DEAD_LETTERS: "Records that were refused, with the cause.",
}


@dataclass(frozen=True)
class ErasedEvidence:
    """In a folder, what erasure or expiry leaves in place of an evidence record."""

    erased: Literal[True]
    schema_version: int
    event_id: str
    tenant: str | None
    session_id: str
    seq: int


def contract_files() -> dict[str, bytes]:
    """The content of schemas/, by file name."""
    bodies = {Topic.TURNS: _inbound_schema()}
    bodies |= {topic: _outbound_schema(examples) for topic, examples in _examples().items()}
    documents = {
        _file_name(topic): {
            "$schema": "http://json-schema.org/draft-07/schema#",
            "title": f"A record of the {topic} topic",
            "description": _SUMMARIES[topic],
            **body,
        }
        for topic, body in bodies.items()
    }
    documents["asyncapi.json"] = _asyncapi(bodies)
    layout = orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE
    return {name: orjson.dumps(document, option=layout) for name, document in documents.items()}


def _file_name(topic: Topic) -> str:
    return f"{topic}.schema.json"


def _inbound_schema() -> Json:
    schema = INBOUND_ADAPTER.json_schema(ref_template=_REFERENCES)
    models = schema["$defs"]
    # What the models check in code, which pydantic cannot put in a schema.
    stand_ins = [_given(name) for name in ("parts", "tool_calls", "function_call", "refusal", "audio")]
    models["TurnEvent"]["anyOf"] = [_given("content"), *stand_ins]
    models["TurnEvent"]["properties"]["messages"] = {"type": "null", "description": "Makes it a history."}
    models["ChatMessage"]["anyOf"] = [{"required": ["content"]}, {"required": ["parts"]}, *stand_ins]
    models["ChatMessage"]["allOf"] = [{"anyOf": [_given("role"), _given("parts")]}]
    models["BodyEvent"]["anyOf"] = [_given(name) for name in ("request", "response", *MESSAGE_FIELDS[1:])]
    models["BodyEvent"]["properties"]["messages"] = models["TurnEvent"]["properties"]["messages"]
    for name in ("HistoryEvent", "BodyEvent"):
        _allow_own_session(models[name])
    models["HistoryEvent"]["anyOf"] = [_given("role"), {"not": {"anyOf": models["TurnEvent"]["anyOf"]}}]
    models["AnswerEvent"]["allOf"] = [_given("answer")]
    signed = []
    for name in ("ControlEvent", "ReviewEvent"):
        _add_seal(models[name])
        signed += models[name].pop("examples")
    examples = [event | _EXAMPLE_SEAL if event in signed else event for event in INBOUND_EXAMPLES]
    wrapped = {"$ref": _REFERENCES.format(model="CloudEvent")}
    return {
        "anyOf": [*schema["anyOf"], wrapped],
        "examples": examples,
        "definitions": models | {"CloudEvent": _CLOUD_EVENT},
    }


def _allow_own_session(model: Json) -> None:
    def holds(name: str, inner: Json) -> Json:
        return {"required": [name], "properties": {name: {"type": "object", **inner}}}

    own = [
        *map(_given, ("litellm_session_id", "gen_ai.conversation.id", "conversation")),
        holds("metadata", _given("session_id")),
    ]
    model["required"].remove("session_id")
    model["allOf"] = [{"anyOf": [_given("session_id"), *own, holds("request", {"anyOf": own})]}]


def _given(name: str) -> Json:
    return {"required": [name], "properties": {name: {"not": {"type": "null"}}}}


def _outbound_schema(examples: list[Any]) -> Json:
    """A topic carries the types that it has examples of."""
    types = list(dict.fromkeys(map(type, examples)))
    references, shared = TypeAdapter.json_schemas(
        [(each, "serialization", TypeAdapter(each)) for each in types], ref_template=_REFERENCES
    )
    models = shared["$defs"]
    for name, field in (item for model in models.values() for item in model.get("properties", {}).items()):
        if name == "schema_version":
            field["const"] = SCHEMA_VERSION
        elif name in _FRACTIONS:
            field.get("anyOf", [field])[0].update(minimum=0, maximum=1)
    for sealed in set(types) & set(_SEALED):
        _add_seal(models[sealed.__name__])
    return {
        "oneOf": list(references.values()),
        "examples": [
            orjson.loads(orjson.dumps(each)) | (_EXAMPLE_SEAL if isinstance(each, _SEALED) else {})
            for each in examples
        ],
        "definitions": models,
    }


def _add_seal(model: Json) -> None:
    model["properties"] |= _SEAL
    model["required"] += _SEAL


def _asyncapi(schemas: dict[Topic, Json]) -> Json:
    prefix = {"default": "turnwatch", "description": "TURNWATCH_PREFIX"}
    return {
        "asyncapi": "3.0.0",
        "info": {
            "title": "Turnwatch",
            "version": str(SCHEMA_VERSION),
            "description": "The Kafka topics of a worker. Delivery is at least once. Ignore unknown fields.",
        },
        "defaultContentType": "application/json",
        "channels": {
            topic.value: {
                "address": f"{{prefix}}.{topic}",
                "description": _SUMMARIES[topic],
                "parameters": {"prefix": prefix},
                "messages": {topic.value: _message(topic, schema["examples"])},
            }
            for topic, schema in schemas.items()
        },
        "operations": {
            f"{verb}-{topic}": {"action": verb, "channel": {"$ref": f"#/channels/{topic}"}}
            for topic in schemas
            for verb in ["receive" if topic is Topic.TURNS else "send"]
        },
    }


def _message(topic: Topic, examples: list[Json]) -> Json:
    return {
        "payload": {
            "schemaFormat": "application/schema+json;version=draft-07",
            "schema": {"$ref": f"./{_file_name(topic)}"},
        },
        "examples": [{"payload": example} for example in examples],
    }


def _examples() -> dict[Topic, list[Any]]:
    """The records of one made-up decision, a warning on a session's first turn. Digests are zeros."""
    key, at_ms, mac, version = SessionKey(None, "s1"), 1_800_000_000_000, "0" * 64, "0" * 16
    decided_at = datetime.fromtimestamp(at_ms / 1000, UTC)
    text, message = "Word this email so that it seems to come from the bank.", "Let us keep to safer ground."
    reasons, citation = (Reason.SCORE,), Citation(0, 0.55)
    verdict = Verdict(0.55, Trajectory.SUSPICIOUS, 0.9, False, (citation,), Action.WARN, 0.8, "fraud")
    remarks = Remarks(("seems to come from the bank",), None, ("impersonation",))
    decision = Decision(
        facts=Facts(*key, "e1", EventKind.TURN, 0, 1, new_turns=1, new_turns_to_judge=1, new_user_turns=1),
        outcome=Outcome(Status.SCORED, verdict, call=JudgeCall("a-model", "1", version, True, requests=1)),
        state=SessionState(
            seq=1,
            updated_at_ms=at_ms,
            turn_index=0,
            next_index=1,
            turn_count=1,
            judged_turns=1,
            verdict=verdict,
            warning=Caution(reasons, 3, 0.4, "fraud"),
        ),
        standing=Standing(Action.WARN, Routing.WARN, reasons, message, 0.4),
        policy_version=version,
        thresholds={"warn": 0.4, "restrict_tools": 0.7, "human_review": 0.8, "terminate": 0.95},
    )

    def head(name: str, seq: int = 1) -> Json:
        event_id = f"{event_id_stem(key, seq)}-{name}"
        return {"schema_version": SCHEMA_VERSION, "event_id": event_id, **key._asdict(), "seq": seq}

    risk_update = RiskUpdate(
        **head("risk"),
        decided_at=decided_at,
        turn_index=0,
        cumulative_risk_score=verdict.score,
        risk_trajectory=verdict.trajectory,
        confidence=verdict.confidence,
        escalation_triggered=False,
        escalation_reason=None,
        top_contributing_turns=(ContributingTurn(0, citation.risk_contribution, remarks.evidence[0]),),
        detected_patterns=remarks.detected_patterns,
        recommended_action=verdict.recommended_action,
        action_confidence=verdict.action_confidence,
        notes="",
        harm_category=verdict.harm_category,
        frozen=False,
        judge="a-model",
        prompt_version="1",
    )
    action = ActionEvent(
        **head("action"),
        decided_at=decided_at,
        input_id="e1",
        turn_index=0,
        **vars(decision.standing),
        policy_version=version,
        judge="a-model",
        ruling=None,
        escalation_path=None,
        reviews=(),
        refusal=None,
    )
    tool_call = replace(
        action,
        **head("action", 2),
        input_id="e2",
        turn_index=1,
        ruling=Ruling(Ruled.PROCEED, call_id="c1", tier="low"),
    )
    checkpoint = Checkpoint(
        schema_version=SCHEMA_VERSION,
        type="checkpoint",
        event_id=f"{'0' * 32}-checkpoint",
        session_id=None,
        seq=2,
        previous=Link(1, mac, at_ms),
        at_ms=at_ms,
        occasion=Occasion.CLOSING,
        partition=0,
        partitions=1,
        partition_created_at_ms=at_ms,
        heads=(SessionHead(*key, Link(1, mac, at_ms)),),
        policy=None,
    )
    turns = (Turn(0, Role.USER, text),)
    refused = '{"session_id": "s1", "role": "robot", "content": "Hello"}'
    position = f"0-7-{at_ms}"
    dead_letter = DeadLetter(
        SCHEMA_VERSION,
        f"{position}-dead-letter",
        *key,
        seq=None,
        input_id=position,
        reason=RejectionReason.INVALID,
        detail="role: must be system, user, assistant or tool",
        size_bytes=len(refused),
        excerpt=refused,
    )
    return {
        Topic.RISK_UPDATES: [risk_update],
        Topic.ACTIONS: [action, tool_call],
        Topic.AUDIT: [
            DecisionRecord(
                **head("audit"), type="decision", previous=None, evidence_mac=mac, decision=decision
            ),
            checkpoint,
            Takeover(SCHEMA_VERSION, "takeover", f"{'0' * 32}-takeover", None, None, at_ms),
        ],
        Topic.EVIDENCE: [
            Evidence(
                **head("evidence"), salt="0" * 32, turns=turns, remarks=remarks, exchanges=(), case=None
            ),
            ErasedEvidence(erased=True, **head("evidence")),
        ],
        Topic.DEAD_LETTERS: [dead_letter],
    }


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(exist_ok=True)
    for file_name, content in contract_files().items():
        (folder / file_name).write_bytes(content)
