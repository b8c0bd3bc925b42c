"""Compare the segmenter with the hair teacher: `python -m scripts.occluders.evaluate HAIR_MODEL DIRECTORIES...`."""

from pathlib import Path

import cv2
import numpy as np
import typer

from glasses import Fitting, TryOn
from glasses.face.alignment import compute_alignment, map_to_window
from glasses.face.occlusion.channels import HAIR, OCCLUDER_WINDOW
from glasses.face.occlusion.segmentation import segment_occluders
from scripts.occluders.labelled_face import SOURCE_SCALE, SOURCE_SIZE, SOURCE_WINDOW
from scripts.occluders.teachers import MediaPipeModel, segment_hair


def score_face(fitting: Fitting, teacher: MediaPipeModel) -> tuple[int, int, int]:
    """Return the intersection and the union of the two hair masks in pixels, and the number of ears found."""
    matrix = map_to_window(compute_alignment(fitting.face.landmarks_px), SOURCE_WINDOW, SOURCE_SCALE)
    top, bottom = (round((row - SOURCE_WINDOW.top) * SOURCE_SCALE) for row in OCCLUDER_WINDOW[:2])
    expected = segment_hair(teacher, fitting.photo.warp(matrix, SOURCE_SIZE))[top:bottom] > 0.5
    segmentation = segment_occluders(fitting.photo, fitting.face)
    actual = cv2.resize(segmentation.layers.probabilities[HAIR], expected.shape[::-1]) > 0.5
    ear_count = sum(root is not None for root in segmentation.find_ear_roots())
    return int((actual & expected).sum()), int((actual | expected).sum()), ear_count


def main(hair_model: Path, directories: list[Path]) -> None:
    """Print the hair's IoU with HAIR_MODEL, pooled over the photos in each of DIRECTORIES, and the ears found."""
    teacher = MediaPipeModel(hair_model)
    models = TryOn()
    for directory in directories:
        scores = [score_face(models.prepare(path, keep_glasses=True), teacher) for path in directory.glob("*.jpg")]
        intersection, union, ear_count = np.sum(scores, 0)
        print(f"{directory}: {len(scores)} faces, hair IoU {intersection / union:.3f}, {ear_count} ears")


if __name__ == "__main__":
    typer.run(main)
