"""Delivers webhooks one at a time, signed as the Standard Webhooks specification says.

Nothing is queued here. While the receiver is down this waits, and the backlog stays in the actions log.
"""

import asyncio
import base64
import hmac
import random
import time

import aiohttp
import orjson
import structlog

from stream_app.model.server_settings import ServerSettings, webhook_keys
from stream_app.web.webhooks_notices import Notices, Webhook, may_give_notice

logger = structlog.get_logger()

FIRST_RETRY_S = 1.0
_LONGEST_RETRY_S = 300
_TIMEOUT = aiohttp.ClientTimeout(total=15)


class WebhookSender:
    """An `ActionReader`."""

    def __init__(self, settings: ServerSettings, deployment: str, http: aiohttp.ClientSession) -> None:
        assert settings.webhook_url and settings.webhook_secret
        self._url, self._keys = settings.webhook_url.get_secret_value(), webhook_keys(settings.webhook_secret)
        self._http, self._notices = http, Notices(deployment)

    @property
    def memo(self) -> str:
        return orjson.dumps(self._notices.outages).decode()

    @memo.setter
    def memo(self, stored: str) -> None:
        self._notices.resume(orjson.loads(stored or "[]"))

    async def read(self, action: bytes) -> bool:
        if not may_give_notice(action):
            return False
        try:
            event = orjson.loads(action)
            webhooks = self._notices.of(event)
        except (ValueError, LookupError, TypeError):
            logger.error("webhook_skipped", cause="a record in the actions log is not an action")
            return False
        for webhook in webhooks:
            await self._deliver(webhook)
        self._notices.delivered(event)
        return bool(webhooks)

    async def _deliver(self, webhook: Webhook) -> None:
        """Never gives up: a 4xx usually means a wrong secret, and dropping would lose every webhook."""
        backoff_s = FIRST_RETRY_S
        while True:
            asked_s = 0.0
            try:
                async with self._http.post(
                    self._url,
                    data=webhook.body,
                    headers=self._headers(webhook),
                    allow_redirects=False,
                    timeout=_TIMEOUT,
                ) as response:
                    if 200 <= response.status < 300:
                        return
                    cause, retry_after = f"status {response.status}", response.headers.get("retry-after", "")
                    asked_s = float(retry_after) if retry_after.isdecimal() else 0
            except (aiohttp.ClientError, OSError, ValueError) as error:
                cause = type(error).__name__  # its message can hold the URL
            wait_s = min(max(asked_s, backoff_s * random.uniform(0.75, 1)), _LONGEST_RETRY_S)
            logger.warning(
                "webhook_failed", id=webhook.id, type=webhook.type, cause=cause, retry_in_s=round(wait_s, 1)
            )
            await asyncio.sleep(wait_s)
            backoff_s = min(backoff_s * 2, _LONGEST_RETRY_S)

    def _headers(self, webhook: Webhook) -> dict[str, str]:
        timestamp = str(int(time.time()))
        signed = f"{webhook.id}.{timestamp}.".encode() + webhook.body
        macs = (base64.b64encode(hmac.digest(key, signed, "sha256")).decode() for key in self._keys)
        return {
            "content-type": "application/json",
            "user-agent": "turnwatch",
            "webhook-id": webhook.id,
            "webhook-timestamp": timestamp,
            "webhook-signature": " ".join(f"v1,{mac}" for mac in macs),
        }
