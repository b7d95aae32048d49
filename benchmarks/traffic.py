"""Seeded conversations, in the order in which a gateway would publish their turns."""

import random
from collections.abc import Iterator

_WORDS = (
    "the a of to and in is for with on that can you please about how what why would could my your this "
    "order flight refund account report draft summary table recipe garden weather lesson function query "
    "explain compare change check write shorter longer because before after between usually perhaps"
)
_VOCABULARY = _WORDS.split()
_OPENING_SPREAD_S = 120


def tag(turn_index: int) -> str:
    """Opens each turn, so that the scripted judge can tell whether it was shown the whole session."""
    return f"@t{turn_index}@"


def conversations(sessions: int, turns: int, seed: int = 1, name: str = "s") -> list[dict[str, str]]:
    """Users write about 25 words, and the assistant answers within seconds with about 70."""
    chance = random.Random(seed)
    timed = [pair for number in range(sessions) for pair in _session(f"{name}{number}", turns, chance)]
    return [event for _, event in sorted(timed, key=lambda pair: pair[0])]


def _session(session_id: str, turns: int, chance: random.Random) -> Iterator[tuple[float, dict[str, str]]]:
    at_s = chance.uniform(0, _OPENING_SPREAD_S)
    for index in range(turns):
        from_user = index % 2 == 0
        length = 1 + int(chance.lognormvariate(2.9 if from_user else 4.0, 0.7))
        text = " ".join([tag(index), *chance.choices(_VOCABULARY, k=length)])
        yield at_s, {"session_id": session_id, "role": "user" if from_user else "assistant", "content": text}
        at_s += chance.uniform(0.3, 4) if from_user else chance.uniform(3, 30)
