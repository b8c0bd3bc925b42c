"""The accuracy of the card measurement: `python -m benchmarks.quality.card PORTRAITS [--pupils FILE.csv]`.

Each portrait gets a random pupillary distance, camera and card. The same photo is measured with and without EXIF.
"""

from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import typer

import glasses
from benchmarks.card_scenes import CardScene, encode_photo, photograph_scene, sample_scene
from benchmarks.quality.faces import read_pupils
from eyebase.errors import FaceError
from eyebase.images.image_files import Pixels
from glasses.arrays import FloatArray
from glasses.imaging.photo import Photo


class Trial(NamedTuple):
    """The first two fields hold a value with EXIF, then one without. NaN stands for a refusal."""

    errors_mm: list[float]
    reported_errors_mm: list[float]
    card_effects: list[float]  # the changes that the card causes: the pupils' distance in mm, yaw and pitch in degrees
    is_bare_photo_refused: bool


def run_trial(models: glasses.TryOn, portrait: Pixels, pupils_px: FloatArray, scene: CardScene) -> Trial:
    shot = photograph_scene(portrait, pupils_px, scene)
    with_exif, without_exif, bare = (
        Photo(encode_photo(shot.pixels, scene.equivalent_focal_mm)),
        Photo(encode_photo(shot.pixels)),
        Photo(encode_photo(shot.bare_pixels, scene.equivalent_focal_mm)),
    )
    results = [_measure_with_card(models, photo) for photo in (with_exif, without_exif)]
    card_effects = [np.nan] * 3
    if result := results[0]:
        reference = models.prepare(bare).measure_face()
        ratio = np.linalg.norm(np.diff(result.pupils_px, axis=0)) / np.linalg.norm(np.diff(reference.pupils_px, axis=0))
        angle_changes = result.yaw_deg - reference.yaw_deg, result.pitch_deg - reference.pitch_deg
        card_effects = [float(ratio - 1) * scene.pd_mm, *angle_changes]
    return Trial(
        [result.pd_mm - scene.pd_mm if result else np.nan for result in results],
        [result.pd_error_mm if result else np.nan for result in results],
        card_effects,
        _measure_with_card(models, bare) is None,
    )


def _measure_with_card(models: glasses.TryOn, photo: Photo) -> glasses.FaceMeasurement | None:
    try:
        return models.prepare(photo, scale_reference="card").measure_face()
    except FaceError:
        return None


def print_summary(trials: list[Trial]) -> None:
    errors, reported_errors, card_effects, refusals = (np.array(values) for values in zip(*trials, strict=True))
    for name, error, reported in zip(("With EXIF", "Without EXIF"), errors.T, reported_errors.T, strict=True):
        is_measured = np.isfinite(error)
        print(
            f"{name}: {(abs(error) <= 1).sum()} of {len(error)} within 1 mm, {(~is_measured).sum()} refused; "
            f"bias {np.nanmean(error):+.2f}, RMS {np.sqrt(np.nanmean(error**2)):.2f}, "
            f"max {np.nanmax(abs(error)):.2f} mm; mean reported error {np.nanmean(reported):.2f} mm, "
            f"which covers {(abs(error) <= reported)[is_measured].mean():.0%}"
        )
    for name, effect in zip(("pupils' distance (mm)", "yaw (°)", "pitch (°)"), card_effects.T, strict=True):
        print(f"The card changes the {name} by {np.nanmean(effect):+.2f} ± {np.nanstd(effect):.2f}")
    print(f"Without a card, {refusals.sum()} of {len(refusals)} photos are refused")


def main(
    portraits: Path,
    pupils: Annotated[Path | None, typer.Option(help="True pupils. [default: detected in each bare portrait]")] = None,
    pattern: str = "*_front.jpg",
    count: int = 100,
    seed: int = 0,
) -> None:
    models = glasses.TryOn()
    rng = np.random.default_rng(seed)
    true_pupils = read_pupils(pupils) if pupils else {}
    paths = [portraits / name for name in true_pupils] or sorted(portraits.glob(pattern))
    trials = []
    for index in range(count):
        photo = Photo(paths[index % len(paths)])
        pupils_px = true_pupils[photo.name] if pupils else models.prepare(photo).measure_face().pupils_px
        trials.append(run_trial(models, photo.get_pixels(), pupils_px, sample_scene(rng)))
    print_summary(trials)


if __name__ == "__main__":
    typer.run(main)
