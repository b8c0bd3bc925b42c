"""The Eyes tab's event handlers. PyTorch is installed and imported by the first one that translates.

The names of `render_eye`, `inspect_eyes` and `translate_eyes`, and of their parameters, are part of Gradio's HTTP API.
"""

import asyncio
import threading
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import gradio as gr

from eyebase.errors import EyeforgeError
from eyebase.progress import Progress
from eyeforge.garbage_collection import pause_garbage_collection
from eyeforge.jobs.limits import PUBLIC_LIMITS
from eyeforge.pytorch import INSTALLING_MESSAGE, is_pytorch_pending, require_pytorch
from eyeforge.ui.eyes.results import Outputs, create_empty_batch_results, create_empty_results
from eyeforge.ui.eyes.uploads import describe_uploads, is_in_cache
from eyeforge.ui.train.tab import get_event_job_service
from eyeseg.data.files import MAX_ZIP_FILES
from eyeseg.renderer.scene import Eye
from eyeseg.settings import GeometryMode

_EXPIRED_UPLOADS_MESSAGE = (
    "Your uploads are no longer on the server: they expired, or the app restarted. Add the files again."
)
_EXPIRED_RESULT_MESSAGE = (
    "This result is no longer on the server: it expired, or the app restarted. Move a slider for a new one."
)


def describe_limits(max_age_seconds: int) -> str:
    """Return the hint under the upload boxes, with the current user's upload limit."""
    job_service = get_event_job_service()
    max_bytes = (job_service.limits if job_service else PUBLIC_LIMITS).max_eyes_upload_bytes
    size_text = f"{max_bytes / 10**9:g} GB" if max_bytes >= 10**9 else f"{max_bytes / 10**6:g} MB"
    return (
        "Masks are paired with renders by name, and may be in the same ZIP. With no masks at all, they are predicted. "
        f"One upload may have {size_text}, and a ZIP {MAX_ZIP_FILES:,} files. "
        f"Uploads and results are deleted {max_age_seconds // 60} minutes after they were added or last translated."
    )


def render_eye(
    right: float, up: float, pupil: float, opening: float, person: int, crop: bool, look: int, geometry: GeometryMode
) -> Iterator[Outputs]:
    if is_pytorch_pending():
        yield create_empty_results(INSTALLING_MESSAGE)
    try:
        eye = Eye(right, up, pupil, opening, seed=int(person))
        yield _import_actions().render_and_translate(eye, crop, int(look), geometry)
    except EyeforgeError as error:
        yield create_empty_results(str(error))


def inspect_eyes(renders: list[str] | None, masks: list[str] | None, classes: str | None) -> str:
    return describe_uploads(renders, masks or [], classes) if renders else ""


def prepare_translation() -> Outputs:
    """Return empty batch results, followed by the update that disables the Translate button."""
    message = INSTALLING_MESSAGE if is_pytorch_pending() else ""
    return [*create_empty_batch_results(message), gr.update(interactive=False)]


async def translate_eyes(
    renders: list[str] | None,
    masks: list[str] | None,
    classes: str | None,
    predict: bool,
    crop: bool,
    look: int,
    geometry: GeometryMode = "keep",
    progress: gr.Progress = gr.Progress(),  # noqa: B008 (Gradio finds the tracker by this default)
) -> Outputs:
    """Gradio cancels this coroutine when an input changes, and the worker thread then stops at its next item."""
    if not renders:  # also after `check_uploads` has cleared them, which must not install or import PyTorch
        return create_empty_batch_results("Add some renders first.")
    stop_event = threading.Event()

    def report_progress(update: Progress) -> None:
        if stop_event.is_set():
            raise asyncio.CancelledError
        progress(update.fraction, str(update))

    try:
        actions = await asyncio.to_thread(_import_actions)
        arguments = renders, masks or [], classes, predict, crop, int(look), geometry, report_progress
        return await asyncio.to_thread(actions.translate_uploads, *arguments)
    except EyeforgeError as error:
        return create_empty_batch_results(str(error))
    finally:
        stop_event.set()


def check_uploads(paths: Any, *_: None) -> Any:
    """Return values for the two upload boxes and their notice. If one of `paths` has expired, both are cleared.

    Clearing only the Masks box would make the next translation predict the masks.
    """
    return gr.skip() if _are_in_cache(paths) else (None, None, gr.update(value=_EXPIRED_UPLOADS_MESSAGE, visible=True))


def check_download(paths: Any, *_: None) -> Any:
    """Return empty results for the rendered eye if its download, in `paths`, has expired."""
    return gr.skip() if _are_in_cache(paths) else create_empty_results(_EXPIRED_RESULT_MESSAGE)


def _are_in_cache(paths: Any) -> bool:
    return isinstance(paths, list) and all(map(is_in_cache, paths))


def _import_actions() -> ModuleType:
    require_pytorch()
    with pause_garbage_collection():
        from eyeforge.ui.eyes import actions

    return actions
