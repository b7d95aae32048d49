"""The parts of `turnwatch serve` that work in the background, on Kafka or in the data folder."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import aiohttp

from stream_app.audit.keys import Keyring
from stream_app.cli.background import permanent_log, running
from stream_app.kafka.action_group import ActionGroup
from stream_app.kafka.connection import Cluster
from stream_app.model.environment import from_environment
from stream_app.model.server_settings import ServerSettings
from stream_app.model.settings import Settings
from stream_app.pipeline.action_feed import ActionFeed
from stream_app.pipeline.embedded.action_file import ActionFile
from stream_app.pipeline.revocations import Revocations
from stream_app.web.auth import Authenticator
from stream_app.web.auth.oidc import Provider
from stream_app.web.webhooks import WebhookSender


@asynccontextmanager
async def open_authenticator(settings: Settings, keyring: Keyring) -> AsyncIterator[Authenticator]:
    """Knows every revocation on entry. An identity provider that is down does not stop the start."""
    server, log, known = (
        from_environment(ServerSettings),
        permanent_log(settings, "revocations"),
        Revocations(),
    )
    await log.load(known)
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(running("revocations", lambda: log.follow(known)))
        provider = None
        if server.oidc_issuer:
            provider = Provider(server, await stack.enter_async_context(_http_client()))
            await stack.enter_async_context(running("oidc_keys", provider.keep_fresh))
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
        async with running("webhooks", lambda: feed.follow(sender)):
            yield


def _http_client() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar())
