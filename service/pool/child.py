"""Inside a process of the pool: take a function and its arguments, run it, and send back the answer."""

import logging
import os
import pickle
import socket
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any, NamedTuple

from fastapi import Response

from service import errors
from service.workspace import Workspace
from worker import memory

log = logging.getLogger(__name__)

#: A message is its length, in this many bytes, and then a pickle.
HEADER_BYTES = 8
#: A longer reply is passed on piece by piece, as fast as its client reads.
WHOLE_REPLY_BYTES = 8 * 2**20
PIECE_BYTES = 2**20


class Reply(NamedTuple):
    """What a function returns to have it sent to the client. Any other value goes back to its route."""

    chunks: Iterable[bytes]
    media_type: str = "application/json"
    headers: Mapping[str, str] | None = None


class Streamed(NamedTuple):
    """Announces a long reply. Its pieces follow, and then None."""

    media_type: str
    headers: Mapping[str, str] | None


def serve(connection: socket.socket, workspace: Workspace) -> None:
    """Answer until the API hangs up. A file that comes with a request is the function's last argument."""
    memory.volunteer_for_oom_killer()
    _send(connection, (os.getpid(), memory.held_by()))
    while True:
        header, files, *_ = socket.recv_fds(connection, HEADER_BYTES, 1)
        if not header:
            return
        _send(connection, None)  # the receipt
        before = memory.held_by()
        _answer(connection, workspace, int.from_bytes(header), files)
        for file in files:
            os.close(file)
        memory.give_back(before)


def _answer(connection: socket.socket, workspace: Workspace, size: int, files: list[int]) -> None:
    with connection.makefile("rb") as stream:
        work, arguments = pickle.loads(stream.read(size))
    rest: Iterable[bytes] = ()
    try:
        answer = work(workspace, *arguments, *files)
        if isinstance(answer, Reply):
            answer, rest = _opened(answer)
    except Exception as error:
        answer = errors.Refusal(errors.response_to(error, workspace.store.settings))
        if answer.response.status_code == 500:
            log.exception("a request raised an error")
    _send(connection, answer)
    if isinstance(answer, Streamed):
        for chunk in rest:
            for start in range(0, len(chunk), PIECE_BYTES):
                _send(connection, chunk[start : start + PIECE_BYTES])
        _send(connection, None)


def _opened(reply: Reply) -> tuple[Response | Streamed, Iterable[bytes]]:
    """A short reply whole; or a long one's announcement, and its chunks."""
    chunks, first, size = iter(reply.chunks), [], 0
    for chunk in chunks:
        first.append(chunk)
        size += len(chunk)
        if size > WHOLE_REPLY_BYTES:
            return Streamed(reply.media_type, reply.headers), chain(first, chunks)
    return Response(b"".join(first), headers=reply.headers, media_type=reply.media_type), ()


def _send(connection: socket.socket, message: Any) -> None:
    content = pickle.dumps(message)
    connection.sendall(len(content).to_bytes(HEADER_BYTES) + content)
