"""The routes under /tryon.

Gradio's events write every upload and result to disk, where anyone with the URL can fetch it, and reach at most about
24 images a second. These routes keep a photo in memory, and send only the changed region of it, as a JPEG.
"""

import json
from contextlib import nullcontext
from typing import Annotated, Any, Literal

from fastapi import APIRouter, FastAPI, Header, Request
from fastapi.responses import HTMLResponse, Response
from pydantic import FiniteFloat

from eyeforge.jobs.manager import JobManager
from eyeforge.sessions import SessionStore
from eyeforge.tryon_service import TryOnService, encode_jpeg
from eyeforge.ui.http.access import get_visitor_id, get_visitor_secret
from eyeforge.ui.http.requests import read_body
from eyeforge.ui.http.responses import PRIVATE_HEADERS, create_json_response
from eyeforge.ui.http.sub_app import create_sub_app
from eyeforge.ui.tryon import tab
from eyeforge.ui.tryon.dependencies import (
    MAX_FILE_NAME_LENGTH,
    ContextDep,
    PhotoUploadDep,
    RenderRequestDep,
    ServiceDep,
    TryOnContext,
    get_context,
    parse_render_request,
)
from eyeforge.ui.tryon.schemas import DEFAULT_PREVIEW_PX
from glasses.design.design import MAX_BYTES
from glasses.imaging.photo import Photo

_MAX_TOKEN_BYTES = 100

router = APIRouter()


def create_tryon_app(default_service: TryOnService, sessions: SessionStore, job_manager: JobManager) -> FastAPI:
    return create_sub_app(router, TryOnContext(default_service, sessions, job_manager))


@router.post("/draw")
async def render_preview(request: Request) -> Response:
    """Responds with 204 if a later request for the same photo has superseded this one.

    This runs on every frame of a drag, so it calls its dependencies directly and skips FastAPI's resolver.
    """
    context = await get_context(request)
    render = await parse_render_request(request, context)
    slot = render.session.acquire_render_slot(int(render.body.serial)) if render.session else nullcontext(False)
    async with slot as is_superseded:
        if is_superseded:
            return Response(status_code=204)
        data, offset = await context.get_engine_pool(render.service).run_call(request, render.render_preview)
    return _create_jpeg_response(data, offset)


@router.post("/report")
async def create_report(request: Request, context: ContextDep, render: RenderRequestDep) -> Response:
    return create_json_response(await context.get_engine_pool(render.service).run_call(request, render.create_report))


@router.post("/resize")
async def resize_design(request: Request, context: ContextDep, render: RenderRequestDep) -> Response:
    return create_json_response(await context.get_engine_pool(render.service).run_call(request, render.resize_design))


@router.post("/keep")
async def serialize_design(request: Request, context: ContextDep, render: RenderRequestDep) -> Response:
    pool = context.get_engine_pool(render.service)
    return create_json_response(await pool.run_call(request, render.serialize_design))


@router.post("/export")
async def export_design(request: Request, context: ContextDep, render: RenderRequestDep) -> Response:
    data = await context.design_pool.run_call(request, render.export_design)
    return Response(data, media_type="application/octet-stream", headers=PRIVATE_HEADERS)


@router.post("/download")
async def render_download(request: Request, context: ContextDep, render: RenderRequestDep) -> Response:
    pins = [
        render.with_pin(context.get_service(request, pin.job, pin.engine), pin.parse_design())
        for pin in render.body.pins or []
    ]
    return _create_jpeg_response(await context.download_pool.run_call(request, render.render_download, pins))


@router.post("/reopen")
async def import_design(request: Request, context: ContextDep, service: ServiceDep, name: str = "") -> Response:
    """The body is the content of the design file `name`, or a design link if `name` is omitted."""
    data = await read_body(request, MAX_BYTES, "That is too large to be a design; choose another file.")
    design = await context.design_pool.run_call(request, service.import_design, data, name[:MAX_FILE_NAME_LENGTH])
    return create_json_response(design.to_json())


@router.post("/match")
async def match_frame(request: Request, context: ContextDep, service: ServiceDep, upload: PhotoUploadDep) -> Response:
    design = await context.photo_pool.run_call(request, lambda: service.models.match(Photo(*upload)))
    return create_json_response(design.to_json())


@router.post("/photo")
async def create_session(
    request: Request,
    context: ContextDep,
    upload: PhotoUploadDep,
    token: Annotated[str, Header(alias="X-Token")] = "",
    face: FiniteFloat | Literal["all"] = 0,
    side: FiniteFloat = DEFAULT_PREVIEW_PX,
    example: FiniteFloat | None = None,
    same: str | None = None,
    keep: str | None = None,
) -> Response:
    """Replace the session `token` with a new one, and respond with its close-up.

    The photo is example number `example`, the replaced session's if `same` is present, or else the request's body.
    If `keep` is present, the glasses in the photo are not removed.
    """

    def open_photo() -> Response:
        if example is not None:
            photo = context.default_service.load_example(int(example))
        else:
            photo = Photo(*upload) if same is None else context.sessions.get(token).full_fitting.photo.original
        face_choice = face if face == "all" else int(face)
        session = context.default_service.create_session(photo, face_choice, side, keep_glasses=keep is not None)
        session.visitor_id = get_visitor_id(request)
        session.has_visitor_cookie = get_visitor_secret(request) is not None
        fitting = session.full_fitting
        subject = "PD of the largest face, which a typed PD replaces" if fitting.companions else "PD in this photo"
        metadata = {
            "faces": fitting.face_count,
            "ownGlasses": fitting.own_glasses,
            "measurement": f"{subject}: {fitting.measure_face().describe_pd()}",
        }
        data = encode_jpeg(session.preview_fitting.photo.get_pixels())
        return _create_jpeg_response(data, metadata | {"token": context.sessions.add(session, token)})

    return await context.photo_pool.run_call(request, open_photo)


@router.post("/card")
async def measure_with_card(
    request: Request, context: ContextDep, upload: PhotoUploadDep, corners: str | None = None
) -> Response:
    """Respond with the card's edges, without its print, and with the measurement. The photo is not stored.

    `corners` corrects an earlier response for the same photo: "X,Y X,Y X,Y X,Y" in the pixels of its image.
    """

    def review_photo() -> Response:
        from glasses.face.card.geometry import split_points
        from glasses.face.card.review import review_card

        review = review_card(Photo(*upload), None if corners is None else split_points(corners))
        measurement = review.measurement
        metadata = {
            "size": review.image.shape[1::-1],
            "corners": review.corners_px.round(2).tolist(),
            "result": measurement and {"pd": f"{measurement.pd_mm:.1f}", "text": measurement.describe_pd()},
            "message": review.error_message,
        }
        return _create_jpeg_response(encode_jpeg(review.image), metadata)

    return await context.photo_pool.run_call(request, review_photo)


@router.post("/leave")
async def delete_session(request: Request, context: ContextDep) -> Response:
    token = await read_body(request, _MAX_TOKEN_BYTES, "That is not a token.")
    context.sessions.remove(token.decode(errors="replace"))
    return Response(status_code=204)


@router.post("/engine")
def poll_stylegan_loader(context: ContextDep) -> Response:
    return create_json_response({"doing": context.stylegan_loader.poll_progress()})


@router.get("/sliders")
def get_panel(request: Request, context: ContextDep, engine: str = "") -> Response:
    """Responds with the styles and sliders of the subspace that the visitor has selected."""
    html = tab.render_panel(context.get_selected_service(request, engine), with_reason=True)
    return HTMLResponse(html, headers=PRIVATE_HEADERS)


@router.get("/style/{index:int}")
async def get_style_thumbnail(request: Request, context: ContextDep, service: ServiceDep, index: int) -> Response:
    return _create_jpeg_response(await context.design_pool.run_call(request, service.get_style_thumbnail, index))


@router.get("/example/{index:int}")
async def get_example_thumbnail(request: Request, context: ContextDep, index: int) -> Response:
    data = await context.design_pool.run_call(request, context.default_service.get_example_thumbnail, index)
    return _create_jpeg_response(data)


def _create_jpeg_response(data: bytes, metadata: dict[str, Any] | None = None) -> Response:
    return Response(data, media_type="image/jpeg", headers=PRIVATE_HEADERS | {"X-About": json.dumps(metadata or {})})
