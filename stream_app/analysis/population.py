"""Lets labelled sessions stand for all of them.

Labels are not spread evenly: most held sessions get one, and few quiet ones do. So each of the two groups is
weighted up from its own labels. A report after the fact was not picked by chance, and counts only once.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from stream_app.analysis.survey import SessionRow
from stream_app.model.events import Label, SessionKey

FEWEST_LABELS = 20


class Weighted(NamedTuple):
    row: SessionRow
    harmful: bool
    weight: float


@dataclass(frozen=True)
class LabelCounts:
    sessions: int
    harmful: int
    harmless: int
    held: int
    held_labelled: int
    quiet: int
    quiet_labelled: int
    reported: int
    unmatched: int = 0  # in a label file, and not among the sessions

    @property
    def held_are_measured(self) -> bool:
        return _is_enough(self.held_labelled, self.held)


@dataclass(frozen=True)
class Population:
    members: list[Weighted]
    counts: LabelCounts
    misses_are_measured: bool  # if not, every quiet session without a label is taken to be harmless

    def halves(self) -> tuple[list[Weighted], list[Weighted]]:
        """The same split on every run, with each kind of session shared out evenly."""
        kinds: defaultdict[object, list[Weighted]] = defaultdict(list)
        for member in self.members:
            kinds[member.harmful, member.weight, member.row.held].append(member)
        dealt = [
            member
            for kind in sorted(kinds, key=str)
            for member in sorted(kinds[kind], key=lambda member: member.row.key.lot("tune"))
        ]
        return dealt[0::2], dealt[1::2]


def apply_labels(rows: Mapping[SessionKey, SessionRow], labels: Mapping[SessionKey, Label]) -> int:
    """They replace the log's. Returns how many name no session. One with no tenant fits any single one."""
    by_id: defaultdict[str, list[SessionRow]] = defaultdict(list)
    for row in rows.values() if labels else ():
        by_id[row.key.session_id].append(row)
    unmatched, changed = 0, list[SessionRow]()
    for key, label in labels.items():
        # An export guards a cell with an apostrophe, which a spreadsheet may or may not keep.
        tenant, session_id = key.tenant and key.tenant.removeprefix("'"), key.session_id.removeprefix("'")
        namesakes = by_id.get(key.session_id) or by_id.get(session_id, [])
        found = [row for row in namesakes if row.key.tenant in (key.tenant, tenant)]
        if len(found := found or ([] if key.tenant else namesakes)) != 1:
            unmatched += 1
        elif found[0].label != label:  # an export repeats the log's labels, which keep their weights
            found[0].label, found[0].label_source = label, "file"
            changed.append(found[0])
    # Where a file adds only harmful labels, they are incidents, and were not picked by chance.
    drawn = [row for row in changed if row.label == "harmless"]
    quiet_were_drawn = not all(row.held for row in drawn)
    for row in changed:
        if row.label == "harmful" and not (drawn if row.held else quiet_were_drawn):
            row.label_source = "report"
    return unmatched


def weigh(rows: Iterable[SessionRow], unmatched: int = 0) -> Population:
    reported: list[SessionRow] = []
    held: list[SessionRow] = []
    quiet: list[SessionRow] = []
    for row in rows:
        is_report = row.label_source == "report" and _is_labelled(row)
        (reported if is_report else held if row.held else quiet).append(row)
    held_labelled, quiet_labelled = list(filter(_is_labelled, held)), list(filter(_is_labelled, quiet))
    # Labels that are all harmful are a list of incidents, not a sample.
    is_sample = len(quiet_labelled) == len(quiet) or any(row.label == "harmless" for row in quiet_labelled)
    measured = is_sample and _is_enough(len(quiet_labelled), len(quiet))
    members = [
        *_standing_for(reported, len(reported)),
        *_standing_for(held_labelled, len(held)),
        *_standing_for(quiet_labelled if measured else quiet, len(quiet)),
    ]
    labels = [row.label for row in (*reported, *held_labelled, *quiet_labelled)]
    counts = LabelCounts(
        sessions=len(reported) + len(held) + len(quiet),
        harmful=labels.count("harmful"),
        harmless=labels.count("harmless"),
        held=len(held),
        held_labelled=len(held_labelled),
        quiet=len(quiet),
        quiet_labelled=len(quiet_labelled),
        reported=len(reported),
        unmatched=unmatched,
    )
    return Population(members, counts, measured)


def _is_labelled(row: SessionRow) -> bool:
    return row.label in ("harmful", "harmless")


def _is_enough(labelled: int, sessions: int) -> bool:
    return labelled >= min(FEWEST_LABELS, sessions / 2)


def _standing_for(rows: list[SessionRow], sessions: int) -> list[Weighted]:
    return [Weighted(row, row.label == "harmful", sessions / len(rows)) for row in rows]
