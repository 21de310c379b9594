"""JSON replies, and the shapes of those that the schema describes."""

from collections.abc import Mapping
from typing import Any, Generic, TypeVar

from fastapi import Response
from pydantic import BaseModel, Field

from worker.jobs.connection import encoded
from worker.jobs.records import Job

Item = TypeVar("Item")


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next: str | None = Field(description="Asks for what follows these items.")


def raw(*media_types: str) -> dict[int | str, dict[str, Any]]:
    """For the schema: the 200 replies of a route that are files."""
    text, binary = {"type": "string"}, {"type": "string", "format": "binary"}
    content = {media: {"schema": text if media.startswith("text/") else binary} for media in media_types}
    return {200: {"content": content}}


def json_reply(content: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    """Serialised once, where it is called: FastAPI would validate it again, and on the event loop."""
    return Response(encoded(content), status, headers, "application/json")


def job_chunks(job: Job, result: bytes | None) -> list[bytes]:
    """The JSON of a `JobWithResult`, in pieces. The stored result goes in as it is, without being parsed."""
    return [encoded(job).removesuffix(b"}"), b',"result":', result or b"null", b"}"]


def page_reply(items: list[Any], cursor: int | None) -> Response:
    return json_reply({"items": items, "next": None if cursor is None else str(cursor)})
