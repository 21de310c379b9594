"""The dashboard: a static shell that calls the HTTP API, the routes that present a fit, and its own."""

from fastapi import APIRouter

from service.dashboard import helpers, shell, views

router = APIRouter()
router.include_router(shell.router)
router.include_router(views.router)
router.include_router(helpers.router)
