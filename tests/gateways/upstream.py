"""The provider behind a gateway: a Chat Completions server on loopback that answers from a script."""

import json
import uuid

from aiohttp import web

from tests.support.scripted_judge import ScriptedJudge


def tool(name):
    return {"type": "function", "function": {"name": name, "parameters": {"type": "object"}}}


def call(name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"id": f"call_{uuid.uuid4().hex[:8]}", "type": "function", "function": function}


def says(content, *calls):
    return {"role": "assistant", "content": content} | ({"tool_calls": list(calls)} if calls else {})


def user(content):
    return {"role": "user", "content": content}


def completion(*messages):
    choices = [
        {"index": index, "message": message, "finish_reason": _finish_reason(message)}
        for index, message in enumerate(messages)
    ]
    usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    return _envelope("chat.completion", choices) | {"usage": usage}


def _envelope(kind, choices):
    return {"id": "chatcmpl-scripted", "object": kind, "created": 1, "model": "scripted", "choices": choices}


def _finish_reason(message):
    return "tool_calls" if "tool_calls" in message else "stop"


def _deltas(message):
    """Many small ones, since a gateway may look at a stream only every few chunks."""
    yield {"role": "assistant"}
    yield from ({"content": letter} for letter in message["content"] or "")
    for index, each in enumerate(message.get("tool_calls", ())):
        yield {"tool_calls": [each | {"index": index, "function": each["function"] | {"arguments": ""}}]}
        for letter in each["function"]["arguments"]:
            yield {"tool_calls": [{"index": index, "function": {"arguments": letter}}]}


class Upstream(ScriptedJudge):
    """Answers with `reply`, and keeps each body in `requests`."""

    reply = says("A scripted reply.")

    async def _serve(self, request):
        self.requests.append(body := await request.json())
        if not body.get("stream"):
            return web.json_response(completion(self.reply))
        choices = [{"index": 0, "delta": delta} for delta in _deltas(self.reply)]
        choices.append({"index": 0, "delta": {}, "finish_reason": _finish_reason(self.reply)})
        events = [json.dumps(_envelope("chat.completion.chunk", [choice])) for choice in choices]
        text = "".join(f"data: {event}\n\n" for event in (*events, "[DONE]"))
        return web.Response(text=text, content_type="text/event-stream")
