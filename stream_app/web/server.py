"""Runs the app under uvicorn, inside a loop that is already running."""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from stream_app.model.errors import TurnwatchError
from stream_app.web.app import HEADERS, create_app
from stream_app.web.desk.client import Desk
from stream_app.web.service import Service

_FINISH_DECISIONS_S = 2
_KEEP_ALIVE_S = 75  # longer than a load balancer's, which would otherwise reuse a closing connection


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Uvicorn would raise the signal again, and end the process before the engine has drained."""
        yield


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise TurnwatchError(f"Cannot listen on {host}:{port}: {error.strerror}.") from None


async def run_server(service: Service, desk: Desk, listener: socket.socket, stop: asyncio.Event) -> None:
    config = uvicorn.Config(
        create_app(service, desk),
        http="httptools",
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        headers=HEADERS,
        timeout_keep_alive=_KEEP_ALIVE_S,
        timeout_graceful_shutdown=10,
    )
    server = _Server(config)

    async def stop_when_asked() -> None:
        await stop.wait()
        server.should_exit = True
        await asyncio.sleep(_FINISH_DECISIONS_S)
        service.hub.listeners.close()

    stopping = asyncio.create_task(stop_when_asked())
    try:
        await server.serve([listener])
    finally:
        stopping.cancel()
