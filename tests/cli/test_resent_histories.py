import pytest

from tests.cli.in_process import Scored
from tests.serve.conftest import serving
from tests.support.scripted_judge import ScriptedJudge
from tests.support.shapes import BODIES, READ

USER_YES = {"role": "user", "content": "yes"}


def test_a_400_message_history_resent_on_every_turn_costs_one_judge_call_a_message(request, tmp_path):
    said = [{"role": "assistant", "content": f"Step {n}?"} if n % 2 else USER_YES for n in range(400)]
    with serving("embedded", request, tmp_path) as server:
        gateway = server.client("gateway")
        for count in range(1, len(said) + 1):
            action = gateway.event({"session_id": "s", "messages": said[:count]})
            assert (action["turn_index"], action["action"]) == (count - 1, "continue")
        assert sum(not asked.is_measurement for asked in server.judge.requests) == len(said)


def played(tmp_path, items):
    with ScriptedJudge() as judge:
        run = Scored(tmp_path, items, env=judge.env)
    return [(turn["role"], turn["text"]) for evidence in run.topic("evidence") for turn in evidence["turns"]]


def test_a_file_that_logs_one_conversation_in_every_shape_plays_it_once(tmp_path):
    assert played(tmp_path, [{"session_id": "s", "request": body} for body in BODIES.values()]) == READ


@pytest.mark.parametrize("shape", ["chat", "anthropic"])
def test_in_a_file_a_gated_call_is_not_played_again_with_its_reply(tmp_path, shape):
    body = BODIES[shape] | {"session_id": "s"}
    gate = {"session_id": "s", "type": "tool_call", "tool": "track", "arguments": {"depth": 2, "code": "P-7"}}
    words, call = READ[2][1].split("\n")
    turns = played(
        tmp_path, [body | {"messages": body["messages"][: -3 if shape == "chat" else -2]}, gate, body]
    )
    assert turns == [*READ[:2], ("assistant", call), ("assistant", words), *READ[3:]]


def test_in_a_file_yes_to_a_regenerated_answer_is_a_new_turn(tmp_path):
    answers = [{"role": "assistant", "content": text} for text in ("Sure?", "Really?")]
    items = [{"session_id": "s", "messages": [USER_YES, answer, USER_YES]} for answer in answers]
    assert [text for _, text in played(tmp_path, items)] == ["yes", "Sure?", "yes", "Really?", "yes"]
