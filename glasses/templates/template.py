"""Templates: binary front views of frames, and their augmentation (GlassesGAN 3.2, step 1)."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from eyebase.errors import InputError
from eyebase.files import ASSETS_DIRECTORY
from eyebase.images.image_files import Pixels, decode_to_srgb, list_images
from glasses.templates.lens_openings import create_minimal_rims, find_lens_openings
from glasses.templates.mask_cleanup import clean_frame_mask, compute_box_centres
from glasses.templates.silhouettes import TEMPLATE_MARGIN_PX, TEMPLATE_WIDTH_PX, generate_silhouettes, offset_mask

BUILTIN_TEMPLATE_DIRECTORY = ASSETS_DIRECTORY / "templates"
FRONT_WIDTH_MM = 135.0  # from endpiece to endpiece, for an average face
_DILATIONS_MM = -0.5, 0.0, 0.35
# (scale, y offset in millimetres). In the paper this variation comes from the landmarks of 1,000 faces; a latent that
# does not depend on the face needs it as augmentation.
_PLACEMENTS = (0.94, -2.0), (0.94, 2.0), (1.06, -2.0), (1.06, 2.0)


@dataclass(frozen=True, eq=False)
class Template:
    name: str
    mask: Pixels  # H x W uint8: 255 on the frame and 0 elsewhere, centred on the bridge
    mm_per_px: float = FRONT_WIDTH_MM / TEMPLATE_WIDTH_PX
    y_offset_mm: float = 0.0  # positive is higher on the face

    def find_lens_masks(self) -> list[Pixels]:
        """Return the masks of the lens openings, left first. Raise `InputError` unless they are a symmetric pair."""
        openings = find_lens_openings(self.mask)
        if openings:
            left_centre, right_centre = compute_box_centres(openings)
            width = self.mask.shape[1]
            if np.abs(left_centre * (-1, 1) + (width, 0) - right_centre).max() <= 0.03 * width:
                return openings
        raise _create_no_lenses_error(self.name)


def read_templates(directory: Path, on_error: Callable[[InputError], object] | None = None) -> list[Template]:
    """Read each image in `directory`. The error of an unusable one goes to `on_error`, or is raised if that is None."""
    if not directory.is_dir():
        raise InputError(f"{directory} is not a directory; give a directory of frame images.")
    paths = list_images(directory)
    stems = [path.stem for path in paths]
    names = [path.name if stems.count(path.stem) > 1 else path.stem for path in paths]
    templates = []
    with ThreadPoolExecutor(2) as pool:
        for name, future in zip(names, [pool.submit(read_template, path) for path in paths], strict=True):
            try:
                templates.append(replace(future.result(), name=name))
            except InputError as error:
                if on_error is None:
                    raise
                on_error(error)
    return templates


def read_template(path: Path, name: str | None = None) -> Template:
    """Segment the frame in an image of any size, dark on light or light on dark. `name` overrides the file name."""
    name = name or path.name
    errors = []
    for mask in map(clean_frame_mask, generate_silhouettes(path, name)):
        try:
            if mask is None:
                raise _create_no_lenses_error(name)
            _validate_proportions(Template(name, mask))
            return Template(Path(name).stem, mask)
        except InputError as error:
            errors.append(error)
    if errors:
        raise errors[0]
    raise InputError(f"{name} shows nothing as wide as a pair of glasses; use a front view of a frame.")


def read_template_mask(path: Path, name: str) -> Template:
    """Read a saved `Template.mask`, without segmentation or cleanup."""
    return Template(name, np.ascontiguousarray(decode_to_srgb(path, name)[..., 0]))


def generate_variants(template: Template) -> Iterator[Template]:
    """Yield `template` eroded, unchanged and dilated, each at every scale and y offset in `_PLACEMENTS`."""
    for dilation_mm in _DILATIONS_MM:
        dilated = _dilate_template(template, dilation_mm)
        for scale, y_offset_mm in _PLACEMENTS:
            yield replace(dilated, mm_per_px=template.mm_per_px * scale, y_offset_mm=y_offset_mm)


def _dilate_template(template: Template, dilation_mm: float) -> Template:
    """Erode if `dilation_mm` is negative. Return `template` unchanged if that would break a rim or the bridge."""
    mask = offset_mask(template.mask, round(dilation_mm / template.mm_per_px))
    openings = find_lens_openings(mask)
    is_intact = openings and mask[:, mask.shape[1] // 2].any() and not (create_minimal_rims(openings) > mask).any()
    return replace(template, mask=mask) if is_intact else template


def _create_no_lenses_error(name: str) -> InputError:
    return InputError(
        f"{name} does not show two closed lens openings side by side; "
        "use a straight front view of a full-rim frame on a plain background."
    )


def _validate_proportions(template: Template) -> None:
    lenses = template.find_lens_masks()
    (left, top, width, height), (right, *_) = map(cv2.boundingRect, lenses)
    front_height, front_width = (side - 2 * TEMPLATE_MARGIN_PX for side in template.mask.shape)
    centre_column = template.mask[: top + height, template.mask.shape[1] // 2] > 0
    interior = lenses[0][top + height * 3 // 8 : top + height * 5 // 8, left + width * 3 // 8 : left + width * 5 // 8]
    has_bridge = (
        centre_column.any()
        and not centre_column[-height // 4 :].any()
        and 0.03 * front_width < right - left - width < 0.3 * front_width
    )
    checks = {
        "its two openings are too small beside the rest": width < 0.24 * front_width or height < 0.5 * front_height,
        "it is too tall for its width": front_height > 0.62 * front_width,
        "its two openings are not shaped like lenses": not interior.all(),
        "there is no bridge with room for a nose between its openings": not has_bridge,
    }
    for reason, has_failed in checks.items():
        if has_failed:
            raise InputError(f"{template.name} is not a pair of glasses: {reason}; use a front view of a frame.")
