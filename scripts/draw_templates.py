"""Draws the built-in frame templates into assets/templates: `python -m scripts.draw_templates`."""

from dataclasses import dataclass

import cv2
import numpy as np
import shapely
from PIL import Image
from shapely import affinity

from eyebase.files import ASSETS_DIRECTORY
from glasses.arrays import FloatArray, normalize_vectors, smoothstep

PX_PER_MM = 8
IMAGE_SIZE_MM = 170, 80
MAX_WIRE_RIM_MM = 2.0  # a wider rim is cut from sheet material, and is thinner below the lens
TOP_EDGE_SAG = 0.24  # of a square lens, as a fraction of its half height


@dataclass(frozen=True)
class TemplateSpec:
    """One lens with its rim, bridge and endpiece, in millimetres, with x increasing away from the nose."""

    width: float
    height: float
    # Superellipse exponents (2 is round) of the upper outer, upper inner, lower inner and lower outer quadrants.
    corners: tuple[float, float, float, float] = (2, 2, 2, 2)
    widest_y: float = 0.0  # the y of the widest point, as a fraction of the half height
    taper: float = 0.0  # the narrowing of the bottom on the nasal side
    sweep: float = 0.0  # the upward shear of the temporal side
    rim: float = 3.0
    brow: float = 0.0  # extra rim width along the top
    wing: float = 0.0  # extra rim width at the upper outer corner
    gap: float = 18.0  # the distance between the lenses
    hinge: float = 0.76  # the y of the endpiece, as a fraction of the half height
    polygon: tuple[tuple[float, float], ...] = ()  # vertices that replace the superellipse


HEXAGON = ((1, 0.12), (0.56, 1), (-0.56, 1), (-1, 0.12), (-0.46, -1), (0.52, -1))
OCTAGON = ((1, 0.45), (0.52, 1), (-0.52, 1), (-1, 0.45), (-0.94, -0.35), (-0.4, -1), (0.48, -1), (1, -0.4))
CROWN = ((1, 0.35), (0.55, 1), (-0.55, 1), (-1, 0.35), (-0.88, -0.4), (-0.4, -0.95), (0.35, -1), (0.88, -0.5))
TEMPLATE_SPECS = {
    "rectangle": TemplateSpec(54, 34, (6.7, 4.5, 3, 3.4), 0.42, 0.15, 0.5, 3.2, 0.7, gap=17),
    "rectangle-slim": TemplateSpec(54, 30, (6.7, 4.5, 3, 3.6), 0.3, 0.1, 0.4, 1.8, gap=17),
    "rectangle-bold": TemplateSpec(53, 36, (7.5, 5, 3.4, 4), 0.42, 0.15, 0.6, 4.4, 1.2),
    "rectangle-soft": TemplateSpec(53, 37, (5.5, 3.7, 2.6, 2.9), 0.42, 0.15, 0.6, 2.8, 0.5),
    "rectangle-wide": TemplateSpec(55, 33, (9.4, 4.8, 2.9, 3.3), 0.45, 0.14, 1.2, 3.0, 0.8, 1.2, 16, 0.82),
    "rectangle-wire": TemplateSpec(54, 33, (8, 4.5, 2.8, 3.1), 0.4, 0.14, 0.8, 1.5, gap=17),
    "trapezoid-low": TemplateSpec(54, 35, (9.4, 4.1, 2.6, 2.8), 0.5, 0.16, 1.8, 3.4, 1.0, 1.6, 17, 0.84),
    "square": TemplateSpec(51, 43, (7.2, 5, 3.2, 3.6), 0.42, 0.15, 0.4, 3.4, 0.6, gap=19),
    "square-wire": TemplateSpec(52, 44, (6.7, 4.5, 3, 3.4), 0.25, 0.1, 0.2, 1.6),
    "square-soft": TemplateSpec(51, 42, (5.4, 3.6, 2.5, 2.8), 0.42, 0.15, 0.6, 3.0, 0.4, gap=19),
    "round": TemplateSpec(47, 45.5, rim=3.2, gap=21, hinge=0.25),
    "round-wire": TemplateSpec(48, 46, rim=1.5, gap=21, hinge=0.15),
    "round-bold": TemplateSpec(46, 43, (2.1, 2.1, 2, 2), 0.05, rim=4.8, gap=23, hinge=0.3),
    "oval": TemplateSpec(52, 35, (2.2, 2.2, 2.1, 2.1), 0.05, 0.03, 0.3, 2.8, hinge=0.35),
    "oval-wire": TemplateSpec(51, 32, (2.2, 2.2, 2.1, 2.1), 0.05, rim=1.5, gap=19, hinge=0.2),
    "panto": TemplateSpec(48, 42, (2.5, 2.4, 2.05, 2.15), 0.22, 0.05, 0.3, 3.0, 0.4, gap=21, hinge=0.55),
    "panto-wire": TemplateSpec(49, 44, (2.4, 2.3, 2.05, 2.1), 0.2, 0.05, 0.2, 1.5, gap=20, hinge=0.4),
    "panto-crown": TemplateSpec(48, 42, rim=3.6, brow=0.5, gap=21, hinge=0.4, polygon=CROWN),
    "trapezoid": TemplateSpec(52, 39, (8.7, 3.9, 2.4, 2.7), 0.5, 0.16, 1.6, 3.8, 1.4, 1.4, 19, 0.84),
    "trapezoid-slim": TemplateSpec(53, 36, (8.1, 3.9, 2.5, 2.7), 0.45, 0.14, 1.4, 2.6, 0.9, 0.8, hinge=0.82),
    "d-frame": TemplateSpec(51, 40, (7, 4.1, 2.3, 2.5), 0.45, 0.08, 0.6, 3.0, 0.8, gap=19, hinge=0.78),
    "browline": TemplateSpec(51, 39, (7.2, 3.9, 2.3, 2.5), 0.45, 0.12, 1.2, 1.8, 2.2, 0.8, 20, 0.8),
    "flat-top": TemplateSpec(54, 41, (7, 6, 2.8, 3.2), 0.5, 0.16, 0.0, 3.4, 1.4, gap=17, hinge=0.82),
    "aviator": TemplateSpec(56, 47, (2.8, 3, 2, 2.6), 0.22, 0.17, -3.4, 1.5, gap=15, hinge=0.55),
    "aviator-bold": TemplateSpec(55, 45, (3.1, 3.2, 2.05, 2.7), 0.25, 0.17, -2.6, 3.2, 0.5, gap=16, hinge=0.6),
    "navigator": TemplateSpec(56, 43, (6.7, 4.3, 2.3, 3.4), 0.4, 0.26, -1.2, 1.7, gap=16),
    "cat-eye": TemplateSpec(52, 38, (3.6, 2.3, 2.3, 2.2), 0.25, 0.04, 4.6, 3.0, 0.6, 2.8, 17, 0.88),
    "cat-eye-sharp": TemplateSpec(53, 34, (3.8, 2.1, 2.4, 2), 0.25, 0.0, 6.2, 3.0, 0.6, 3.6, 17, 0.85),
    "cat-eye-soft": TemplateSpec(52, 41, (3.4, 2.5, 2.3, 2.4), 0.25, 0.08, 3.2, 2.6, 0.5, 1.6, 17, 0.8),
    "cat-eye-square": TemplateSpec(53, 38, (8, 3.5, 3, 3.1), 0.35, 0.08, 4.2, 3.6, 0.6, 2.2, 17, 0.88),
    "cat-eye-wire": TemplateSpec(53, 43, (3.8, 2.3, 2.2, 2.3), 0.25, 0.06, 4.4, 1.5, 0.2, 0.6, 17, 0.7),
    "cat-eye-bold": TemplateSpec(53, 39, (7, 2.6, 4.2, 2.6), 0.3, 0.0, 4.4, 4.0, 0.6, 2.4, 17, 0.8),
    "cat-eye-wing": TemplateSpec(53, 38, (9, 2.3, 4.6, 2.2), 0.2, 0.0, 3.6, 2.8, 0.6, 3.0, 17, 0.85),
    "cat-eye-deep": TemplateSpec(52, 42, (8, 2.4, 4.4, 2.3), 0.2, 0.0, 4.0, 2.6, 0.4, 2.4, 17, 0.8),
    "upswept": TemplateSpec(53, 35, (8.7, 3.2, 3.7, 2.6), 0.3, 0.03, 2.6, 2.6, 0.5, 1.2, 17, 0.7),
    "butterfly": TemplateSpec(54, 44, (4.4, 2.5, 2.3, 3.2), 0.2, 0.2, 2.6, 3.2, 0.5, 1.8, 16, 0.8),
    "butterfly-wide": TemplateSpec(55, 46, (5, 2.6, 2.4, 3.8), 0.15, 0.22, 2.2, 4.0, 0.4, 1.6, 17, 0.62),
    "hexagon": TemplateSpec(51, 44, rim=1.6, gap=20, hinge=0.15, polygon=HEXAGON),
    "hexagon-bold": TemplateSpec(50, 42, rim=3.6, gap=20, hinge=0.15, polygon=HEXAGON),
    "octagon": TemplateSpec(51, 42, rim=2.2, gap=19, hinge=0.4, polygon=OCTAGON),
    "oversized": TemplateSpec(55, 49, (5.8, 3.7, 2.6, 3.1), 0.25, 0.16, 1.0, 4.0, 0.6, 0.6, 17),
    "oversized-round": TemplateSpec(54, 50, (2.6, 2.3, 2.1, 2.3), 0.12, 0.08, 1.0, 3.2, 0.3, 0.6, hinge=0.55),
}


def compute_lens_outline(spec: TemplateSpec) -> FloatArray:
    """Return N x 2 (x, y) points in millimetres, anticlockwise, for the lens at x > 0."""
    if spec.polygon:
        ring = shapely.Polygon(spec.polygon).buffer(-0.25).buffer(0.25).exterior
        points = shapely.get_coordinates(shapely.orient_polygons(shapely.Polygon(ring.segmentize(0.02))))[:-1]
    else:
        angle = (np.arange(360) + 0.5) * np.pi / 180
        exponent = np.repeat(spec.corners, 90)
        direction = np.c_[np.cos(angle), np.sin(angle)]
        x, y = (direction / (np.abs(direction) ** exponent[:, None]).sum(1)[:, None] ** (1 / exponent[:, None])).T
        y = spec.widest_y + y * (1 - spec.widest_y * np.sign(y))
        y = y - TOP_EDGE_SAG * x * x * smoothstep(0, 1, y) * (1 - 2 / spec.corners[1])
        x = x + spec.taper * (1 - y) * (0.24 - 0.55 * x)
        points = np.c_[x, y + 2 * spec.sweep / spec.height * x * (0.85 + 0.15 * y)]
    points = (points - points.min(0)) / np.ptp(points, axis=0) * (spec.width, spec.height)
    return points + np.array([spec.gap, -spec.height]) / 2


def build_front_polygon(spec: TemplateSpec) -> shapely.Geometry:
    """Return the whole front in millimetres, with a hole for each lens."""
    lens = compute_lens_outline(spec)
    normal = normalize_vectors(np.roll(lens, -1, 0) - np.roll(lens, 1, 0))[:, ::-1] * (1, -1)
    wing = smoothstep(0.6, 1.0, normal @ normalize_vectors(np.array([1, 0.8])))
    rim = spec.rim * (1 + (0.16 * normal[:, 1] if spec.rim > MAX_WIRE_RIM_MM else 0))
    rim = rim + spec.brow * smoothstep(-0.1, 0.8, normal[:, 1]) + spec.wing * wing
    outer = shapely.Polygon(lens + normal * rim[:, None]).buffer(0)
    bar_height = 1.25 * (spec.rim + spec.brow) + 0.4
    bridge_y = 0.26 * spec.height + 1
    hinge_y = min(spec.hinge + 0.1, 0.9) * spec.height / 2
    bridge = shapely.LineString([(x, bridge_y + 0.8 - 0.012 * x * x) for x in np.linspace(-1, spec.gap / 2 + 7, 20)])
    endpiece = shapely.box(
        lens[:, 0].mean(),
        hinge_y - bar_height / 2 - 0.4,
        outer.bounds[2] + 5.5 - 0.4 * rim.mean(),
        hinge_y + bar_height / 2,
    )
    half = shapely.union_all([outer, bridge.buffer(bar_height / 2), endpiece]).buffer(1).buffer(-1) - shapely.Polygon(
        lens
    )
    return half | affinity.scale(half, -1, 1, origin=(0, 0))


def main() -> None:
    output_directory = ASSETS_DIRECTORY / "templates"
    output_directory.mkdir(exist_ok=True)
    for name, spec in TEMPLATE_SPECS.items():
        image = np.full(np.array(IMAGE_SIZE_MM[::-1]) * PX_PER_MM, 255, np.uint8)
        rings = [shapely.get_coordinates(ring) for ring in shapely.get_rings(build_front_polygon(spec))]
        rings_px = [(ring * (1, -1) + np.array(IMAGE_SIZE_MM) / 2) * PX_PER_MM - 0.5 for ring in rings]
        cv2.fillPoly(image, [np.rint(ring * 16).astype(np.int32) for ring in rings_px], 0, shift=4)
        Image.fromarray(image > 0).save(output_directory / f"{name}.png", optimize=True)


if __name__ == "__main__":
    main()
