"""Prometheus metrics of one server. No label names a tenant, a session or a caller."""

import time

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Histogram(
            "turnwatch_http_request_seconds", "Time to answer.", ["route", "status"], registry=registry
        )
        self.actions = Counter(
            "turnwatch_http_actions",
            "Actions that the gate returned.",
            ["action", "ruling"],
            registry=registry,
        )


class Timed:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began_s = time.monotonic()

        async def timed_send(message: Message) -> None:
            await send(message)
            if message["type"] == "http.response.start":
                route = getattr(scope.get("route"), "name", "none")
                self._metrics.requests.labels(route, message["status"]).observe(time.monotonic() - began_s)

        await self._app(scope, receive, timed_send)
