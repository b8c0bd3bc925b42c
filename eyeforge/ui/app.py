"""The Gradio page: its tabs and its theme."""

import gradio as gr

from eyeforge.jobs.job_types import EYES_TAB, TRY_ON_TAB
from eyeforge.tryon_service import TryOnService
from eyeforge.ui.eyes.tab import build_eyes_tab
from eyeforge.ui.train.tab import build_train_tab, build_translator_notice
from eyeforge.ui.tryon.tab import build_tryon_tab

_CACHE_SWEEP_INTERVAL_SECONDS = 60
_CACHE_MAX_AGE_SECONDS = 30 * 60
_QUEUE_POLL_INTERVAL_SECONDS = 0.02  # at Gradio's 1 ms, an idle app uses about 7% of a core
_PROGRESS_POLL_INTERVAL_SECONDS = 0.1


def create_theme() -> gr.themes.Base:
    """Return the theme. It uses system fonts, since a web font would disclose every visit to a third party."""
    return gr.themes.Base(
        primary_hue="teal",
        neutral_hue="stone",
        font=["system-ui", "sans-serif"],
        font_mono=["ui-monospace", "monospace"],
    ).set(button_primary_background_fill="*primary_700", button_primary_background_fill_hover="*primary_800")


def build_page(service: TryOnService) -> gr.Blocks:
    with gr.Blocks(
        title="Eyeforge", analytics_enabled=False, delete_cache=(_CACHE_SWEEP_INTERVAL_SECONDS, _CACHE_MAX_AGE_SECONDS)
    ) as page:
        page.space_id = None  # given an id, Gradio's page adds a header that loads Google Fonts and calls the Hub
        gr.HTML("<h1>Eyeforge</h1>", elem_id="masthead", js_on_load=None)
        with gr.Tab(TRY_ON_TAB):
            build_tryon_tab(service)
        with gr.Tab(EYES_TAB) as tab:
            build_translator_notice(tab)
            build_eyes_tab()
        with gr.Tab("Train"):
            build_train_tab()
    page._queue.sleep_when_free = _QUEUE_POLL_INTERVAL_SECONDS
    page._queue.progress_update_sleep_when_free = _PROGRESS_POLL_INTERVAL_SECONDS
    return page
