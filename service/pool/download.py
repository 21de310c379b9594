"""A long reply, passed from its process to its client piece by piece."""

import asyncio
import logging
from collections.abc import Callable

from fastapi.responses import StreamingResponse
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from service.pool.call import Call
from service.pool.child import Streamed
from service.pool.processes import DEAD
from worker.jobs.errors import LimitError

log = logging.getLogger(__name__)

#: A download is cut off when one piece takes this long.
STALL_SECONDS = 60


class Download(StreamingResponse):
    """`complete` is called if the process has sent everything, and `ended` in any case."""

    def __init__(
        self, head: Streamed, call: Call, complete: Callable[[Call], None], ended: Callable[[Call], None]
    ) -> None:
        super().__init__((), headers=head.headers, media_type=head.media_type)
        self._call, self._complete, self._ended = call, complete, ended

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        call = self._call
        listener = asyncio.create_task(call.hear_hang_up(receive))
        try:
            await send(
                {"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers}
            )
            while await self._pass_piece(send):
                pass
            self._complete(call)
        except ClientDisconnect:
            pass
        except (TimeoutError, LimitError, *DEAD) as error:
            # The server closes the connection without the last chunk, so the client knows that it is cut off.
            log.warning("A download was cut off: %r", error, extra={"owner": call.owner})
        finally:
            listener.cancel()
            self._ended(call)

    async def _pass_piece(self, send: Send) -> bool:
        assert self._call.process
        async with self._call.within(STALL_SECONDS, TimeoutError("stalled")):
            piece = await self._call.process.receive()
            await send({"type": "http.response.body", "body": piece or b"", "more_body": bool(piece)})
        return bool(piece)
