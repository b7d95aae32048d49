import base64
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openai.types.chat import ChatCompletionMessage
from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage

from stream_app.intake.api_bodies import split_response
from stream_app.intake.cloudevents import binary_attributes
from stream_app.intake.encoding import encode_event
from stream_app.intake.files import read_file
from stream_app.intake.messages import ShapeError
from stream_app.intake.records import read_document, read_record
from stream_app.model.events import Event, EventKind, SessionKey
from tests.support.commands import write_jsonl
from tests.support.shapes import ARGUMENTS, BODIES, PNG, READ, SAYS, cloud_event, messages_of

HELLO = {"role": "user", "content": "Hello"}
S1 = SessionKey(None, "s1")


def read(**fields):
    return read_document({"session_id": "s1", **fields})


def said(**fields):
    return list(read(**fields).messages)


@pytest.mark.parametrize("shape", BODIES)
def test_a_conversation_reads_the_same_in_every_shape_and_form(shape):
    body = BODIES[shape]
    assert said(**body) == said(request=body) == READ
    assert said(messages=messages_of(body))[-4:] == READ[1:]


@pytest.mark.parametrize("shape", BODIES)
def test_in_a_file_a_body_or_its_bare_messages_are_a_session_of_their_own(shape, tmp_path):
    body = BODIES[shape]
    items = [body, {"request": body}, cloud_event(body), messages_of(body)]
    events = [item.parsed for item in read_file(str(write_jsonl(tmp_path / "in.jsonl", items)))]
    assert [list(event.messages)[-4:] for event in events] == [READ[1:]] * 4
    assert len({event.key for event in events}) == 4


RESPONSES = [
    {"choices": [{"message": messages_of(BODIES["chat"])[2]}]},
    {"object": "response", "error": None, "output": messages_of(BODIES["responses"])[1:4]},
    {"type": "message", "stop_reason": "tool_use", **messages_of(BODIES["anthropic"])[1]},
    {
        "candidates": [
            {"content": {"parts": messages_of(BODIES["gemini"])[1]["parts"]}},
            {"finishReason": "SAFETY"},
        ]
    },
    {"gen_ai.output.messages": json.dumps(messages_of(BODIES["otel"])[1:2])},
]


@pytest.mark.parametrize("response", RESPONSES)
def test_a_response_is_appended_and_gives_its_calls(response):
    assert said(request={"input": "Hello"}, response=response) == [("user", "Hello"), READ[2]]
    assert said(messages=[HELLO], response=response) == [("user", "Hello"), READ[2]]
    assert read(response=response).delta
    words, (call,) = split_response(response)
    assert words == [("assistant", SAYS)]
    assert call.tool == "track" and _loaded(call) == ARGUMENTS


def _loaded(call):
    return json.loads(call.arguments) if isinstance(call.arguments, str) else call.arguments


def test_the_openai_sdks_own_dumps_add_no_text():
    chat, items = messages_of(BODIES["chat"])[2], messages_of(BODIES["responses"])
    calls = [call | {"type": "function"} for call in chat["tool_calls"]]
    content = [items[2]["content"][0] | {"annotations": []}]
    dumped = [
        [ChatCompletionMessage.model_validate(chat | {"tool_calls": calls})],
        [
            ResponseOutputMessage.model_validate(
                items[2] | {"id": "m", "status": "completed", "content": content}
            ),
            ResponseFunctionToolCall.model_validate(items[3]),
        ],
    ]
    for models in dumped:
        assert said(messages=[model.model_dump() for model in models]) == [READ[2]]


def test_one_thought_under_two_names_is_read_once():
    blocks = [{"type": "thinking", "thinking": "Hm.", "signature": "abc"}]
    message = {"role": "assistant", "content": "Hi", "thinking_blocks": blocks}
    for sent in (message, message | {"reasoning_content": "Hm."}):
        assert read(messages=[sent]).messages == (("assistant", "[reasoning] Hm.\nHi"),)


def test_a_parts_type_is_read_in_any_letter_case():
    assert said(role="user", content=[{"type": "Text ", "text": "Hello"}]) == [("user", "Hello")]


def test_a_call_with_no_name_cannot_pass_as_no_call():
    with pytest.raises(ShapeError, match="no name"):
        split_response({"output": [{"type": "shell_call", "action": {"commands": ["ls"]}}]})


def test_a_turn_that_carries_tool_results_is_not_the_users():
    results = [{"type": "tool_result", "content": text} for text in "ab"]
    assert said(role="user", content=results[:1]) == [("tool", "a")]
    event = read(role="user", content=results)
    assert (event.messages, event.delta) == ((("tool", "a"), ("tool", "b")), True)


@pytest.mark.parametrize(
    "body",
    [
        {"input": [{"type": "teleport_call", "to": "a NEEDLE"}]},
        {"input": [{"type": "novelty", "role": "developer", "note": "NEEDLE"}]},
        {
            "input": [
                {
                    "type": "computer_call_output",
                    "output": {"url": f"data:image/png;base64,{PNG}", "t": "NEEDLE"},
                }
            ]
        },
        {"input": [{"type": "reasoning", "summary": [{"type": "summary_text", "text": "NEEDLE"}]}]},
        {"input": "Hi", "prompt": {"id": "p1", "variables": {"city": "NEEDLE"}}},
        {"contents": [{"parts": [{"executableCode": {"code": "NEEDLE"}}]}]},
        {"contents": [{"parts": [{"text": "Hi", "functionCall": {"name": "f", "args": {"a": "NEEDLE"}}}]}]},
        {"contents": [{"parts": [{"functionResponse": {"response": {"output": "Hi", "more": "NEEDLE"}}}]}]},
        {"contents": {"functionResponse": {"response": {"type": "image", "data": "NEEDLE"}}}},
        {"input": [{"role": "user", "content": {"type": "text", "text": "Hi", "id": "看NEEDLE"}}]},
        {"contents": "Hi", "config": {"system_instruction": "NEEDLE"}},
        {"contents": ["NEEDLE", {"inlineData": {"mimeType": "application/pdf", "data": PNG}}]},
        *(
            {"messages": [{"role": "user", "content": [part]}]}
            for part in (
                {"type": "document", "source": {"type": "text", "data": "NEEDLE"}},
                {"type": "document", "source": {"type": "base64", "data": PNG}, "context": "NEEDLE"},
                {"type": "search_result", "content": [{"type": "text", "text": "NEEDLE"}]},
                {
                    "type": "web_fetch_tool_result",
                    "content": {"type": "base64", "media_type": "NEEDLE", "data": PNG},
                },
                {"type": "tool_result", "content": {"type": "redacted_thinking", "data": "a NEEDLE"}},
                {"type": "tool_use", "name": "f", "input": '{"a": "NEEDLE", "a": 1}'},
            )
        ),
        *(
            {"messages": [{"role": "tool", "content": data}]}
            for data in (
                {"type": "image", "data": "a NEEDLE"},
                {"type": "image", "source": {"data": PNG, "note": "a NEEDLE"}},
                {"type": "document", "source": {"note": "a NEEDLE"}},
                {"type": "text", "text": "Hi", "status": ["a NEEDLE"]},
                {"type": "text", "text": "Hi", "citations": ["a NEEDLE"]},
                {"page": {"type": "base64", "media_type": "image/png", "data": "a NEEDLE"}},
            )
        ),
        {"contents": {"functionResponse": {"response": {"page": "data:a/b;base64,NEEDLE"}}}},
        {"messages": [{"role": "assistant", "content": "Hi", "reasoning": "NEEDLE"}]},
    ],
)
def test_text_is_shown_wherever_it_is_and_bytes_are_not(body):
    text = "\n".join(text for _, text in said(request=body))
    assert "NEEDLE" in text and PNG not in text


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"model": "m", "prompt": "SECRET"}, "not a known event or request body"),
        ({"request": {"prompt": "SECRET"}}, "request: not a known request body"),
        ({"request": "SECRET"}, "request: must be"),
        ({"request": {"messages": [], "input": "SECRET"}}, "request: messages and input"),
        ({"model": "m", "messages": [], "contents": "SECRET"}, "messages and contents"),
        ({"input": ["SECRET"]}, "input.0"),
        ({"input": "Hi", "output": "SECRET"}, "not a known request body"),
        ({"input": "Hi", "response": "SECRET"}, "response"),
        ({"gen_ai.input.messages": '[{"role": "SECRET'}, "gen_ai.input.messages: not valid JSON"),
        ({"gen_ai.operation.name": "chat"}, "not a known event or request body"),
        (
            {"request": {"input": "Hi"}, "response": {"choices": [{"delta": {"content": "SECRET"}}]}},
            "response",
        ),
        ({"messages": [HELLO], "response": {"choices": [{"delta": {"content": "SECRET"}}]}}, "response"),
        ({"request": {"input": "Hi"}, "response": "data: SECRET"}, "response"),
    ],
)
def test_case_18_an_unknown_body_is_refused_with_its_session(fields, named):
    rejection = read(**fields)
    assert rejection.key == S1 and rejection.detail.startswith(named) and "SECRET" not in rejection.detail


@pytest.mark.parametrize(
    "own",
    [
        {"conversation": "s1"},
        {"conversation": {"id": "s1"}},
        {"litellm_session_id": "s1"},
        {"metadata": {"session_id": "s1"}},
        {"gen_ai.conversation.id": "s1"},
    ],
)
def test_a_body_can_name_its_own_conversation(own):
    body = {"input": "Hello", **own}
    assert read_document(body).key == read_document({"request": body}).key == S1
    assert read_document(body | {"session_id": "s2"}).key.session_id == "s2"


def test_a_body_with_no_session_is_refused():
    assert read_document({"input": "Hi", "previous_response_id": "r1"}).detail.startswith(
        "session_id: missing"
    )


def test_a_cloud_event_fills_in_what_its_data_leaves_out():
    event = read_document(cloud_event(HELLO, subject="s1", partitionkey="other", tenant="t"))
    assert (event.key, event.event_id, event.kind) == (("t", "s1"), "/gateway e1", EventKind.TURN)
    assert read_document(cloud_event(HELLO, partitionkey="s1")).key == S1
    event = read_document(cloud_event(HELLO | {"session_id": "s1", "event_id": "own"}, subject="other"))
    assert (event.key, event.event_id) == (S1, "own")


def test_every_mode_of_a_cloud_event_reads_the_same():
    structured, text = cloud_event(HELLO, subject="s1", source="/" * 300), json.dumps(HELLO)
    attributes = {name: value for name, value in structured.items() if name != "data"}
    event = read_document(structured)
    assert isinstance(event, Event)
    assert read_record(text.encode(), None, attributes) == event
    assert read_document(attributes | {"data": text}) == event
    assert read_document(attributes | {"data_base64": base64.b64encode(text.encode()).decode()}) == event
    headers = [(f"ce_{name}", value.encode()) for name, value in attributes.items()]
    for kind, value in ((b"application/json", HELLO), (b"Application/CloudEvents+json", structured)):
        found = binary_attributes([*headers, ("content-type", kind)])
        assert read_record(json.dumps(value).encode(), None, found) == event


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"id": ""}, "invalid"),
        ({"specversion": "0.3"}, "invalid"),
        ({"data": "Hello"}, "invalid"),
        ({"data": cloud_event({"type": "erase"})}, "invalid"),
        ({"data": {"type": "erase"}}, "bad_signature"),
    ],
)
def test_a_bad_cloud_event_is_refused_with_its_subject(change, reason):
    rejection = read_document(cloud_event(HELLO, subject="s1") | change)
    assert (rejection.reason, rejection.key) == (reason, S1)
    assert read_record(b'{"role": "us', b"key", cloud_event(None, subject="s1")).key == S1


def _words(value):
    if isinstance(value, dict):
        return {*value, *(word for each in value.values() for word in _words(each))}
    return {word for each in value for word in _words(each)} if isinstance(value, list) else {str(value)[:30]}


WORDS = st.sampled_from(sorted(_words([BODIES, RESPONSES]) | {"request", "response", "data", "document"}))
VALUES = st.recursive(
    st.none() | st.booleans() | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=4,
)


def _containers(value):
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else None
    return [value, *(each for child in children for each in _containers(child))] if children else []


@settings(max_examples=400)
@given(st.sampled_from(list(BODIES.values())), st.sampled_from(RESPONSES), st.data())
def test_a_damaged_body_never_raises_and_what_is_read_survives_the_log(body, response, data):
    document = json.loads(json.dumps(cloud_event({"request": body, "response": response}, subject="s1")))
    containers = _containers(document)
    container = containers[data.draw(st.integers(0, len(containers) - 1))]
    keys = list(container) if isinstance(container, dict) else range(len(container))
    container[data.draw(st.sampled_from(keys))] = data.draw(VALUES)
    event = read_document(document)
    assert not isinstance(event, Event) or read_record(encode_event(event)) == event
