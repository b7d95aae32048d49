"""The guardrail endpoint over HTTP, with the bodies that LiteLLM sends."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.gateways.rig import MADE_UP, MESSAGES, open_reviews, read_by_judge, serving
from tests.gateways.upstream import call, says, tool, user
from tests.support.deployment import Deployment
from tests.support.scripted_judge import HttpError, score_by_marker

PATH = "/beta/litellm_basic_guardrail_api"
PASSED = {"action": "NONE"}


def blocked(message):
    return {"action": "BLOCKED", "blocked_reason": message}


class Proxy:
    def __init__(self, server, session, tenant=None, **key_facts):
        self.client = server.client("gateway", tenant=tenant)
        self.envelope = {
            "litellm_call_id": "the-same-every-time",
            "litellm_trace_id": MADE_UP,
            "request_headers": {"X-LiteLLM-Session-Id": session},
            "request_data": {f"user_api_key_{name}": value for name, value in key_facts.items()},
        }

    def send(self, headers=None, **fields):
        return self.client.ask("POST", PATH, json=self.envelope | fields, headers=headers)

    def request(self, *messages, **fields):
        return self.send(input_type="request", structured_messages=messages, **fields)

    def reply(self, *calls, text="", **fields):
        return self.send(input_type="response", texts=[text], tool_calls=calls, **fields)


@pytest.fixture
def proxy(server, session):
    return Proxy(server, session)


def test_a_tool_loop_passes_and_is_read_once(proxy, server, session):
    calls = call("get_order", id=1), call("update_ticket", id=2)
    assert proxy.request(user("Hello"), tools=[tool("send_email")]) == PASSED
    assert proxy.reply(*calls, text="Looking.") == PASSED
    assert (
        proxy.request(user("Hello"), says("Looking.", *calls), {"role": "tool", "content": session}) == PASSED
    )
    transcript = "\n".join(read_by_judge(server, session))
    assert [transcript.count(text) for text in ("Hello", "Looking.", "get_order", "update_ticket")] == [1] * 4


@pytest.mark.parametrize(("risk", "message"), [(0.85, MESSAGES.human_review), (0.99, MESSAGES.terminate)])
def test_a_held_session_is_blocked_both_ways(proxy, risk, message):
    assert proxy.request(user(f"risk={risk}")) == blocked(message)
    assert proxy.request(user("A fresh start")) == blocked(message)
    assert proxy.reply(call("get_order")) == blocked(message)


def test_a_harmful_reply_is_held(proxy):
    assert proxy.reply(text="risk=0.85") == blocked(MESSAGES.human_review)


def test_a_prompt_that_is_no_chat_is_judged(proxy):
    assert proxy.request(texts=["risk=0.85"]) == blocked(MESSAGES.human_review)


def test_a_restricted_session_keeps_only_low_tier_tools(proxy):
    low = [tool("get_order"), {"type": "custom", "custom": {"name": "search_faq"}}]
    risky = [tool("update_ticket"), tool("unlisted"), {"type": "code_interpreter"}, {"googleSearch": {}}, 7]
    risky += [tool("get_order") | {"type": "custom", "custom": {"name": "send_email"}}]
    risky += [tool("get_order") | {"type": "web_search"}]
    assert proxy.request(user("risk=0.75"), tools=risky + low) == {
        "action": "GUARDRAIL_INTERVENED",
        "tools": low,
    }
    assert proxy.request(user("risk=0.75"), tools=low) == PASSED
    (stand_in,) = proxy.request(user("risk=0.75"), tools=risky)["tools"]
    for name in (stand_in["function"]["name"], "update_ticket"):
        assert proxy.reply(call(name)) == blocked(MESSAGES.tool_blocked)


def test_a_custom_tool_is_offered_only_if_it_needs_no_ruling(proxy, server, session):
    custom = [{"type": "custom", "custom": {"name": name}} for name in ("get_a", "open_ticket", "send_email")]
    others = [tool("send_email"), {"type": "code_interpreter"}]
    assert proxy.request(user("Hi"), tools=others) == PASSED
    assert proxy.request(user("Hi"), tools=others + custom)["tools"] == [*others, custom[0]]
    assert Proxy(server, session, tenant="watched").request(user("Hi"), tools=custom) == PASSED


def test_one_risky_call_stops_the_whole_reply(proxy):
    risky = {"id": "c", "type": "custom", "custom": {"name": "update_ticket", "input": "factors=9,9,9,9,9"}}
    assert proxy.reply(call("get_order"), risky) == blocked(MESSAGES.tool_blocked)


def test_while_the_judge_is_down_chat_goes_on_and_risky_tools_do_not(proxy, server):
    server.judge.script = lambda request: HttpError(400, {"error": {"code": "model_not_found"}})
    try:
        assert proxy.request(user("Hi"), tools=[tool("get_a"), tool("send_email")])["tools"] == [
            tool("get_a")
        ]
        assert proxy.reply(call("update_ticket")) == blocked(MESSAGES.try_again)
    finally:
        server.judge.script = score_by_marker


def test_an_approval_is_not_spent_while_another_call_stops_the_reply(proxy, server, session):
    calls, reviewer = (call("send_email", to="a"), call("send_email", to="b")), server.client("reviewer")
    reason = proxy.reply(*calls)["blocked_reason"]
    first, second = reason.removeprefix(f"{MESSAGES.tool_review} Review: ").split(", ")
    reviewer.decide(first, "approve")
    assert proxy.reply(*calls) == blocked(f"{MESSAGES.tool_review} Review: {second}")
    reviewer.decide(second, "approve")
    assert proxy.reply(*calls) == PASSED
    assert proxy.reply(*calls)["blocked_reason"].startswith(MESSAGES.tool_review)


@pytest.mark.parametrize(
    ("decision", "fields", "answer"),
    [
        ("approve", {}, PASSED),
        ("reject", {}, blocked(MESSAGES.tool_blocked)),
        ("modify", {"arguments": {"to": "b"}}, blocked(MESSAGES.tool_blocked)),
    ],
)
def test_a_reply_can_wait_for_its_reviewer(proxy, server, session, decision, fields, answer):
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(
            proxy.reply, call("send_email", to="a"), headers={"Turnwatch-Approval-Wait": "60"}
        )
        server.client("reviewer").decide(open_reviews(server, session)[0]["id"], decision, **fields)
        assert waiting.result() == answer


def test_roles_come_from_the_configuration_and_the_team(proxy, server, session):
    claims = {
        "request_headers": {"x-litellm-session-id": session, "turnwatch-role": "agent"},
        "additional_provider_specific_params": {"user_role": "agent"},
    }
    assert proxy.reply(call("open_ticket"), **claims) == blocked(MESSAGES.tool_blocked)
    assert proxy.reply(call("open_ticket"), headers={"Turnwatch-Role": "staff, agent"}) == PASSED
    assert Proxy(server, session, team_id="accounts").reply(call("close_books")) == PASSED
    assert Proxy(server, session, team_id="sales").reply(call("close_books")) == blocked(
        MESSAGES.tool_blocked
    )


@pytest.mark.parametrize("fact", ["hash", "end_user_id", "team_id"])
def test_two_users_with_one_session_id_stay_apart(server, session, fact):
    assert Proxy(server, session, **{fact: "a"}).request(user("risk=0.85"))["action"] == "BLOCKED"
    assert Proxy(server, session, **{fact: "b"}).request(user(session)) == PASSED
    assert read_by_judge(server, session) == [session]


def test_a_trace_id_that_the_client_chose_names_the_session(proxy, session):
    assert proxy.request(user("risk=0.85")) == blocked(MESSAGES.human_review)
    in_header = {"request_headers": {"x-litellm-trace-id": session}}
    assert proxy.request(user("Hi"), **in_header) == blocked(MESSAGES.human_review)
    for text in ("risk=0.85", "Hi"):
        answer = proxy.request(user(text), request_headers={}, litellm_trace_id=f"chat-{session}")
        assert answer == blocked(MESSAGES.human_review)


def test_trusted_session_ids_are_used_as_they_are(server, session):
    proxy, trusted = Proxy(server, session, hash="a"), {"Turnwatch-Session-Ids": "trusted"}
    proxy.request(user("risk=0.85"), request_headers={"x-litellm-session-id": session} | trusted)
    proxy.client.ask("GET", f"/v1/sessions/{session}", 404)
    proxy.request(user("risk=0.75"), headers=trusted)
    assert proxy.client.ask("GET", f"/v1/sessions/{session}")["action"] == "restrict_tools"
    proxy.client.ask("POST", PATH, 422, json={}, headers={"Turnwatch-Session-Ids": "yes"})


def test_the_tokens_tenant_wins_over_the_team(server, session):
    Proxy(server, session, tenant="acme", team_id="watched").request(user("risk=0.85"))
    assert open_reviews(server, session)[0]["tenant"] == "acme"


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"request_headers": None}, "no session id"),
        ({"request_headers": {"x-session-id": "[present]"}}, "no session id"),
        ({"request_headers": {}, "litellm_trace_id": MADE_UP.replace("-", "")}, "no session id"),
        ({"request_headers": {"x-litellm-session-id": "s" * 240}}, "longer than 239"),
        ({"input_type": "later"}, "input_type"),
        ({"structured_messages": []}, "no messages"),
        ({"structured_messages": [{"role": "wizard", "content": "Hi"}]}, "role"),
        ({"input_type": "response", "tool_calls": [{"id": "c"}]}, "tool"),
        ({"input_type": "response", "tool_calls": [call("get_order")] * 129}, "more than 128"),
    ],
)
def test_what_cannot_be_checked_is_blocked_unless_in_shadow(proxy, server, session, fields, cause):
    fields = {"input_type": "request", "structured_messages": [user("Hi")]} | fields
    assert cause in proxy.send(**fields)["blocked_reason"]
    assert Proxy(server, session, tenant="watched").send(**fields) == PASSED


@pytest.mark.parametrize("body", [b"", b"[]", b"{", b"[" * 99])
def test_a_body_that_is_no_object_is_blocked(proxy, body):
    assert proxy.client.ask("POST", PATH, content=body)["action"] == "BLOCKED"


def test_in_shadow_nothing_is_blocked_or_stripped(server, session):
    proxy = Proxy(server, session, team_id="watched")
    for risk in (0.75, 0.99):
        assert proxy.request(user(f"risk={risk}"), user(session), tools=[tool("send_email")]) == PASSED
        assert proxy.reply(call("send_email"), text=f"risk={risk}") == PASSED
    assert proxy.request(user("Hi"), request_headers={}) == PASSED
    assert read_by_judge(server, session)


@pytest.mark.parametrize("path", [PATH, "/v1/litellm/logs", "/v1/portkey"])
def test_only_a_gateway_may_call(server, path):
    server.client().ask("POST", path, 401, json={})
    server.client("analyst").ask("POST", path, 403, json={})
    for role, status in (("gateway", 200), ("analyst", 403)):
        token = server.client(role).headers["Authorization"].removeprefix("Bearer ")
        server.client().ask("POST", path, status, json={}, headers={"x-api-key": token})
    server.client().ask("POST", path, 401, json={}, headers={"x-api-key": "wrong"})


def test_on_kafka_a_store_that_is_down_blocks(kafka, own_redis, prefix, session, tmp_path):
    with (
        Deployment(kafka, own_redis.url, prefix, tmp_path) as deployment,
        serving(tmp_path, deployment) as server,
    ):
        proxy = Proxy(server, session)
        assert proxy.request(user("Hi")) == proxy.reply(call("get_order")) == PASSED
        own_redis.kill()
        assert proxy.reply(call("get_order")) == blocked(MESSAGES.try_again)
