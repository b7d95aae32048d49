"""Feeds a source's decisions to whatever analyses them: each once, and a session's in order."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from pydantic import ValidationError

from stream_app.analysis.decisions import AuditLine, Recorded, decode_line
from stream_app.audit.keys import BadSealError, Keyring, Purpose
from stream_app.audit.recorded import Reach, RecordedPartition
from stream_app.model.clock import DAY_MS
from stream_app.model.errors import TurnwatchError, describe_invalid
from stream_app.model.events import SessionKey
from stream_app.model.policy import Policy, Variant

_SHORTEST_TRAFFIC_MS = 3_600_000  # a rate per day is not worked out from less
_FOLLOWED_SESSIONS = 400_000


Source = Callable[[Reach], AsyncIterator[RecordedPartition]]


@dataclass(frozen=True)
class Scope:
    since_ms: int = 0
    until_ms: int = 2**63
    tenant: str | None = None  # None is every tenant
    days: float | None = None  # of traffic that the source stands for, if its times do not say


EVERYTHING = Scope()


class Analysis(Protocol):
    def take(self, run: list[Recorded]) -> None: ...

    def forget(self, keys: Sequence[SessionKey]) -> None:
        """No more is expected of these sessions, so their working state can go."""


class AuditReader:
    """With no keyring, signatures are not checked."""

    def __init__(self, source: Source, keyring: Keyring | None, scope: Scope = EVERYTHING) -> None:
        self.source, self.keyring, self.scope = source, keyring, scope
        self.policies: dict[str, Policy] = {}  # by the version that decisions record
        self.variants: dict[str, Variant] = {}
        self.damaged = 0
        self.first_ms, self.last_ms = 2**63, 0
        self._wholes: dict[str, Policy] = {}  # that each variant is part of
        self._newest = 0, ""  # the time and policy of the newest decision, in the scope or not
        self._is_finished = False

    @property
    def newest_policy(self) -> Policy:
        """Once a decision has been read."""
        return self._wholes[self._newest[1]]

    @property
    def days(self) -> float:
        """One, where the times say nothing of the traffic's rate."""
        return self.scope.days or (1 if self.days_are_assumed else (self.last_ms - self.first_ms) / DAY_MS)

    @property
    def days_are_assumed(self) -> bool:
        # A copy of a deployment's audit looks like a `score` run, but no such run takes days.
        shortest_ms = DAY_MS if self._is_finished else _SHORTEST_TRAFFIC_MS
        return not self.scope.days and self.last_ms - self.first_ms < shortest_ms

    async def feed(self, *analyses: Analysis) -> None:
        async for partition in self.partitions():
            await self._feed(partition, analyses, None)
        if self.damaged and not self.policies:
            raise TurnwatchError(
                "No record has a valid signature. Set TURNWATCH_SECRET to the secret that the audit was "
                "written with, or pass --unverified."
            )

    async def follow(self, *analyses: Analysis) -> None:
        """Never returns. It remembers a bounded number of sessions."""
        partitions = [partition async for partition in self.partitions(follow=True)]
        most = _FOLLOWED_SESSIONS // len(partitions)
        await asyncio.gather(*(self._feed(partition, analyses, most) for partition in partitions))

    def partitions(self, *, follow: bool = False) -> AsyncIterator[RecordedPartition]:
        self.damaged = 0
        # A day early, so that the sessions under way at `since_ms` are known from their start.
        return self.source(Reach(max(0, self.scope.since_ms - DAY_MS), follow, bookmark=False))

    async def runs(
        self, partition: RecordedPartition, newest_seqs: dict[SessionKey, int]
    ) -> AsyncIterator[list[Recorded]]:
        self._is_finished = partition.finished
        async for lines in partition.audit():
            run = self._decisions(lines, partition, newest_seqs)
            versions = {self._newest[1], *(each.decision.policy_version for each in run)} - {""}
            if missing := versions.difference(self.policies):
                await self._find_policies(missing)
            if times := [each.decision.state.updated_at_ms for each in run if each.counts]:
                self.first_ms, self.last_ms = min(self.first_ms, *times), max(self.last_ms, *times)
            yield run

    async def _feed(
        self, partition: RecordedPartition, analyses: Sequence[Analysis], most_sessions: int | None
    ) -> None:
        newest_seqs: dict[SessionKey, int] = {}
        async for run in self.runs(partition, newest_seqs):
            is_full = most_sessions and len(newest_seqs) > most_sessions
            oldest = list(newest_seqs)[: len(newest_seqs) // 10] if is_full else []
            for key in oldest:
                del newest_seqs[key]
            for analysis in analyses:
                analysis.take(run)
                analysis.forget(oldest)
        for analysis in analyses:
            analysis.forget(list(newest_seqs))

    def _decisions(
        self, lines: list[tuple[int, bytes]], partition: RecordedPartition, newest_seqs: dict[SessionKey, int]
    ) -> list[Recorded]:
        run, scope = [], self.scope
        for position, data in lines:
            if (line := self._decode(data, partition, position)) is None:
                self.damaged += 1
            elif (decision := line.decision) is None:
                self._learn_policy(line)
            else:
                if decision.state.updated_at_ms >= self._newest[0]:
                    self._newest = decision.state.updated_at_ms, decision.policy_version
                if scope.tenant is not None and scope.tenant != decision.facts.tenant:
                    continue
                key, state, previous = decision.facts.key, decision.state, line.previous
                newest_seq = newest_seqs.pop(key, 0)  # so that the dict stays in order of last use
                newest_seqs[key] = max(newest_seq, state.seq)
                if state.seq > newest_seq:
                    continues = previous is not None and previous.seq == newest_seq
                    counts = scope.since_ms <= state.updated_at_ms < scope.until_ms
                    run.append(Recorded(key, decision, data, previous is None, continues, counts))
        return run

    def _decode(self, data: bytes, partition: RecordedPartition, position: int) -> AuditLine | None:
        try:
            if self.keyring:
                self.keyring.check(data, Purpose.AUDIT)
            return decode_line(data)
        except BadSealError:
            return None
        except (ValueError, RecursionError) as error:
            if self.keyring is None:
                return None
            raise _other_version(f"{partition.audit_name} {partition.unit} {position}", str(error)) from None

    def _learn_policy(self, checkpoint: AuditLine) -> None:
        if checkpoint.policy is None:
            return
        try:
            policy = Policy.model_validate(checkpoint.policy)
        except ValidationError as error:
            raise _other_version("a checkpoint", describe_invalid(error)) from None
        self.variants |= policy.variants
        self.policies |= {version: variant.policy for version, variant in policy.variants.items()}
        self._wholes |= dict.fromkeys(policy.variants, policy)

    async def _find_policies(self, versions: set[str]) -> None:
        """Retention, or the time range, has cut off the checkpoint that came before them."""
        async for partition in self.source(Reach(bookmark=False)):
            async for lines in partition.audit():
                for position, data in lines:
                    if b'"policy":{' in data and (line := self._decode(data, partition, position)):
                        self._learn_policy(line)
                if versions.issubset(self.policies):
                    return
        missing = min(versions.difference(self.policies))
        raise TurnwatchError(f"No checkpoint holds the policy {missing}. Run `turnwatch audit verify`.")


def _other_version(where: str, cause: str) -> TurnwatchError:
    return TurnwatchError(
        f"This version cannot read the record at {where} ({cause}). Use the version that wrote it."
    )
