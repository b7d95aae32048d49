"""Endpoints that speak other gateways' own protocols."""

from fastapi import APIRouter

router = APIRouter()
