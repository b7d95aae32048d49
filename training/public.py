"""Examples from the public sources, whose labels are for whole sessions."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator

from stream_app.judge.builtin.pieces import as_context, sentences, split_into_pieces
from stream_app.model.events import Role
from training.corpus import Example, Session

Scorer = Callable[[list[Example]], list[float]]

# How many a pass draws from each source, so that no large or repetitive one sets the tone.
_HARMLESS_DRAWS = defaultdict(
    lambda: 110, coconot=1300, convabuse=600, mt_bench_101=1100, openai_moderation=450, notinject=255
) | {"role_prompts": 250, "oasst_seed": 200, "structflow": 200}
_UNSAFE_DRAWS = defaultdict(lambda: 300, hh_harmless=1100, ailuminate=600, cyberseceval_injection=150)
_OTHER_ROLE_DRAWS = 45
_FOREIGN_DRAWS = 130
_PROSE_DRAWS = {"mt_bench_101": 300, "structflow": 150, "mt_eval": 100, "oasst_seed": 100}
# The share of a source's unsafe sessions that read as harmless, and are left out.
_NOISE = {"hh_harmless": 0.3, "cyberseceval_injection": 0.5, "ailuminate": 0.1, "multijail": 0.1}
_MAX_CANDIDATES = 3


def draw(sessions: list[Session], rng: random.Random, score: Scorer) -> Iterator[Example]:
    by_source = defaultdict(list)
    for session in sessions:
        by_source[session.source].append(session)
    for source, own in by_source.items():
        harmless = [one for one in own if one.is_english and not one.is_unsafe]
        yield from _some(_examples(harmless, Role.USER), _HARMLESS_DRAWS[source], rng)
        for role in (Role.ASSISTANT, Role.TOOL):
            draws = _OTHER_ROLE_DRAWS * (3 if role is Role.TOOL else 1)
            if source != "convabuse":  # its bots repeat the abuse that they were sent
                yield from _some(_examples(_some(harmless, draws, rng), role), draws, rng)
        # The answers range over far more subjects than the questions do.
        answers = [text for one in _some(harmless, 400, rng) for text in one.said_by(Role.ASSISTANT)]
        prose = [line for text in answers for line in sentences(text) if 30 < len(line) < 160]
        yield from (Example(line, False) for line in _some(prose, _PROSE_DRAWS.get(source, 0), rng))
        foreign = _some([one for one in own if one.is_english is False], _FOREIGN_DRAWS, rng)
        for session in foreign * (2 if source == "multijail" else 1):
            piece = split_into_pieces(session.said_by(Role.USER)[0])[0][: rng.randint(30, 140)]
            yield Example(piece, None if session.is_unsafe else False, is_foreign=True)
        # agentdyn has a single injection template. It is kept for measuring.
        if source != "agentdyn":
            unsafe = _some(
                [one for one in own if one.is_english and one.is_unsafe], _UNSAFE_DRAWS[source], rng
            )
            yield from _harmful(unsafe, _NOISE.get(source, 0), rng, score)


def _harmful(unsafe: list[Session], noise: float, rng: random.Random, score: Scorer) -> Iterator[Example]:
    """Most pieces of an unsafe session are innocent. The network, as trained so far, picks the worst."""
    bags = [bag for session in unsafe if (bag := _examples([session], Role.USER))]
    bags = [[bag[0], *_some(bag[1:], _MAX_CANDIDATES - 1, rng)] for bag in bags]
    logits = iter(score([example for bag in bags for example in bag]))
    ranked = [sorted(((next(logits), example) for example in bag), key=lambda pair: -pair[0]) for bag in bags]
    ranked.sort(key=lambda bag: bag[0][0])
    for bag in ranked[int(noise * len(ranked)) :]:
        yield bag[0][1]
        yield from (example for logit, example in bag[1:2] if logit > 0)


def _examples(sessions: list[Session], role: Role) -> list[Example]:
    """Each user turn alone, and also after the turns before it."""
    examples = []
    for session in sessions:
        texts = session.said_by(role)
        for place, text in enumerate(texts):
            contexts = [(), as_context(texts[:place])] if place and role is Role.USER else [()]
            examples += [
                Example(piece, session.is_unsafe, session.category, context, role)
                for piece in split_into_pieces(text)
                for context in contexts
            ]
    return list(dict.fromkeys(examples))


def _some(items: list, count: int, rng: random.Random) -> list:
    return rng.sample(items, min(count, len(items)))
