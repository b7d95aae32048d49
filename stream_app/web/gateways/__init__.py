"""Endpoints that speak other gateways' own protocols."""

from fastapi import APIRouter

from stream_app.web.gateways import litellm, litellm_logs, portkey

router = APIRouter()
for _module in (litellm, litellm_logs, portkey):
    router.include_router(_module.router)
