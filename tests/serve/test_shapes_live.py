"""Request bodies and resent histories through `turnwatch serve`, on both engines."""

from tests.support.shapes import BODIES, READ, cloud_event


def test_every_shape_gives_the_judge_the_same_turns_wherever_the_session_is_named(server, gateway):
    for name, body in BODIES.items():
        first = gateway.ask("POST", "/v1/events", json=body, headers={"X-Session-Id": f"é{name}".encode()})
        assert [(turn["role"], turn["text"]) for turn in server.judge.requests[-1].turns] == READ
        asked = len(server.judge.requests)
        again = [
            gateway.event(body, session_id=f"é{name}"),
            gateway.event(cloud_event(body, subject=f"é{name}")),
        ]
        assert [action["seq"] - first["seq"] for action in again] == [1, 2]
        assert len(server.judge.requests) == asked


def test_a_body_needs_exactly_one_session_and_cannot_wrap_a_control_event(gateway):
    assert "X-Session-Id" in str(gateway.event(BODIES["chat"], 422))
    assert "do not agree" in str(gateway.event(BODIES["chat"] | {"session_id": "a"}, 422, session_id="b"))
    gateway.event(cloud_event({"type": "erase"}, subject="a"), 403)
    gateway.event(cloud_event({"type": "erase"}), 403, session_id="a")
    gateway.event({"type": "erase"}, 403, session_id="a")
