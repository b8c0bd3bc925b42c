"""The Try on tab's layout. The modules in assets/scripts/tryon send its input to the routes and paint the responses."""

import html
import json

import gradio as gr
from gradio.processing_utils import save_bytes_to_cache

from eyebase.errors import EyeforgeError
from eyebase.images.image_files import MAX_BYTES
from eyeforge.hosting import is_zero_gpu
from eyeforge.tryon_service import TryOnService
from eyeforge.ui.markup import render_template
from eyeforge.ui.scripts import format_loader_script
from glasses import stylegan
from glasses.design import design
from glasses.design.controls import CONTROLS
from glasses.frame.export import export_frame
from glasses.subspace.styles import normalize_for_sliders

_FRAME_COLOURS = {
    "Black": "#141315", "Navy": "#18264a", "Forest": "#1d3d2c", "Burgundy": "#5a1420", "Red": "#b3202a",
    "Honey": "#c98a3a", "Blush": "#e9c9c0", "White": "#f2f0ec",
}  # fmt: skip
_TINTS = {
    "Grey": "#4a4640",
    "Brown": "#5c4230",
    "Green": "#3d4a38",
    "Blue": "#3c6ca8",
    "Rose": "#a85c6c",
    "Amber": "#c8902c",
}
_LENS_INDEX_LABELS = {"1.5": "1.50, standard", "1.6": "1.60, thin", "1.67": "1.67, thinner", "1.74": "1.74, thinnest"}
_EXPORT_LABELS = {".svg": "Drawing (SVG)", ".dxf": "CAD (DXF)", ".stl": "3D print (STL)", ".glb": "3D model (GLB)"}
_OPTION_LABELS = {"half": "Half rim", "full": "Full rim", "tortoise": "Tortoiseshell"}


def _format_labels(values: tuple[str, ...]) -> dict[str, str]:
    return {value: _OPTION_LABELS.get(value, value.replace("_", " ").capitalize()) for value in values}


def render_panel(service: TryOnService, with_reason: bool = False) -> str:
    """Return the tab's HTML for `service`'s subspace.

    `with_reason` adds why the stylegan engine is unavailable. That can change while the app runs, so the page requests
    it after loading.
    """
    controls = {name: control for name, control in CONTROLS.items() if name in service.subspace.control_paths}
    return render_template(
        "tryon.html",
        job=service.job_id,
        engine=service.subspace.engine,
        subspace=service.subspace.hash,
        unsupported=service.unsupported_features,
        on_release=is_zero_gpu() and service.subspace.engine == "stylegan",
        unavailable_reason=stylegan.get_unavailable_reason() if with_reason else "",
        indexes=_LENS_INDEX_LABELS,
        exports=_EXPORT_LABELS,
        default=json.dumps(design.Design().to_json()),
        styles={name: json.dumps(style.to_json()) for name, style in service.styles.items()},
        example_count=len(service.example_paths),
        controls=controls,
        missing_controls=[CONTROLS[name].label for name in service.subspace.unsupported_controls],
        axes=service.subspace.labels,
        max_axis_value=design.MAX_AXIS_VALUE,
        max_bytes=MAX_BYTES,
        materials=_format_labels(design.MATERIALS),
        default_colours=design.COLOURED_MATERIALS,
        rims=_format_labels(design.RIMS),
        lenses=_format_labels(design.LENSES),
        colours=_FRAME_COLOURS,
        tints=_TINTS,
    )


def build_tryon_tab(service: TryOnService) -> None:
    script = format_loader_script("tryon")
    tab = gr.HTML(render_panel(service), js_on_load=script, apply_default_css=False, elem_id="tryon")
    with gr.Column(elem_id="model"):  # the script opens and closes it
        viewer = gr.Model3D(
            label="The frame in 3D",
            interactive=False,
            clear_color=(0.957, 0.949, 0.933, 1),
            height="min(70vh, 70vw)",
            camera_position=(60, 72, None),
        )
        gr.Button("Close", elem_id="close-model")

    def export_model(event: gr.EventData) -> str:
        """Return the GLB file of the event's `design`. It holds no photo, so it may be stored in Gradio's cache."""
        try:
            saved_design = design.Design.from_json(getattr(event, "design", None))
            saved_design = normalize_for_sliders(saved_design, service.subspace)
            model = export_frame(service.models.compute_shape(saved_design), saved_design, ".glb")
        except EyeforgeError as error:
            raise gr.Error(html.escape(str(error)), print_exception=False) from error
        return save_bytes_to_cache(model, "eyeforge.glb", viewer.GRADIO_CACHE)

    tab.expand(export_model, outputs=viewer, api_visibility="private", show_progress="hidden")
