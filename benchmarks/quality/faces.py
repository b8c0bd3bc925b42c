"""Score the face model on portraits: `python -m benchmarks.quality.faces DIRECTORY [--pupils CSV] [--seed N]`.

The reference for a degraded or re-posed copy is the model's own fit of the original portrait.
"""

import csv
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import typer
from numpy.random import Generator

import glasses
from benchmarks.quality.face_reposing import repose_portrait
from benchmarks.quality.face_variants import VARIANTS, Portrait
from eyebase.errors import FaceError
from eyebase.images.image_files import Pixels, list_images
from glasses.arrays import FloatArray
from glasses.face.scale import MEAN_PD_MM
from glasses.imaging.photo import Photo, create_similarity
from glasses.landmarks import compute_eye_centres

_MAX_PLACEMENT_ERROR_MM = 3.0
_POSE_RANGES_DEG = np.array([60, 35])
_POSES_PER_PORTRAIT = 3
_CHEEK_LANDMARKS = [50, 280, 101, 330]


class _Sample(NamedTuple):
    pixels: Pixels
    fitting: glasses.Fitting

    @property
    def skin_lightness(self) -> float:
        columns, rows = self.fitting.face.landmarks_px[_CHEEK_LANDMARKS].astype(int).T
        return float(cv2.cvtColor(self.pixels[None, rows, columns], cv2.COLOR_RGB2LAB)[..., 0].mean())


def is_placed(sample: _Sample, variant: Portrait) -> bool:
    """Return whether `variant` is accepted, with both eyes near their true positions."""
    try:
        face = sample.fitting.models.prepare(variant.pixels, keep_glasses=True).face
    except FaceError:
        return False
    original = Portrait(sample.pixels, sample.fitting.face.landmarks_px)
    px_per_mm = sample.fitting.face.camera.px_per_mm * variant.eye_distance_px / original.eye_distance_px
    errors_px = np.linalg.norm(compute_eye_centres(face.landmarks_px - variant.landmarks_px), axis=1)
    return bool(errors_px.max() < _MAX_PLACEMENT_ERROR_MM * px_per_mm)


def print_variant_scores(samples: list[_Sample], rng: Generator) -> None:
    samples = sorted(samples, key=lambda sample: sample.skin_lightness)
    rows = []
    for name, create_variant in VARIANTS.items():
        portraits = (Portrait(sample.pixels, sample.fitting.face.landmarks_px) for sample in samples)
        rows.append(
            [is_placed(*pair) for pair in zip(samples, (create_variant(x, rng) for x in portraits), strict=True)]
        )
        print(f"{name}: {sum(rows[-1])} of {len(samples)} placed")
    darkest, _, lightest = (third.mean() for third in np.array_split(np.array(rows), 3, axis=1))
    print(f"All variants: {np.mean(rows):.1%}; darkest third {darkest:.1%}, lightest third {lightest:.1%}")


def print_pose_scores(samples: list[_Sample], rng: Generator) -> None:
    rows = []
    for sample in samples:
        for yaw_deg, pitch_deg in rng.uniform(-1, 1, (_POSES_PER_PORTRAIT, 2)) * _POSE_RANGES_DEG:
            pixels = repose_portrait(sample.pixels, sample.fitting.face, yaw_deg, pitch_deg)
            try:
                measurement = sample.fitting.models.prepare(pixels, keep_glasses=True).measure_face()
                rows.append([yaw_deg, pitch_deg, measurement.yaw_deg, measurement.pitch_deg])
            except FaceError:
                rows.append([yaw_deg, pitch_deg, np.nan, np.nan])
    poses = np.array(rows)
    is_accepted = ~np.isnan(poses[:, 2])
    is_moderate_accepted = is_accepted[np.abs(poses[:, 0]) <= 45]
    print(f"Poses: {is_accepted.mean():.1%} of {len(poses)} accepted, {is_moderate_accepted.mean():.1%} up to 45°")
    for axis, name in enumerate(("Yaw", "Pitch")):
        expected, actual = poses[is_accepted, axis::2].T
        slope = np.polyfit(expected, actual, 1)[0]
        print(f"{name}: mean error {np.abs(actual - expected).mean():.1f}°, slope {slope:.2f}")


def print_repeatability(samples: list[_Sample], rng: Generator) -> None:
    differences_mm = []
    for pixels, fitting in samples:
        photo = Photo(pixels)
        copies = [pixels[:, ::-1]]
        for scale, roll_degrees in ((rng.uniform(0.7, 1.5), 0), (1, rng.uniform(-45, 45))):
            size = (round(max(photo.size) * scale * 1.2),) * 2
            copies.append(photo.warp(create_similarity(np.array(photo.size) / 2, scale, size, roll_degrees), size))
        differences_mm += [abs(fitting.models.prepare(copy).face.pd_mm - fitting.face.pd_mm) for copy in copies]
    print(
        f"Pupillary distance on {len(differences_mm)} mirrored, scaled and rolled copies: mean difference "
        f"{np.mean(differences_mm):.2f} mm, largest {max(differences_mm):.2f} mm, "
        f"{np.mean(np.array(differences_mm) <= 0.5):.1%} within 0.5 mm"
    )


def read_pupils(path: Path) -> dict[str, FloatArray]:
    """Return each file name's 2 x 2 pupils, from a CSV with a header and the columns name, x, y, x, y."""
    with path.open(newline="") as file:
        return {name: np.array(values, float).reshape(2, 2) for name, *values in list(csv.reader(file))[1:]}


def print_pupil_error(samples: dict[str, _Sample], labels_path: Path) -> None:
    errors_mm = []
    for name, expected in read_pupils(labels_path).items():
        errors_px = np.linalg.norm(samples[name].fitting.measure_face().pupils_px - expected, axis=1)
        errors_mm.append(errors_px * MEAN_PD_MM / np.linalg.norm(expected[1] - expected[0]))
    print(f"Pupils of {len(errors_mm)} faces: mean error {np.mean(errors_mm):.2f} mm")


def main(directory: Path, pupils: Path | None = None, seed: int = 0) -> None:
    """PUPILS has a header, then a file name and the x and y of the image's left and right pupils on each line."""
    models = glasses.TryOn()
    images = {path.name: Photo(path).get_pixels() for path in list_images(directory)}
    samples = {name: _Sample(pixels, models.prepare(pixels)) for name, pixels in images.items()}
    if pupils:
        print_pupil_error(samples, pupils)
    for print_scores in (print_repeatability, print_pose_scores, print_variant_scores):
        print_scores(list(samples.values()), np.random.default_rng(seed))


if __name__ == "__main__":
    typer.run(main)
