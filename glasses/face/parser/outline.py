"""Extract lens outlines and rim widths from the parser's probability maps."""

import cv2
import numpy as np

from glasses.arrays import FloatArray, sample_image
from glasses.design.shape import OUTLINE_POINTS, Shape, apply_low_pass, compute_outline_normals, remove_joints
from glasses.face.alignment import EYE_MIDPOINT_PX, MM_PER_PX, Window
from glasses.face.parser.preprocessing import PARSER_SCALE

_MM_PER_PARSER_PX = MM_PER_PX / PARSER_SCALE
_MIN_LENS_AREA_MM2 = 350.0
_RIM_OFFSETS_PX = np.arange(-2.0, 9.0, 0.25) / _MM_PER_PARSER_PX  # along the outline's outward normal


def extract_lens_shapes(frame: FloatArray, lens: FloatArray, window: Window) -> list[Shape]:
    """Return up to two shapes, largest first, from the H x W probabilities `frame` and `lens` on `window`.

    The lens on the image's left is mirrored. The bridge and endpiece are not measured: both are set at mid-lens height.
    """
    _, components, stats, centres = cv2.connectedComponentsWithStats((lens > 0.5).astype(np.uint8), connectivity=4)
    origin = (np.array(EYE_MIDPOINT_PX) - (window.left, window.top)) * PARSER_SCALE - 0.5
    areas_mm2 = stats[1:, cv2.CC_STAT_AREA] * _MM_PER_PARSER_PX**2
    shapes = []
    for label in 1 + np.argsort(-areas_mm2)[: min(2, (areas_mm2 > _MIN_LENS_AREA_MM2).sum())]:
        axis_signs = np.array([1 if centres[label, 0] > origin[0] else -1, -1])  # x toward the temple, y up
        single_lens = lens * cv2.dilate((components == label).astype(np.uint8), np.ones((5, 5), np.uint8))
        outline_px = _trace_outline(single_lens, centres[label], stats[label, 2:4] * axis_signs)
        rim_mm = _measure_rim_widths(frame, outline_px, compute_outline_normals(outline_px * axis_signs) * axis_signs)
        outline_mm = (outline_px - origin) * axis_signs * _MM_PER_PARSER_PX
        middle_y = float(outline_mm[:, 1].min() + outline_mm[:, 1].max()) / 2
        shapes.append(Shape(outline_mm, rim_mm, middle_y, float(rim_mm.mean()), middle_y, float(rim_mm.mean()), 0.0))
    return shapes


def _trace_outline(lens: FloatArray, centre: FloatArray, extent: FloatArray) -> FloatArray:
    """Integrate the probabilities `lens` along rays from `centre`, which locates the edge with subpixel precision."""
    angles = np.linspace(0, 2 * np.pi, OUTLINE_POINTS, endpoint=False)
    rays = np.c_[np.cos(angles), np.sin(angles)] * extent
    steps = (np.arange(160) + 0.5) / 160
    edge_fractions = sample_image(lens, centre + rays[:, None] * steps[:, None]).mean(1)
    return apply_low_pass(centre + rays * edge_fractions[:, None], 12)


def _measure_rim_widths(frame: FloatArray, outline_px: FloatArray, normals: FloatArray) -> FloatArray:
    """Integrate the probabilities `frame` along `normals`, giving a width in mm for each outline point."""
    profiles = sample_image(frame, outline_px[:, None] + normals[:, None] * _RIM_OFFSETS_PX[:, None])
    return remove_joints(profiles.mean(1) * np.ptp(_RIM_OFFSETS_PX) * _MM_PER_PARSER_PX)
