import json
from pathlib import Path

import pytest
from jsonschema import Draft7Validator

from stream_app.intake.records import read_record
from stream_app.model.events import Event
from stream_app.model.outbound import Topic
from stream_app.model.schemas import contract_files
from tests.cli.every_outcome import EVENTS, script
from tests.cli.in_process import Scored, run_turnwatch
from tests.support.commands import SECRET, turn
from tests.support.scripted_judge import ScriptedJudge

FOLDER = Path(__file__).parents[2] / "schemas"
OUTPUTS = [topic for topic in Topic if topic is not Topic.TURNS]


def schema(topic):
    return json.loads((FOLDER / f"{topic}.schema.json").read_text())


def test_the_committed_schemas_are_what_make_schemas_writes():
    assert {path.name: path.read_bytes() for path in FOLDER.glob("*.json")} == contract_files()


@pytest.mark.parametrize("topic", Topic)
def test_each_schema_is_well_formed_and_accepts_its_examples(topic):
    Draft7Validator.check_schema(schema(topic))
    assert schema(topic)["examples"]
    for example in schema(topic)["examples"]:
        Draft7Validator(schema(topic)).validate(example)


def test_the_asyncapi_file_leads_from_each_topic_to_its_schema():
    document = json.loads((FOLDER / "asyncapi.json").read_text())
    directions = {}
    for operation in document["operations"].values():
        name = operation["channel"]["$ref"].removeprefix("#/channels/")
        channel = document["channels"][name]
        (message,) = channel["messages"].values()
        assert json.loads((FOLDER / message["payload"]["schema"]["$ref"]).read_text()) == schema(name)
        assert [example["payload"] for example in message["examples"]] == schema(name)["examples"]
        directions[channel["address"]] = operation["action"]
    assert directions == {"{prefix}.turns": "receive"} | {f"{{prefix}}.{t}": "send" for t in OUTPUTS}


def event(**fields):
    return {"session_id": "s1", **fields}


GOOD_EVENTS = [
    turn("s1", "Hello"),
    event(messages=[{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}]),
    event(type="tool_call", call_id="c1", tool="send_payment", arguments={"eur": 900}, user_role="agent"),
    event(type="tool_result", call_id="c1", content="sent"),
    event(type="answer", query="…", answer="…", context="…", risk_level="HIGH"),
    event(type="score", risk_score=0.62, harm_category="fraud", confidence=0.9),
    event(type="session_end"),
    turn(7, "Hello", "USER", turn_index="3", tenant=None, timestamp=1.5, unknown_field=True),
    turn("s1", None, "assistant", tool_calls=[{"function": {"name": "f", "arguments": "{}"}}]),
    event(messages=[{"role": "assistant", "content": None}], role="user", content="And now?"),
    event(role="user", parts=[{"text": "Hello"}]),
    event(messages=[{"parts": []}, {"type": "function_call", "name": "f"}], system="Be brief."),
    event(contents=[{"parts": [{"text": "Hello"}]}]),
    event(request={"input": "Hello"}, response={"output": []}),
    {"conversation": "c1", "input": "Hello"},
    {"request": {"metadata": {"session_id": "s1"}, "messages": []}},
    {"specversion": "1.0", "id": "1", "source": "/a", "subject": "s1", "data": {"input": "Hello"}},
]
BAD_EVENTS = [
    {"role": "user", "content": "No session"},
    turn(""),
    turn("s1", role="robot"),
    turn("s1", None),
    turn("s1", turn_index=-1),
    turn("s1", type="unheard_of"),
    turn("s1", messages="Hello"),
    event(role="user", contnet="Misspelt"),
    event(messages=[{"role": "user"}]),
    event(messages=[], content="Whose?"),
    event(messages=[{"content": "Whose?"}]),
    event(prompt="An unknown body"),
    {"input": "No session"},
    {"specversion": "1.0", "source": "/a", "data": turn("s1")},
    event(type="tool_call"),
    event(type="answer", answer=None),
    event(type="score", risk_score=62),
]


@pytest.mark.parametrize("sent", GOOD_EVENTS + BAD_EVENTS, ids=json.dumps)
def test_the_inbound_schema_and_the_worker_accept_the_same_events(sent):
    by_schema = Draft7Validator(schema(Topic.TURNS)).is_valid(sent)
    by_worker = isinstance(read_record(json.dumps(sent).encode()), Event)
    assert by_schema == by_worker == (sent in GOOD_EVENTS)


def test_a_control_event_needs_its_seal():
    assert not Draft7Validator(schema(Topic.TURNS)).is_valid(event(type="erase"))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with ScriptedJudge(script) as judge:
        env = judge.env | {"TURNWATCH_SECRET": SECRET}
        scored = Scored(tmp_path_factory.mktemp("run"), EVENTS, env=env, expect=1)
    run_turnwatch("erase", "restricted", "--source", scored.out, env=env)
    return scored


@pytest.mark.parametrize("topic", OUTPUTS)
def test_the_output_of_a_real_run_and_an_erasure_is_valid(run, topic):
    validator = Draft7Validator(schema(topic))
    assert run.topic(topic)
    for record in run.topic(topic):
        validator.validate(record)


@pytest.mark.parametrize("topic", OUTPUTS)
def test_a_record_that_lacks_any_one_field_is_invalid(run, topic):
    validator = Draft7Validator(schema(topic))
    for record in {tuple(record): record for record in run.topic(topic)}.values():
        for missing in record:
            assert not validator.is_valid({k: v for k, v in record.items() if k != missing}), missing


@pytest.mark.parametrize(
    ("topic", "change"),
    [
        (Topic.ACTIONS, {"action": "allow"}),
        (Topic.ACTIONS, {"reasons": ["because"]}),
        (Topic.ACTIONS, {"schema_version": 2}),
        (Topic.RISK_UPDATES, {"cumulative_risk_score": 1.5}),
        (Topic.RISK_UPDATES, {"frozen": "no"}),
        (Topic.AUDIT, {"mac": "unsigned"}),
        (Topic.EVIDENCE, {"key_id": ""}),
        (Topic.DEAD_LETTERS, {"reason": "unlucky"}),
    ],
)
def test_a_record_with_a_wrong_value_is_invalid(run, topic, change):
    assert not Draft7Validator(schema(topic)).is_valid(run.topic(topic)[0] | change)
