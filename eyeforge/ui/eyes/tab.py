"""The Eyes tab's layout and event wiring. `events` has the handlers."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import gradio as gr
from gradio.components import Component
from gradio.context import Context, get_render_context

from eyeforge.ui.eyes import events
from eyeforge.ui.eyes.results import create_empty_batch_results
from eyeforge.ui.eyes.uploads import MISSING_UPLOAD_MESSAGE
from eyeforge.ui.train.tab import get_translator_id

_INTRO = (
    "Turn synthetic eye renders into images like a real infrared camera's, with masks that still fit, "
    "ready to train a segmenter on."
)
_POLL_SECONDS = 10
_BACKGROUND_EVENT_OPTIONS: dict[str, Any] = {"queue": False, "show_progress": "hidden", "api_visibility": "private"}
# Sends the first (oldest) path of each file component, and null for the components themselves.
_SEND_PATHS_JS = (
    "(_, ...values) => [values.flatMap((value) => [value].flat()[0]?.path ?? []), ...values.map(() => null)]"
)
# Returns a new value if the server no longer has such a file. An unreachable server, or a proxy's 502, changes nothing.
_PROBE_FILES_JS = """async (previous, ...values) => {
  const urls = values.flatMap((value) => [value].flat()[0]?.url ?? []);
  const probe = (url) => fetch(url, { method: "HEAD", cache: "no-store" }).catch(() => null);
  const responses = await Promise.all(urls.map(probe));
  return responses.some((response) => [403, 404].includes(response?.status)) ? String(Date.now()) : previous;
}"""


def build_eyes_tab() -> None:
    tab = get_render_context()
    assert isinstance(tab, gr.Tab)
    gr.Markdown(_INTRO)
    with gr.Tabs():
        with gr.Tab("Render an eye"):
            _build_render_panel(tab)
        with gr.Tab("Your renders") as upload_tab:
            _build_upload_panel([tab.select, upload_tab.select])


def _build_render_panel(tab: gr.Tab) -> None:
    images = _build_preview_images("rendered")
    with gr.Row():
        with gr.Column(min_width=280):
            sliders = [
                gr.Slider(-35, 35, 8, step=1, label="Gaze right (°)"),
                gr.Slider(-25, 25, 0, step=1, label="Gaze up (°)"),
                gr.Slider(2, 8, 6, step=0.1, label="Pupil (mm)"),
                gr.Slider(0, 1.3, 1, step=0.05, label="Lid opening"),
                gr.Slider(0, 99, 3, step=1, label="Person"),
            ]
            options = _build_options()
        results = [*images, *_build_result_details("rendered")]
    controls: list[Any] = [*sliders, *options]
    _restrict_to_uploaded_files(controls)
    triggers = [tab.select, *(control.change for control in controls)]
    download = results[-1]
    _set_in_browser(triggers, [download], [gr.update(value=None, interactive=False)])
    gr.on(triggers, events.render_eye, controls, results, trigger_mode="always_last", show_progress="hidden")
    _register_file_check([_watch_files([download], [tab.select])], events.check_download, [download], results)


def _build_upload_panel(tab_select_events: list[Any]) -> None:
    with gr.Row():
        with gr.Column(scale=1, min_width=280):
            notice = gr.Markdown(visible=False, elem_id="eye-notice")
            renders = gr.File(label="Renders, or a ZIP", file_count="multiple", height=150, elem_id="eye-renders")
            masks = gr.File(label="Masks (optional)", file_count="multiple", height=150, elem_id="eye-masks")
            limits = gr.Markdown(elem_id="eye-limits")
            classes = gr.Textbox(
                label="Class mapping",
                max_length=400,
                placeholder="inferred from the masks",
                info="indices, grey, rit-eyes, mobius, or like 1=iris, 2=pupil",
            )
            predict_missing = gr.Checkbox(label="Predict masks that are missing")
            options = _build_options()
        with gr.Column(scale=3):
            summary = gr.Textbox(label="What was found", interactive=False, lines=2, elem_id="eye-found")
            translate_button = gr.Button("Translate", variant="primary")
            images = _build_preview_images("uploaded")
            with gr.Row():
                results = [*images, *_build_result_details("uploaded")]
            gallery = gr.Gallery(
                label="More of the batch",
                columns=2,
                format="png",
                object_fit="contain",
                visible=False,
                interactive=False,
                elem_id="eye-more",
            )
    translator_id = gr.Textbox(visible="hidden")
    uploads: list[Any] = [renders, masks]
    inputs: list[Any] = [*uploads, classes, predict_missing, *options]
    outputs = [*results, gallery]
    _restrict_to_uploaded_files(inputs)
    gr.on(
        tab_select_events,
        partial(events.describe_limits, _get_cache_age_seconds()),
        None,
        limits,
        **_BACKGROUND_EVENT_OPTIONS,
    )
    gr.on(tab_select_events, get_translator_id, None, translator_id, **_BACKGROUND_EVENT_OPTIONS)

    register_upload_check = partial(
        _register_file_check, handler=events.check_uploads, files=uploads, outputs=[*uploads, notice]
    )
    upload_events = [box.upload for box in uploads]
    register_upload_check([*tab_select_events, _watch_files(uploads, upload_events)])
    _set_in_browser(upload_events, [notice], [gr.update(visible=False)])
    _set_in_browser([box.change for box in uploads], [summary], [""])
    register_upload_check([component.change for component in (*uploads, classes)]).success(
        events.inspect_eyes, [*uploads, classes], summary, trigger_mode="always_last"
    )
    translation = (
        register_upload_check([translate_button.click])
        .success(events.prepare_translation, None, [*outputs, translate_button], **_BACKGROUND_EVENT_OPTIONS)
        .success(events.translate_eyes, inputs, outputs, show_progress_on=summary)
    )
    # Gradio ignores a trigger until the previous event has ended or is fully cancelled, so the button is disabled until
    # then. An event that fails does not trigger `then`.
    for add_listener in (translation.then, translation.failure):
        script = _format_constant_script([gr.update(interactive=True)])
        add_listener(None, None, translate_button, js=script, api_visibility="private")
    changes = [component.change for component in (*inputs, translator_id)]
    _set_in_browser(changes, outputs, create_empty_batch_results(""), cancels=translation)


def _get_cache_age_seconds() -> int:
    assert Context.root_block and Context.root_block.delete_cache
    return Context.root_block.delete_cache[1]


def _set_in_browser(triggers: list[Any], outputs: list[Any], values: list[Any], cancels: Any = None) -> None:
    """Set `outputs` to constant `values` without a request, so that a slow connection causes no delay."""
    script = _format_constant_script(values)
    gr.on(triggers, None, None, outputs, js=script, cancels=cancels, trigger_mode="multiple", api_visibility="private")


def _format_constant_script(values: list[Any]) -> str:
    return f"() => ({json.dumps(values if len(values) > 1 else values[0])})"


def _watch_files(files: list[Any], start_triggers: list[Any]) -> Any:
    """Return a trigger that fires when a file of the components `files` is no longer on the server.

    The browser polls with `fetch`, because Gradio reloads the whole page after one of its own requests has failed.
    """
    timer = gr.Timer(_POLL_SECONDS, active=False)
    missing_since = gr.Textbox(visible="hidden")
    _set_in_browser(start_triggers, [timer], [gr.update(active=True)])
    timer.tick(None, [missing_since, *files], missing_since, js=_PROBE_FILES_JS, api_visibility="private")
    return missing_since.change


def _register_file_check(triggers: list[Any], handler: Callable[..., Any], files: list[Any], outputs: list[Any]) -> Any:
    """Call `handler` with the paths in the components `files`.

    The paths are sent as JSON, because Gradio answers a file input from before a restart with only "Error".
    """
    paths = gr.JSON(visible=False)
    _restrict_to_uploaded_files([paths, *files])
    return gr.on(
        triggers,
        handler,
        [paths, *files],
        outputs,
        js=_SEND_PATHS_JS,
        trigger_mode="always_last",
        **_BACKGROUND_EVENT_OPTIONS,
    )


def _restrict_to_uploaded_files(inputs: list[Any]) -> None:
    """Accept only existing files as file values of `inputs`.

    Gradio would otherwise fetch a URL, or accept a cache directory, that a request sends as any input's value.
    The method is set on each input because Gradio writes a stub file beside the source of any subclass.
    """

    async def validate_path(path: str) -> str:
        if not Path(path).is_file():
            raise gr.Error(MISSING_UPLOAD_MESSAGE, print_exception=False)
        return path

    for component in inputs:
        component.async_move_resource_to_block_cache = validate_path


def _build_options() -> list[Component]:
    """Return the inputs for `crop`, `seed` and `geometry`."""
    return [
        gr.Checkbox(label="Crop to the camera's framing"),
        gr.Slider(0, 20, 0, step=1, label="Look", info="Another exposure and grain"),
        gr.Radio(
            [("Keep", "keep"), ("Adapt", "adapt")],
            value="keep",
            label="Geometry",
            info="Keep the pupil, iris and lids as given, or adapt them to the real camera's",
        ),
    ]


def _build_preview_images(panel_name: str) -> list[Component]:
    labels = {"input": "Input", "output": "Output", "overlay": "Mask"}
    with gr.Row(elem_classes="eye-pictures"):
        return [
            gr.Image(
                label=label,
                alt_text=f"{label} picture",
                format="png",
                interactive=False,
                buttons=["fullscreen"],
                min_width=140,
                elem_id=f"eye-{panel_name}-{id_suffix}",
            )
            for id_suffix, label in labels.items()
        ]


def _build_result_details(panel_name: str) -> list[Component]:
    """Return the components that follow the preview images in `results.Outputs`."""
    with gr.Column(min_width=300):
        geometry = gr.Markdown(elem_id=f"eye-{panel_name}-geometry", elem_classes="eye-geometry")
    with gr.Column(min_width=240):
        report = gr.Textbox(
            label="Result", interactive=False, lines=3, max_lines=12, elem_id=f"eye-{panel_name}-report"
        )
        download = gr.DownloadButton(
            "Download images and masks", interactive=False, elem_id=f"eye-{panel_name}-download"
        )
    return [geometry, report, download]
