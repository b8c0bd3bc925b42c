"""Overlay a template on a face, scaled to the face's width (GlassesGAN 3.2, step 2)."""

import cv2
import numpy as np

from eyebase.images.image_files import Pixels
from glasses.arrays import FloatArray, normalize_vectors
from glasses.design.design import BASIS_COLOURS, DEFAULT_APPEARANCE, TINTED
from glasses.engines import RenderParameters
from glasses.landmarks import FACE_SIDES, compute_eye_centres
from glasses.templates.template import FRONT_WIDTH_MM, Template

_EYE_LEVEL_FRACTION = 0.39  # of the lens height, from the top
_TINT_OPACITY = 0.85
_SUPERSAMPLING = 4  # antialiasing, so that a thin wire rim keeps its coverage


def overlay_template(image: Pixels, landmarks_px: FloatArray, parameters: RenderParameters) -> Pixels:
    """Return the H x W x 3 uint8 RGB `image` with the template drawn in a flat colour. `landmarks_px` is 468 x 2."""
    template, appearance = parameters
    if template is None:
        return image
    left, right = template.find_lens_masks()
    matrix = _compute_template_transform(template, left | right, landmarks_px)
    if appearance == TINTED:
        image = _fill_mask(image, left | right, matrix, DEFAULT_APPEARANCE, _TINT_OPACITY)
    return _fill_mask(image, template.mask, matrix, DEFAULT_APPEARANCE if appearance == TINTED else appearance, 1.0)


def _compute_template_transform(template: Template, lens_mask: Pixels, landmarks_px: FloatArray) -> FloatArray:
    """Return the 2 x 3 transform from template to image pixels: ear to ear, with the bridge between the eyes."""
    eyes = compute_eye_centres(landmarks_px)
    x, y = eye_axis = normalize_vectors(eyes[1] - eyes[0])
    px_per_mm = (landmarks_px[FACE_SIDES[1]] - landmarks_px[FACE_SIDES[0]]) @ eye_axis / FRONT_WIDTH_MM
    rotation_scale = np.array([[x, -y], [y, x]]) * px_per_mm * template.mm_per_px
    _, top, _, height = cv2.boundingRect(lens_mask)
    bridge = template.mask.shape[1] / 2, top + _EYE_LEVEL_FRACTION * height + template.y_offset_mm / template.mm_per_px
    return np.c_[rotation_scale, eyes.mean(0) - rotation_scale @ bridge]


def _fill_mask(image: Pixels, mask: Pixels, matrix: FloatArray, colour_name: str, opacity: float) -> Pixels:
    height, width = image.shape[:2]
    supersampled_matrix = matrix * _SUPERSAMPLING
    # OpenCV's origin is the centre of the first pixel.
    supersampled_matrix[:, 2] += supersampled_matrix[:, :2].sum(1) / 2 - 0.5
    warped = cv2.warpAffine(mask, supersampled_matrix, (width * _SUPERSAMPLING, height * _SUPERSAMPLING))
    alpha = cv2.resize(warped, (width, height), interpolation=cv2.INTER_AREA) * np.float32(opacity / 255)
    fill = np.tile(np.array(BASIS_COLOURS[colour_name], np.uint8), (height, width, 1))
    return np.asarray(cv2.blendLinear(fill, image, alpha, 1 - alpha), np.uint8)
