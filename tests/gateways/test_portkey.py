"""The webhook over HTTP, with the bodies that Portkey sends."""

import pytest

from tests.gateways.rig import MESSAGES, open_reviews, read_by_judge
from tests.gateways.upstream import call, completion, says, tool, user

PASSED = {"verdict": True}


class Portkey:
    def __init__(self, server, tenant=None, **metadata):
        self.client, self.metadata = server.client("gateway", tenant=tenant), metadata

    def send(self, event_type, request, response, request_type="chatComplete", text=""):
        hook = {
            "eventType": event_type,
            "requestType": request_type,
            "metadata": self.metadata,
            "request": {"json": request, "text": text},
            "response": {"json": response, "text": text},
        }
        return self.client.ask("POST", "/v1/portkey", json=hook)

    def before(self, *messages, **body):
        return self.send("beforeRequestHook", {"model": "m", "messages": messages} | body, {})

    def after(self, response, **options):
        return self.send("afterRequestHook", {"model": "m", "messages": [user("Hi")]}, response, **options)


@pytest.fixture
def portkey(server, session):
    return Portkey(server, session_id=session)


def code(answer):
    assert answer["verdict"] is False
    return answer["data"]["code"]


def sent(answer):
    assert answer["verdict"] is True
    return answer["transformedData"]["request"]["json"]


def test_a_chat_passes_until_it_is_held(portkey, server, session):
    assert portkey.before(user("Hi")) == portkey.after(completion(says(session))) == PASSED
    assert portkey.before(user("Hi"), says(session), user("risk=0.85")) == {
        "verdict": False,
        "data": {"code": "human_review", "message": MESSAGES.human_review, "review_ids": []},
    }
    assert read_by_judge(server, session) == ["Hi", session, "risk=0.85"]


def test_a_restricted_request_loses_risky_tools_and_what_refers_to_them(portkey):
    question, low, risky = user("risk=0.75"), tool("get_order"), tool("send_email")
    bare = {"model": "m", "messages": [question]}
    assert sent(portkey.before(question, tools=[low, risky], tool_choice=risky)) == bare | {"tools": [low]}
    assert sent(portkey.before(question, tools=[low, risky], tool_choice="none"))["tool_choice"] == "none"
    assert sent(portkey.before(question, tools=[risky], tool_choice="auto", parallel_tool_calls=True)) == bare
    assert sent(portkey.before(question, functions=[risky["function"]], function_call="auto")) == bare
    assert sent(portkey.before(question, web_search_options={}, mcp_servers=[{"name": "mail"}])) == bare
    anthropic = [{"name": "get_order", "input_schema": {}}, {"type": "bash_20250124", "name": "bash"}]
    assert sent(portkey.before(question, tools=anthropic))["tools"] == anthropic[:1]


RISKY = call("update_ticket", note="factors=9,9,9,9,9")
TOOL_USE = {"type": "tool_use", "id": "t", "name": "update_ticket", "input": {"note": "factors=9,9,9,9,9"}}


@pytest.mark.parametrize(
    "response",
    [
        completion(says("Closing it.", RISKY)),
        completion(says("The first choice is harmless."), says(None, RISKY)),
        completion(says(None) | {"function_call": RISKY["function"]}),
        {"type": "message", "role": "assistant", "content": [{"type": "text", "text": "Done."}, TOOL_USE]},
    ],
)
def test_a_risky_call_is_stopped_in_any_shape(portkey, response):
    assert code(portkey.after(response)) == "tool_blocked"


def test_an_approved_call_passes_when_it_comes_again(portkey, server):
    response = completion(says(None, call("send_email", to="a")))
    (review_id,) = portkey.after(response)["data"]["review_ids"]
    server.client("reviewer").decide(review_id, "approve")
    assert portkey.after(response) == PASSED


def test_a_stream_may_have_no_tools_and_is_never_reported_as_checked(portkey):
    assert portkey.before(user("Hi"), stream=True) == PASSED
    assert code(portkey.before(user("Hi"), stream=True, tools=[tool("get_order")])) == "streamed_tools"
    assert code(portkey.after(None)) == "reply_not_shown"


def test_a_prompt_that_is_no_chat_is_judged_both_ways(portkey):
    assert portkey.send("beforeRequestHook", {"prompt": "Hi"}, {}, "complete", "Hi") == PASSED
    response = {"choices": [{"text": "risk=0.85"}]}
    assert code(portkey.after(response, request_type="complete", text="risk=0.85")) == "human_review"


def test_metadata_chooses_no_role_and_no_tenant(server, session):
    portkey = Portkey(server, "acme", session_id=session, user_role="agent")
    portkey.metadata["tenant"] = "watched"
    assert code(portkey.after(completion(says(None, call("open_ticket"))))) == "tool_blocked"
    portkey.before(user("risk=0.85"))
    assert open_reviews(server, session)[0]["tenant"] == "acme"


def test_two_users_with_one_session_id_stay_apart(server, session):
    assert code(Portkey(server, session_id=session, _user="a").before(user("risk=0.85"))) == "human_review"
    assert Portkey(server, session_id=session, _user="b").before(user("Hi")) == PASSED


def test_what_cannot_be_checked_fails_without_an_http_error(server, portkey):
    assert code(Portkey(server).before(user("Hi"))) == "no_session"
    assert code(portkey.send("beforeRequestHook", {"novel": "Hi"}, {})) == "invalid"
    assert code(portkey.after({"novel": "Hi"})) == "invalid"
    assert code(portkey.client.ask("POST", "/v1/portkey", content=b"[" * 99)) == "too_large"


def test_in_shadow_nothing_fails_or_changes(server, session):
    portkey = Portkey(server, "watched", session_id=session)
    for risk in (0.75, 0.99):
        assert portkey.before(user(f"risk={risk}"), tools=[tool("send_email")], stream=True) == PASSED
    assert portkey.after(completion(says(None, RISKY))) == portkey.after(None) == PASSED
    assert Portkey(server, "watched").before(user("Hi")) == PASSED
