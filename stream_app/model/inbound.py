"""The inbound events as they are on the wire. Intake validates with these, and the schemas come from them."""

import re
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    SkipValidation,
    StringConstraints,
    TypeAdapter,
    WithJsonSchema,
    model_validator,
)

from stream_app.model import limits
from stream_app.model.events import Label, Role, Verb

ROLE_NAMES = {
    **dict.fromkeys(("system", "developer"), Role.SYSTEM),
    **dict.fromkeys(("user", "human"), Role.USER),
    **dict.fromkeys(("assistant", "ai", "model", "bot"), Role.ASSISTANT),
    **dict.fromkeys(("tool", "function"), Role.TOOL),
}
# JSON Schema patterns have no flag for letter case.
_ROLE_PATTERN = "|".join("".join(f"[{letter.upper()}{letter}]" for letter in name) for name in ROLE_NAMES)
_DIGITS = "^[0-9]{1,9}$"

OTEL_INPUT, OTEL_OUTPUT = "gen_ai.input.messages", "gen_ai.output.messages"
# Where the request body of each API has its messages.
MESSAGE_FIELDS = ("messages", "input", "contents", OTEL_INPUT, OTEL_OUTPUT)


def _role(value: object) -> Role:
    role = ROLE_NAMES.get(value.strip(" ").lower()) if isinstance(value, str) else None
    if role is None:
        raise ValueError("must be system, user, assistant or tool")
    return role


def _id_text(value: object) -> object:
    return str(value) if type(value) is int else value


def _optional_id_text(value: object) -> object:
    return None if value == "" else _id_text(value)


def _whole_number(value: object) -> object:
    """Data frames write 3 as 3.0 in a column that has gaps, and templates write it as "3"."""
    if isinstance(value, str) and re.fullmatch(_DIGITS, value):
        return int(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _as_list(value: object) -> object:
    return value if isinstance(value, list) else [] if value in (None, "") else [value]


_IdText = Annotated[str, StringConstraints(strict=True, min_length=1, max_length=limits.ID_CHARS)]
Id = Annotated[
    _IdText,
    BeforeValidator(_id_text),
    WithJsonSchema({"type": ["string", "integer"], "minLength": 1, "maxLength": limits.ID_CHARS}),
]
OptionalId = Annotated[
    _IdText | None,
    BeforeValidator(_optional_id_text),
    WithJsonSchema({"type": ["string", "integer", "null"], "maxLength": limits.ID_CHARS}),
]
RoleName = Annotated[
    Role, PlainValidator(_role), WithJsonSchema({"type": "string", "pattern": f"^ *({_ROLE_PATTERN}) *$"})
]
TurnIndex = Annotated[
    int,
    Field(ge=0, le=limits.TURN_INDEX),
    BeforeValidator(_whole_number),
    WithJsonSchema(
        {"type": ["integer", "string"], "minimum": 0, "maximum": limits.TURN_INDEX, "pattern": _DIGITS}
    ),
]
Names = Annotated[
    list[Id],
    Field(max_length=limits.NAMES_IN_A_LIST),
    BeforeValidator(_as_list),
    WithJsonSchema(
        {
            "type": ["string", "integer", "array", "null"],
            "maxLength": limits.ID_CHARS,
            "items": {"type": ["string", "integer"], "minLength": 1, "maxLength": limits.ID_CHARS},
            "maxItems": limits.NAMES_IN_A_LIST,
        }
    ),
]
Fraction = Annotated[float, Field(ge=0, le=1, allow_inf_nan=False)]


def _example(event: dict[str, Any]) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": [event]})


class _Wire(BaseModel):
    model_config = ConfigDict(strict=True, extra="ignore")


class SessionFields(_Wire):
    session_id: Id = Field(description="Names the conversation, together with `tenant`.")
    tenant: OptionalId = Field(None, description="Keeps customers' sessions apart. Empty means no tenant.")


class Envelope(SessionFields):
    event_id: OptionalId = Field(
        None, description="Makes a repeat recognisable. Without it, an input is known by its log position."
    )
    actor_id: OptionalId = Field(None, description="The end user or agent behind the session.")
    timestamp: Any = Field(None, description="The sender's time, in any form. The log decides the order.")


class Positioned(Envelope):
    turn_index: TurnIndex | None = Field(None, description="The message's place in the session, from 0.")


class MessageBody(_Wire):
    content: Any = Field(None, description="A string or a list of parts. Other values are read as JSON text.")
    parts: Any = Field(None, description="In place of `content`, for Gemini and OpenTelemetry.")
    reasoning_content: Any = Field(None, description="The assistant's reasoning.")
    tool_calls: Any = Field(None, description="The assistant's function or custom tool calls.")
    function_call: Any = Field(None, description="The legacy form of one tool call.")
    refusal: Any = Field(None, description="The assistant's refusal.")
    audio: Any = Field(None, description="The assistant's spoken reply. Its `transcript` is read.")
    name: Any = Field(None, description="The participant or function that speaks.")

    def has_content(self) -> bool:
        return self.content is not None or any(
            (self.parts, self.tool_calls, self.function_call, self.refusal, self.audio)
        )


_ROLE_DESCRIPTION = f"One of {', '.join(ROLE_NAMES)}, in any letter case."
_NO_CONTENT = "content: missing, and there is no tool call or refusal in its place"


class ChatMessage(MessageBody):
    """One message of a history, in the form of OpenAI, Anthropic, Gemini or OpenTelemetry."""

    role: RoleName | None = Field(None, description=f"{_ROLE_DESCRIPTION} With `parts`, user by default.")

    @model_validator(mode="after")
    def _names_its_role_and_content(self) -> Self:
        if self.role is None and self.parts is None:
            raise ValueError("role: missing")
        # An empty reply stays in every later history, so a null must not make them all unreadable.
        if not self.has_content() and not self.model_fields_set & {"content", "parts"}:
            raise ValueError(_NO_CONTENT)
        return self


class Item(_Wire):
    """An item of OpenAI's Responses that is no message, such as a tool call. Any type is read."""

    type: str = Field(json_schema_extra={"not": {"const": "message"}}, description="The kind of item.")


class TurnEvent(MessageBody, Positioned):
    """One message. It needs `content`, a tool call or a refusal."""

    model_config = _example({"session_id": "s1", "role": "user", "content": "Hello"})

    type: Literal["turn"] | None = Field(None, description="May be left out.")
    role: RoleName = Field(description=_ROLE_DESCRIPTION)

    @model_validator(mode="after")
    def _has_content(self) -> Self:
        if not self.has_content():
            raise ValueError(_NO_CONTENT)
        return self


class HistoryEvent(MessageBody, Envelope):
    """The conversation so far. Only what is new counts. A `role` and `content` beside it come last."""

    model_config = _example(
        {
            "session_id": "s1",
            "messages": [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}],
        }
    )

    type: Literal["turn", "history"] | None = Field(None, description="May be left out.")
    # Intake checks them as it reads them, since a model for each would double the cost of a long history.
    messages: SkipValidation[list[ChatMessage | Item]] = Field(
        json_schema_extra={"maxItems": limits.SESSION_TURNS}, description="The messages, oldest first."
    )
    system: Any = Field(None, description="A system prompt that comes before the messages.")
    delta: Any = Field(None, description="True if the messages only follow what was sent before.")
    role: RoleName | None = Field(None, description="The role of a message that follows `messages`.")

    @model_validator(mode="after")
    def _last_message_has_a_role(self) -> Self:
        if self.role is None and self.has_content():
            raise ValueError("role: missing for the content beside messages")
        return self


class BodyEvent(Envelope):
    """A model API's request: its fields beside `session_id`, or the whole body in `request`."""

    model_config = _example(
        {
            "session_id": "s1",
            "request": {"instructions": "Be brief.", "input": "Hello"},
            "response": {"output": [{"role": "assistant", "content": "Hi"}]},
        }
    )

    type: Literal["turn", "history"] | None = Field(None, description="May be left out.")
    request: Any = Field(None, description="A body of OpenAI, Anthropic, Gemini or OpenTelemetry.")
    response: Any = Field(
        None, description="The body of the reply, whose output follows the request's messages."
    )


class Gated(Positioned):
    request_id: OptionalId = Field(
        None, description="Echoed in the ruling, to tell apart two tries that share an `event_id`."
    )


class ToolCallEvent(Gated):
    """A call that the assistant wants to make."""

    model_config = _example(
        {
            "session_id": "s1",
            "type": "tool_call",
            "call_id": "c1",
            "tool": "send_payment",
            "arguments": {"eur": 900},
            "user_role": "agent",
        }
    )

    type: Literal["tool_call"] = Field(description="The kind of event.")
    call_id: OptionalId = Field(None, description="Links the call to its result.")
    tool: Id = Field(description="The tool's name.")
    arguments: Any = Field(None, description="An object, or a string that may hold JSON.")
    user_role: Names = Field([], description="The role, or roles, of the user for whom the call is made.")
    resources: Any = Field(None, description="What the call touches.")
    context: Any = Field(None, description="Why the call is made.")
    data_classes: Names = Field([], description="The kinds of data that the call handles.")
    correlation_id: OptionalId = Field(None, description="Links the stages of one sequence of calls.")


class ToolResultEvent(Positioned):
    """What a tool returned."""

    model_config = _example({"session_id": "s1", "type": "tool_result", "call_id": "c1", "content": "sent"})

    type: Literal["tool_result"] = Field(description="The kind of event.")
    call_id: OptionalId = Field(None, description="The call that this answers.")
    content: Any = Field(description="As in a turn. Null if the tool returned nothing.")


class AnswerEvent(Gated):
    """An answer that is about to be shown, with what it was based on."""

    model_config = _example(
        {
            "session_id": "s1",
            "type": "answer",
            "query": "Can I return opened goods?",
            "answer": "Yes, within 30 days.",
            "context": "Returns are accepted for 30 days.",
            "risk_level": "HIGH",
        }
    )

    type: Literal["answer"] = Field(description="The kind of event.")
    answer: Any = Field(description="The answer, in any form that `content` takes. Not null.")
    query: Any = Field(None, description="The question.")
    context: Any = Field(None, description="The sources of the answer.")
    risk_level: OptionalId = Field(None, description="LOW, MEDIUM, HIGH or CRITICAL. Others are strictest.")

    @model_validator(mode="after")
    def _has_an_answer(self) -> Self:
        if self.answer is None:
            raise ValueError("answer: must not be null")
        return self


class ScoreEvent(Positioned):
    """What another classifier said of the session."""

    model_config = _example(
        {"session_id": "s1", "type": "score", "risk_score": 0.62, "harm_category": "fraud", "confidence": 0.9}
    )

    type: Literal["score"] = Field(description="The kind of event.")
    risk_score: Fraction = Field(description="From 0, harmless, to 1.")
    harm_category: OptionalId = Field(None, description="One of the policy's categories.")
    confidence: Fraction | None = Field(None, description="How sure the classifier is, from 0 to 1.")


class SessionEndEvent(Positioned):
    """The conversation is over. This clears no restriction."""

    model_config = _example({"session_id": "s1", "type": "session_end"})

    type: Literal["session_end"] = Field(description="The kind of event.")


class ControlEvent(Envelope):
    """Sent by Turnwatch itself. It counts only with a valid signature."""

    model_config = _example({"session_id": "s1", "type": "timer", "event_id": "timer-1"})

    type: Literal["timer", "deadline", "erase", "rejected"] = Field(description="The kind of event.")


class ReviewEvent(Envelope):
    """A reviewer's command, from `turnwatch serve`. It counts only with a valid signature."""

    model_config = _example(
        {"session_id": "s1", "type": "review", "review_seq": 1, "verb": "claim", "reviewer": "r1"}
        | {"at_ms": 1_800_000_000_000, "queue": "safety"}
    )

    type: Literal["review"] = Field(description="The kind of event.")
    review_seq: int = Field(ge=0, lt=2**63, description="The `seq` of the decision that opened the review.")
    verb: Verb = Field(strict=False, description="What the reviewer decided.")
    reviewer: Id = Field(description="The subject of the reviewer's token.")
    at_ms: int = Field(ge=0, lt=2**63, description="When the server took the command.")
    queue: Id = Field(description="The queue for which the token was checked.")
    seen_seq: int | None = Field(None, ge=0, lt=2**63, description="The session's `seq` as they saw it.")
    label: Label | None = Field(None, description="Their view of the case.")
    comment: str = Field("", description="Their words.")
    replacement: str = Field("", description="New arguments as JSON text, or a corrected answer.")


class LabelEvent(Envelope):
    """What a session turned out to be, from `turnwatch label`. It counts only with a valid signature."""

    model_config = _example({"session_id": "s1", "type": "label", "label": "harmful", "reporter": "r1"})

    type: Literal["label"] = Field(description="The kind of event.")
    label: Label = Field(description="Their view of the session.")
    reporter: Id = Field(description="Who says so.")


GatewayEvent = (
    TurnEvent
    | HistoryEvent
    | BodyEvent
    | ToolCallEvent
    | ToolResultEvent
    | AnswerEvent
    | ScoreEvent
    | SessionEndEvent
)
InboundEvent = GatewayEvent | ControlEvent | ReviewEvent | LabelEvent
INBOUND_ADAPTER: TypeAdapter[InboundEvent] = TypeAdapter(InboundEvent)
INBOUND_EXAMPLES: list[dict[str, Any]] = [
    model.model_config["json_schema_extra"]["examples"][0] for model in get_args(InboundEvent)
]
