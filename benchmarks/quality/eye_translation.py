"""Measures how well a translator's pairs match the real camera and preserve their inputs' geometry.

python -m benchmarks.quality.eye_translation DATA [--model NAME] [--geometry keep|adapt] [--count N]
    [--judge-steps N] [--work DIRECTORY]

DATA holds infrared/{train,unlabelled,test}, unityeyes and as-found. The reference segmenter is trained here for
--judge-steps on infrared/train alone, independently of the translator.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
import typer
from scipy.stats import spearmanr

from eyebase.images.image_files import write_image
from eyebase.progress import ignore_update
from eyeseg import Dataset, Eye, Segmenter, Translator, measure, render_eye, train_segmenter
from eyeseg.camera import build_affine_transform, locate_eye, warp_affine, warp_mask
from eyeseg.data.decoding import convert_to_grey
from eyeseg.labels import IRIS, PUPIL, SCLERA, Array, compute_class_iou
from eyeseg.settings import GeometryMode
from eyeseg.training.segmenter_training import SegmenterSettings
from eyeseg.visualization import draw_mask_outlines, tile_images

Pair = tuple[Array, Array]  # image and mask

REFERENCE_SETTINGS = SegmenterSettings(view=(96, 96), iris=60, zoom=(0.85, 1.2), shift=0.06, steps=1500, seed=1)
_SCLERA_TO_BACKGROUND = np.array([0, 0, IRIS, PUPIL], np.uint8)


@dataclass(frozen=True)
class TranslationSample:
    source: Pair
    output: Pair  # in the source's framing
    reframed_output: Pair  # `output`, warped to the camera's framing
    cropped_output: Pair  # translated with crop=True


def main(
    data_directory: Annotated[Path, typer.Argument(metavar="DATA")],
    model: str = "infrared",
    output_directory: Annotated[Path, typer.Option("--work")] = Path("out/eyes-quality"),
    count: int = 300,
    geometry: GeometryMode = "keep",
    segmenter_steps: Annotated[int, typer.Option("--judge-steps")] = REFERENCE_SETTINGS.steps,
) -> None:
    translator = Translator.load(model)
    segmenter = _load_reference_segmenter(data_directory, output_directory, segmenter_steps)
    real_images = [
        image for split in ("train", "unlabelled") for image in _read_images(data_directory / "infrared" / split)
    ]
    test_pairs = list(_read_pairs(data_directory / "infrared/test"))
    print(f"Reference segmenter on real test images: {_describe_iou(segmenter, test_pairs)}")
    print(f"Real test images: {_describe_similarity([image for image, _ in test_pairs], real_images)}")
    renders = (render_eye(Eye.random(1, index)) for index in range(count))
    sources = {
        "unityeyes": islice(_read_pairs(data_directory / "unityeyes"), count),
        "as-found": _read_pairs(data_directory / "as-found"),
        "rendered": ((convert_to_grey(image), mask) for image, mask in renders),
    }
    for name, pairs in sources.items():
        samples = [_translate_sample(translator, *pair, geometry) for pair in pairs]
        print(f"\n{name}, {len(samples)} eyes")
        _print_report(samples, segmenter, real_images)
        _write_contact_sheet(output_directory / f"{name}.png", samples, real_images)
    print(f"\nContact sheets are in {output_directory}")


def _print_report(samples: list[TranslationSample], segmenter: Segmenter, real_images: list[Array]) -> None:
    reframed_pairs = [sample.reframed_output for sample in samples]
    cropped_pairs = [sample.cropped_output for sample in samples]
    print(f"  reference segmenter, source framing: {_describe_iou(segmenter, reframed_pairs)}")
    print(f"  reference segmenter, cropped: {_describe_iou(segmenter, cropped_pairs)}")

    mask_pairs = [(sample.source[1], sample.output[1]) for sample in samples]
    offsets = np.array([[_measure_pupil_offset(mask) for mask in masks] for masks in mask_pairs])
    offsets = offsets[np.isfinite(offsets).all(axis=(1, 2))]
    x, y = (np.corrcoef(offsets[:, 0, axis], offsets[:, 1, axis])[0, 1] for axis in (0, 1))
    print(f"  correlation of the pupil's offset from the eye's centre: {x:.3f} in x, {y:.3f} in y")

    geometries = [map(measure, masks) for masks in mask_pairs]
    pupil_ratios = [
        (before.pupil.major / before.iris_diameter, after.pupil.major / before.iris_diameter)
        for before, after in geometries
        if before.pupil and after.pupil and before.iris_diameter
    ]
    print(f"  rank correlation of the pupil-to-iris ratio: {spearmanr(pupil_ratios).statistic:.3f}")

    area_ratios = [(after == SCLERA).sum() / (before == SCLERA).sum() for before, after in mask_pairs]
    print(f"  sclera area, output over input: median {np.median(area_ratios):.2f}, minimum {min(area_ratios):.2f}")

    class_medians = np.array(
        [
            [np.median(image[mask == class_index]) for class_index in (SCLERA, IRIS, PUPIL)]
            for image, mask in (sample.output for sample in samples)
            if (mask == PUPIL).any()
        ]
    )
    print(f"  sclera > iris > pupil in brightness: {(np.diff(class_medians) < 0).all(axis=1).mean():.1%}")
    print(f"  {_describe_similarity([image for image, _ in cropped_pairs], real_images)}")


def _load_reference_segmenter(data_directory: Path, output_directory: Path, steps: int) -> Segmenter:
    """Train the segmenter unless `output_directory` has it."""
    path = output_directory / f"judge-{steps}-steps.safetensors"
    if not path.is_file():
        train_segmenter(Dataset.open(data_directory / "infrared/train"), path, replace(REFERENCE_SETTINGS, steps=steps))
    return Segmenter.load(path)


def _read_pairs(directory: Path) -> Iterator[Pair]:
    return ((image, mask) for _, image, mask in Dataset.open(directory).read_pairs(print))


def _read_images(directory: Path) -> Iterator[Array]:
    return Dataset.open_images(directory).read_images(ignore_update)


def _translate_sample(translator: Translator, image: Array, mask: Array, geometry: GeometryMode) -> TranslationSample:
    output = translator.translate(image, mask, geometry=geometry)
    camera = translator.camera
    eye = locate_eye(output[1])
    scale = camera.size[0] / camera.view[0]
    assert eye is not None
    transform = build_affine_transform(
        eye[0], (camera.centre[0] * scale, camera.centre[1] * scale), scale * camera.iris / eye[1]
    )
    reframed_output = warp_affine(output[0], transform, camera.size), warp_mask(output[1], transform, camera.size)
    return TranslationSample(
        (image, mask), output, reframed_output, translator.translate(image, mask, crop=True, geometry=geometry)
    )


def _describe_iou(segmenter: Segmenter, pairs: list[Pair]) -> str:
    """Describe the mean over images of the IoU between masks and predictions. The iris excludes the pupil."""
    ious = [compute_class_iou(_SCLERA_TO_BACKGROUND[mask], segmenter.segment(image))[IRIS:] for image, mask in pairs]
    iris_iou, pupil_iou = np.nanmean(ious, axis=0)
    return f"iris IoU {iris_iou:.3f}, pupil IoU {pupil_iou:.3f}"


def _measure_pupil_offset(mask: Array) -> Array:
    """Return the pupil's (x, y) offset from the eye's centre in iris diameters, or NaN if a class is missing."""
    geometry = measure(mask)
    if not (geometry.pupil and geometry.eye_centre and geometry.iris_diameter):
        return np.full(2, np.nan)
    return np.subtract(geometry.pupil.centre, geometry.eye_centre) / geometry.iris_diameter


def _describe_similarity(images: list[Array], real_images: list[Array]) -> str:
    """Describe pixel correlations at 50 x 50, mirror images included. A memorized image would score near 1."""
    vectors = _to_unit_vectors(images)
    real_vectors = _to_unit_vectors([*real_images, *(image[:, ::-1] for image in real_images)])
    nearest = (vectors @ real_vectors.T).max(axis=1)
    pairwise = (vectors @ vectors.T)[np.triu_indices(len(vectors), 1)]
    return (
        f"correlation with the nearest training image: median {np.median(nearest):.3f}, maximum {nearest.max():.3f}; "
        f"with each other: mean {pairwise.mean():.3f}"
    )


def _to_unit_vectors(images: list[Array]) -> Array:
    vectors = np.array([cv2.resize(image, (50, 50), interpolation=cv2.INTER_AREA).ravel() for image in images], float)
    vectors -= vectors.mean(axis=1, keepdims=True)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _write_contact_sheet(path: Path, samples: list[TranslationSample], real_images: list[Array]) -> None:
    """Write two groups of three rows: outputs, outputs with mask outlines, and random real images."""
    rng = np.random.default_rng(0)
    rows = []
    for group in (samples[:8], samples[8:16]):
        outputs = [sample.cropped_output for sample in group]
        real_row = [real_images[index] for index in rng.integers(len(real_images), size=len(group))]
        rows += [[image for image, _ in outputs], [draw_mask_outlines(*pair) for pair in outputs], real_row]
    write_image(path, tile_images(rows))


if __name__ == "__main__":
    typer.run(main)
