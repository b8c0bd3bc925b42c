"""A timeout and a size limit for the body of every request, Gradio's own routes included."""

import time
from contextlib import suppress

import anyio
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from eyebase.errors import EyeforgeError, LimitError
from eyeforge.jobs.limits import LOCAL_LIMITS, PUBLIC_LIMITS
from eyeforge.ui.http.access import is_owner
from eyeforge.ui.http.responses import UploadTimeoutError, create_error_response

TIMEOUT_SECONDS = 30.0
MIN_BYTES_PER_SECOND = 1000
_MULTIPART_OVERHEAD_BYTES = 10**6


class BodyLimitMiddleware:
    """Responds with 408 or 413 itself. The wrapped app sees a client disconnect, and so releases its resources."""

    def __init__(self, app: ASGIApp, timeout_seconds: float = TIMEOUT_SECONDS) -> None:
        self._app = app
        self._timeout_seconds = timeout_seconds

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] in ("GET", "HEAD"):
            return await self._app(scope, receive, send)
        reader = _BodyReader(Request(scope), receive, self._timeout_seconds)

        async def send_unless_rejected(message: Message) -> None:
            if reader.error is None:
                await send(message)

        with suppress(ClientDisconnect):  # Gradio's upload route lets it escape, as a traceback in the log
            await self._app(scope, reader.receive_message, send_unless_rejected)
        if reader.error is not None:
            response = create_error_response(reader.error)
            if scope["path"].startswith("/gradio_api/"):  # Gradio's page shows the body as it is
                response = PlainTextResponse(str(reader.error), response.status_code)
            response.headers["Connection"] = "close"
            await response(scope, receive, send)


class _BodyReader:
    def __init__(self, request: Request, receive: Receive, timeout_seconds: float) -> None:
        self.error: EyeforgeError | None = None
        self._receive = receive
        self._max_bytes = (LOCAL_LIMITS if is_owner(request) else PUBLIC_LIMITS).max_eyes_upload_bytes
        self._declared_bytes = int(request.headers.get("content-length", 0))
        self._received_bytes = 0
        self._timeout_seconds = timeout_seconds
        self._remaining_seconds = timeout_seconds
        self._is_complete = False

    async def receive_message(self) -> Message:
        if self._is_complete:
            return await self._receive()
        if self.error is None:
            try:
                return await self._receive_chunk()
            except EyeforgeError as error:
                self.error = error
        return {"type": "http.disconnect"}

    async def _receive_chunk(self) -> Message:
        """Each byte extends the deadline, up to `timeout_seconds`, so a rate below the minimum times out too."""
        self._check_size(self._declared_bytes)
        start = time.monotonic()
        try:
            with anyio.fail_after(self._remaining_seconds):
                message = await self._receive()
        except TimeoutError:
            raise UploadTimeoutError from None
        byte_count = len(message.get("body", b""))
        self._remaining_seconds += byte_count / MIN_BYTES_PER_SECOND - (time.monotonic() - start)
        self._remaining_seconds = min(self._remaining_seconds, self._timeout_seconds)
        self._received_bytes += byte_count
        self._check_size(self._received_bytes)
        self._is_complete = not message.get("more_body", False)
        return message

    def _check_size(self, byte_count: int) -> None:
        if byte_count > self._max_bytes + _MULTIPART_OVERHEAD_BYTES:
            raise LimitError(f"The upload is over {self._max_bytes // 10**6:,} MB; send fewer or smaller files.")
