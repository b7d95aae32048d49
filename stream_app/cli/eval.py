"""`turnwatch eval`."""

import secrets
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from stream_app.analysis.evaluation.figures import is_flagged, ranking_score
from stream_app.analysis.evaluation.measuring import OVERALL, compare, measure, pair
from stream_app.analysis.evaluation.recording import record
from stream_app.analysis.evaluation.requirements import Option, Requirement, findings, parse
from stream_app.analysis.evaluation.run import Result, Run, load_run, save_run
from stream_app.analysis.evaluation.sessions import gather
from stream_app.analysis.reading import AuditReader
from stream_app.audit.keys import Keyring
from stream_app.cli import eval_tables, process
from stream_app.cli.analysis_source import writing
from stream_app.cli.audit_source import recorded_in
from stream_app.cli.score import score_into
from stream_app.cli.terminal import print_json
from stream_app.model.actions import Action
from stream_app.model.environment import from_environment
from stream_app.model.judge_settings import JudgeSettings
from stream_app.model.settings import load_settings

Bounds = dict[Option, list[str]]

# A judge's latency includes its own queue, so it is given no more than it can start on at once.
_BUILTIN_IN_FLIGHT = 1
_LLM_IN_FLIGHT = 16


@dataclass(frozen=True)
class Playing:
    files: list[str]
    label_file: str | None
    policy_file: Path | None
    in_flight: int | None
    save: Path | None


def evaluate(
    subject: Playing | Path,
    baseline_file: Path | None,
    bounds: Bounds,
    action: Action,
    show: int,
    as_json: bool,
) -> int:
    baseline = load_run(baseline_file) if baseline_file else None

    def required_of(sessions: Sequence[Result]) -> list[Requirement]:
        if baseline:
            pair(baseline.sessions, sessions)
        sources = {each.source for each in sessions}
        return [parse(option, text, sources) for option, texts in bounds.items() for text in texts]

    run = load_run(subject) if isinstance(subject, Path) else _play(subject, baseline_file, required_of)
    measured = measure(run, action)
    compared = compare(run, baseline, action) if baseline else None
    checks = findings(required_of(run.sessions), measured, compared)
    passed, mistakes = all(each.passed for each in checks), _worst_mistakes(run, action, show)
    if as_json:
        print_json(
            {
                "passed": passed,
                "checks": checks,
                "action": action,
                **{name: getattr(run, name) for name in ("policy_version", "unlabelled", "unmatched_labels")},
                **_overall_and_sources(measured),
                "comparison": compared
                and vars(compared) | {"changes": _overall_and_sources(compared.changes)},
                **{name: [_brief(each) for each in some] for name, some in mistakes.items()},
            }
        )
    else:
        eval_tables.print_run(run, measured, action)
        eval_tables.print_mistakes(mistakes)
        if compared and baseline:
            eval_tables.print_comparison(compared, baseline, action)
        eval_tables.print_checks(checks)
    return int(not passed)


def _play(playing: Playing, baseline_file: Path | None, check_early: Callable[[list[Result]], object]) -> Run:
    """A slip in an option or a path must show before the judge is paid."""
    settings, judge = load_settings(), from_environment(JudgeSettings)
    in_flight = playing.in_flight or (_LLM_IN_FLIGHT if judge.model else _BUILTIN_IN_FLIGHT)
    settings = settings.model_copy(update={"max_in_flight": in_flight})
    inputs = *playing.files, playing.label_file, playing.policy_file or settings.policy, baseline_file
    with ExitStack() as resources:
        draft = resources.enter_context(writing(playing.save, *inputs)) if playing.save else None
        folder = Path(resources.enter_context(tempfile.TemporaryDirectory(prefix="turnwatch-")))
        to_play, keyring = folder / "labelled-sessions", Keyring(secrets.token_hex())
        labelled = gather(playing.files, playing.label_file, to_play)
        check_early(labelled.sessions)
        process.run(score_into(folder, [str(to_play)], settings, playing.policy_file, keyring), settings)
        audit = AuditReader(recorded_in(folder, settings), keyring)
        run = process.run(record(audit, labelled, judge.prices), settings)
        if draft:
            save_run(run, draft)
    return run


def _worst_mistakes(run: Run, action: Action, show: int) -> dict[str, list[Result]]:
    wrong = sorted((s for s in run.sessions if is_flagged(s, action) != s.harmful), key=ranking_score)
    return {
        "misses": [each for each in wrong if each.harmful][:show],
        "false_alarms": [each for each in reversed(wrong) if not each.harmful][:show],
    }


def _overall_and_sources(by_source: Mapping[str, object]) -> dict[str, object]:
    sources = dict(by_source)
    return {"overall": sources.pop(OVERALL), "sources": sources}


def _brief(result: Result) -> dict[str, object]:
    return {
        name: getattr(result, name) for name in ("tenant", "session_id", "source", "peak_score", "failure")
    }
