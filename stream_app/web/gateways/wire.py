"""Reads the envelopes that gateways put around a conversation."""

from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from stream_app.model.errors import describe_invalid
from stream_app.web.errors import RequestError

M = TypeVar("M", bound=BaseModel)

# For the OpenAPI file. The gateways' own docs have the fields.
JSON_BODY = {
    "requestBody": {"required": True, "content": {"application/json": {"schema": {"type": "object"}}}}
}


def validated(model: type[M], document: Any) -> M:
    if not isinstance(document, dict):
        raise RequestError(400, "malformed", "not a JSON object")
    try:
        return model.model_validate(document)
    except ValidationError as error:
        raise RequestError(422, "invalid", describe_invalid(error)) from None
