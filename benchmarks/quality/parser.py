"""The parser's detection counts: `python -m benchmarks.quality.parser DIRECTORIES... [--overlays DIR]`."""

import statistics
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import typer

from eyebase.images.image_files import Pixels, list_images, write_image
from glasses.engines import TrainingFace
from glasses.face.alignment import GLASSES_WINDOW, compute_alignment, crop_aligned_face
from glasses.face.detection.search import detect_faces
from glasses.face.head_fit import fit_face
from glasses.face.parser import GlassesSegmentation, parse_glasses
from glasses.imaging.contact_sheet import create_contact_sheet
from glasses.imaging.photo import Photo

_OVERLAY_SCALE = 0.5
_FRAME_COLOUR = 0, 255, 0
_LENS_COLOUR = np.array([0, 90, 255])


def draw_overlay(image: Pixels, segmentation: GlassesSegmentation) -> Pixels:
    """Return `image` with the frame outlined in green and the lenses tinted blue."""
    frame, lens = (cv2.resize(x, image.shape[1::-1]) > 0.5 for x in (segmentation.frame, segmentation.lens))
    overlay = np.where(lens[..., None], 0.8 * image + 0.2 * _LENS_COLOUR, image).astype(np.uint8)
    outline_mask = cv2.dilate(frame.astype(np.uint8), cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))) > frame
    overlay[outline_mask] = _FRAME_COLOUR
    return overlay


def load_faces(directory: Path) -> Iterator[TrainingFace]:
    for path in list_images(directory):
        photo = Photo(path)
        yield photo, fit_face(detect_faces(photo)[0])


def main(directories: list[Path], overlays: Path | None = None) -> None:
    for directory in directories:
        results = []
        tiles = []
        durations_seconds = []
        for photo, face in load_faces(directory):
            start_time = time.perf_counter()
            result = parse_glasses(photo, face)
            durations_seconds.append(time.perf_counter() - start_time)
            results.append(result)
            image = crop_aligned_face(photo, compute_alignment(face.landmarks_px), GLASSES_WINDOW, _OVERLAY_SCALE)
            lens_type = "dark" if result.has_dark_lenses else "clear" if result.has_glasses else "none"
            tiles.append((draw_overlay(image, result), f"{photo.name}: {lens_type}"))
        glasses_count = sum(result.has_glasses for result in results)
        dark_count = sum(result.has_dark_lenses for result in results)
        print(
            f"{directory}: {len(results)} faces, glasses on {glasses_count}, dark lenses on {dark_count}, "
            f"{statistics.median(durations_seconds) * 1e3:.0f} ms per face"
        )
        if overlays:
            write_image(overlays / f"{directory.parent.name}-{directory.name}.png", create_contact_sheet(tiles, 4))


if __name__ == "__main__":
    typer.run(main)
