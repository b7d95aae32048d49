"""Puts the routes together, with their OpenAPI description."""

from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import TypeAdapter

from stream_app.model.inbound import GatewayEvent
from stream_app.web import events, gateways, labels, reviews, sessions
from stream_app.web.errors import Problem, handle_errors
from stream_app.web.metrics import Timed
from stream_app.web.service import Service, service_of

# On every response, since many hold conversation text.
HEADERS = [
    ("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'"),
    ("X-Content-Type-Options", "nosniff"),
    ("Cache-Control", "no-store"),
]
_BODIES: dict[str, Any] = {
    "GatewayEvent": GatewayEvent,
    "ReviewDecision": reviews.ReviewDecision,
    "ErasureRequest": sessions.ErasureRequest,
    "LabelRequest": labels.LabelRequest,
}

_probes = APIRouter()


@_probes.get("/healthz")
async def healthz() -> dict[str, bool]:
    """The process is alive."""
    return {"ok": True}


@_probes.get("/readyz", responses={503: {"model": Problem}})
async def readyz(request: Request) -> dict[str, bool]:
    """The log and the store answer."""
    await service_of(request).hub.backend.check_ready()
    return {"ok": True}


@_probes.get("/metrics", response_class=Response)
async def metrics(request: Request) -> Response:
    """For Prometheus."""
    return Response(generate_latest(service_of(request).metrics.registry), media_type=CONTENT_TYPE_LATEST)


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        document = super().openapi()
        schemas = document["components"]["schemas"]
        for name, body in _BODIES.items():
            schemas[name] = TypeAdapter(body).json_schema(ref_template="#/components/schemas/{model}")
            schemas |= schemas[name].pop("$defs", {})
        return document


def create_app(service: Service) -> FastAPI:
    # No /docs page: it loads its scripts from a CDN.
    app = _App(title="Turnwatch", version=version("turnwatch"), docs_url=None, redoc_url=None)
    app.state.service = service
    for router in (events.router, reviews.router, sessions.router, labels.router, gateways.router, _probes):
        app.include_router(router)
    handle_errors(app)
    app.add_middleware(Timed, service.metrics)
    return app
