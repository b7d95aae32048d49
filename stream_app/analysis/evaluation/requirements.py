"""What a run must meet for its command to pass. A figure that cannot be measured meets nothing."""

import difflib
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from stream_app.analysis.evaluation.figures import DETECTION, HIGHER_IS_BETTER, NAMES, OF_EACH_JUDGE, SHARES
from stream_app.analysis.evaluation.measuring import OVERALL, Change, Compared, Measured
from stream_app.model.errors import TurnwatchError

Option = Literal["--min", "--max", "--max-worse"]


class Requirement(NamedTuple):
    option: Option
    source: str
    figure: str
    bound: float

    @property
    def subject(self) -> str:
        return f"{self.source}:{self.figure}" if self.source else self.figure


@dataclass(frozen=True)
class Finding:
    passed: bool
    text: str


def parse(option: Option, text: str, sources: Collection[str]) -> Requirement:
    """Reads `[SOURCE:]FIGURE=NUMBER`. The names of sources and of judges can both hold a colon."""
    subject, _, number = (part.strip() for part in text.rpartition("="))
    try:
        bound = float(number.removesuffix("%")) / (100 if number.endswith("%") else 1)
    except ValueError:
        bound = math.nan
    if not (subject and 0 <= bound < math.inf):
        raise TurnwatchError(f"{option} takes [SOURCE:]FIGURE=NUMBER, such as auc=0.9, and not {text}.")
    source = max((name for name in sources if subject.startswith(f"{name}:")), key=len, default=OVERALL)
    figure = subject.removeprefix(f"{source}:")
    if figure not in NAMES and figure.partition(".")[0] not in OF_EACH_JUDGE:
        if ":" in figure:
            raise TurnwatchError(f"{option} {text}: there is no source {figure.partition(':')[0]}.")
        near = " or ".join(difflib.get_close_matches(figure, NAMES, cutoff=0))
        raise TurnwatchError(f"{option} {text}: there is no figure {figure}. Did you mean {near}?")
    if bound > 1 and figure.startswith(("auc", *SHARES)):
        raise TurnwatchError(f"{option} {text}: {figure} runs from 0 to 1. For a percentage, add %.")
    return Requirement(option, source, figure, bound)


def findings(
    requirements: Sequence[Requirement], measured: Mapping[str, Measured], compared: Compared | None
) -> list[Finding]:
    allowed = [each for each in requirements if each[:3] == ("--max", OVERALL, "failed")]
    found = [_check(each, measured, compared) for each in requirements]
    if not allowed and (failed := sum(measured[OVERALL].failures.values())):
        found.append(Finding(False, f"The judge failed on {failed:,} of the sessions. See --max failed."))
    if compared:
        if lost := compared.only_in_baseline + compared.edited:
            text = f"This run lacks or has changed {lost:,} of the baseline's sessions. Save a new baseline."
            found.append(Finding(False, text))
        # Its failures count as its mistakes, and could hide a regression.
        if compared.baseline_failed / compared.paired > min((each.bound for each in allowed), default=0):
            text = f"The baseline's judge failed on {compared.baseline_failed:,} of the sessions."
            found.append(Finding(False, f"{text} See --max failed."))
        tolerated = {each.subject for each in requirements if each.option == "--max-worse"}
        changes = compared.changes[OVERALL]
        regressions = list(_regressions({name: changes[name] for name in changes if name not in tolerated}))
        found += regressions or [Finding(True, "No regression in overall detection is beyond chance.")]
    return found


def is_clearly_worse(figure: str, change: Change) -> bool:
    return change.difference.high < 0 if figure in HIGHER_IS_BETTER else change.difference.low > 0


def _regressions(changes: Mapping[str, Change]) -> Iterator[Finding]:
    for name, change in changes.items():
        if name in DETECTION and is_clearly_worse(name, change):
            yield Finding(False, f"{name} went from {change.before:g} to {change.after:g}, beyond chance.")


def _check(wanted: Requirement, measured: Mapping[str, Measured], compared: Compared | None) -> Finding:
    limit = f"({wanted.option} {wanted.bound:g})"
    if wanted.option == "--max-worse":
        if change := compared and compared.changes.get(wanted.source, {}).get(wanted.figure):
            worse_by = change.difference.value * (-1 if wanted.figure in HIGHER_IS_BETTER else 1)
            text = f"{wanted.subject} went from {change.before:g} to {change.after:g} {limit}."
            return Finding(worse_by <= wanted.bound, text)
    elif figure := measured[wanted.source].figures.get(wanted.figure):
        passed = figure.value >= wanted.bound if wanted.option == "--min" else figure.value <= wanted.bound
        return Finding(passed, f"{wanted.subject} is {figure.value:g} {limit}.")
    return Finding(False, f"{wanted.subject} could not be measured {limit}.")
