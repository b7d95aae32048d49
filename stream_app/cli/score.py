"""`turnwatch score`."""

import secrets
import stat
import tempfile
from contextlib import ExitStack
from pathlib import Path

from stream_app.analysis.summary import RunSummary
from stream_app.audit.codec import Entry
from stream_app.audit.keys import Keyring
from stream_app.audit.secret import local_keyring
from stream_app.cli import run_summary
from stream_app.cli.process import open_context, run
from stream_app.cli.progress import FileProgress
from stream_app.cli.terminal import print_json
from stream_app.model.errors import TurnwatchError
from stream_app.model.settings import Settings, load_settings
from stream_app.pipeline.embedded.engine import Mode, open_engine
from stream_app.pipeline.embedded.jsonl_log import OUTPUT_TOPICS, topic_file


def score(
    paths: list[str], out: Path | None, policy_file: Path | None, show: int | None, as_json: bool
) -> int:
    summary, progress = play(paths, out, policy_file)
    if as_json:
        print_run_json(summary, progress, show)
    else:
        run_summary.print_sessions(summary.flagged()[:show])
        run_summary.print_totals(summary, progress.problem_count, out)
    return int(bool(progress.problem_count))


def play(paths: list[str], out: Path | None, policy_file: Path | None) -> tuple[RunSummary, FileProgress]:
    settings = load_settings()
    _check_paths(paths, out)
    # Nobody can verify an audit that is thrown away, so it needs no lasting secret.
    keyring = local_keyring(settings) if out else Keyring(secrets.token_hex())
    with ExitStack() as resources:
        folder = out or Path(resources.enter_context(tempfile.TemporaryDirectory(prefix="turnwatch-")))
        return run(score_into(folder, paths, settings, policy_file, keyring), settings)


async def score_into(
    folder: Path, paths: list[str], settings: Settings, policy_file: Path | None, keyring: Keyring
) -> tuple[RunSummary, FileProgress]:
    summary, progress = RunSummary(), FileProgress(paths, "Scoring")

    def decided(entry: Entry | None) -> None:
        progress.advance()
        if entry and entry.evidence:
            summary.add(entry.record.decision, entry.evidence.remarks)

    async with open_context(settings, policy_file, keyring) as context:
        with progress:
            async with open_engine(folder, Mode.FRESH_RUN, settings, context) as engine:
                async for records in progress.playback.play(paths):
                    for key, value in records:
                        progress.started += 1
                        if key:
                            summary.expect(key)
                        await engine.submit(value, key and key.session_id.encode(), decided, from_file=True)
    return summary, progress


def _check_paths(paths: list[str], out: Path | None) -> None:
    """Before the output folder is touched, so that a slip does not cost an earlier run's results."""
    replaced = {topic_file(out, topic).resolve() for topic in OUTPUT_TOPICS} if out else set()
    for path in (path for path in paths if path != "-"):
        try:
            if stat.S_ISDIR(Path(path).stat().st_mode):
                raise TurnwatchError(f"{path} is a folder. Name the files in it.")
        except FileNotFoundError:
            raise TurnwatchError(f"There is no file {path}.") from None
        except OSError as error:
            raise TurnwatchError(f"Cannot read {path}: {error.strerror}.") from error
        if Path(path).resolve() in replaced:
            raise TurnwatchError(f"--out would replace the input {path}. Choose another folder.")


def print_run_json(summary: RunSummary, progress: FileProgress, show: int | None = None) -> None:
    print_json(
        {
            "sessions": len(summary.sessions),
            "decisions": summary.decisions,
            "shadow_decisions": summary.shadow_decisions,
            "actions": summary.action_counts(),
            "rulings": summary.rulings,
            "judges": sorted(summary.judges),
            "judge_failures": summary.judge_failures,
            "bad_inputs": progress.problem_count,
            "problems": progress.problems,
            "flagged": summary.flagged()[:show],
        }
    )
