"""The quality of glasses removal: `python -m benchmarks.quality.removal BARE WEARING OUT`.

Each face in BARE gets a random rendered frame. The error under that frame after removal is compared with that of
OpenCV's inpainting. For the real glasses in WEARING, before-and-after contact sheets are written to OUT.
"""

from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
import typer

import glasses
from benchmarks.quality.realism import crop_eye_region, sample_realistic_design
from eyebase.errors import FaceError
from eyebase.images.image_files import list_images, write_image
from glasses.arrays import FloatArray
from glasses.face.parser import parse_glasses
from glasses.imaging.contact_sheet import create_contact_sheet

_TILES_PER_SHEET = 20


def measure_inpainting_errors(models: glasses.TryOn, paths: Iterable[Path], seed: int = 0) -> FloatArray:
    """Return N x 3 mean absolute errors under the frame, in grey levels: the remover, Telea, Navier-Stokes.

    `paths` are photos of faces without glasses.
    """
    rng = np.random.default_rng(seed)
    errors = []
    for index, path in enumerate(paths):
        fitting = models.prepare(path, keep_glasses=True)
        rendered = fitting.render(sample_realistic_design(rng, index))
        rendered_fitting = models.prepare(rendered.image, keep_glasses=True)
        photo = rendered_fitting.photo
        face = rendered_fitting.face
        # OpenCV gets the parser's frame mask dilated by 1 mm. With a tighter mask it would smear the frame's edge.
        kernel = np.ones((2 * round(face.camera.px_per_mm) + 1,) * 2, np.uint8)
        mask = cv2.dilate((parse_glasses(photo, face).compute_label_map(photo, face) == 1).view(np.uint8), kernel)
        results = [cv2.inpaint(rendered.image, mask, 3, method) for method in (cv2.INPAINT_TELEA, cv2.INPAINT_NS)]
        results.insert(0, models.prepare(rendered.image).photo.get_pixels())
        expected = fitting.photo.get_pixels()
        errors.append([cv2.absdiff(result, expected)[rendered.labels == 1].mean() for result in results])
    return np.array(errors)


def write_sheets(models: glasses.TryOn, paths: list[Path], output_directory: Path) -> None:
    tiles = []
    for path in paths:
        try:
            fitting = models.prepare(path)
        except FaceError as error:
            print(error)
            continue
        tiles.append((crop_eye_region(fitting, fitting.photo.original), path.stem))
        tiles.append((crop_eye_region(fitting, fitting.photo), ""))
    for start in range(0, len(tiles), _TILES_PER_SHEET):
        sheet = create_contact_sheet(tiles[start : start + _TILES_PER_SHEET], 4)
        write_image(output_directory / f"sheet-{start // _TILES_PER_SHEET + 1}.png", sheet)


def main(bare: Path, wearing: Path, out: Path) -> None:
    models = glasses.TryOn()
    write_sheets(models, list_images(wearing), out)
    paths = list_images(bare)
    false_positives = [path.name for path in paths if models.prepare(path).own_glasses != "none"]
    print(f"Faces without glasses that were changed: {len(false_positives)} of {len(paths)}", *false_positives)
    remover, telea, navier_stokes = measure_inpainting_errors(models, paths).mean(0)
    print(f"Error under the frame: remover {remover:.1f}, Telea {telea:.1f}, Navier-Stokes {navier_stokes:.1f} levels")
    print(f"The remover's error is {remover / min(telea, navier_stokes):.0%} of the better baseline's.")


if __name__ == "__main__":
    typer.run(main)
