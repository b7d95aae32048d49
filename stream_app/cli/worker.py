"""`turnwatch worker`."""

import asyncio
import signal
from pathlib import Path

from stream_app.audit.secret import shared_keyring
from stream_app.cli.process import open_context, run
from stream_app.kafka.connection import Cluster
from stream_app.kafka.worker import run_worker
from stream_app.model.settings import load_settings


def worker(policy_file: Path | None) -> None:
    settings = load_settings()
    cluster, keyring = Cluster.of(settings), shared_keyring(settings)

    async def work() -> None:
        async with open_context(settings, policy_file, keyring) as context:
            stop = asyncio.Event()
            for number in (signal.SIGTERM, signal.SIGINT):
                asyncio.get_running_loop().add_signal_handler(number, stop.set)
            await run_worker(cluster, context, stop)

    run(work(), settings, as_service=True)
