"""Upload a file once, and fit it many times."""

import shutil
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from emcore.errors import InputError
from service import bodies, openapi
from service.auth import Reader, Writer
from service.dependencies import store_of
from service.files.reader import TooLarge, describe, read_table
from service.replies import Page, json_reply, page_reply
from service.tables import check_shape
from worker.jobs.dataset_records import Dataset
from worker.jobs.store import Store

router = APIRouter(prefix="/v1/datasets", tags=["datasets"])

MAX_NAME_LENGTH = 1000


@router.post("", status_code=201, response_model=Dataset, openapi_extra=openapi.FILE_BODY)
async def upload_dataset(
    request: Request,
    owner: Writer,
    name: Annotated[str | None, Query(max_length=MAX_NAME_LENGTH, description="The file's name.")] = None,
    decimal: Annotated[
        Literal[".", ","] | None, Query(description="Where the file leaves it in doubt.")
    ] = None,
    sheet: Annotated[str | None, Query(description="Which sheet of a workbook.")] = None,
) -> Response:
    """Store a CSV, TSV, Parquet, xlsx, NPY or JSON Lines file. The same table again gets the same `id`."""
    content_type = request.headers.get("content-type", "")
    with NamedTemporaryFile(prefix="emservice-upload-") as file:
        if content_type.lower().startswith("multipart/form-data"):
            filename, content_type = await _save_form_field(request, file)
            name = name or filename[:MAX_NAME_LENGTH] or None
        else:
            async for chunk in bodies.limited(request, "max_upload_bytes", "The file has too many bytes"):
                file.write(chunk)
        file.flush()
        hints = {"name": name or "", "content_type": content_type, "decimal": decimal, "sheet": sheet}
        dataset = await run_in_threadpool(_add, store_of(request), owner, Path(file.name), hints)
    return json_reply(dataset, 201, {"Location": f"{router.prefix}/{dataset.id}"})


async def _save_form_field(request: Request, file: IO[bytes]) -> tuple[str, str]:
    """Copy the field `file` into `file`. Returns its file name and content type."""
    chunks = bodies.limited(request, "max_upload_bytes", "The form has too many bytes")
    try:
        form = await MultiPartParser(request.headers, chunks, max_files=1, max_fields=20).parse()
    except (MultiPartException, ValueError) as error:
        raise InputError(f"The multipart form cannot be read: {error}") from None
    try:
        upload = form.get("file")
        if not isinstance(upload, UploadFile):
            raise InputError("The form must have a file in a field named 'file'.")
        await run_in_threadpool(shutil.copyfileobj, upload.file, file, 2**20)
        return upload.filename or "", upload.content_type or ""
    finally:
        await form.close()


def _add(store: Store, owner: str, path: Path, hints: dict[str, Any]) -> Dataset:
    settings = store.settings
    try:
        table = read_table(path, max_bytes=settings.max_upload_bytes, **hints)
    except TooLarge:
        what = "The file unpacks to too many bytes"
        raise settings.limit_error("max_upload_bytes", what, status=413) from None
    check_shape(settings, table.num_rows, table.num_columns, pointer="")
    return store.datasets.add(owner, hints["name"] or None, table, describe(table))


@router.get("", response_model=Page[Dataset])
def list_datasets(
    request: Request,
    owner: Reader,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    cursor: Annotated[int | None, Query(ge=0, le=2**53, description="An earlier page's `next`.")] = None,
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
