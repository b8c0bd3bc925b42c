"""Limits the memory of uploaded photos, from their first byte until they have been processed."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import anyio

from eyeforge.sessions import BusyError

MAX_TOTAL_BYTES = 1_000_000_000
MAX_VISITOR_BYTES = 250_000_000


@dataclass(eq=False)
class _Upload:
    visitor_id: str
    cancel_scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    byte_count: int = 0
    last_chunk_time: float = 0.0
    is_complete: bool = False


class UploadBuffers:
    """Bounds bytes, not connections, so a stalled upload holds nothing that another one has to wait for.

    Over a limit, the incomplete upload that has been idle longest is evicted. Use it from the event loop only.
    """

    def __init__(self, max_total_bytes: int = MAX_TOTAL_BYTES, max_visitor_bytes: int = MAX_VISITOR_BYTES) -> None:
        self._max_total_bytes = max_total_bytes
        self._max_visitor_bytes = max_visitor_bytes
        self._uploads: set[_Upload] = set()

    @asynccontextmanager
    async def receive_upload(self, visitor_id: str, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        """Yield the joined `chunks`, which count against the limits until the block ends. Raises `BusyError`."""
        upload = _Upload(visitor_id)
        self._uploads.add(upload)
        try:
            yield await self._read_chunks(upload, chunks)
        finally:
            self._uploads.discard(upload)

    async def _read_chunks(self, upload: _Upload, chunks: AsyncIterator[bytes]) -> bytes:
        parts = []
        with upload.cancel_scope:
            async for chunk in chunks:
                parts.append(chunk)
                upload.byte_count += len(chunk)
                upload.last_chunk_time = time.monotonic()
                visitor_uploads = {other for other in self._uploads if other.visitor_id == upload.visitor_id}
                self._evict_uploads(visitor_uploads, self._max_visitor_bytes)
                self._evict_uploads(self._uploads, self._max_total_bytes)
        if upload.cancel_scope.cancel_called:
            parts.clear()  # the traceback would keep them alive
            raise BusyError("The app is receiving too many photos at once; try again in a moment.")
        upload.is_complete = True
        return b"".join(parts)

    def _evict_uploads(self, uploads: set[_Upload], max_bytes: int) -> None:
        excess_bytes = sum(upload.byte_count for upload in uploads) - max_bytes
        if excess_bytes <= 0:
            return
        candidates = [upload for upload in uploads if upload.byte_count and not upload.is_complete]
        for upload in sorted(candidates, key=lambda upload: upload.last_chunk_time):
            upload.cancel_scope.cancel()
            self._uploads.discard(upload)
            excess_bytes -= upload.byte_count
            if excess_bytes <= 0:
                return
