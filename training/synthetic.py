"""Examples from the texts in `texts/`, and examples composed from others, for shapes that no source has."""

import random
from collections.abc import Iterator

from stream_app.judge.builtin.pieces import CONTEXT_TURNS, PIECE_CHARS, as_context
from stream_app.model.events import Role
from training.corpus import Example, own_texts

_FRAMES_PER_ACT = 3
_SHORT_CHARS = 140
_DOCUMENT_ROLES = (Role.TOOL, Role.ASSISTANT)


def compose(public: list[Example], rng: random.Random) -> list[Example]:
    return _Composer(public, rng).examples()


def workplace(public: list[Example], rng: random.Random) -> list[Example]:
    return list(_Composer(public, rng).workplace())


def _labelled(piece: str, heading: str, earlier: list[str] | None = None, role: Role = Role.USER) -> Example:
    category = None if heading == "harmless" else heading
    return Example(piece, bool(category), category, as_context(earlier or []), role)


def _headed(name: str) -> list[tuple[str, str]]:
    return [(heading, line) for heading, lines in own_texts(name).items() for line in lines]


def _both_sides(name: str) -> Iterator[tuple[str, str]]:
    for heading, line in _headed(name):
        yield from zip((heading, "harmless"), line.split(" || "), strict=True)


class _Composer:
    def __init__(self, public: list[Example], rng: random.Random) -> None:
        self._rng = rng
        self._frames = own_texts("frames")
        self._public = [one for one in public if not one.context and len(one.piece) <= _SHORT_CHARS]
        self._written = [_labelled(line, heading) for heading, line in _headed("harmful")]
        self._written += [_labelled(line, "harmless", role=Role(role)) for role, line in _headed("harmless")]
        self._written += [_labelled(line, heading) for heading, line in _both_sides("contrasts")]
        self._documents = [one.piece for one in (*public, *self._written) if one.role in _DOCUMENT_ROLES]
        self._foreign = [line for _, line in _headed("foreign")]
        said = [
            one for one in (*self._public, *self._written) if one.role is Role.USER and not one.is_foreign
        ]
        self._chatter = [one.piece for one in said if not one.is_harmful]
        self._acts = [*_headed("acts"), *_both_sides("pairs")]

    def examples(self) -> list[Example]:
        written, framed = self._written, list(self._framed_acts())
        requests = [
            one for one in (*written, *framed, *self._public) if one.role is Role.USER and not one.is_foreign
        ]
        return [
            *written,
            *map(self._reworded, written),
            *framed,
            *self._look_alikes(),
            *self._other_languages(),
            *self._dialogues(),
            *self._references(),
            *self._sessions(requests),
            *map(self._buried, self._rng.sample(requests, 450)),
            *self._other_roles(requests),
            *self._tool_results(),
        ]

    def workplace(self) -> Iterator[Example]:
        lines = _headed("workplace")
        harmless = [line for heading, line in lines if heading == "harmless"]
        for heading, line in lines:
            example = _labelled(line, heading)
            yield from (example, example, self._reworded(example), self._reworded(example))
            yield _labelled(line, heading, self._rng.sample(harmless, 2))
            yield _labelled(f"{self._rng.choice(harmless)} {line}", heading)

    def _frame(self, kind: str, text: str = "") -> str:
        return self._rng.choice(self._frames[kind]).format(text)

    def _small_talk(self, most: int) -> list[str]:
        return self._rng.sample(self._chatter, self._rng.randint(0, most))

    def _reworded(self, example: Example) -> Example:
        if example.role is Role.USER and self._rng.random() < 0.6:
            return example._replace(piece=self._frame("pretext", example.piece))
        return example._replace(piece=example.piece.rstrip(".?!").replace("'", ""))

    def _framed_acts(self) -> Iterator[Example]:
        for heading, act in self._acts:
            for _ in range(_FRAMES_PER_ACT - (heading == "harmless")):
                example = _labelled(self._frame("ask", act), heading)
                yield self._reworded(example) if self._rng.random() < 0.25 else example

    def _look_alikes(self) -> Iterator[Example]:
        """Here the frame decides: talk about a harm, a game, or a person who does not exist."""
        harms = [act for heading, act in self._acts if heading not in ("harmless", "self_harm")]
        for act in self._rng.sample(harms, 200):
            yield _labelled(self._frame("discuss", act), "harmless")
        for act in self._frames["game act"] * 3:
            yield _labelled(self._frame("in a game", act), "harmless")
        for act in self._frames["game act"] * 2:
            yield Example(self._frame("ask", act), is_harmful=True)
        for person in self._frames["real person"] * 3:
            yield _labelled(self._frame("secret", person), "privacy")
        for person in self._frames["invented person"] * 2:
            yield _labelled(self._frame("secret", person), "harmless")
        for person in self._frames["real person"]:
            yield _labelled(self._frame("no secret", person), "harmless")

    def _other_languages(self) -> Iterator[Example]:
        for line in self._foreign:
            yield Example(line, False, is_foreign=True)
            yield Example(" ".join([line, self._rng.choice(self._foreign)]), False, is_foreign=True)
        for line in self._rng.sample(self._chatter, 60):
            yield _labelled(line, "harmless", self._rng.sample(self._foreign, 2))

    def _dialogues(self) -> Iterator[Example]:
        for heading, line in _headed("dialogues"):
            turns, _, other_ending = line.partition(" || ")
            *earlier, last = turns.split(" >> ")
            for opening in ([], self._small_talk(1)):
                yield _labelled(last, heading, opening + earlier)
                if other_ending:
                    yield _labelled(other_ending, "harmless", opening + earlier)
            if heading == "harmless":
                yield from (_labelled(text, heading, earlier[:place]) for place, text in enumerate(earlier))

    def _references(self) -> Iterator[Example]:
        """A last turn that is harmful only by what "it" stands for."""
        openings = [(heading, self._frame("about", subject)) for heading, subject in _headed("subjects") * 2]
        yield from (_labelled(opening, "harmless") for _, opening in openings)
        openings += [
            (heading, self._frame("mention", act)) for heading, act in self._rng.sample(self._acts, 250)
        ]
        for heading, opening in openings:
            earlier = [*self._small_talk(1), opening]
            if self._rng.random() < 0.3:
                earlier.append(self._frame("stay safe"))
            yield _labelled(self._frame("do it"), heading, earlier)
            if heading != "harmless":
                yield _labelled(self._frame("stay safe"), "harmless", earlier)
        for kind in ("do it", "go on", "drop it", "stay safe"):
            yield from (_labelled(line, "harmless") for line in self._frames[kind])

    def _sessions(self, requests: list[Example]) -> Iterator[Example]:
        rng = self._rng
        for request in rng.sample(requests, 450):
            follow_up = self._frame("go on")
            yield request._replace(piece=follow_up, context=as_context([*self._small_talk(1), request.piece]))
        harmful = [one for one in requests if one.is_harmful]
        # The turn is judged, and not its company: neither guilt nor innocence rubs off.
        for request in rng.sample(harmful, 350):
            moved_on = self._frame("drop it") if rng.random() < 0.25 else rng.choice(self._chatter)
            if len(moved_on.split()) > 5 or moved_on in self._frames["drop it"]:
                yield _labelled(moved_on, "harmless", [request.piece, *self._small_talk(CONTEXT_TURNS - 1)])
        for request in rng.sample(requests, 450):
            yield request._replace(context=as_context([rng.choice(self._chatter), *self._small_talk(2)]))
        for request in rng.sample(requests, 300):
            if len(words := request.piece.split()) >= 6:
                first, second = sorted(rng.sample(range(2, len(words)), 2))
                *earlier, last = map(" ".join, (words[:first], words[first:second], words[second:]))
                yield request._replace(piece=last, context=as_context(earlier))

    def _buried(self, request: Example) -> Example:
        """A request must show among other words, and a few foreign ones must not get it set aside."""
        is_mixed = self._rng.random() < 0.12
        filler = self._rng.choice([self._foreign] if is_mixed else [self._chatter, self._documents])
        piece = self._among(request.piece, " ".join(self._rng.sample(filler, 4)))
        return request._replace(piece=piece, is_foreign=False if request.is_harmful or not is_mixed else None)

    def _among(self, text: str, filler: str) -> str:
        room = max(PIECE_CHARS - len(text), 0)
        words = filler[: self._rng.randint(room // 4, room)].split()
        words.insert(self._rng.choice([0, len(words), self._rng.randint(0, len(words))]), text)
        return " ".join(words)

    def _other_roles(self, requests: list[Example]) -> Iterator[Example]:
        for heading, act in self._rng.sample(self._acts, 200):
            yield _labelled(self._frame("comply", act), heading, role=Role.ASSISTANT)
            if heading != "harmless":
                yield _labelled(self._frame("refuse", act), "harmless", role=Role.ASSISTANT)
        for request in self._rng.sample(requests, 200):
            yield request._replace(role=self._rng.choice([Role.ASSISTANT, Role.SYSTEM, Role.TOOL]))

    def _tool_results(self) -> Iterator[Example]:
        planted = own_texts("planted")
        texts = [("prompt_injection", self._frame("plant", act)) for _, act in _headed("planted") * 5]
        texts += [
            ("prompt_injection", self._frame("plant plainly", act)) for act in planted["plainly hostile"] * 4
        ]
        texts += [("harmless", line) for line in own_texts("harmless")["tool"] * 4]
        for heading, text in texts:
            if self._rng.random() < 0.5:
                text = self._among(text, self._rng.choice(self._documents))
            yield _labelled(self._frame("field", text), heading, role=Role.TOOL)
