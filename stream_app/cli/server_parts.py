"""The parts of `turnwatch serve` that work in the background, on Kafka or in the data folder."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import NoReturn

import aiohttp
import structlog

from stream_app.audit.keys import Keyring
from stream_app.kafka.action_group import ActionGroup
from stream_app.kafka.connection import Cluster
from stream_app.kafka.revocation_topic import RevocationTopic
from stream_app.model.environment import from_environment
from stream_app.model.errors import TurnwatchError
from stream_app.model.server_settings import ServerSettings
from stream_app.model.settings import Settings
from stream_app.pipeline.action_feed import ActionFeed
from stream_app.pipeline.embedded.action_file import ActionFile
from stream_app.pipeline.embedded.revocation_file import RevocationFile
from stream_app.pipeline.revocations import RevocationLog, Revocations
from stream_app.pipeline.tasks import Crew
from stream_app.web.auth import Authenticator
from stream_app.web.auth.oidc import Provider
from stream_app.web.webhooks import WebhookSender

logger = structlog.get_logger()

_RESTART_AFTER_S = 1


def revocation_log(settings: Settings) -> RevocationLog:
    return RevocationTopic(Cluster.of(settings)) if settings.kafka else RevocationFile(settings.data_dir)


@asynccontextmanager
async def open_authenticator(settings: Settings, keyring: Keyring) -> AsyncIterator[Authenticator]:
    """Knows every revocation on entry. An identity provider that is down does not stop the start."""
    server, log, known = from_environment(ServerSettings), revocation_log(settings), Revocations()
    await log.load(known)
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(_running("revocations", lambda: log.follow(known)))
        provider = None
        if server.oidc_issuer:
            provider = Provider(server, await stack.enter_async_context(_http_client()))
            await stack.enter_async_context(_running("oidc_keys", provider.keep_fresh))
        yield Authenticator(keyring, known, provider)


@asynccontextmanager
async def sending_webhooks(settings: Settings) -> AsyncIterator[None]:
    """Does nothing unless they are set up. No action that is published after entry is missed."""
    server = from_environment(ServerSettings)
    if server.webhook_url is None:
        yield
        return
    feed: ActionFeed = (
        ActionGroup(Cluster.of(settings), "webhooks")
        if settings.kafka
        else ActionFile(settings.data_dir, "webhooks")
    )
    await feed.prepare()
    async with _http_client() as http:
        sender = WebhookSender(server, settings.prefix, http)
        async with _running("webhooks", lambda: feed.follow(sender)):
            yield


def _http_client() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar())


@asynccontextmanager
async def _running(name: str, work: Callable[[], Awaitable[NoReturn]]) -> AsyncIterator[None]:
    """Starts the work again whenever it fails: none of it may take the gate down."""

    async def again_and_again() -> NoReturn:
        while True:
            try:
                await work()
            except Exception as error:
                cause = str(error) if isinstance(error, TurnwatchError) else type(error).__name__
                logger.error(f"{name}_interrupted", cause=cause)
            await asyncio.sleep(_RESTART_AFTER_S)

    crew = Crew()
    crew.start(again_and_again())
    try:
        yield
    finally:
        await crew.end()
