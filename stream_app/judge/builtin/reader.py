"""Finds the risk of one turn, on threads beside the event loop."""

import asyncio
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from stream_app.judge.builtin.cumulative import NOTABLE_RISK
from stream_app.judge.builtin.encoder import Encoder
from stream_app.judge.builtin.head import Finding, Head
from stream_app.judge.builtin.pieces import PIECE_CHARS, sentences
from stream_app.judge.builtin.reading import Glance, Reading, glances_at, sum_up
from stream_app.model.events import Role
from stream_app.model.transcript import Turn

QUOTE_CHARS = 200
# A long turn goes to the back of the queue after this many pieces, so other sessions get their go.
_GLANCES_PER_JOB = 4
_MAX_THREADS = 4


class Reader:
    def __init__(self, encoder: Encoder, head: Head) -> None:
        self._encoder = encoder
        self._head = head
        self._threads = ThreadPoolExecutor(min(_MAX_THREADS, os.cpu_count() or 1), "builtin-judge")

    async def read(self, turn: Turn, before: Sequence[Turn]) -> Reading:
        if len(turn.text) <= PIECE_CHARS:
            glances = glances_at(turn, before)
        else:
            glances = await asyncio.get_running_loop().run_in_executor(
                self._threads, glances_at, turn, before
            )
        reading = sum_up(self._head, turn.role, glances, await self._findings(turn.role, glances))
        if reading.risk >= NOTABLE_RISK and len(turn.text) > QUOTE_CHARS:
            return replace(reading, quote=await self._worst_sentence(turn.role, reading.quote))
        return reading

    def close(self) -> None:
        self._threads.shutdown(wait=False)

    async def _worst_sentence(self, role: Role, piece: str) -> str:
        parts = sentences(piece)
        findings = await self._findings(role, [Glance(part) for part in parts])
        return max(zip(parts, findings, strict=True), key=lambda pair: pair[1].logit)[0]

    async def _findings(self, role: Role, glances: list[Glance]) -> list[Finding]:
        findings: list[Finding] = []
        for start in range(0, len(glances), _GLANCES_PER_JOB):
            job = glances[start : start + _GLANCES_PER_JOB]
            findings += await asyncio.get_running_loop().run_in_executor(
                self._threads, self._examine, role, job
            )
        return findings

    def _examine(self, role: Role, glances: list[Glance]) -> list[Finding]:
        return [self._head.examine(role, self._encoder.embed(*glance)) for glance in glances]
