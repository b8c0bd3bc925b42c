"""Each tab's routes form a FastAPI sub-application, so that its exception handlers do not affect Gradio's routes."""

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.requests import ClientDisconnect

from eyebase.errors import EyeforgeError, InputError
from eyeforge.ui.http.responses import create_error_response


def create_sub_app(router: APIRouter, context: object) -> FastAPI:
    """Return an app that serves `router`. Its dependencies find `context` at `request.app.state.context`."""
    app = FastAPI(
        openapi_url=None,
        exception_handlers={
            EyeforgeError: _handle_error,
            RequestValidationError: _handle_invalid_parameter,
            ClientDisconnect: _handle_disconnect,
        },
    )
    app.state.context = context
    app.include_router(router)
    return app


def create_number_error(name: object) -> InputError:
    return InputError(f"The request's {name} is not a number; reload the page.")


async def _handle_error(_request: Request, error: EyeforgeError) -> Response:
    return create_error_response(error)


async def _handle_invalid_parameter(_request: Request, error: RequestValidationError) -> Response:
    """All other path and query parameters are optional strings, so only a number can fail validation."""
    return create_error_response(create_number_error(error.errors()[0]["loc"][1]))


async def _handle_disconnect(_request: Request, _error: ClientDisconnect) -> Response:
    return Response(status_code=400)
