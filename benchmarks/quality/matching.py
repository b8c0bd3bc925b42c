"""The accuracy of frame matching on rendered frontal product shots: `python -m benchmarks.quality.matching`."""

import numpy as np
import shapely
import typer

import glasses
from eyebase.errors import InputError
from glasses.arrays import FloatArray
from glasses.design.controls import CONTROLS
from glasses.design.design import LENSES, MATERIALS, RIMS

DESIGN_COUNT = 50


def sample_design(rng: np.random.Generator) -> glasses.Design:
    material, rim, lens = (str(rng.choice(choices)) for choices in (MATERIALS, RIMS, LENSES))
    controls = dict(zip(CONTROLS, rng.uniform(-1, 1, len(CONTROLS)), strict=True))
    return glasses.Design(controls, material=material, colour=f"#{rng.integers(2**24):06x}", rim=rim, lens=lens)


def compute_lens_iou(first_outline: FloatArray, second_outline: FloatArray) -> float:
    """Return the IoU of two N x 2 lens outlines, after normalizing frame width and vertical position."""
    scaled = (lens / lens[:, 0].max() for lens in (first_outline, second_outline))
    first, second = (shapely.Polygon(lens - (0, (lens[:, 1].min() + lens[:, 1].max()) / 2)) for lens in scaled)
    return (first & second).area / (first | second).area


def measure_lens_ious(models: glasses.TryOn, seed: int) -> FloatArray:
    """Return the lens IoU of each of `DESIGN_COUNT` random designs, with 0 where no frame is detected."""
    rng = np.random.default_rng(seed)
    ious = np.zeros(DESIGN_COUNT)
    for index in range(DESIGN_COUNT):
        design = sample_design(rng)
        try:
            matched_design = models.match(models.product_shot(design, yaw=0, pitch=4))
        except InputError:
            continue
        ious[index] = compute_lens_iou(models.compute_shape(matched_design).lens, models.compute_shape(design).lens)
    return ious


def main(seed: int = 7) -> None:
    ious = measure_lens_ious(glasses.TryOn(), seed)
    print(
        f"Lens IoU: mean {ious.mean():.3f}, min {ious.min():.3f}; {(ious >= 0.93).sum()} of {DESIGN_COUNT} reach 0.93"
    )


if __name__ == "__main__":
    typer.run(main)
