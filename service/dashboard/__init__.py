"""The dashboard: a static shell that calls the HTTP API."""

from fastapi import APIRouter

router = APIRouter(include_in_schema=False)
