"""Prometheus metrics of one server. No label names a tenant, a session or a caller."""

import time
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily, InfoMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from stream_app.pipeline.live_policy import LivePolicy


class _PolicyCollector(Collector):
    def __init__(self, live: LivePolicy) -> None:
        self._live = live

    def collect(self) -> Iterator[Metric]:
        policy, applied = self._live.current.policy, self._live.current.applied
        labels = {"version": policy.version, "applied": "true" if applied else "false"}
        yield InfoMetricFamily("turnwatch_policy", "The policy in force.", labels)
        in_shadow = any(each.policy.shadow for each in policy.variants.values())
        yield GaugeMetricFamily("turnwatch_shadow_mode", "1 if any variant enforces nothing.", in_shadow)


class Metrics:
    def __init__(self, live: LivePolicy) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(_PolicyCollector(live))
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
