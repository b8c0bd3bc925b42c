"""The complete frame as one mesh: both halves of the front, and both temples. Lengths are in mm, in head axes."""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from glasses.arrays import MIRROR_X, FloatArray, normalize_vectors, smoothstep
from glasses.design.design import Design
from glasses.design.prescription import PLANO, compute_lens_optics
from glasses.design.quantities import PupillaryDistance
from glasses.design.shape import Shape
from glasses.face.head_fit import MEAN_PD
from glasses.frame.front import (
    CLOSED_RIMS,
    LENS_RECESS_MM,
    FrameFront,
    Hinge,
    build_front,
    build_lens_edge,
    map_to_surface,
)
from glasses.frame.materials import BODY, METAL_COLOURS, TEMPLE_TIP, TRIM
from glasses.frame.mesh import Mesh, SweptBar, build_mesh
from glasses.frame.seating import FrameSupport

DEFAULT_TEMPLE_LENGTH_MM = 140.0
_X_AXIS = np.array([1.0, 0, 0])
_Y_AXIS = np.array([0.0, 1, 0])
# The shaft runs from the hinge to the ear, and the bend from the ear to the tip. Each has a parameter in [0, 1].
_SHAFT_T = np.linspace(0, 1, 22)
_SHAFT_BOW = np.sin(np.pi * _SHAFT_T)
_BOW_RANGE_MM = 1.6, 7.0
_SHAFT_TAPER = smoothstep(0.08, 0.75, _SHAFT_T)[:, None]
_SLEEVE_START_INDEX = 17  # the cross section at which a wire temple's plastic tip begins
_BEND_T = np.linspace(0, 1, 9)
_BEND_OFFSETS = np.c_[-7 * _BEND_T**2, -22 * _BEND_T**2.2, -43 * _BEND_T + 6 * _BEND_T**3]
_BEND_LENGTH_MM = float(np.linalg.norm(np.diff(_BEND_OFFSETS, axis=0), axis=1).sum())
_BEND_HEIGHT_AXES = np.c_[0 * _BEND_T, np.cos(_BEND_T), -np.sin(_BEND_T)]


@dataclass(frozen=True)
class FrameGeometry:
    mesh: Mesh
    lens_outlines: FloatArray  # 2 x N x 3: at x < 0 and at x > 0
    offset_mm: float  # along z, by which the frame was moved to rest on the nose


def build_frame(
    shape: Shape, design: Design, support: FrameSupport | None = None, pd: PupillaryDistance = MEAN_PD
) -> FrameGeometry:
    """With `support`, the frame rests on that nose, and its temples pass around that head and end at its ears."""
    front = build_front(shape, design)
    is_wire = design.material in METAL_COLOURS or design.rim == "rimless"
    offset = np.array([0, 0, support.compute_offset(front) if support else 0.0])
    negative_x_bars, positive_x_bars = (
        front.body
        + front.hardware
        + _build_visible_lens_edge(front, design, side, pd[side])
        + _build_temple(front.hinge, _route_shaft(front.hinge, design, support, side, offset), is_wire, not support)
        for side in (0, 1)
    )
    lens_outline = map_to_surface(front.lens_outline, LENS_RECESS_MM) + offset
    mesh = build_mesh([bar.mirror() for bar in negative_x_bars] + positive_x_bars)
    mesh = replace(mesh, vertices=mesh.vertices + offset.astype(mesh.vertices.dtype))
    return FrameGeometry(mesh, np.array([lens_outline * MIRROR_X, lens_outline]), float(offset[2]))


def compute_temple_length(hinge: Hinge, ear_position: FloatArray) -> float:
    """Return the length from the hinge to the tip, including the bend."""
    return float(np.linalg.norm(ear_position - hinge.position)) + _BEND_LENGTH_MM


def _route_shaft(
    hinge: Hinge, design: Design, support: FrameSupport | None, side: int, offset: FloatArray
) -> FloatArray:
    """Return the shaft's N x 3 centreline at x > 0, before the frame is moved by `offset`."""
    if support:
        end = support.ear_positions[side] * (1 if side else MIRROR_X) - offset
    else:
        direction = normalize_vectors(np.array([0.02, (5 - hinge.position[1]) / 200, -1]))
        end = hinge.position + ((design.arm_mm or DEFAULT_TEMPLE_LENGTH_MM) - _BEND_LENGTH_MM) * direction
    shaft = hinge.position + np.outer(_SHAFT_T, end - hinge.position)
    overlaps_mm = support.get_half_width(side, shaft[:, 2] + offset[2]) - shaft[:, 0] if support else 0 * _SHAFT_T
    shaft[:, 0] += _SHAFT_BOW * np.clip((overlaps_mm[1:-1] / _SHAFT_BOW[1:-1]).max(), *_BOW_RANGE_MM)
    return shaft


def _build_visible_lens_edge(front: FrameFront, design: Design, side: int, monocular_pd_mm: float) -> list[SweptBar]:
    """A plano lens's edge is invisible if the lens is tinted or is enclosed in an acetate rim."""
    prescription = design.prescription or PLANO
    is_enclosed = design.rim in CLOSED_RIMS and design.material not in METAL_COLOURS
    is_edge_visible = any(prescription.powers) or (design.lens == "clear" and not is_enclosed)
    is_bevel_visible = design.rim in ("half", "rimless")
    if not (is_edge_visible or is_bevel_visible):
        return []
    optics = compute_lens_optics(front.lens_outline, monocular_pd_mm, prescription.powers[side], prescription.index)
    return list(compress(build_lens_edge(front, optics.edge_thickness_mm), (is_edge_visible, is_bevel_visible)))


def _build_temple(hinge: Hinge, shaft: FloatArray, is_wire: bool, include_bend: bool) -> list[SweptBar]:
    end_height = max(0.6 * hinge.height, 1.5 if is_wire else 3.0)
    half_height = _Y_AXIS * (hinge.height + (end_height - hinge.height) * _SHAFT_TAPER) / 2
    half_depth = _X_AXIS * hinge.thickness / 2
    bevel_radius = 0.4 + 0.18 * hinge.thickness
    material_index = BODY
    bars = [SweptBar(shaft - half_height, shaft + half_height, half_depth, bevel_radius, material_index)]
    if is_wire:  # the bend continues the sleeve's cross section and material
        end_height = max(end_height + 0.8, 3.0)
        half_height = _Y_AXIS * end_height / 2
        half_depth = _X_AXIS * 1.3
        bevel_radius = 1.2
        material_index = TEMPLE_TIP
        sleeve = shaft[_SLEEVE_START_INDEX:]
        bars.append(SweptBar(sleeve - half_height, sleeve + half_height, half_depth, bevel_radius, material_index))
    elif hinge.height >= 4:
        plaque = shaft[0] + np.outer([0.6, 1, 2, 2.4], shaft[1] - shaft[0]) + half_depth
        half_height = np.outer([0.2, 0.55, 0.55, 0.2], _Y_AXIS)
        bars.append(SweptBar(plaque - half_height, plaque + half_height, _X_AXIS * 0.25, 0.2, TRIM))
    if include_bend:
        bend = shaft[-1] + _BEND_OFFSETS
        half_height = _BEND_HEIGHT_AXES * (end_height / 2 * (1 + 0.45 * np.sin(np.pi * _BEND_T**2)))[:, None]
        bars.append(SweptBar(bend - half_height, bend + half_height, half_depth, bevel_radius, material_index))
    return bars
