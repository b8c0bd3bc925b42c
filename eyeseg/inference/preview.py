"""Images that show a translation next to its input."""

from eyeseg.camera import resize_antialiased, warp_affine
from eyeseg.inference.translator import Translation
from eyeseg.labels import Array
from eyeseg.visualization import draw_mask_outlines, scale_brightness


def build_previews(input_image: Array, translation: Translation, max_side_px: int) -> list[Array]:
    """Return three uint8 images of one size: the input, the output, and the brightened output with mask outlines.

    `input_image` is H x W or H x W x 3 uint8, and is warped to the output's framing.
    """
    height, width = translation.image.shape
    scale = min(1, max_side_px / max(height, width))
    size = max(1, round(width * scale)), max(1, round(height * scale))
    aligned_input = warp_affine(input_image, translation.transform, (width, height))
    overlay = draw_mask_outlines(scale_brightness(translation.image), translation.mask)
    return [resize_antialiased(image, size) for image in (aligned_input, translation.image, overlay)]
