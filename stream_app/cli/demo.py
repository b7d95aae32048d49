"""`turnwatch demo`."""

import secrets
import signal
import sys
import tempfile
from pathlib import Path

from stream_app.analysis.summary import RunSummary
from stream_app.audit.keys import Keyring
from stream_app.cli import run_summary
from stream_app.cli.process import run
from stream_app.cli.score import play, print_run_json, score_into
from stream_app.cli.terminal import out as terminal
from stream_app.model.settings import DAY_S, load_settings

_DEMO_SESSIONS = Path(__file__).with_name("demo_sessions.jsonl")
# For the console: something of each kind to review, and the policy that they need.
_DEMO_REVIEWS = Path(__file__).with_name("demo_reviews.jsonl")
_DEMO_POLICY = Path(__file__).with_name("demo_policy.toml")


def demo(out: Path | None, policy_file: Path | None, as_json: bool, port: int) -> None:
    if sys.stdin.isatty() and sys.stdout.isatty() and not (as_json or out):
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a script may start us with it ignored
        for number in (signal.SIGHUP, signal.SIGTERM):  # or a closed terminal would leave the folder behind
            signal.signal(number, lambda *_: signal.raise_signal(signal.SIGINT))
        with tempfile.TemporaryDirectory(prefix="turnwatch-demo-") as folder:
            _score_and_serve(Path(folder), policy_file, port)
        return
    summary, progress = play([str(_DEMO_SESSIONS)], out, policy_file)
    if as_json:
        print_run_json(summary, progress)
    else:
        _print_results(summary, progress.problem_count, out)


def _print_results(summary: RunSummary, bad_inputs: int, out: Path | None) -> None:
    run_summary.print_sessions(list(summary.sessions.values()))
    run_summary.print_totals(summary, bad_inputs, out)


def _score_and_serve(folder: Path, policy_file: Path | None, port: int) -> None:
    """With a secret of its own and no Kafka or webhooks, so that it touches no real deployment."""
    from stream_app.cli.serve import serving
    from stream_app.web.auth import Caller, Role
    from stream_app.web.auth.tokens import issue

    settings = load_settings().model_copy(update={"kafka": None, "redis_url": None, "data_dir": folder})
    keyring, policy_file = Keyring(secrets.token_hex()), policy_file or settings.policy or _DEMO_POLICY
    paths = [str(_DEMO_SESSIONS), str(_DEMO_REVIEWS)]
    summary, progress = run(score_into(folder, paths, settings, policy_file, keyring), settings)
    _print_results(summary, progress.problem_count, None)

    def announce(url: str) -> None:
        for words, name, role in (
            ("The payment needs two approvals. This signs in a second reviewer:", "second", Role.REVIEWER),
            ("Open the console, to review these sessions or type your own:", "demo", Role.ADMIN),
        ):
            token, _ = issue(keyring, Caller(name, frozenset({role})), 7 * DAY_S)
            terminal.print(f"\n{words}", style="bold" if role is Role.ADMIN else "")
            terminal.print(f"{url}/#token={token}", soft_wrap=True)
        terminal.print("\nCtrl-C stops the demo, and deletes its data.")

    run(serving(settings, keyring, ("127.0.0.1", port), policy_file, announce, webhooks=False), settings)
