"""Grids of captioned images."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from eyebase.images.image_files import Pixels


def create_comparison_sheet(images: Sequence[Pixels]) -> Pixels:
    """Tile H x W x 3 uint8 `images` of equal size in up to three columns, numbered from 1."""
    return create_contact_sheet([(image, str(number)) for number, image in enumerate(images, 1)], min(len(images), 3))


def create_contact_sheet(tiles: Sequence[tuple[Pixels, str]], column_count: int) -> Pixels:
    """Tile (image, caption) pairs in row-major order. The images are H x W x 3 uint8 of equal size."""
    height, width = tiles[0][0].shape[:2]
    row_count = -(-len(tiles) // column_count)
    sheet = Image.new("RGB", (column_count * width, row_count * height), "white")
    draw = ImageDraw.Draw(sheet)
    for index, (image, caption) in enumerate(tiles):
        left = index % column_count * width
        top = index // column_count * height
        sheet.paste(Image.fromarray(image), (left, top))
        draw.text((left + 4, top + 2), caption, "white", font_size=13, stroke_width=2, stroke_fill="black")
    return np.asarray(sheet)
