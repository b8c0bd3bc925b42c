"""A blind test of realism: shuffled crops of real and of rendered glasses, for a viewer to classify.

    python -m benchmarks.quality.realism OUTPUT --real DIRECTORY --bare PHOTO... [--seed N]

Writes OUTPUT/sheet-*.png with numbered crops, and OUTPUT/key.json with the numbers of the rendered ones. Each photo
without glasses is first matched to a real one in resolution, and in being greyscale, so that neither reveals its class.
"""

import argparse
import json
from pathlib import Path

import cv2
import numpy as np

import glasses
from eyebase.images.image_files import Pixels, encode_image, list_images, write_image
from glasses.imaging.photo import Photo, create_similarity

CROP_SIZE = 400, 200
CROP_WIDTH_MM = 185
SHEET_GRID = 4, 3  # rows and columns
# Material, rim, and the minimum and maximum of the thickness control.
FRAME_STYLES = [
    ("gloss", "full", -0.3, 0.4),
    ("tortoise", "full", -0.2, 0.4),
    ("gunmetal", "full", -1, -0.6),
    ("gunmetal", "half", -0.9, -0.5),
    ("gold", "full", -1, -0.85),
    ("silver", "full", -1, -0.85),
    ("silver", "rimless", -1, -0.8),
    ("gunmetal", "rimless", -1, -0.7),
    ("matte", "full", -0.7, 0.0),
    ("gloss", "browline", -0.3, 0.2),
]


def sample_realistic_design(rng: np.random.Generator, index: int) -> glasses.Design:
    """Return a design with random controls. `index` cycles through FRAME_STYLES."""
    material, rim, min_thickness, max_thickness = FRAME_STYLES[index % len(FRAME_STYLES)]
    ranges = {"size": (-0.4, 0.4), "height": (-0.2, 0.6), "roundness": (-1, 0), "squareness": (-0.4, 0.8)}
    ranges |= {"cat_eye": (-0.3, 0.3), "thickness": (min_thickness, max_thickness)}
    controls = {name: rng.uniform(*bounds) for name, bounds in ranges.items()}
    prescription = glasses.Prescription(-2.25, -2.25)  # the real glasses in the comparison have corrective lenses
    return glasses.Design(controls, material=material, rim=rim, prescription=prescription)


def crop_eye_region(fitting: glasses.Fitting, photo: Photo) -> Pixels:
    camera = fitting.face.camera
    centre = camera.project(np.array([0, -3.0, -15]))[:2]
    return photo.warp(create_similarity(centre, CROP_SIZE[0] / CROP_WIDTH_MM / camera.px_per_mm, CROP_SIZE), CROP_SIZE)


def render_crop(models: glasses.TryOn, path: Path, reference: glasses.Fitting, design: glasses.Design) -> Pixels:
    """Render `design` on the photo at `path`, after matching that photo's resolution and colour to `reference`."""
    original = models.prepare(path, keep_glasses=True)
    scale = min(reference.face.camera.px_per_mm / original.face.camera.px_per_mm, 1)
    pixels = np.asarray(
        cv2.resize(original.photo.get_pixels(), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), np.uint8
    )
    if np.ptp(reference.photo.get_pixels(), axis=2).max() < 12:
        pixels = np.repeat(np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), np.uint8)[..., None], 3, axis=2)
    fitting = models.prepare(pixels, keep_glasses=True)
    return crop_eye_region(fitting, Photo(encode_image(fitting.render(design).image, ".jpg")))


def write_sheets(output_directory: Path, crops: list[Pixels]) -> None:
    for number, crop in enumerate(crops, 1):
        crop[:20, :30] = 0
        cv2.putText(crop, str(number), (3, 16), cv2.FONT_HERSHEY_SIMPLEX, 0.55, (255, 255, 255), 1, cv2.LINE_AA)
    padded_crops = crops + [np.zeros_like(crops[0])] * (-len(crops) % (SHEET_GRID[0] * SHEET_GRID[1]))
    for number, sheet in enumerate(np.reshape(padded_crops, (-1, *SHEET_GRID, *crops[0].shape)), 1):
        write_image(output_directory / f"sheet-{number}.png", np.vstack([np.hstack(list(row)) for row in sheet]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--real", type=Path, required=True, help="a directory of photos of people who wear glasses")
    parser.add_argument("--bare", type=Path, nargs="+", required=True, help="photos of people without glasses")
    parser.add_argument("--crops", type=int, default=60)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    models = glasses.TryOn()
    rng = np.random.default_rng(options.seed)
    real_paths = rng.permutation(np.array(list_images(options.real)))[: options.crops // 2]
    real_fittings = [models.prepare(path, keep_glasses=True) for path in real_paths]
    real_count = len(real_fittings)
    crops = [crop_eye_region(fitting, fitting.photo) for fitting in real_fittings]
    for index, path in enumerate(rng.permutation(options.bare)[: options.crops - real_count]):
        crops.append(render_crop(models, path, real_fittings[index % real_count], sample_realistic_design(rng, index)))
    order = rng.permutation(len(crops))
    write_sheets(options.output_directory, [crops[index] for index in order])
    rendered_numbers = (np.flatnonzero(order >= real_count) + 1).tolist()
    (options.output_directory / "key.json").write_text(json.dumps({"ours": rendered_numbers}))


if __name__ == "__main__":
    main()
