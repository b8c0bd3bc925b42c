"""Estimate a detected frame's material, colour, rim type and lens tint."""

import colorsys
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import ndimage

from glasses.arrays import FloatArray
from glasses.design.shape import Shape, compute_outline_normals
from glasses.digitization.frame_detection import FrameDetection
from glasses.frame.front import CLOSED_RIMS

_MAX_LENS_EDGE_WIDTH_MM = 0.95  # a rimless lens's edge is measured as a rim narrower than this
_MIN_RIM_WIDTH_MM = 1.3
_MAX_WIRE_WIDTH_MM = 2.1
_MAX_WIRE_SKIN_RATIO = 0.78  # an edge that is brighter than this, relative to the adjacent skin, has no rim
_SHADING_FACTOR = 0.84  # the typical rendered colour of the frame's front, divided by its base colour
_BROWN_HUE_RANGE = 0.0, 0.11
_GOLD_HUE_RANGE = 0.06, 0.17


def estimate_appearance(detection: FrameDetection) -> tuple[Shape, dict[str, Any]]:
    """Return the shape, with a uniform rim width if its rim is partial, and keyword arguments for `Design`."""
    shape = detection.shape
    normals = compute_outline_normals(shape.lens)
    is_top = normals[:, 1] > 0.6
    is_bottom = normals[:, 1] < -0.6
    rim_colours = detection.sample_colours(shape.lens + normals * shape.rim[:, None] / 2) / 255
    top_mm, bottom_mm = (float(np.median(shape.rim[mask])) for mask in (is_top, is_bottom))
    rim_type = "double_bridge" if _count_bridges(detection) > 1 else "full"
    is_wire = top_mm < _MAX_WIRE_WIDTH_MM
    material_settings = _classify_material(rim_colours[:, is_top].reshape(-1, 3), is_wire)
    if detection.backdrop_colour is None and is_wire:
        skin_ratios = _measure_skin_ratios(detection)
        material_settings = _classify_wire_material(np.median(skin_ratios[:, is_top], axis=(0, 1)))
        top_mm, bottom_mm = (
            0 if np.median(skin_ratios[:, mask]) > _MAX_WIRE_SKIN_RATIO else _MIN_RIM_WIDTH_MM
            for mask in (is_top, is_bottom)
        )
    if bottom_mm < _MAX_LENS_EDGE_WIDTH_MM:
        rim_type = "rimless" if top_mm < _MAX_LENS_EDGE_WIDTH_MM else "half"
    elif top_mm > max(_MAX_WIRE_WIDTH_MM, 2.2 * bottom_mm):
        rim_type = "browline"
    if rim_type not in CLOSED_RIMS:
        shape = replace(shape, rim=np.full_like(shape.rim, max(0.75 * top_mm, _MIN_RIM_WIDTH_MM)))
    return shape, {"rim": rim_type} | material_settings | _estimate_lens_tint(detection)


def _classify_material(colours: FloatArray, is_wire: bool) -> dict[str, Any]:
    """Classify N x 3 RGB samples of the rim, in [0, 1]."""
    colour = np.median(colours, axis=0)
    hue, saturation, value = colorsys.rgb_to_hsv(*colour)
    if is_wire and _GOLD_HUE_RANGE[0] < hue < _GOLD_HUE_RANGE[1] and saturation > 0.25:
        return {"material": "gold"}
    if is_wire and saturation < 0.25:
        return {"material": "silver" if value > 0.42 else "gunmetal"}
    low_chroma, high_chroma = np.percentile(colours[:, 0] - colours[:, 2], [20, 85])
    is_mottled = high_chroma - low_chroma > max(0.09, 0.6 * high_chroma)
    if _BROWN_HUE_RANGE[0] < hue < _BROWN_HUE_RANGE[1] and value < 0.45 and is_mottled:
        return {"material": "tortoise"}
    is_crystal = value > 0.68 and saturation < 0.25
    return {"material": "crystal" if is_crystal else "gloss", "colour": _format_hex_colour(colour / _SHADING_FACTOR)}


def _measure_skin_ratios(detection: FrameDetection) -> FloatArray:
    """Return the 2 x N x 3 darkest colour across the rim, divided by the adjacent skin's, at each outline point.

    A wire rim is too thin for its own colour to be sampled.
    """
    lens = detection.shape.lens
    offsets_mm = np.linspace(-2, 3.5, 23)[:, None]
    profiles = detection.sample_colours(lens[:, None] + compute_outline_normals(lens)[:, None] * offsets_mm) + 1
    return profiles.min(2) / np.minimum(profiles[:, :, 0], profiles[:, :, -1])


def _classify_wire_material(skin_ratio: FloatArray) -> dict[str, Any]:
    red, _, blue = skin_ratio
    return {"material": "gunmetal" if red < 0.62 else "gold" if blue < red - 0.1 else "silver"}


def _estimate_lens_tint(detection: FrameDetection) -> dict[str, Any]:
    """Return the lens settings, or none for clear lenses, from the transmittance of their top and bottom halves."""
    lens = detection.shape.lens
    lens_colours = detection.sample_colours(lens.mean(0) + (lens - lens.mean(0)) * 0.7)
    background = detection.backdrop_colour
    if background is None:
        cheek_points = lens[lens[:, 1] < lens[:, 1].mean() - 10] - (0, 9)
        background = np.median(detection.sample_colours(cheek_points), axis=(0, 1))
    half_masks = lens[:, 1] > lens[:, 1].mean(), lens[:, 1] < lens[:, 1].mean()
    top, bottom = (np.median(lens_colours[:, mask], axis=(0, 1)) / (background + 1) + 1e-3 for mask in half_masks)
    if not (detection.segmentation.has_dark_lenses if detection.backdrop_colour is None else top.min() < 0.82):
        return {}
    return {
        "lens": "gradient" if bottom.max() - top.max() > 0.14 else "tinted",
        "tint": _format_hex_colour(0.4 * top / top.max()),
        "darkness": round(float(np.clip((1 - top.max()) / 0.88, 0.2, 1)), 2),
    }


def _count_bridges(detection: FrameDetection) -> int:
    """Count frame segments on the centre column above the lenses' centre. Below it, a drop shadow could be counted."""
    frame = detection.segmentation.frame
    centre_row = round(ndimage.center_of_mass(detection.segmentation.lens)[0])
    return int(ndimage.label(frame[:centre_row, frame.shape[1] // 2] > 0.5)[1])


def _format_hex_colour(colour: FloatArray) -> str:
    return "#" + np.rint(255 * colour.clip(0, 1)).astype(np.uint8).tobytes().hex()
