"""Upload a file once, and fit it many times."""

import asyncio
import errno
import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import fields
from tempfile import SpooledTemporaryFile
from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

from emcore.errors import InputError
from service import bodies, openapi, uploads
from service.auth import Reader, Writer
from service.dependencies import Cursor, Limit, pool_of, store_of
from service.errors import RETRY_LATER
from service.files.options import ReadOptions
from service.replies import Page, json_reply, page_reply
from worker.jobs.dataset_records import Dataset

router = APIRouter(prefix="/v1/datasets", tags=["datasets"])

MAX_NAME_LENGTH = 1000
SMALL_FILE_BYTES = 2**20
# Reading a file takes every core and several times its size in memory, so uploads take turns, waiting on
# disk and in no thread. Small files have turns of their own, and never wait behind a large one.
SMALL_TURNS, LARGE_TURNS = asyncio.Semaphore(2), asyncio.Semaphore(1)


def _setting(description: str) -> Any:
    return Query(description=description)


@router.post("", status_code=201, response_model=Dataset, openapi_extra=openapi.FILE_BODY)
async def upload_dataset(
    request: Request,
    owner: Writer,
    name: Annotated[str | None, Query(max_length=MAX_NAME_LENGTH, description="The file's name.")] = None,
    header: Annotated[
        str | None, _setting("The line of names, from 1; `3-4` if units follow; or `none`.")
    ] = None,
    footer: Annotated[int | None, _setting("How many last rows are no data; 0 keeps all.")] = None,
    missing: Annotated[
        list[str] | None, _setting("The only spellings that mean missing; empty for none.")
    ] = None,
    text: Annotated[list[str] | None, _setting("Columns to leave as typed.")] = None,
    date_order: Annotated[str | None, _setting("`dmy`, `mdy` or `ymd`, where dates leave doubt.")] = None,
    decimal: Annotated[Literal[".", ","] | None, _setting("Where the file leaves it in doubt.")] = None,
    separator: Annotated[str | None, _setting("One of `,;:|`, or `tab`, `space` or `none`.")] = None,
    encoding: Annotated[str | None, _setting("Of a text file, such as `windows-1250`.")] = None,
    sheet: Annotated[str | None, _setting("Which sheet of a workbook.")] = None,
) -> Response:
    """Store a CSV, TSV, xlsx, xls, ods, Parquet, NPY or JSON Lines file.

    The same table again gets the same `id`. `reading` says what was chosen and what was passed over.
    """
    given = dict(locals())
    how = {field.name: given[field.name] for field in fields(ReadOptions)}
    ReadOptions.parse(**how)  # before the body is received
    async with _received(request) as upload:
        name = name or (upload.filename or "")[:MAX_NAME_LENGTH]
        hints = {"name": name, "content_type": upload.content_type or "", **how}
        small = upload.file.seek(0, os.SEEK_END) <= SMALL_FILE_BYTES
        async with SMALL_TURNS if small else LARGE_TURNS:
            if await request.is_disconnected():
                raise ClientDisconnect
            if small:
                dataset = await run_in_threadpool(uploads.add, store_of(request), owner, hints, upload.file)
            else:
                dataset = await pool_of(request).run_apart(uploads.add_apart, owner, hints, file=upload.file)
    return json_reply(dataset, 201, {"Location": f"{router.prefix}/{dataset.id}"})


@asynccontextmanager
async def _received(request: Request) -> AsyncIterator[UploadFile]:
    """The body, or a form's field `file`. On disk it has no name, so it ends with this process."""
    async with AsyncExitStack() as stack:
        try:
            if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
                upload = await _form_field(request, stack)
            else:
                file: Any = stack.enter_context(SpooledTemporaryFile(SMALL_FILE_BYTES))  # noqa: SIM115
                async for chunk in bodies.limited(request, "max_upload_bytes", "The file has too many bytes"):
                    file.write(chunk)
                upload = UploadFile(file, headers=request.headers)
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
            detail = "The API's disk for temporary files is full."
            raise HTTPException(503, detail, RETRY_LATER) from None
        yield upload


async def _form_field(request: Request, stack: AsyncExitStack) -> UploadFile:
    chunks = bodies.limited(request, "max_upload_bytes", "The form has too many bytes")
    try:
        form = await MultiPartParser(request.headers, chunks, max_files=1, max_fields=20).parse()
    except (MultiPartException, ValueError) as error:
        raise InputError(f"The multipart form cannot be read: {error}") from None
    stack.push_async_callback(form.close)
    upload = form.get("file")
    if not isinstance(upload, UploadFile):
        raise InputError("The form must have a file in a field named 'file'.")
    return upload


@router.get("", response_model=Page[Dataset])
def list_datasets(
    request: Request,
    owner: Reader,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> Response:
    """The caller's datasets, newest first."""
    return page_reply(*store_of(request).datasets.page(owner, limit, cursor))


@router.get("/{id}", response_model=Dataset)
def get_dataset(request: Request, owner: Reader, id: str) -> Response:
    return json_reply(store_of(request).datasets.get(owner, id))


@router.delete("/{id}", status_code=204)
def delete_dataset(request: Request, owner: Writer, id: str) -> None:
    """Remove the dataset. Jobs that already use it keep it, until they are deleted too. Safe to repeat."""
    store_of(request).datasets.delete(owner, id)
