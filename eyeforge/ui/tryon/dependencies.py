"""The shared state and FastAPI dependencies of the Try on routes.

Every dependency is `async def`: FastAPI would run a `def` in a worker thread, which adds latency to each render.
"""

from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Annotated, NamedTuple

import gradio as gr
from fastapi import Depends, Request
from gradio.context import LocalContext

from eyebase.images import image_files
from eyeforge.engine_loader import StyleGanLoader
from eyeforge.jobs.job_types import TRY_ON_TAB
from eyeforge.jobs.manager import JobManager
from eyeforge.sessions import SessionStore
from eyeforge.tryon_service import TryOnService, load_job_result_service, load_stylegan_service
from eyeforge.ui.http.access import get_visitor_id
from eyeforge.ui.http.fair_pool import FairPool
from eyeforge.ui.http.requests import get_job_service, read_body, stream_body
from eyeforge.ui.tryon.render_request import RenderRequest
from eyeforge.ui.tryon.schemas import DEFAULT_LENS_INDEX, parse_render_body
from eyeforge.ui.tryon.upload_buffers import UploadBuffers
from glasses.design.design import MAX_BYTES
from glasses.design.prescription import Prescription
from glasses.design.quantities import parse_pupillary_distance

MAX_FILE_NAME_LENGTH = 120


class TryOnContext:
    def __init__(self, default_service: TryOnService, sessions: SessionStore, job_manager: JobManager) -> None:
        self.default_service = default_service
        self.sessions = sessions
        self._job_manager = job_manager
        self.stylegan_loader = StyleGanLoader()
        self.upload_buffers = UploadBuffers()
        # Each type of request has its own pool, so that a slow one never delays a slider move or a first render.
        self.photo_pool = FairPool(thread_count=2)
        self.download_pool = FairPool(thread_count=1)  # one at a time also bounds the memory of full-size images
        self.design_pool = FairPool(thread_count=2)  # thumbnails, design files and exports
        self._render_pool = FairPool(thread_count=2, visitor_limit=2)
        self._stylegan_pool = FairPool(thread_count=1)

    def get_engine_pool(self, service: TryOnService) -> FairPool:
        return self._render_pool if service.subspace.engine == "render" else self._stylegan_pool

    def get_service(self, request: Request, job_id: str | None, engine: str | None) -> TryOnService:
        """Return the service for the subspace of the visitor's job `job_id`, or else for that of `engine`.

        Each request carries `job_id`, so that selecting another job in a second window does not affect its sliders.
        """
        if job_id:
            job_service = get_job_service(self._job_manager, request)
            return load_job_result_service(job_service.get_model_path(job_service.get_job(job_id), TRY_ON_TAB), job_id)
        return load_stylegan_service() if engine == "stylegan" else self.default_service

    def get_selected_service(self, request: Request, engine: str | None) -> TryOnService:
        """Return the service for the job that the visitor has selected, unless `engine` differs from that job's."""
        if job := get_job_service(self._job_manager, request).get_selected_job(TRY_ON_TAB):
            service = self.get_service(request, job.id, None)
            if not engine or engine == service.subspace.engine:
                return service
        return self.get_service(request, None, engine)


class PhotoUpload(NamedTuple):
    data: bytes
    name: str


async def get_context(request: Request) -> TryOnContext:
    """Also publish `request` as Gradio's current one, from which ZeroGPU reads the token of the quota to charge."""
    LocalContext.request.set(gr.Request(request))  # type: ignore[arg-type]
    return request.app.state.context


ContextDep = Annotated[TryOnContext, Depends(get_context)]


async def get_requested_service(request: Request, context: ContextDep, job: str = "", engine: str = "") -> TryOnService:
    return context.get_service(request, job, engine)


async def receive_photo(request: Request, context: ContextDep, name: str = "The photo") -> AsyncIterator[PhotoUpload]:
    """Yield the request's body, which counts against the upload memory limits until the route returns."""
    name = name[:MAX_FILE_NAME_LENGTH]
    chunks = stream_body(request, image_files.MAX_BYTES, f"{name} is over 60 MB; save it as a JPEG and try again.")
    async with context.upload_buffers.receive_upload(get_visitor_id(request), chunks) as data:
        yield PhotoUpload(data, name)


async def parse_render_request(request: Request, context: ContextDep) -> RenderRequest:
    body = parse_render_body(await read_body(request, MAX_BYTES, "That design is too large; reload the page."))
    design = body.parse_design()
    wearer = body.typed
    if wearer.right or wearer.left or wearer.index != DEFAULT_LENS_INDEX:
        design = replace(design, prescription=Prescription.parse(wearer.right, wearer.left, wearer.index))
    session = context.sessions.get(body.token) if body.token else None
    pd_mm = parse_pupillary_distance(wearer.pd) if wearer.pd else None
    return RenderRequest(body, context.get_service(request, body.job, body.engine), design, session, pd_mm)


ServiceDep = Annotated[TryOnService, Depends(get_requested_service)]
PhotoUploadDep = Annotated[PhotoUpload, Depends(receive_photo, scope="function")]
RenderRequestDep = Annotated[RenderRequest, Depends(parse_render_request)]
