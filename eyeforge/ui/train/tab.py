"""The Train tab's container, and the translator that a visitor has selected for the Eyes tab.

The tab's content differs by visitor, so assets/scripts/train fetches it from the routes when the tab is first opened.
"""

import functools
import hashlib
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gradio as gr
from gradio.context import LocalContext

from eyeforge.jobs.job_types import EYES_TAB
from eyeforge.jobs.manager import JobManager
from eyeforge.jobs.user_service import UserJobService
from eyeforge.ui.http.requests import get_job_service
from eyeforge.ui.scripts import format_loader_script

if TYPE_CHECKING:
    from eyeseg import Translator

_NOTICE = "**Your own translator is in use.** To go back to the shipped one, press *Stop using* in the Train tab."


def build_train_tab() -> None:
    script = format_loader_script("train")
    gr.HTML('<div class="train"></div>', js_on_load=script, apply_default_css=False, elem_id="train")


def build_translator_notice(tab: gr.Tab) -> None:
    def update_notice() -> dict[str, Any]:
        return gr.update(visible=_get_selected_model_path() is not None)

    notice = gr.Markdown(_NOTICE, visible=False, elem_id="own-translator")
    tab.select(update_notice, None, notice, show_progress="hidden", queue=False, api_visibility="private")


def load_selected_translator() -> "Translator":
    """Return the translator that the current Gradio event's visitor has selected, or else the shipped one."""
    return _load_translator(_get_selected_model_path())


def get_translator_id() -> str:
    """Return a string that changes with the visitor's choice of translator, and is empty for the shipped one."""
    path = _get_selected_model_path()
    return hashlib.sha256(bytes(path)).hexdigest() if path else ""


def get_event_job_service() -> UserJobService | None:
    """Return the job service of the current Gradio event's visitor, or None outside an event."""
    event = LocalContext.request.get(None)
    if event is None or event.request is None:
        return None
    manager: JobManager = event.request.app.state.job_manager
    return get_job_service(manager, event.request)


def _get_selected_model_path() -> Path | None:
    job_service = get_event_job_service()
    job = job_service.get_selected_job(EYES_TAB) if job_service else None
    return job_service.get_model_path(job, EYES_TAB) if job_service and job else None


@functools.lru_cache(maxsize=4)
def _load_translator(path: Path | None) -> "Translator":
    """Name the translator by its file name, so that no manifest contains a server path."""
    from eyeseg import Translator

    return Translator.load() if path is None else replace(Translator.load(path), name=path.name)
