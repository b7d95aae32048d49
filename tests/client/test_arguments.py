"""What runs is what was ruled on."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from enum import Enum
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, SecretStr

from stream_app.client.arguments import Call, Parameters
from stream_app.intake.json_text import load_json
from stream_app.intake.rendering import exact_arguments


class Speed(Enum):
    FAST = "fast"


@dataclass
class Payee:
    name: str
    limit: int = 5


class Order(BaseModel):
    item: str
    count: int = 1


class Login(BaseModel):
    password: SecretStr


def call(tool, *args, omit=(), **kwargs):
    return Call(Parameters(tool, omit), args, kwargs)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@given(JSON)
def test_the_server_reads_what_the_tool_gets(value):
    made = call(lambda it: it, value)
    ruled_on = exact_arguments(load_json(json.dumps(made.arguments).encode()))
    assert ruled_on == json.dumps({"it": made.runner()}, ensure_ascii=False, sort_keys=True)


@pytest.mark.parametrize(
    "value, sent",
    [
        (Decimal("1.50"), "1.50"),
        (datetime(2027, 1, 2, tzinfo=UTC), "2027-01-02T00:00:00Z"),
        (Speed.FAST, "fast"),
        ((1, 2), [1, 2]),
        ({"a"}, ["a"]),
        (Path("a/b"), "a/b"),
        (Payee("a"), {"name": "a", "limit": 5}),
        (Order(item="a"), {"item": "a", "count": 1}),
    ],
)
def test_common_types_reach_the_tool_as_they_were(value, sent):
    made = call(lambda it: it, value)
    assert (made.arguments, repr(made.runner())) == ({"it": sent}, repr(value))


@pytest.mark.parametrize(
    "value",
    [object(), b"text", float("nan"), "\ud800", {1: "a", "1": "b"}, iter([]), Login(password="x"), [(1,)]],
    ids=lambda value: type(value).__name__,
)
def test_what_json_cannot_carry_is_refused(value):
    with pytest.raises(TypeError, match="it: JSON cannot carry"):
        call(lambda it: it, value)


def test_every_kind_of_parameter_is_bound():
    def tool(self, db: "Unknown", first, /, *rest: Decimal, flag=False, **more: "Payee"):  # noqa: F821
        return self, db, first, rest, flag, more

    owner, db = object(), object()
    made = call(tool, owner, db, 1, Decimal(2), omit=["db"], to=Payee("a"))
    assert made.arguments == {"first": 1, "rest": ["2"], "flag": False, "more": {"to": vars(Payee("a"))}}
    made.replace(made.arguments | {"rest": ["3"], "flag": True})
    assert made.runner() == (owner, db, 1, (Decimal(3),), True, {"to": Payee("a")})


@pytest.mark.parametrize("payee", [{"name": "b"}, {"name": "b", "limit": 1, "only": "today"}, "b"])
def test_a_reviewers_object_must_fit_exactly(payee):
    with pytest.raises(ValueError, match="to does not fit"):
        call(lambda to: to, Payee("a")).replace({"to": payee})
