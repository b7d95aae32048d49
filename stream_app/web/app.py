"""Puts the routes together, with their OpenAPI description."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import TypeAdapter

from stream_app.model.inbound import GatewayEvent
from stream_app.web import events, gateways, labels, me, overview, queues, reviews, sessions, timeline, tuning
from stream_app.web.desk.client import Desk
from stream_app.web.errors import Problem, handle_errors
from stream_app.web.metrics import Timed
from stream_app.web.origin import SameOriginWrites
from stream_app.web.service import Service, service_of

_CONSOLE = Path(__file__).with_name("console")
# Trusted types with no policy: the browser itself refuses to turn any string into markup.
_CONTENT_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
# On every response, since many hold conversation text.
HEADERS = [
    ("Content-Security-Policy", _CONTENT_POLICY),
    ("Referrer-Policy", "no-referrer"),
    ("X-Content-Type-Options", "nosniff"),
    ("Cache-Control", "no-store"),
]
_BODIES: dict[str, Any] = {
    "GatewayEvent": GatewayEvent,
    "ReviewDecision": reviews.ReviewDecision,
    "ErasureRequest": sessions.ErasureRequest,
    "LabelRequest": labels.LabelRequest,
    "TuningRequest": tuning.TuningRequest,
}

_public = APIRouter()


@_public.get("/", include_in_schema=False)
async def console() -> FileResponse:
    return FileResponse(_CONSOLE / "index.html")


@_public.get("/healthz")
async def healthz() -> dict[str, bool]:
    """The process is alive."""
    return {"ok": True}


@_public.get("/readyz", responses={503: {"model": Problem}})
async def readyz(request: Request) -> dict[str, bool]:
    """The log and the store answer."""
    await service_of(request).hub.backend.check_ready()
    return {"ok": True}


@_public.get("/metrics", response_class=Response)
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


def create_app(service: Service, desk: Desk) -> FastAPI:
    # No /docs page: it loads its scripts from a CDN.
    app = _App(title="Turnwatch", version=version("turnwatch"), docs_url=None, redoc_url=None)
    app.state.service, app.state.desk = service, desk
    for routes in (events, gateways, reviews, queues, overview, sessions, timeline, labels, tuning, me):
        app.include_router(routes.router)
    app.include_router(_public)
    app.mount("/console", StaticFiles(directory=_CONSOLE), name="console_file")
    handle_errors(app)
    app.add_middleware(SameOriginWrites)
    app.add_middleware(Timed, service.metrics)
    return app
