"""How every Kafka client of ours connects, and how its failures are worded."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from typing import Any

from aiokafka import AIOKafkaConsumer
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaConnectionError, KafkaError

from stream_app.model.errors import OutageError, TurnwatchError
from stream_app.model.settings import Settings

_REQUEST_TIMEOUT_MS = 15_000


@dataclass(frozen=True)
class Cluster:
    settings: Settings
    servers: list[str]
    tls: ssl.SSLContext | None

    @classmethod
    def of(cls, settings: Settings) -> "Cluster":
        if settings.kafka is None:
            raise TurnwatchError("TURNWATCH_KAFKA is not set. `make services` starts a local Kafka.")
        uses_tls = settings.security_protocol.endswith("SSL")
        return cls(settings, settings.kafka.split(","), _tls_context(settings) if uses_tls else None)

    def name(self, topic: str) -> str:
        return f"{self.settings.prefix}.{topic}"

    @property
    def password(self) -> str | None:
        return self.settings.kafka_password.get_secret_value() if self.settings.kafka_password else None

    @property
    def client_options(self) -> dict[str, Any]:
        return {
            "bootstrap_servers": self.servers,
            "client_id": "turnwatch",
            "request_timeout_ms": _REQUEST_TIMEOUT_MS,
            "security_protocol": self.settings.security_protocol,
            "ssl_context": self.tls,
            "sasl_mechanism": self.settings.kafka_sasl_mechanism,
            "sasl_plain_username": self.settings.kafka_username,
            "sasl_plain_password": self.password,
        }

    @contextmanager
    def translated_errors(self) -> Iterator[None]:
        where = f"Kafka at {self.settings.kafka} (TURNWATCH_KAFKA)"
        try:
            yield
        except KafkaConnectionError:
            raise OutageError(
                f"Cannot reach {where} with {self.settings.security_protocol}. "
                "Check that it runs, and the address, certificates and credentials."
            ) from None
        except (KafkaError, OSError) as error:
            raise OutageError(f"{where} failed: {str(error) or type(error).__name__}") from None

    @asynccontextmanager
    async def admin(self) -> AsyncIterator[AIOKafkaAdminClient]:
        client = AIOKafkaAdminClient(**self.client_options)
        with self.translated_errors():
            try:
                await client.start()
                yield client
            finally:
                await client.close()

    @asynccontextmanager
    async def reader(self) -> AsyncIterator[AIOKafkaConsumer]:
        """A consumer outside any group."""
        consumer = AIOKafkaConsumer(
            **self.client_options, auto_offset_reset="earliest", fetch_max_wait_ms=100
        )
        with self.translated_errors():
            try:
                await consumer.start()
                yield consumer
            finally:
                await stop_consumer(consumer)


async def stop_consumer(consumer: AIOKafkaConsumer) -> None:
    """While a broker is away, aiokafka 0.14 cancels a fetch that is backing off, and lets that escape `stop`.

    It would end the caller as if it had been cancelled, and leave the client running.
    """
    try:
        await consumer.stop()
    except asyncio.CancelledError:
        await consumer._client.close()
        if (task := asyncio.current_task()) and task.cancelling():
            raise


def _tls_context(settings: Settings) -> ssl.SSLContext:
    setting = "TURNWATCH_KAFKA_CA_FILE"
    try:
        context = ssl.create_default_context(cafile=settings.kafka_ca_file)
        if settings.kafka_cert_file:
            setting = "TURNWATCH_KAFKA_CERT_FILE and TURNWATCH_KAFKA_KEY_FILE"
            context.load_cert_chain(settings.kafka_cert_file, settings.kafka_key_file)
    except OSError as error:
        raise TurnwatchError(f"Bad setting. {setting}: not usable as PEM ({error.strerror}).") from None
    return context
