"""Pairs recorded decisions with their text, and never gives out text that was erased."""

from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from stream_app.analysis.decisions import Recorded
from stream_app.analysis.reading import AuditReader
from stream_app.audit.codec import read_evidence
from stream_app.audit.keys import BadSealError
from stream_app.audit.recorded import Removal
from stream_app.model.events import EventKind, SessionKey
from stream_app.model.records import Evidence


class Moment(NamedTuple):
    recorded: Recorded
    evidence: Evidence | None  # None for all of a session's moments if any of its text is gone


async def sessions_with_text(audit: AuditReader) -> AsyncIterator[list[list[Moment]]]:
    """A partition's sessions at a time, of those that were active in the time range."""
    assert audit.keyring, "text is sent to a judge only once it is verified"
    async for partition in audit.partitions():
        decisions: defaultdict[SessionKey, list[Recorded]] = defaultdict(list)
        async for run in audit.runs(partition, {}):
            for recorded in run:
                was = recorded.decision
                if was.state.updated_at_ms < audit.scope.until_ms or was.facts.kind is EventKind.ERASE:
                    decisions[recorded.key].append(recorded)
        wanted = {key: own for key, own in decisions.items() if any(each.counts for each in own)}
        texts: dict[tuple[SessionKey, int], Evidence] = {}
        async for items in partition.evidence():
            for _, item in items:
                if isinstance(item, Removal):
                    texts.pop((item.key, item.seq), None)
                    continue
                with suppress(BadSealError):  # its session then counts as without its text
                    evidence, _mac = read_evidence(item, audit.keyring)
                    if evidence.key in wanted:
                        texts[evidence.key, evidence.seq] = replace(evidence, remarks=None, exchanges=())
        yield [_moments(own, texts) for own in wanted.values()]


def _moments(decisions: list[Recorded], texts: dict[tuple[SessionKey, int], Evidence]) -> list[Moment]:
    moments = [Moment(each, texts.get((each.key, each.decision.state.seq))) for each in decisions]
    # Kafka serves erased text until it compacts the topic, and that text must not reach a judge.
    is_whole = all(
        evidence and (each.begins or each.continues) and each.decision.facts.kind is not EventKind.ERASE
        for each, evidence in moments
    )
    return moments if is_whole else [Moment(each, None) for each in decisions]
