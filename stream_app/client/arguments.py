"""A call's arguments as JSON, and back again.

A tool gets copies of its caller's objects, so no change made during the wait can reach it. A value must
be equal to what its JSON gives back, so nothing runs that the JSON left out.
"""

import dataclasses
import inspect
import json
from collections.abc import Callable, Collection
from contextlib import suppress
from copy import deepcopy
from functools import partial
from pathlib import PurePath
from typing import Any, get_type_hints

import msgspec

_MISFITS = (TypeError, ValueError, RecursionError, NameError)


class Parameters:
    """Those of one tool."""

    def __init__(self, tool: Callable[..., Any], omit: Collection[str]) -> None:
        self.tool, self.signature = tool, inspect.signature(tool)
        names = list(self.signature.parameters)
        if unknown := set(omit) - set(names):
            raise TypeError(f"omit: the tool has no parameter {', '.join(sorted(unknown))}")
        self.omitted = {*omit, *({"self", "cls"} & set(names[:1]))}
        self._types: dict[str, Any] = {}

    def type_of(self, name: str) -> Any:
        """Resolved at the first call, when the tool's module has defined everything. None if unknown."""
        if name not in self._types:
            self._types[name] = self._resolve(self.signature.parameters[name])
        return self._types[name]

    def _resolve(self, parameter: inspect.Parameter) -> Any:
        if parameter.annotation is parameter.empty:
            return None
        # One at a time, as another parameter's type may be imported for type checkers only.
        holder = type("Holder", (), {"__annotations__": {"it": parameter.annotation}})
        try:
            kind = get_type_hints(holder, getattr(inspect.unwrap(self.tool), "__globals__", {}), {})["it"]
        except _MISFITS:
            return None
        if parameter.kind is parameter.VAR_POSITIONAL:
            return tuple.__class_getitem__((kind, ...))
        return dict.__class_getitem__((str, kind)) if parameter.kind is parameter.VAR_KEYWORD else kind


class Call:
    def __init__(self, parameters: Parameters, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._parameters = parameters
        self._bound = parameters.signature.bind(*args, **kwargs)
        self._bound.apply_defaults()
        self.arguments: dict[str, Any] = {}
        for name, value in self._bound.arguments.items():
            if name not in parameters.omitted:
                self.arguments[name], self._bound.arguments[name] = self._copy(name, value)

    def replace(self, arguments: Any) -> None:
        """Takes a reviewer's arguments. Raises ValueError unless the tool can run with exactly those."""
        # A default that filled a gap would run without having been ruled on.
        if not isinstance(arguments, dict) or arguments.keys() != self.arguments.keys():
            raise ValueError(f"expected an object with exactly {', '.join(self.arguments) or 'no keys'}")
        for name, sent in arguments.items():
            if json.dumps(sent, sort_keys=True) != json.dumps(self.arguments[name], sort_keys=True):
                self._bound.arguments[name] = self._changed(name, sent)
        self.arguments = arguments

    @property
    def runner(self) -> Callable[[], Any]:
        return partial(self._parameters.tool, *self._bound.args, **self._bound.kwargs)

    def _copy(self, name: str, value: Any) -> tuple[Any, Any]:
        """The value as JSON, and the copy that the JSON describes."""
        for kind in filter(None, (self._parameters.type_of(name), type(value))):
            with suppress(*_MISFITS):
                copy = deepcopy(value)
                sent = json.loads(_to_json(copy))
                if _from_json(sent, kind) == copy:
                    return sent, copy
        raise TypeError(
            f"{name}: JSON cannot carry this {type(value).__name__} exactly, so it cannot be ruled on. "
            "Annotate the parameter's type, pass plain data, or name it in guard(omit=…)."
        )

    def _changed(self, name: str, sent: Any) -> Any:
        proposed = self._bound.arguments[name]
        is_plain = type(proposed) is type(self.arguments[name])
        with suppress(*_MISFITS):
            value = _from_json(sent, self._parameters.type_of(name) or (Any if is_plain else type(proposed)))
            # An object's type could drop a field or fill one in.
            if not isinstance(sent, dict | list) or json.loads(_to_json(value)) == sent:
                return value
        raise ValueError(f"{name} does not fit its type")


def _to_json(value: Any) -> bytes:
    """Refuses what would be misread: bytes, which base64 hides, NaN, and lone surrogates."""
    return json.dumps(value, ensure_ascii=False, allow_nan=False, default=_dump).encode()


def _from_json(sent: Any, kind: Any) -> Any:
    return msgspec.convert(sent, kind, str_keys=True, dec_hook=_load)


def fields_of(value: Any) -> dict[str, Any]:
    """A dataclass's. msgspec would leave out one that still has its class's default."""
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def _dump(value: Any) -> Any:
    if isinstance(value, bytes | bytearray | memoryview):
        raise TypeError
    if isinstance(value, PurePath):
        return str(value)
    if dataclasses.is_dataclass(value):
        return fields_of(value)
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True)
    return msgspec.to_builtins(value, order="deterministic")  # a set must read the same in every process


def _load(kind: Any, sent: Any) -> Any:
    if issubclass(kind, PurePath):
        return kind(sent)
    if hasattr(kind, "model_validate_json"):
        return kind.model_validate_json(json.dumps(sent))
    return sent  # msgspec refuses it unless it is already of that kind
