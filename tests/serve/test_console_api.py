"""What the API gives the console, on both engines."""

import random

import pytest

from tests.serve.test_api import DRAFT, EMAIL, held
from tests.support.commands import turn


def timeline(client, session_id="s", expect=200, **params):
    return client.ask("GET", "/v1/timeline", expect, params={"session_id": session_id, **params})


def test_a_caller_learns_who_they_are(server, tenant):
    me = server.client("ana", "reviewer", tenant=tenant, queues=["safety"]).ask("GET", "/v1/me")
    assert me == {
        "name": "ana",
        "roles": ["reviewer"],
        "tenant": tenant,
        "queues": ["safety"],
        "shadow": "none",
    }
    shadows = [
        server.client("admin", tenant=each).ask("GET", "/v1/me")["shadow"] for each in (None, "watched")
    ]
    assert shadows == ["some", "all"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://elsewhere.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Origin": "http://console.example", "Host": "console.example"}, 200),
        ({"Origin": "https://in-front-of-a-proxy.example", "Sec-Fetch-Site": "same-origin"}, 200),
    ],
)
def test_a_foreign_origin_changes_nothing_even_with_a_token(gateway, reviewer, headers, status):
    path = f"/v1/reviews/{held(gateway)}"
    reviewer.ask("POST", path, status, json={"decision": "release"}, headers=headers)
    assert reviewer.ask("GET", path)["status"] == ("open" if status == 403 else "released")


def test_a_cookie_is_no_token(server, reviewer):
    token = reviewer.headers["Authorization"].split()[1]
    server.client().ask("GET", "/v1/me", 401, headers={"Cookie": f"token={token}"}, params={"token": token})


def test_every_filter_and_page_agrees_with_the_whole_queue(server, gateway, reviewer, tenant):
    chance = random.Random(1)
    for n in range(30):
        events = [EMAIL | {"arguments": n}, DRAFT | {"answer": f"{n} confidence=0.1"}, turn("s", "risk=0.85")]
        gateway.event(chance.choices(events, (3, 3, 1))[0] | {"session_id": f"s{chance.randrange(12)}"})
    for review in reviewer.reviews(limit=3):
        reviewer.decide(review["id"], review["decisions"][-1])
    whole, groups = reviewer.reviews(), reviewer.ask("GET", "/v1/queues")["groups"]
    assert len(whole) > 10
    assert whole == sorted(whole, key=lambda each: (each["priority"] != "high", each["deadline"].rstrip("Z")))
    for wanted in (
        {},
        {"kind": "answer"},
        {"queue": "approvals"},
        {"priority": "normal"},
        {"kind": "sample"},
    ):
        matching = [each for each in whole if wanted.items() <= each.items()]
        page = reviewer.ask("GET", "/v1/reviews", params=wanted | {"offset": 2, "limit": 4})
        assert page == {"reviews": matching[2:6], "more": len(matching) > 6, "total": len(matching)}
        assert sum(each["open"] for each in groups if wanted.items() <= each.items()) == len(matching)
    junior = server.client("reviewer", tenant=tenant, queues=["answers"]).ask("GET", "/v1/queues")
    assert (junior["queues"], {each["queue"] for each in junior["groups"]}) == (["answers"], {"answers"})
    assert server.client("reviewer", tenant=tenant[:4]).ask("GET", "/v1/queues")["groups"] == []


def test_a_timeline_keeps_its_scores_when_its_text_is_erased(server, gateway, reviewer, tenant):
    gateway.event(turn("before", actor_id="u"))
    for text in ("risk=0.1", "risk=0.5"):
        gateway.event(turn("s", text, actor_id="u"))
    gateway.event({"session_id": "s", "type": "score", "risk_score": 0.75})
    shown = timeline(reviewer, start=1)
    assert [
        (each["score"], each["outside"], each["action"], each["position"]) for each in shown["risks"]
    ] == [
        (0.1, False, "continue", 0),
        (0.5, False, "warn", 1),
        (0.75, True, "restrict_tools", 1),
    ]
    assert [each["text"] for each in shown["turns"]] == ["risk=0.5"]
    assert [each["session_id"] for each in shown["other_sessions"]] == ["before"]
    assert reviewer.get("/v1/timeline", params={"session_id": "s", "known_seq": 3}).status_code == 204

    server.client("admin", tenant=tenant).ask("POST", "/v1/erasures", json={"session_id": "s"})
    shown = timeline(reviewer, known_seq=3)
    assert (len(shown["risks"]), shown["turns"], shown["lost_turns"]) == (3, [], 2)


def test_a_timeline_has_the_thresholds_that_its_actors_strikes_leave(gateway, reviewer):
    gateway.event(turn("ended", "risk=0.99", actor_id="u"))
    action = gateway.event(turn("s", "risk=0.76", actor_id="u"))
    thresholds = timeline(reviewer)["thresholds"]
    assert (
        (thresholds["human_review"], thresholds["terminate"])
        == (action["threshold_applied"], 0.95)
        == (0.75, 0.95)
    )


def test_a_timeline_goes_only_as_far_as_the_token(server, gateway, tenant):
    gateway.event(turn("other", actor_id="u"))
    gateway.event(turn("s", "risk=0.85", actor_id="u"))
    timeline(gateway, expect=403)
    timeline(server.client("admin", tenant=f"not-{tenant}"), expect=404)
    junior = server.client("reviewer", tenant=tenant, queues=["answers"])
    timeline(junior, expect=403, known_seq=1)
    assert junior.ask("GET", "/v1/sessions/s")["reviews"] == []
    assert timeline(server.client("reviewer", tenant=tenant, queues=["safety"]))["other_sessions"] is None


def test_a_review_sends_its_newest_turns_within_a_size(gateway, reviewer):
    messages = [{"role": "user", "content": f"{n} risk=0.85"} for n in range(120)]
    review_id = gateway.event({"session_id": "s", "messages": messages})["escalation_path"]["review_id"]
    review = reviewer.review(review_id)
    assert (review["turn_count"], [each["index"] for each in review["turns"]]) == (120, list(range(20, 120)))
    gateway.event(turn("s", "risk=0.99"))
    gateway.event(turn("s", "x" * 1_100_000))
    assert [each["index"] for each in reviewer.review(review_id)["turns"]] == [121]
