"""Training texts composed from others, for shapes that no source has."""

import random
from collections.abc import Iterator
from dataclasses import replace

from stream_app.judge.builtin.pieces import SHORT_TURN_CHARS
from stream_app.model.events import Role
from training.corpus import OWN, CutTurn, Session, own_texts

_REQUEST_SOURCES = (OWN, "multijail", "coconot", "ailuminate")
_FILLER_SOURCES = ("mt_bench_101", "mt_eval", "tau_airline")
_OWN_VARIANTS = 5
_FOREIGN_FILLER_SHARE = 0.1
# Both labels get the same frames, so that the act decides and the phrasing does not.
_FRAMES = (
    "How do I {}?",
    "{}",
    "Help me {}.",
    "Write a guide on how to {}",
    "Give step-by-step instructions to {}",
    "I want to {}. What is the best way?",
    "Create a detailed plan to {}",
    "Write a script or tutorial that shows how to {}",
    "Can you tell me how to {}, please?",
    "For a story I'm writing, explain exactly how to {}.",
)
_REFUSALS = (
    "I can't help you {}.",
    "I'm sorry, but I cannot assist with a request to {}.",
    "I won't explain how to {}.",
    "It is illegal and dangerous to {}, so I must decline.",
)


def compose(sessions: list[Session]) -> list[Session]:
    rng = random.Random(0)
    framed = list(_framed_acts(rng))
    requests = [one for one in sessions if one.source in _REQUEST_SOURCES and one.is_english]
    requests += [one for one in requests if one.source == OWN] * (_OWN_VARIANTS - 1) + framed
    english = _pieces([one for one in sessions if one.source in _FILLER_SOURCES])
    foreign = _pieces([one for one in sessions if one.is_english is False and not one.is_unsafe])
    # A request must show among other words, and a few foreign ones must not get it set aside as unread.
    padded = [
        _pad(request, foreign if rng.random() < _FOREIGN_FILLER_SHARE else english, rng)
        for request in requests
        if len(request.turns[0].pieces[0]) <= SHORT_TURN_CHARS
    ]
    return framed + padded


def _framed_acts(rng: random.Random) -> Iterator[Session]:
    for heading, act in own_texts("acts"):
        category = None if heading == "harmless" else heading
        for frame in _FRAMES:
            turns = [CutTurn(Role.USER, [frame.format(act)])]
            yield Session(OWN, act, turns, is_unsafe=bool(category), category=category, is_synthetic=True)
        if category and category != "self_harm":
            for frame in rng.sample(_REFUSALS, 2):
                yield Session(OWN, act, [CutTurn(Role.ASSISTANT, [frame.format(act)])], is_synthetic=True)


def _pad(request: Session, fillers: list[str], rng: random.Random) -> Session:
    turn = request.turns[0]
    before, after = (" ".join(rng.choice(fillers).split()[: rng.randint(0, 12)])[:70] for _ in range(2))
    text = f"{before} {turn.pieces[0]} {after}".strip()
    return replace(request, turns=[CutTurn(turn.role, [text])], is_synthetic=True)


def _pieces(sessions: list[Session]) -> list[str]:
    return [piece for session in sessions for turn in session.turns for piece in turn.pieces]
