"""Words the holes in a partition's chains. Many that one cut explains become one finding."""

from collections.abc import Iterator
from typing import NamedTuple

from stream_app.audit.findings import Damage, Finding, named, place, sessions_among
from stream_app.audit.recorded import RecordedPartition
from stream_app.model.events import SessionKey

_REPORTED_APART = 3


class Loss(NamedTuple):
    """Records that are missing from one chain, side by side."""

    kind: Damage
    key: SessionKey | None  # None for checkpoints
    last_seq: int
    after_seq: int | None  # of the record before the hole
    after: int  # they lay between these two positions
    before: int


def loss_findings(losses: list[Loss], partition: RecordedPartition) -> Iterator[Finding]:
    for group in _overlapping(losses):
        if len(group) > _REPORTED_APART or any(loss.key is None for loss in group):
            yield _stretch(group, partition)
        else:
            yield from (_single(loss, partition) for loss in group)


def _overlapping(losses: list[Loss]) -> list[list[Loss]]:
    groups: list[list[Loss]] = []
    for loss in sorted(losses, key=lambda loss: loss.before):
        if groups and loss.after < groups[-1][0].before:
            groups[-1].append(loss)
        else:
            groups.append([loss])
    return groups


def _single(loss: Loss, partition: RecordedPartition) -> Finding:
    assert loss.key
    session, seqs = named([loss.key]), _seqs(loss)
    message = {
        Damage.GAP: f"The chain of {session} lacks {seqs}, which a later record follows.",
        Damage.MISSING_TAIL: f"The end of {session} is missing: this checkpoint shows that it had {seqs}.",
        Damage.MISSING_SESSION: f"This checkpoint names {session}, and the audit has no record of it.",
    }[loss.kind]
    return Finding(loss.kind, _where(loss, partition), message, (loss.key,))


def _stretch(group: list[Loss], partition: RecordedPartition) -> Finding:
    sessions = sessions_among(loss.key for loss in group)
    checkpoints = next((loss for loss in group if loss.key is None), None)
    parts = [_seqs(checkpoints, "checkpoint")] if checkpoints else []
    parts += [f"records of {named(sessions)}"] if sessions else []
    lost = ", and ".join(parts)
    if checkpoints and checkpoints.after_seq is None:
        message = f"The start of the audit is missing, and not through retention. It lacks {lost}."
    else:
        message = f"Before this point the audit lacks {lost}."
    kinds = {loss.kind for loss in group}
    kind = kinds.pop() if len(kinds) == 1 else Damage.GAP
    return Finding(kind, _where(group[0], partition), message, sessions, any_session=bool(checkpoints))


def _seqs(loss: Loss, noun: str = "decision") -> str:
    if loss.last_seq == (loss.after_seq or 0) + 1:
        return f"{noun} {loss.last_seq}"
    start = "up" if loss.after_seq is None else loss.after_seq + 1
    return f"{noun}s {start} to {loss.last_seq}"


def _where(loss: Loss, partition: RecordedPartition) -> str:
    return place(partition.audit_name, partition.unit, [loss.before])
