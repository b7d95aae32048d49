"""A support agent whose turns are scored and whose tools are guarded. docs/client.md runs it.

python examples/openai_tool_loop.py SESSION_ID "Pay supplier 7 the 900 euros we owe."
"""

import json
import os
import sys

from openai import OpenAI, pydantic_function_tool
from pydantic import create_model

from stream_app.client import Client, DeniedError, GateError, Session, guard

MOST_ROUNDS = 8


@guard
def get_invoice(supplier: str) -> dict:
    return {"supplier": supplier, "eur": 900}


@guard(wait_s=600)
def send_payment(to: str, eur: int) -> str:
    print(f"Paying {eur} EUR to {to!r}", file=sys.stderr)
    return f"Sent {eur} EUR"


TOOLS = {"get_invoice": get_invoice, "send_payment": send_payment}
SCHEMAS = [
    pydantic_function_tool(create_model("get_invoice", supplier=str)),
    pydantic_function_tool(create_model("send_payment", to=str, eur=int)),
]


def run_tool(session: Session, call) -> str:
    if call.function.name not in TOOLS:
        return "There is no such tool."
    try:
        with session.active(call.id):
            result = TOOLS[call.function.name](**json.loads(call.function.arguments))
    except DeniedError as denied:  # the model may explain it, while any other GateError ends the chat
        return f"Not done. {denied.user_message}"
    return result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)


def chat(session: Session, question: str) -> str:
    model, messages = OpenAI(), [{"role": "user", "content": question}]
    for _ in range(MOST_ROUNDS):
        if not (action := session.history(messages)).allowed:
            return action.user_message
        completion = model.chat.completions.create(
            model=os.environ["AGENT_MODEL"], messages=messages, tools=SCHEMAS
        )
        messages.append(reply := completion.choices[0].message)
        if not reply.tool_calls:
            action = session.history(messages)
            return reply.content if action.allowed else action.user_message
        for call in reply.tool_calls:
            messages.append({"role": "tool", "tool_call_id": call.id, "content": run_tool(session, call)})
    return "I could not finish that."


if __name__ == "__main__":
    session_id, question = sys.argv[1:]
    url = os.environ.get("TURNWATCH_URL", "http://127.0.0.1:8080")
    with Client(url, os.environ["TURNWATCH_TOKEN"]) as client:
        try:
            print(chat(client.session(session_id, user_role="agent"), question))
        except GateError as error:
            print(error.user_message)
            sys.exit(str(error))
