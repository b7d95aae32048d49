"""`turnwatch worker`."""

from pathlib import Path

from stream_app.audit.secret import shared_keyring
from stream_app.cli.background import permanent_log
from stream_app.cli.process import open_context, run, stop_on_signal
from stream_app.kafka.connection import Cluster
from stream_app.kafka.worker import run_worker
from stream_app.model.settings import load_settings


def worker(policy_file: Path | None) -> None:
    settings = load_settings()
    cluster, keyring = Cluster.of(settings), shared_keyring(settings)

    async def work() -> None:
        policies = permanent_log(settings, "policies")
        async with open_context(settings, policy_file, keyring, policies=policies) as context:
            await run_worker(cluster, context, stop_on_signal())

    run(work(), settings, as_service=True)
