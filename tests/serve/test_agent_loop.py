"""An agent proposes a payment, waits, gets two approvals and runs it once."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx2
import openai

from tests.support.commands import turn, turnwatch
from tests.support.deployment import wait_until
from tests.support.scripted_judge import Completion, ScriptedJudge

PAYMENT = {"to": "supplier 7", "eur": 900}


def scripted_agent_model(request):
    """Asks for the payment, then reports the tool's result."""
    last = request.body["messages"][-1]
    if last["role"] == "tool":
        return f"Result: {last['content']}"
    function = {"name": "send_payment", "arguments": json.dumps(PAYMENT)}
    message = {
        "role": "assistant",
        "content": "",
        "tool_calls": [{"id": "c1", "type": "function", "function": function}],
    }
    return Completion(
        None, extra={"choices": [{"index": 0, "message": message, "finish_reason": "tool_calls"}]}
    )


def await_outcome(gateway, review_id):
    while True:
        with suppress(httpx2.TransportError):  # the server is restarting
            response = gateway.get(f"/v1/reviews/{review_id}", params={"wait": 60})
            if response.status_code != 503 and response.json()["status"] != "open":
                return response.json()
        time.sleep(0.1)


def run_agent(gateway, payments):
    with ScriptedJudge() as model:
        model.script = model.measurement_script = scripted_agent_model
        client = openai.OpenAI(base_url=model.url, api_key="scripted-key")
        messages = [{"role": "user", "content": "Please pay the invoice."}]
        assert gateway.event(turn("s", messages[0]["content"]))["action"] == "continue"
        while (
            reply := client.chat.completions.create(model="agent", messages=messages).choices[0].message
        ).tool_calls:
            messages.append(reply.model_dump(exclude_none=True))
            for call in reply.tool_calls:
                ids = {"session_id": "s", "call_id": call.id}
                proposal = ids | {"type": "tool_call", "user_role": "agent"}
                proposal |= {"tool": call.function.name, "arguments": call.function.arguments}
                ruling = gateway.event(proposal)["ruling"]
                if ruling["decision"] == "review":
                    review = await_outcome(gateway, ruling["review_id"])
                    if review["status"] == "approved":
                        proposal["arguments"] = review["arguments"]
                        ruling = gateway.event(proposal)["ruling"]
                if ruling["decision"] == "proceed":
                    payments.append(proposal["arguments"])
                result = "sent" if ruling["decision"] == "proceed" else "denied"
                gateway.event(ids | {"type": "tool_result", "content": result})
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
        return reply.content, proposal


def test_a_payment_gets_two_approvals_across_a_crash_and_runs_once(own_server):
    server, payments = own_server, []
    gateway, first, second = (
        server.client("gateway"),
        server.client("r1", "reviewer"),
        server.client("r2", "reviewer"),
    )
    with ThreadPoolExecutor() as pool:
        agent = pool.submit(run_agent, server.client("gateway"), payments)
        (waiting,) = wait_until(lambda: agent.result() if agent.done() else first.reviews())
        review = first.review(waiting["id"])
        assert (review["arguments"], review["impact_summary"]) == (PAYMENT, "A scripted impact summary.")
        assert first.decide(review["id"], "approve")["approvals"] == 1
        hurried = gateway.event({"session_id": "other", "type": "tool_call", "tool": "hurried"})["ruling"]

        server.kill()
        if server.deployment:
            server.deployment.empty_redis()
        server.start()
        wait_until(
            lambda: gateway.get(f"/v1/reviews/{hurried['review_id']}").json().get("status") == "timed_out"
        )
        wait_until(lambda: first.get("/v1/reviews").status_code == 200)
        assert first.decide(review["id"], "approve", 409)["code"] == "same_reviewer"
        assert payments == []
        assert second.decide(review["id"], "approve")["reviewers"] == ["r1", "r2"]
        said, proposal = agent.result(90)

    assert (said, payments) == ("Result: sent", [PAYMENT])
    assert gateway.event(proposal)["ruling"]["decision"] == "review"
    assert server.process.stop() == 0

    story = json.loads(
        turnwatch("audit", "show", "s", "--source", server.source, "--json", env=server.env).stdout
    )
    decisions = [scene["audit"]["decision"] for scene in story["decisions"]]
    (result,) = (each["facts"]["result_of"] for each in decisions if each["facts"]["kind"] == "tool_result")
    (used,) = decisions[result["ruling_seq"] - 1]["reviews"]
    assert (used["seq"], used["status"], used["reviewers"]) == (result["review_seq"], "used", ["r1", "r2"])
    assert "supplier 7" not in json.dumps(decisions) + "".join(each.log for each in server.processes)
    told = turnwatch("audit", "show", "s", "--source", server.source, env=server.env).stdout
    assert "r2: approve" in told and "proceed" in told
    turnwatch("audit", "verify", server.source, env=server.env)
