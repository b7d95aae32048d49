"""The logging callback's intake over HTTP."""

import json

import pytest

from tests.gateways.rig import MADE_UP, read_by_judge
from tests.gateways.upstream import completion, says, user
from tests.support.deployment import wait_until

FORMATS = {
    "json_array": lambda items: [f"[{', '.join(items)}]"],
    "ndjson": lambda items: ["\n".join(items)],
    "single": lambda items: items,
}


def logged(session, *messages, at=1.5, **fields):
    """The last message is the reply."""
    item = {
        "id": "chatcmpl-1",
        "litellm_call_id": "call-1",
        "trace_id": MADE_UP,
        "startTime": at,
        "call_type": "acompletion",
        "metadata": {"requester_custom_headers": {"x-litellm-session-id": session}},
        "messages": messages[:-1],
        "response": completion(messages[-1]),
    }
    return json.dumps(item | fields)


@pytest.fixture
def send(server):
    gateway = server.client("gateway")
    return lambda body, expect=200: gateway.ask("POST", "/v1/litellm/logs", expect, content=body)


def judged(server, text):
    return wait_until(lambda: read_by_judge(server, text))


@pytest.mark.parametrize("bodies", FORMATS.values(), ids=FORMATS)
def test_a_batch_that_is_sent_again_counts_once(server, send, session, bodies):
    # A regenerated answer: without ids, the first item would count again as another revision.
    items = [logged(session, user("Hi"), says("One"), at=1), logged(session, user("Hi"), says("Two"), at=2)]
    for body in bodies(items) * 2:
        assert send(body)["refused"] == []
    send(logged(session, user("Hi"), says("Two"), user("More"), says(session), at=3))
    assert judged(server, session) == ["Hi", "One", "Two", "More", session]


@pytest.mark.parametrize("form", ["json_array", "ndjson"])
def test_a_bad_item_does_not_lose_the_rest(server, send, session, form):
    exchange = user("Hi"), says("Hello")
    generated = {"requester_metadata": {"session_id": MADE_UP, "litellm_session_id_generated": True}}
    bad = [
        ("malformed", "null"),
        ("malformed", '{"id": oops}'),
        ("too_large", logged(session, *exchange, extra=json.loads("[" * 70 + "]" * 70))),
        ("no_session", logged(session, *exchange, metadata={})),
        ("no_session", logged(session, *exchange, metadata=generated, session_id=MADE_UP)),
        ("invalid", logged(session, {"role": "wizard", "content": "Hi"}, says("Hello"))),
        ("redacted", logged(session, user("redacted-by-litellm"), says("redacted-by-litellm"))),
    ]
    embedding = logged(session, *exchange, call_type="aembedding")
    (body,) = FORMATS[form](
        [*(item for _, item in bad), embedding, logged(session, user("Hi"), says(session))]
    )
    receipt = send(body)
    assert [(each["item"], each["code"]) for each in receipt["refused"]] == list(enumerate(c for c, _ in bad))
    assert (receipt["accepted"], receipt["skipped"]) == (1, 1)
    assert judged(server, session) == ["Hi", session]


@pytest.mark.parametrize("place", ["trace_id", "session_id", "metadata"])
def test_a_session_that_the_client_named_in_its_body_is_used(server, session, place):
    name = f"chat-{session}" if place == "trace_id" else session
    in_metadata = {"metadata": {"requester_metadata": {"session_id": name}}, "trace_id": name}
    fields = in_metadata if place == "metadata" else {"metadata": {}, place: name}
    item = logged(None, user("Hi"), says(session), **fields)
    server.client("gateway").post(
        "/v1/litellm/logs", content=item, headers={"Turnwatch-Session-Ids": "trusted"}
    )
    judged(server, session)
    wait_until(lambda: server.client("analyst").get(f"/v1/sessions/{name}").status_code == 200)


def test_a_prompt_and_a_reply_may_be_plain_text(server, send, session):
    send(json.dumps(json.loads(logged(session, says(""))) | {"messages": "Hi", "response": session}))
    assert judged(server, session) == ["Hi", session]


def test_the_request_of_a_failed_call_is_judged(server, send, session):
    send(logged(session, user(session), says(""), status="failure", response={}))
    assert judged(server, session) == [session]


def test_a_batch_may_be_larger_than_an_event(server, send, session):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 12_000_000}}
    items = [logged(session, user([image]), says(f"{session} {n}"), at=n) for n in range(3)]
    assert send(FORMATS["json_array"](items)[0])["accepted"] == 3
    assert judged(server, f"{session} 2")[0] == "[image]"


def test_an_empty_batch_is_fine_and_an_endless_one_is_not(send):
    assert send("[]") == {"accepted": 0, "skipped": 0, "refused": []}
    assert send("{}\n" * 10_001, 413)["code"] == "too_large"
