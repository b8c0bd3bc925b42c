"""Reads a request's body within a size limit, and maps its sender to their jobs."""

import secrets
from collections.abc import AsyncIterator

from fastapi import Request

from eyebase.errors import LimitError
from eyeforge.jobs.manager import JobManager
from eyeforge.jobs.user_service import UserJobService
from eyeforge.ui.http.access import get_visitor_secret, is_owner


def get_job_service(job_manager: JobManager, request: Request) -> UserJobService:
    """Return the owner's jobs, or a public visitor's. A visitor without a cookie has none."""
    if is_owner(request):
        return UserJobService(job_manager)
    return UserJobService(job_manager.public_manager, get_visitor_secret(request) or secrets.token_hex())


async def stream_body(request: Request, max_bytes: int, too_large_message: str) -> AsyncIterator[bytes]:
    """Yield the body's chunks. Raise `LimitError` as soon as its declared or received size exceeds `max_bytes`."""
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise LimitError(too_large_message)
    byte_count = 0
    async for chunk in request.stream():
        byte_count += len(chunk)
        if byte_count > max_bytes:
            raise LimitError(too_large_message)
        yield chunk


async def read_body(request: Request, max_bytes: int, too_large_message: str) -> bytes:
    """Use this instead of a FastAPI body parameter, which is read before any dependency can reject the request."""
    return b"".join([chunk async for chunk in stream_body(request, max_bytes, too_large_message)])
