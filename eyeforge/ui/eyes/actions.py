"""The Eyes tab's calls to `eyeseg`. This module imports PyTorch, so `events` imports it on first use."""

import secrets
from pathlib import Path

import gradio as gr
from gradio.utils import get_upload_folder

from eyebase.errors import EyeforgeError
from eyebase.progress import Progress, ProgressCallback
from eyeforge.ui.eyes.results import Outputs, create_empty_batch_results, create_empty_results, create_results
from eyeforge.ui.eyes.uploads import UploadLease, create_temporary_directory, open_dataset
from eyeforge.ui.train.tab import load_selected_translator
from eyeseg.data.dataset import get_mask_origin
from eyeseg.inference.archive import write_directory_archive, write_translation_archive
from eyeseg.inference.batch import TranslatedItem, TranslationSummary, translate_all
from eyeseg.inference.manifest import build_header
from eyeseg.inference.preview import build_previews
from eyeseg.renderer.rendering import render_eye
from eyeseg.renderer.scene import Eye
from eyeseg.settings import GeometryMode
from eyeseg.visualization import tile_images

_MAX_EXAMPLE_COUNT = 7
_MAX_MESSAGE_COUNT = 200
_MAX_PREVIEW_SIDE_PX = 800
_CAPTION_SUFFIXES = {"given": "", "predicted": " (mask predicted)", "estimated": " (pupil estimated)"}
_LEGEND = "The mask is drawn on a brightened copy of the output: sclera blue, iris yellow, pupil orange."


def render_and_translate(eye: Eye, crop: bool, seed: int, geometry: GeometryMode) -> Outputs:
    image = None
    archive_path = _generate_archive_path()
    try:
        image, mask = render_eye(eye)
        translator = load_selected_translator()
        translation = translator.translate_fully(image, mask, crop=crop, seed=seed, geometry=geometry)
        write_translation_archive(translation, "eye", build_header(translator, crop, seed, geometry), archive_path)
    except EyeforgeError as error:
        return create_empty_results(str(error), image)
    previews = build_previews(image, translation, _MAX_PREVIEW_SIDE_PX)
    return create_results(previews, translation.before, translation.after, _LEGEND, archive_path)


def translate_uploads(
    render_paths: list[str],
    mask_paths: list[str],
    classes: str | None,
    predict_missing: bool,
    crop: bool,
    seed: int,
    geometry: GeometryMode,
    on_progress: ProgressCallback,
) -> Outputs:
    lease = UploadLease([*render_paths, *mask_paths])
    messages: list[str] = []
    examples: list[TranslatedItem] = []

    def report_progress(progress: Progress) -> None:
        lease.renew()
        on_progress(progress)

    def collect_example(example: TranslatedItem) -> None:
        if len(examples) < _MAX_EXAMPLE_COUNT:
            examples.append(example)

    lease.renew()
    with create_temporary_directory() as temporary_directory:
        output_directory = temporary_directory / "results"
        summary = translate_all(
            open_dataset(render_paths, mask_paths, classes, temporary_directory),
            load_selected_translator(),
            output_directory,
            crop=crop,
            seed=seed,
            predict_missing=predict_missing,
            geometry=geometry,
            on_progress=report_progress,
            on_message=messages.append,
            on_translation=collect_example,
        )
        report = _format_report(summary, messages)
        if not examples:
            return create_empty_batch_results(report)
        archive_path = _generate_archive_path()
        write_directory_archive(output_directory, archive_path)
    return _create_batch_results(examples, report, archive_path)


def _create_batch_results(examples: list[TranslatedItem], report: str, archive_path: Path) -> Outputs:
    """Show the first of `examples` in the main images, and the others in the gallery."""
    captions = [example.item.name + _CAPTION_SUFFIXES[get_mask_origin(example.item)] for example in examples]
    previews = [build_previews(example.input_image, example.translation, _MAX_PREVIEW_SIDE_PX) for example in examples]
    gallery = [(tile_images([row]), caption) for row, caption in zip(previews[1:], captions[1:], strict=True)]
    translation = examples[0].translation
    report = f"{report}\nShown: {captions[0]}. {_LEGEND}"
    results = create_results(previews[0], translation.before, translation.after, report, archive_path)
    return [*results, gr.update(value=gallery, visible=bool(gallery))]


def _format_report(summary: TranslationSummary, messages: list[str]) -> str:
    truncation_notice = ["The manifest lists the others."] if messages[_MAX_MESSAGE_COUNT:] else []
    return "\n".join([f"{summary}.", *messages[:_MAX_MESSAGE_COUNT], *truncation_notice])


def _generate_archive_path() -> Path:
    """Return an unguessable path in Gradio's cache, where the file expires with the other results."""
    return Path(get_upload_folder()) / f"eyes-{secrets.token_hex(12)}.zip"
