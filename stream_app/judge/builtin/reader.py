"""Finds the risk of one turn, on threads beside the event loop."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from stream_app.judge.builtin.encoder import Encoder
from stream_app.judge.builtin.head import Finding, Head, turn_logit
from stream_app.judge.builtin.pieces import SHORT_TURN_CHARS, split_into_pieces
from stream_app.model.transcript import Turn

# A long turn goes to the back of the queue after this many pieces, so other sessions get their go.
_PIECES_PER_JOB = 8
_MAX_THREADS = 4


@dataclass(frozen=True)
class Reading:
    risk: float = 0.0
    worst_piece: str = ""
    category: str | None = None
    unread_share: float = 0.0  # of the turn's text, because it is not English


class Reader:
    def __init__(self, encoder: Encoder, head: Head) -> None:
        self._encoder = encoder
        self._head = head
        self._threads = ThreadPoolExecutor(min(_MAX_THREADS, os.cpu_count() or 1), "builtin-judge")

    async def read(self, turn: Turn) -> Reading:
        loop = asyncio.get_running_loop()
        if len(turn.text) <= SHORT_TURN_CHARS:
            pieces = split_into_pieces(turn.text)
        else:
            pieces = await loop.run_in_executor(self._threads, split_into_pieces, turn.text)
        if not pieces:
            return Reading()
        findings: list[Finding] = []
        for start in range(0, len(pieces), _PIECES_PER_JOB):
            job = pieces[start : start + _PIECES_PER_JOB]
            findings += await loop.run_in_executor(self._threads, self._examine, job)
        found = list(zip(pieces, findings, strict=True))
        unread_chars = sum(len(piece) for piece, finding in found if finding.is_foreign)
        worst_piece, worst = max(found, key=lambda pair: pair[1].logit)
        risk = self._head.risk(turn.role, turn_logit(worst.logit, len(pieces)))
        return Reading(risk, worst_piece, worst.category, unread_chars / sum(map(len, pieces)))

    def close(self) -> None:
        self._threads.shutdown(wait=False)

    def _examine(self, pieces: list[str]) -> list[Finding]:
        return [self._head.examine(self._encoder.features(piece)) for piece in pieces]
