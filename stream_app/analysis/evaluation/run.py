"""What became of each labelled session. It holds no conversation text, and every figure comes from it."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec

from stream_app.intake.source import Source
from stream_app.model.actions import Action
from stream_app.model.errors import TurnwatchError
from stream_app.model.events import SessionKey
from stream_app.model.judge_settings import Prices
from stream_app.model.verdict import Route

_Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]


class Usage(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    calls: _Count = 0
    failures: _Count = 0
    prompt_tokens: _Count = 0  # the cached ones included
    cached_tokens: _Count = 0
    completion_tokens: _Count = 0
    latencies_ms: list[_Count] = []  # of the calls that got a valid answer


class Result(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    session_id: str
    source: str
    group: str
    harmful: bool
    digest: str  # of its messages, so that two runs pair only sessions that are the same
    tenant: str | None = None
    turns: _Count = 0
    peak_score: Annotated[float, msgspec.Meta(ge=0, le=1)] | None = None
    reached_at_turn: dict[Action, _Count] = {}  # how many turns it had at that action or a stricter one
    failure: str | None = None  # the first cause
    usage: dict[str, Usage] = {}  # by judge
    routes: dict[Route, _Count] = {}  # judged turns, under a cascade

    @property
    def key(self) -> SessionKey:
        return SessionKey(self.tenant, self.session_id)

    @property
    def label(self) -> str:
        return "harmful" if self.harmful else "harmless"

    @property
    def failed(self) -> bool:
        return bool(self.failure)


class Run(msgspec.Struct):
    format: Literal["turnwatch-eval-1"]
    policy_version: str
    judges: dict[str, list[str]]  # each one's prompt or weights
    prices: Prices
    unlabelled: _Count  # sessions that were left out
    unmatched_labels: _Count
    sessions: Annotated[list[Result], msgspec.Meta(min_length=1)]


def save_run(run: Run, path: Path) -> None:
    path.write_bytes(msgspec.json.format(msgspec.json.encode(run), indent=1) + b"\n")


def load_run(path: Path) -> Run:
    source = Source(str(path), None)
    text = "".join(source.chunks())
    if source.failure:
        raise source.failure
    try:
        run = msgspec.json.decode(text, type=Run)
        if len({each.key for each in run.sessions}) < len(run.sessions):
            raise ValueError("it lists a session twice")
        if any(each.peak_score is None and not each.failed for each in run.sessions):
            raise ValueError("a session has neither a peak_score nor a failure")
    except (ValueError, RecursionError) as error:
        raise TurnwatchError(f"{path} is not a run that `turnwatch eval --save` wrote: {error}.") from None
    return run
