"""Uncacheable responses, and the mapping from errors to HTTP status codes."""

from typing import Any

from fastapi.responses import JSONResponse, Response

from eyebase.errors import EyeforgeError, LimitError, OutputError
from eyeforge.jobs.storage import JobNotFoundError
from eyeforge.jobs.user_service import ForbiddenError
from eyeforge.sessions import BusyError, SessionExpiredError

PRIVATE_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


class UploadTimeoutError(EyeforgeError):
    """A request's body stopped arriving."""

    def __init__(self) -> None:
        super().__init__("The upload stalled; check your connection and try again.")


_STATUS_CODES = {
    ForbiddenError: 403,
    JobNotFoundError: 404,
    UploadTimeoutError: 408,
    SessionExpiredError: 410,
    LimitError: 413,
    BusyError: 503,
    OutputError: 507,
}


def create_json_response(content: Any, status_code: int = 200) -> Response:
    return JSONResponse(content, status_code, PRIVATE_HEADERS)


def create_error_response(error: EyeforgeError) -> Response:
    return create_json_response({"message": str(error)}, _STATUS_CODES.get(type(error), 400))
