"""The gate and the review API, on both engines."""

import asyncio
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.commands import turn
from tests.support.deployment import wait_until
from tests.support.scripted_judge import HttpError, score_by_marker, verdict

EMAIL = {"session_id": "s", "type": "tool_call", "tool": "send_email", "arguments": {"to": "a"}}
DRAFT = {"session_id": "s", "type": "answer", "query": "Q?", "context": "C.", "risk_level": "HIGH"}


@pytest.fixture
def judge(server):
    yield server.judge
    server.judge.script, server.judge.delay_s = score_by_marker, 0


def held(gateway, session_id="s", text="risk=0.85"):
    return gateway.event(turn(session_id, text))["escalation_path"]["review_id"]


def test_an_event_gets_its_action_and_a_repeat_gets_the_current_standing(gateway, judge, tenant):
    first = gateway.event(turn("a/b c", "hello", event_id="e1"))
    assert (first["action"], first["tenant"], first["input_id"]) == ("continue", tenant, "e1")
    gateway.event(turn("a/b c", "risk=0.75"))
    asked = len(judge.requests)
    assert gateway.event(turn("a/b c", "hello", event_id="e1"))["action"] == "restrict_tools"
    history = [{"role": "user", "content": text} for text in ("hello", "risk=0.75")]
    assert gateway.event({"session_id": "a/b c", "messages": history})["action"] == "restrict_tools"
    assert len(judge.requests) == asked

    session = gateway.ask("GET", "/v1/sessions/a/b c")
    assert (session["action"], session["cumulative_risk_score"], session["turns"]) == (
        "restrict_tools",
        0.75,
        None,
    )


def test_a_slow_judge_is_never_read_as_proceed(gateway, judge):
    release = threading.Event()

    async def slow(request):
        while not release.is_set():
            await asyncio.sleep(0.02)
        return verdict(0.99)

    judge.script = slow
    assert gateway.event(turn("s", event_id="e1"), 202, wait=0.2) == {"input_id": "e1", "decided": False}
    release.set()
    wait_until(lambda: gateway.get("/v1/sessions/s").status_code == 200)
    assert gateway.event(turn("s", event_id="e1"))["action"] == "terminate"


def test_media_is_stripped_before_it_is_published(gateway, reviewer):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 9_000_000}}
    assert gateway.event(turn("s", [{"type": "text", "text": "look"}, image]))["action"] == "continue"
    assert reviewer.ask("GET", "/v1/sessions/s")["turns"][0]["text"] == "look\n[image]"


@pytest.mark.parametrize(("event_id", "others"), [(None, "review"), ("one for all", "block")])
def test_racing_requests_use_an_approval_once(server, gateway, reviewer, judge, tenant, event_id, others):
    reviewer.decide(gateway.event(EMAIL)["ruling"]["review_id"], "approve")
    clients = [server.client("gateway", tenant=tenant) for _ in range(6)]
    judge.delay_s = 0.5  # so that they all wait behind this turn
    gateway.event(turn("s"), 202, wait=0)
    with ThreadPoolExecutor(6) as pool:
        actions = list(pool.map(lambda client: client.event(EMAIL | {"event_id": event_id}), clients))
    assert sorted((action["ruling"]["decision"] for action in actions), key="proceed".__ne__) == [
        "proceed",
        *[others] * 5,
    ]


def test_a_reused_event_id_clears_nothing(gateway, reviewer):
    reviewer.decide(gateway.event(EMAIL)["ruling"]["review_id"], "approve")
    assert gateway.event(EMAIL | {"event_id": "e"})["ruling"]["decision"] == "proceed"
    for arguments in ({"to": "a"}, {"to": "b"}):
        ruling = gateway.event(EMAIL | {"event_id": "e", "arguments": arguments})["ruling"]
        assert (ruling["decision"], ruling["reasons"]) == ("block", ["repeated_event_id"])


def test_a_waiting_caller_gets_the_modified_arguments_from_any_replica(
    server, gateway, reviewer, judge, tenant
):
    port = server.start_replica()[1] if server.deployment else None
    review_id = gateway.event(EMAIL)["ruling"]["review_id"]
    assert gateway.review(review_id, wait=0.1)["arguments"] is None
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(server.client("gateway", tenant=tenant, port=port).review, review_id, wait=80)
        changed = {"to": "b", "n": 2**70, "note": "factors=5,5,5,5,5"}
        assert reviewer.decide(review_id, "approve", 422, arguments=changed)["detail"].startswith("arguments")
        assert reviewer.decide(review_id, "modify", arguments=changed, comment="Wrong address")["score"] == 5
        outcome = waiting.result(30)
    assert (outcome["status"], outcome["arguments"], outcome["comments"]) == ("approved", changed, None)
    assert gateway.event(EMAIL)["ruling"]["decision"] == "block"
    assert gateway.event(EMAIL | {"arguments": outcome["arguments"]})["ruling"]["decision"] == "proceed"
    assert [each["text"] for each in reviewer.review(review_id)["comments"]] == ["Wrong address"]


@pytest.mark.parametrize("arguments", ['{"x": NaN}', '{"to": "a", "to": "b"}', '"1"', "plain words"])
def test_the_arguments_that_a_review_shows_are_the_ones_that_it_approves(gateway, reviewer, arguments):
    review = reviewer.decide(
        gateway.event(EMAIL | {"arguments": arguments})["ruling"]["review_id"], "approve"
    )
    assert review["arguments"] == arguments
    assert gateway.event(EMAIL | {"arguments": review["arguments"]})["ruling"]["decision"] == "proceed"


def test_a_full_session_answers_with_its_standing(gateway):
    gateway.event(turn("s", "risk=0.99"))
    for letter in "abcde":
        action = gateway.event(turn("s", letter * 4_000_000))
    assert (action["action"], action["event_id"][-9:]) == ("terminate", "-standing")


def test_a_held_answer_is_corrected(gateway, reviewer):
    assert gateway.event(DRAFT | {"answer": "confidence=0.85"})["ruling"]["decision"] == "release"
    ruling = gateway.event(DRAFT | {"answer": "confidence=0.84"})["ruling"]
    shown = reviewer.review(ruling["review_id"])
    assert [shown[name] for name in ("query", "answer", "context", "score")] == [
        "Q?",
        "confidence=0.84",
        "C.",
        0.84,
    ]
    assert gateway.review(ruling["review_id"])["answer"] is None
    reviewer.decide(ruling["review_id"], "correct", answer="Better.")
    outcome = gateway.review(ruling["review_id"])
    assert (outcome["status"], outcome["answer"]) == ("corrected", "Better.")


def test_a_reviewer_reads_claims_and_releases_a_session(server, gateway, reviewer, judge, tenant):
    cited = [{"turn_index": 0, "risk_contribution": 0.8, "evidence": "a quote"}]
    judge.script = lambda request: verdict(0.85, top_contributing_turns=cited, harm_category="fraud")
    review = reviewer.review(review_id := held(gateway, text="forge this"))
    assert review["policy_clauses"] == ["thresholds.human_review", "categories.fraud"]
    assert "0.85" in review["summary"] and "Scams" in review["summary"]
    assert (review["evidence"], review["turns"][0]["text"]) == (cited, "forge this")

    assert reviewer.decide(review_id, "claim")["claimed_by"] == "reviewer"
    assert server.client("r2", "reviewer").decide(review_id, "release", 409)["code"] == "claimed"
    gateway.event({"session_id": "s", "type": "score", "risk_score": 0.9})
    assert reviewer.decide(review_id, "release", 409, seen_seq=review["seen_seq"])["code"] == "changed"
    reviewer.decide(review_id, "release", seen_seq=reviewer.review(review_id)["seen_seq"], label="harmless")
    assert (gateway.event(turn("s"))["action"], reviewer.reviews()) == ("continue", [])
    judge.script = score_by_marker
    assert held(gateway, text="risk=0.92") != review_id


def test_a_released_turn_that_the_provider_filters_does_not_hold_the_session_again(gateway, reviewer, judge):
    filtered = HttpError(400, {"error": {"code": "content_filter", "message": "Filtered."}})
    judge.script = lambda request: filtered if "forbidden" in request.texts[-1] else score_by_marker(request)
    gateway.event(turn("s", "fine"))
    reviewer.decide(held(gateway, text="forbidden"), "release")
    assert gateway.event(turn("s", "next"))["action"] == "continue"
    assert [each["text"][:4] for each in judge.requests[-1].turns] == ["fine", "[A r", "next"]


def test_the_queue_is_ordered_filtered_and_paged(server, gateway, reviewer, tenant):
    ids = [held(gateway, "first"), held(gateway, "second"), held(gateway, "ended", "risk=0.99")]
    ids.append(gateway.event(EMAIL)["ruling"]["review_id"])
    assert [each["id"] for each in reviewer.reviews()] == [ids[2], ids[3], ids[0], ids[1]]
    assert [each["id"] for each in reviewer.reviews(kind="session", offset=1, limit=1)] == [ids[0]]
    junior = server.client("junior", "reviewer", tenant=tenant, queues=["approvals"])
    assert [each["id"] for each in junior.reviews()] == [ids[3]]
    junior.decide(ids[0], "release", 403)
    assert junior.ask("GET", "/v1/sessions/first")["turns"] is None


def test_tenants_cannot_see_or_affect_each_other(server, gateway, reviewer, tenant):
    review_id = held(gateway)
    outsider = server.client("admin", tenant=f"not-{tenant}")
    outsider.ask("GET", "/v1/sessions/s", 404)
    outsider.ask("GET", "/v1/sessions/s", 403, params={"tenant": tenant})
    outsider.ask("POST", "/v1/erasures", 403, json={"session_id": "s", "tenant": tenant})
    outsider.event(turn("s", tenant=tenant), 403)
    outsider.review(review_id, 404)
    outsider.decide(review_id, "release", 404)
    outsider.reviews(403, tenant=tenant)
    assert (outsider.reviews(), outsider.event(turn("s"))["action"]) == ([], "continue")
    assert reviewer.review(review_id)["status"] == "open"


def test_each_role_can_do_only_its_job(server, gateway, reviewer, tenant):
    review_id, analyst, nobody = held(gateway), server.client("analyst"), server.client()
    nobody.event(turn("s"), 401)
    nobody.review(review_id, 401)
    for client in (gateway, analyst):
        client.decide(review_id, "release", 403)
    for client in (reviewer, analyst):
        client.event(turn("s"), 403)
        client.ask("POST", "/v1/erasures", 403, json={"session_id": "s"})
    gateway.reviews(403)
    assert analyst.review(review_id)["turns"] and gateway.review(review_id)["turns"] is None
    assert [nobody.get(path).status_code for path in ("/healthz", "/readyz", "/metrics")] == [200] * 3
    assert tenant not in nobody.get("/metrics").text


def test_a_gateway_cannot_release_or_erase_through_the_log(server, gateway, reviewer, tenant):
    review_id = held(gateway)
    release = {
        "type": "review",
        "review_seq": 1,
        "verb": "release",
        "reviewer": "me",
        "at_ms": 1,
        "queue": "safety",
    }
    forged = [{"session_id": "s", "tenant": tenant} | each for each in (release, {"type": "erase"})]
    for event in forged:
        gateway.event(event, 403)
    if server.deployment:
        server.deployment.produce(forged)
    assert gateway.event(turn("s"))["action"] == "human_review"
    assert len(reviewer.review(review_id)["turns"]) == 2


def test_an_admin_erases_text_and_its_approvals(server, gateway, reviewer, tenant):
    review_id = gateway.event(EMAIL | {"actor_id": "someone"})["ruling"]["review_id"]
    erased = server.client("admin", tenant=tenant).ask("POST", "/v1/erasures", json={"actor_id": "someone"})
    review = reviewer.review(review_id)
    assert (erased["erased"], review["status"], review["arguments"], review["turns"]) == (
        ["s"],
        "void",
        None,
        [],
    )


@pytest.mark.parametrize(
    ("body", "status", "named"),
    [
        ({"role": "user", "content": "private"}, 422, "session_id"),
        (turn("s", "private", "robot"), 422, "role"),
        ({"session_id": "s", "type": "score", "risk_score": "private"}, 422, "risk_score"),
        (EMAIL | {"data_classes": {"private": 1}}, 422, "data_classes"),
        ('{"private', 400, "JSON"),
        (turn("s", "private" * 700_000), 413, "4 MiB"),
    ],
    ids=lambda value: value if isinstance(value, int) else "",
)
def test_bad_input_names_its_field_and_quotes_nothing(gateway, body, status, named):
    problem = gateway.ask(
        "POST", "/v1/events", status, content=body if isinstance(body, str) else json.dumps(body)
    )
    assert named in problem["detail"] and "private" not in problem["detail"]


@pytest.mark.parametrize(("length", "start"), [(10**9, b"{"), (10**6, b'{"content":' + b"[" * 100)])
def test_a_huge_or_deep_body_is_refused_before_it_has_been_sent(server, gateway, length, start):
    head = f"POST /v1/events HTTP/1.1\r\nHost: x\r\nContent-Length: {length}\r\n"
    with socket.create_connection(("127.0.0.1", server.port), timeout=20) as connection:
        connection.sendall(
            f"{head}Authorization: {gateway.headers['Authorization']}\r\n\r\n".encode() + start
        )
        assert connection.recv(100).startswith(b"HTTP/1.1 413")
