"""The routes under /train. They replace Gradio's uploads and downloads, which anyone who has their URL can fetch.

FastAPI runs a `def` route in a worker thread. Dependencies are `async def`, which avoids a thread switch for each.
"""

from collections.abc import Callable
from typing import Annotated, Any

import anyio
from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Depends, FastAPI, Request
from fastapi.responses import FileResponse, HTMLResponse, Response
from pydantic import TypeAdapter, ValidationError

from eyebase.errors import InputError
from eyebase.images.image_files import INPUT_SUFFIXES
from eyeforge.jobs.manager import JobManager
from eyeforge.jobs.staging import UploadStagingArea
from eyeforge.jobs.storage import Job, JobNotFoundError
from eyeforge.jobs.user_service import UserJobService
from eyeforge.ui.http.access import MAX_COOKIE_SECONDS, format_visitor_cookie, get_visitor_secret, is_owner
from eyeforge.ui.http.fair_pool import FairPool
from eyeforge.ui.http.requests import get_job_service, read_body
from eyeforge.ui.http.responses import PRIVATE_HEADERS, create_json_response
from eyeforge.ui.http.sub_app import create_sub_app
from eyeforge.ui.train import views

_MAX_FORM_BYTES = 20_000
_FORM_ADAPTER = TypeAdapter(dict[str, Any])
_JOB_ACTIONS: dict[str, Callable[[UserJobService, Job], None]] = {
    "cancel": lambda _, job: job.cancel(),
    "delete": lambda _, job: job.delete(),
    "resume": UserJobService.resume_job,
    "use": UserJobService.select_job,
    "unuse": UserJobService.deselect_job,
}

router = APIRouter()


class TrainContext:
    def __init__(self, job_manager: JobManager) -> None:
        self.job_manager = job_manager
        self.validation_pool = FairPool(thread_count=3, visitor_limit=2)
        self.estimate_limiter = CapacityLimiter(1)  # an estimate times real work, so two would distort each other


def create_train_app(job_manager: JobManager) -> FastAPI:
    return create_sub_app(router, TrainContext(job_manager))


async def _get_context(request: Request) -> TrainContext:
    return request.app.state.context


ContextDep = Annotated[TrainContext, Depends(_get_context)]


async def _get_job_service(request: Request, context: ContextDep) -> UserJobService:
    if request.method == "POST" and not (is_owner(request) or get_visitor_secret(request)):
        raise InputError("The app identifies your jobs by a cookie; allow it in your browser, and reload the page.")
    return get_job_service(context.job_manager, request)


JobServiceDep = Annotated[UserJobService, Depends(_get_job_service)]


async def _get_staging_area(service: JobServiceDep, job_type: str, field_name: str) -> UploadStagingArea:
    return service.get_staging_area(job_type, field_name)


async def _parse_form(request: Request) -> dict[str, Any]:
    data = await read_body(request, _MAX_FORM_BYTES, "That form is too long; shorten what you typed.")
    try:
        return _FORM_ADAPTER.validate_json(data)
    except ValidationError as error:
        raise InputError("The request holds no form; reload the page.") from error


StagingAreaDep = Annotated[UploadStagingArea, Depends(_get_staging_area)]


@router.get("/page")
def get_page(request: Request, context: ContextDep, service: JobServiceDep) -> Response:
    html = views.render_page(service, not context.job_manager.limits.public)
    cookie = format_visitor_cookie(request, MAX_COOKIE_SECONDS)
    return HTMLResponse(html, headers=PRIVATE_HEADERS | {"Set-Cookie": cookie})


@router.post("/uploads/{job_type}/{field_name}")
async def upload_file(
    request: Request, context: ContextDep, service: JobServiceDep, staging_area: StagingAreaDep, name: str = ""
) -> Response:
    """The body is the content of the file `name`. It is streamed to disk."""
    staging_area.validate_size(name, int(request.headers.get("content-length", 0)))
    with service.reserve_upload_path(staging_area) as path:
        async with await anyio.open_file(path, "wb") as file:
            byte_count = 0
            async for chunk in request.stream():
                byte_count += len(chunk)
                staging_area.validate_size(name, byte_count)
                await file.write(chunk)
        await context.validation_pool.run_call(request, service.add_upload, staging_area, name, path)
    return Response(status_code=204)


@router.get("/uploads/{job_type}/{field_name}")
def list_uploads(job_type: str, staging_area: StagingAreaDep) -> Response:
    return HTMLResponse(views.render_upload_list(job_type, staging_area), headers=PRIVATE_HEADERS)


@router.delete("/uploads/{job_type}/{field_name}")
def delete_uploads(job_type: str, staging_area: StagingAreaDep, name: str | None = None) -> Response:
    """Delete the file `name`, or all files if it is omitted."""
    staging_area.remove_files(name)
    return list_uploads(job_type, staging_area)


@router.get("/uploads/{job_type}/{field_name}/traced")
def get_trace_preview(staging_area: StagingAreaDep, name: str = "") -> Response:
    return Response(staging_area.render_preview(name), media_type="image/png", headers=PRIVATE_HEADERS)


@router.post("/estimate/{job_type}")
async def estimate_duration(request: Request, context: ContextDep, service: JobServiceDep, job_type: str) -> Response:
    estimate = service.get_allowed_job_type(job_type).estimate_duration
    message = await to_thread.run_sync(estimate, await _parse_form(request), limiter=context.estimate_limiter)
    return create_json_response({"message": message})


@router.post("/start/{job_type}")
async def submit_job(request: Request, context: ContextDep, service: JobServiceDep, job_type: str) -> Response:
    job = await context.validation_pool.run_call(request, service.submit_job, job_type, await _parse_form(request))
    return create_json_response({"id": job.id})


@router.get("/jobs")
def list_jobs(service: JobServiceDep) -> Response:
    return create_json_response(views.render_job_cards(service))


@router.post("/jobs/{job_id}/{action}")
def apply_job_action(service: JobServiceDep, job_id: str, action: str) -> Response:
    if action not in _JOB_ACTIONS:
        raise InputError(f"action must be one of {', '.join(_JOB_ACTIONS)}; reload the page.")
    _JOB_ACTIONS[action](service, service.get_job(job_id))
    return Response(status_code=204)


@router.get("/jobs/{job_id}/files/{name}")
def get_job_file(service: JobServiceDep, job_id: str, name: str) -> Response:
    path = service.get_report_file(service.get_job(job_id), name)
    if not path.is_file():
        raise JobNotFoundError
    return FileResponse(path, headers=PRIVATE_HEADERS, filename=None if path.suffix in INPUT_SUFFIXES else name)
