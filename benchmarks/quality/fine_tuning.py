"""Measures how far fine-tuning moves the bundled translator's output toward a camera, on held-out images.

python -m benchmarks.quality.fine_tuning RENDERS TRAIN TEST TUNED_MODEL SHEET.png
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from eyebase.frechet import compute_frechet_distance
from eyebase.images.image_files import write_image
from eyebase.progress import ignore_update
from eyeseg import Dataset, Translator
from eyeseg.evaluation.features import load_resnet_extractor
from eyeseg.evaluation.training_sets import build_render_set, build_translated_set, select_even_indices
from eyeseg.labels import Array
from eyeseg.training.domains import load_domains, scale_to_view
from eyeseg.training.validation import compute_patch_distance
from eyeseg.visualization import draw_mask_outlines, tile_images

SHEET_COLUMNS = 8


def main(renders_path: Path, train_path: Path, test_path: Path, model_path: Path, sheet_path: Path) -> None:
    tuned_translator = Translator.load(model_path, "cpu")
    synthetic = Dataset.open(renders_path)
    test = Dataset.open_images(test_path)
    count = len(test.items)  # both distances depend on the sample size
    synthetic = replace(
        synthetic, items=[synthetic.items[index] for index in select_even_indices(len(synthetic.items), count)]
    )
    domains = load_domains(synthetic, Dataset.open(train_path), None, tuned_translator.settings, ignore_update)
    test_images = np.array([scale_to_view(image, domains.camera.view)[0] for image in test.read_images(ignore_update)])
    pair_sets = {
        "The renders": build_render_set(domains),
        "Before: the bundled model": build_translated_set(domains, Translator.load("infrared", "cpu"), print),
        "After: the fine-tuned model": build_translated_set(domains, tuned_translator, print),
        "The camera's training images": domains.real[select_even_indices(len(domains.real), count)],
    }
    extractor = load_resnet_extractor(torch.device("cpu"))
    print(f"{f'Against {count} test images':<32}{'Fréchet, ResNet-18':>20}{'Sliced Wasserstein':>20}")
    for name, pairs in pair_sets.items():
        samples = pairs[:, 0], test_images[: len(pairs)]
        patch_distance = compute_patch_distance(*(torch.tensor(images)[:, None].float() for images in samples))
        print(f"{name:<32}{compute_frechet_distance(*map(extractor, samples)):20.1f}{patch_distance:20.3f}")
    write_image(sheet_path, _build_contact_sheet(list(pair_sets.values())))


def _build_contact_sheet(pair_sets: list[Array]) -> Array:
    """Return one row for each set, with the fine-tuned model's row repeated with mask outlines."""
    samples = [pairs[select_even_indices(len(pairs), SHEET_COLUMNS)] for pairs in pair_sets]
    image_rows = [list(pairs[:, 0]) for pairs in samples]
    return tile_images([*image_rows[:3], [draw_mask_outlines(*pair) for pair in samples[2]], image_rows[3]])


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
