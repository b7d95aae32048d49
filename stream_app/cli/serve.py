"""`turnwatch serve`."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path

import structlog

from stream_app.audit.keys import Keyring
from stream_app.audit.secret import local_keyring, shared_keyring
from stream_app.cli.background import permanent_log
from stream_app.cli.desk import open_desk
from stream_app.cli.process import open_context, run, stop_on_signal
from stream_app.cli.server_parts import open_authenticator, sending_webhooks
from stream_app.kafka.backend import open_kafka_hub
from stream_app.kafka.connection import Cluster
from stream_app.model.settings import Settings, load_settings
from stream_app.pipeline.embedded.backend import open_embedded_hub
from stream_app.pipeline.embedded.engine import Mode
from stream_app.web.metrics import Metrics
from stream_app.web.server import listen, run_server
from stream_app.web.service import Service

logger = structlog.get_logger()


def serve(host: str, port: int, policy_file: Path | None) -> None:
    settings = load_settings()
    keyring = shared_keyring(settings) if settings.kafka else local_keyring(settings)

    def announce(url: str) -> None:
        logger.info("server_listening", url=url, engine="kafka" if settings.kafka else "embedded")

    run(serving(settings, keyring, (host, port), policy_file, announce), settings, as_service=True)


async def serving(
    settings: Settings,
    keyring: Keyring,
    address: tuple[str, int],
    policy_file: Path | None,
    announce: Callable[[str], None],
    *,
    webhooks: bool = True,
) -> None:
    """Until SIGINT or SIGTERM. `announce` gets the server's URL."""
    (host, port), cluster = address, Cluster.of(settings) if settings.kafka else None
    async with AsyncExitStack() as resources:
        enter, stop = resources.enter_async_context, stop_on_signal()
        listener = resources.enter_context(listen(host, port))
        policies = permanent_log(settings, "policies")
        context = await enter(
            open_context(settings, policy_file, keyring, judges=not cluster, policies=policies)
        )
        authenticator = await enter(open_authenticator(settings, keyring))
        hub = await enter(
            open_kafka_hub(cluster) if cluster else open_embedded_hub(settings.data_dir, Mode.LIVE, context)
        )
        if webhooks:
            await enter(sending_webhooks(settings))
        desk = await enter(open_desk(settings, keyring))
        announce(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
        service = Service(hub, context.live, keyring, authenticator, Metrics(context.live))
        await run_server(service, desk, listener, stop)
        logger.info("server_draining")
