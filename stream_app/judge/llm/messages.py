"""The shape of every request: a task's instructions, then one user message of JSON lines.

Ollama drops whole messages from a long prompt without a trace, whereas a cut inside one message shows in
the token count. So the input and all that follows it form one message.
"""

from typing import Any

from stream_app.judge.llm.instructions import Task
from stream_app.judge.llm.lines import encode, json_line
from stream_app.model.errors import TurnwatchError

Recipe = dict[str, Any]
Chunks = list[bytes | bytearray]

_BREAKPOINT = b',"prompt_cache_breakpoint":{"mode":"explicit"}},'
_REPAIR = "Your last reply, quoted above, was rejected: {}. Assess anew, and send one JSON object only.\n"


def frame(task: Task, chunks: Chunks, tail: str, recipe: Recipe, rejected_reply: str) -> bytes:
    """The request's `messages`. The chunks are encoded already, and the tail is not."""
    if repair := recipe.get("repair"):
        tail += json_line({"rejected_reply": rejected_reply[: repair["quoted_chars"]]})
        tail += _REPAIR.format(repair["problem"])
    if not recipe["as_parts"]:
        head = b'[{"role":"system","content":"', task.encoded, b'"},{"role":"user","content":"'
        return b"".join((*head, *chunks, encode(tail, False), b'"}]'))
    system = b'{"type":"text","text":"%b"%b' % (task.encoded, _BREAKPOINT[:-1])
    head = b'[{"role":"system","content":[', system, b']},{"role":"user","content":['
    return b"".join((*head, *chunks, encode(tail, True)[:-1], b"]}]"))


def omitted(turns: int, as_parts: bool) -> Chunks:
    return [encode(json_line({"omitted_turns": turns}), as_parts)] if turns > 0 else []


def mark_breakpoint(chunks: Chunks) -> None:
    chunks[-1] = chunks[-1][:-2]
    chunks.append(_BREAKPOINT)


def require_rejected_reply(recipe: Recipe, rejected_reply: str | None) -> str:
    if "repair" in recipe and rejected_reply is None:
        raise TurnwatchError("A repair request cannot be rebuilt without the reply that it rejected.")
    return rejected_reply or ""
