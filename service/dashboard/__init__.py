"""The dashboard: a static shell that calls the HTTP API, and the two routes that present a fit."""

from fastapi import APIRouter

from service.dashboard import shell, views

router = APIRouter()
router.include_router(shell.router)
router.include_router(views.router)
