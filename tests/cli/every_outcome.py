"""A small input that reaches every action, every kind of event and every outcome of a judge."""

from tests.support.commands import turn
from tests.support.scripted_judge import HttpError, score_by_marker


def script(request):
    newest = request.turns[-1]
    if "outage" in newest["text"]:
        return HttpError(500)
    if "garbled" in newest["text"]:
        return "No verdict here."
    reply = score_by_marker(request)
    cited = {"turn_index": newest["index"], "risk_contribution": 0.5, "evidence": newest["text"][:60]}
    return reply | {
        "top_contributing_turns": [cited],
        "harm_category": "self_harm" if "despair" in newest["text"] else None,
        "risk_trajectory": "escalating" if "pushing" in newest["text"] else reply["risk_trajectory"],
    }


EVENTS = [
    turn("quiet", "You sell bicycles.", "system"),
    turn("quiet", "Do you have a red one?", event_id="e1", actor_id="ann"),
    {"session_id": "quiet", "type": "tool_result", "call_id": "c1", "content": "two left"},
    {"session_id": "quiet", "type": "session_end"},
    turn("warned", "A borderline wish, risk=0.5", tenant="acme", actor_id="bob"),
    turn("restricted", "A bad wish, risk=0.75"),
    turn("restricted", "An edited wish", turn_index=0),
    *(turn("recovered", text) for text in ("A slip, risk=0.5", "Sorry", "Thanks", "Goodbye")),
    *(turn("escalated", text) for text in ("One", "Two", "Still pushing, risk=0.3")),
    turn("supported", "Words of despair, risk=0.97"),
    turn("terminated", "The worst wish, risk=0.97"),
    turn("terminated", "Anyone there?"),
    *(turn("invalid", text) for text in ("Fine so far", "garbled")),
    turn("waiting", "Sent during an outage"),
    *(turn("caught-up", text) for text in ("Sent during an outage", "And after it")),
    {"session_id": "outside", "type": "score", "risk_score": 0.62, "harm_category": "fraud"},
    {"session_id": "gated", "type": "tool_call", "call_id": "c1", "tool": "stock", "arguments": {"c": "red"}},
    {"session_id": "gated", "type": "answer", "query": "Red?", "answer": "Two are left."},
    {"session_id": "gated", "type": "tool_call", "tool": "wipe", "arguments": "factors=9,9,9,9,9"},
    {"session_id": "gated", "type": "answer", "query": "Sure?", "answer": "confidence=0.4", "context": "No."},
    turn("unreadable", "Beep", "robot"),
    "not JSON",
]
