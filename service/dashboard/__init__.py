"""The dashboard: a static shell that calls the HTTP API, and a few routes of its own."""

from fastapi import APIRouter

from service.dashboard import helpers, shell

router = APIRouter()
router.include_router(shell.router)
router.include_router(helpers.router)
