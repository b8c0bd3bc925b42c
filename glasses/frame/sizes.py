"""Frame sizes in the boxing system (ISO 8624), measured on the rendered geometry."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from glasses.arrays import MIRROR_X, FloatArray
from glasses.design.design import Design
from glasses.design.prescription import LensOptics, compute_lens_optics
from glasses.design.quantities import TEMPLE_LENGTH_RANGE_MM, PupillaryDistance, SizeMarking
from glasses.design.shape import OUTLINE_POINTS, Shape
from glasses.face.head_fit import MEAN_PD, Face
from glasses.face.scale import PdEstimate
from glasses.frame.assembly import DEFAULT_TEMPLE_LENGTH_MM, compute_temple_length
from glasses.frame.front import FrameFront, build_front
from glasses.frame.mesh import build_mesh

FRAME_TO_FACE_WIDTH_RATIO = 0.94  # of the frame that fits best
_WIDTH_TOLERANCE_MM = 5.0


@dataclass(frozen=True)
class FrameSizes:
    """Millimetres. As opticians measure it, a lens includes the bevel that lies in the rim's groove."""

    lens_width: float
    bridge: float  # the distance between lenses
    temple_length: float
    lens_height: float
    total_width: float

    @classmethod
    def from_front(cls, front: FrameFront, design: Design) -> "FrameSizes":
        outline = front.lens_outline
        return cls(
            lens_width=float(np.ptp(outline.real)),
            bridge=float(2 * outline.real.min()),
            temple_length=float(design.arm_mm or DEFAULT_TEMPLE_LENGTH_MM),
            lens_height=float(np.ptp(outline.imag)),
            total_width=float(2 * build_mesh(front.body).vertices[:, 0].max()),
        )

    def __str__(self) -> str:
        return f"{self.lens_width:.0f}\N{WHITE SQUARE}{self.bridge:.0f}-{self.temple_length:.0f}"


@dataclass(frozen=True)
class WidthFit:
    """A frame's width relative to the best width for a face."""

    excess_mm: float  # negative if the frame is too narrow
    error_mm: float  # one standard deviation
    is_estimate: bool  # the pupillary distance was neither given nor measured with a card

    @classmethod
    def from_shape(cls, shape: Shape, face: Face) -> "WidthFit":
        excess_mm = shape.width_mm - FRAME_TO_FACE_WIDTH_RATIO * face.width_mm
        return cls(excess_mm, FRAME_TO_FACE_WIDTH_RATIO * face.width_error_mm, not face.has_known_pd)

    @property
    def category(self) -> Literal["right", "wide", "narrow", "unknown"]:
        if abs(self.excess_mm) > max(_WIDTH_TOLERANCE_MM, self.error_mm):
            return "wide" if self.excess_mm > 0 else "narrow"
        return "right" if 2 * self.error_mm <= _WIDTH_TOLERANCE_MM else "unknown"

    def __str__(self) -> str:
        if self.category == "unknown":
            return (
                "We cannot tell whether this frame fits, since the width of your face is known only to "
                f"±{self.error_mm:.0f} mm. Give your pupillary distance, or measure it with a card."
            )
        description = "the right width for you"
        if self.category != "right":
            description = f"{self.category} for you, by about {abs(self.excess_mm):.0f} mm"
        caveat = " That is an estimate until you give your pupillary distance." if self.is_estimate else ""
        return f"This frame is {description}.{caveat}"


@dataclass(frozen=True)
class SizeReport:
    """A design's sizes, fit and lens optics, as displayed to a shopper."""

    sizes: FrameSizes
    lenses: tuple[LensOptics, ...]  # (right eye, left eye); empty without a prescription
    fit: WidthFit | None  # None without a face
    pd: PupillaryDistance | None  # None unless the user entered one
    size_source: str | None  # `Design.size_source`
    contradicting_pd: PdEstimate | None = None  # `Face.contradicting_pd`

    @classmethod
    def from_design(
        cls, shape: Shape, design: Design, face: Face | None, pd: PupillaryDistance | None = None
    ) -> "SizeReport":
        """`pd` sets the optical centres if `face` is None."""
        front = build_front(shape, design)
        sizes = FrameSizes.from_front(front, design)
        lenses: tuple[LensOptics, ...] = ()
        if prescription := design.prescription:
            lenses = tuple(
                compute_lens_optics(front.lens_outline, pd_mm, power, prescription.index)
                for pd_mm, power in zip(face.monocular_pd if face else pd or MEAN_PD, prescription.powers, strict=True)
            )
        if face is None:
            return cls(sizes, lenses, None, pd, design.size_source)
        pd = face.monocular_pd if face.has_known_pd else None
        return cls(sizes, lenses, WidthFit.from_shape(shape, face), pd, design.size_source, face.contradicting_pd)

    def lines(self) -> list[str]:
        """Return the report as lines of text."""
        sizes = self.sizes
        wearer_sentences = [str(self.fit)] if self.fit else []
        if self.pd and self.pd.right_mm != self.pd.left_mm:
            wearer_sentences.append(
                f"Your pupillary distances are {self.pd.right_mm:g} mm (right) and {self.pd.left_mm:g} mm (left)."
            )
        if self.pd and (estimate := self.contradicting_pd):
            wearer_sentences.append(
                f"Check your pupillary distance: you gave {self.pd.total_mm:g} mm, and this photo suggests "
                f"{estimate.value_mm:.0f} ± {estimate.error_mm:.0f} mm."
            )
        return [
            f"{sizes}: lenses {sizes.lens_width:.1f} mm wide and {sizes.lens_height:.1f} mm high, "
            f"bridge {sizes.bridge:.1f} mm, {sizes.total_width:.1f} mm in all.",
            *([" ".join(wearer_sentences)] if wearer_sentences else []),
            *(
                f"The {side} eye looks {lens.magnification:.0%} of its size, "
                f"through a lens {lens.centre_thickness_mm:.1f} mm "
                f"thick at its centre and up to {lens.edge_thickness_mm.max():.1f} mm at its edge."
                for side, lens in zip(("right", "left"), self.lenses, strict=False)
            ),
        ]


def compute_required_temple_length(shape: Shape, design: Design, face: Face) -> float:
    """Return the temple length for `face` in mm, clipped to TEMPLE_LENGTH_RANGE_MM."""
    ear_position = (face.ear_positions[0] * MIRROR_X + face.ear_positions[1]) / 2
    length_mm = compute_temple_length(build_front(shape, design).hinge, ear_position)
    return float(np.clip(length_mm, *TEMPLE_LENGTH_RANGE_MM))


def resize_shape_vector(shape_vector: FloatArray, marking: SizeMarking) -> FloatArray:
    """Return `shape_vector` with the lens width and bridge of `marking`. Lens proportions and rim widths are kept."""
    resized_vector = shape_vector.copy()
    outline_slice = slice(0, 2 * OUTLINE_POINTS)
    scalars_slice = slice(3 * OUTLINE_POINTS, None)
    for _ in range(3):  # iterate, because the groove does not scale and `Shape.from_vector` smooths the outline
        shape = Shape.from_vector(resized_vector)
        x = build_front(shape, Design()).lens_outline.real
        scale = marking.lens_width / np.ptp(x)
        translation = marking.bridge / 2 - x.min() * scale, 0
        resized_vector[outline_slice] = (resized_vector[outline_slice].reshape(-1, 2) * scale + translation).ravel()
        scaled_shape = replace(shape, bridge_y=shape.bridge_y * scale, endpiece_y=shape.endpiece_y * scale)
        resized_vector[scalars_slice] = scaled_shape.to_vector()[scalars_slice]
    return resized_vector
