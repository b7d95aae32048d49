"""How far one partition's offset may be committed."""

import itertools


class Progress:
    """The commit never passes the oldest unfinished record, whatever order the lanes finish in."""

    def __init__(self) -> None:
        self._tickets = itertools.count()
        self._unfinished: dict[int, int] = {}  # offsets by ticket, in order of delivery
        self._next_offset: int | None = None

    def start(self, offset: int) -> int:
        ticket = next(self._tickets)
        self._unfinished[ticket] = offset
        self._next_offset = offset + 1
        return ticket

    def finish(self, ticket: int) -> None:
        del self._unfinished[ticket]

    def committable(self) -> int | None:
        return next(iter(self._unfinished.values()), self._next_offset)
