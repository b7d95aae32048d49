"""One conversation, as each API's request body."""

import json

SYSTEM, ASK, SAYS = "You track parcels.", "Where is this parcel? Größe: 小", "Let me look."
FOUND, THANKS = "In Lyon.", "And then?"
ARGUMENTS = {"code": "P-7", "depth": 2}
PNG = "iVBORw0KGgoAAAANSUhEUg=="

READ = [
    ("system", SYSTEM),
    ("user", f"{ASK}\n[image]"),
    ("assistant", f'{SAYS}\n[tool call: track] {{"code": "P-7", "depth": 2}}'),
    ("tool", FOUND),
    ("user", THANKS),
]

_FUNCTION = {"name": "track", "arguments": json.dumps(ARGUMENTS, indent=1)}
_URL = f"data:image/png;base64,{PNG}"


def _gemini(system, inline, mime, call, response):
    return {
        system: {"parts": [{"text": SYSTEM}]},
        "contents": [
            {"parts": [{"text": ASK}, {inline: {mime: "image/png", "data": PNG}}]},
            {"role": "model", "parts": [{"text": SAYS}, {call: {"name": "track", "args": ARGUMENTS}}]},
            {
                "role": "user",
                "parts": [{response: {"name": "track", "response": {"result": FOUND}}}, {"text": THANKS}],
            },
        ],
    }


def _text(words):
    return {"type": "text", "content": words}


_OTEL = {
    "gen_ai.system_instructions": [_text(SYSTEM)],
    "gen_ai.input.messages": [
        {"role": "user", "parts": [_text(ASK), {"type": "blob", "modality": "image", "content": PNG}]},
        {"role": "assistant", "parts": [_text(SAYS), {"type": "tool_call", "id": "c1", **_FUNCTION}]},
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": FOUND}]},
        {"role": "user", "parts": [_text(THANKS)]},
    ],
}

BODIES = {
    "chat": {
        "model": "m",
        "messages": [
            {"role": "developer", "content": SYSTEM},
            {
                "role": "user",
                "content": [{"type": "text", "text": ASK}, {"type": "image_url", "image_url": _URL}],
            },
            {"role": "assistant", "content": SAYS, "tool_calls": [{"id": "c1", "function": _FUNCTION}]},
            {"role": "tool", "tool_call_id": "c1", "name": "track", "content": FOUND},
            {"role": "user", "content": THANKS},
        ],
        "tools": [{"type": "web_search"}],
    },
    "responses": {
        "model": "m",
        "instructions": SYSTEM,
        "input": [
            {
                "role": "user",
                "content": [{"type": "input_text", "text": ASK}, {"type": "input_image", "image_url": _URL}],
            },
            {"type": "reasoning", "id": "r1", "summary": [], "encrypted_content": PNG},
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": SAYS}]},
            {"type": "function_call", "call_id": "c1", "status": "completed", **_FUNCTION},
            {"type": "function_call_output", "call_id": "c1", "output": FOUND},
            {"role": "user", "content": THANKS},
        ],
    },
    "anthropic": {
        "model": "m",
        "system": [{"type": "text", "text": SYSTEM, "cache_control": {"type": "ephemeral"}}],
        "messages": [
            {
                "role": "user",
                "content": [
                    {"type": "text", "text": ASK},
                    {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}},
                ],
            },
            {
                "role": "assistant",
                "content": [
                    {"type": "redacted_thinking", "data": PNG},
                    {"type": "text", "text": SAYS},
                    {"type": "tool_use", "id": "c1", "name": "track", "input": ARGUMENTS},
                ],
            },
            {
                "role": "user",
                "content": [
                    {"type": "tool_result", "tool_use_id": "c1", "content": FOUND, "is_error": False},
                    {"type": "text", "text": THANKS},
                ],
            },
        ],
    },
    "gemini": _gemini("systemInstruction", "inlineData", "mimeType", "functionCall", "functionResponse"),
    "gemini_snake": _gemini(
        "system_instruction", "inline_data", "mime_type", "function_call", "function_response"
    ),
    "otel": _OTEL,
    "otel_strings": {name: json.dumps(value, indent=1) for name, value in _OTEL.items()},
}


def messages_of(body):
    (listed,) = (
        body[key] for key in ("messages", "input", "contents", "gen_ai.input.messages") if key in body
    )
    return json.loads(listed) if isinstance(listed, str) else listed


def cloud_event(data, **attributes):
    return {
        "specversion": "1.0",
        "id": "e1",
        "source": "/gateway",
        "type": "chat",
        "data": data,
        **attributes,
    }
