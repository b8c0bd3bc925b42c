"""Optical properties of frame parts and lenses. All colours are linear RGB."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from glasses.arrays import FloatArray, blur_image, smoothstep
from glasses.design.design import COLOURED_MATERIALS, Design, parse_colour

BODY, TRIM, TEMPLE_TIP, LENS_EDGE, LENS_BEVEL, NOSE_PAD = range(6)  # material indices
POLISHED, ROUGH, BEVELLED, WIRE = range(4)  # surface types; the renderer has one reflection map for each
METAL_COLOURS = {"gold": (0.92, 0.68, 0.34), "silver": (0.80, 0.80, 0.82), "gunmetal": (0.13, 0.115, 0.11)}
TORTOISE_TEXTURE_SIZE = 256
TORTOISE_TEXELS_PER_MM = 3.0
_PLASTIC_REFLECTANCE = 0.045

ColourTransform = Callable[[FloatArray], FloatArray]  # ... x 3 to ... x 3


class Materials(NamedTuple):
    """One row for each material index. A textured material interpolates between its two colours."""

    albedo: FloatArray  # rows x 2 x 3: diffuse reflectance
    transmittance: FloatArray  # rows x 2 x 3
    reflectance: FloatArray  # rows x 3: specular, at normal incidence
    surface_types: FloatArray  # rows x 2: for flat triangles, and for curved ones
    is_textured: FloatArray  # rows: 1 if the tortoiseshell texture applies, else 0
    opacity: FloatArray  # rows


class LensMaterial(NamedTuple):
    top_transmittance: FloatArray
    bottom_transmittance: FloatArray
    reflectance: FloatArray


def get_frame_materials(design: Design, transform_colours: ColourTransform) -> Materials:
    """`transform_colours` maps colours to those that the photo's camera would record."""
    materials = _build_materials(design.material, design.colour)
    return materials._replace(
        albedo=transform_colours(materials.albedo),
        transmittance=transform_colours(materials.transmittance),
        reflectance=transform_colours(materials.reflectance),
    )


def create_lens_material(design: Design, transform_colours: ColourTransform) -> LensMaterial:
    """`transform_colours` maps colours to those that the photo's camera would record."""
    clear_transmittance = np.full(3, 0.985)
    coating_reflectance = np.array([0.004, 0.006, 0.006])
    colours = clear_transmittance, clear_transmittance, coating_reflectance
    if design.lens != "clear":
        tint = _parse_linear_colour(design.tint) + 1e-3
        hue = tint / tint.max()
        transmittance = clear_transmittance * (1 - 0.88 * design.darkness) ** 2 * hue ** min(1.0, 1.3 * design.darkness)
        reflectance = 0.42 * hue if design.lens == "mirror" else np.full(3, 0.022)
        colours = transmittance * (0.4 if design.lens == "mirror" else 1), transmittance, reflectance
        if design.lens == "gradient":
            colours = 0.7 * transmittance, clear_transmittance * transmittance**0.25, reflectance
    return LensMaterial(*transform_colours(np.array(colours, np.float32)))


@functools.cache
def get_tortoise_texture() -> FloatArray:
    """Return the tileable tortoiseshell pattern: a square of TORTOISE_TEXTURE_SIZE float32 texels in [0, 1]."""
    rng = np.random.default_rng(5)

    def generate_noise(sigma: float, aspect_ratio: float) -> FloatArray:
        padding = 48
        noise = np.pad(rng.normal(size=(TORTOISE_TEXTURE_SIZE,) * 2), padding, "wrap")
        noise = np.asarray(cv2.GaussianBlur(noise, (0, 0), sigmaX=sigma * aspect_ratio, sigmaY=sigma), float)
        noise = noise[padding:-padding, padding:-padding]
        return noise / noise.std()

    pattern = smoothstep(-0.5, 1.7, generate_noise(3.6, 1.5) + 0.45 * generate_noise(1.2, 1.6))
    return blur_image(pattern, 0.6).astype(np.float32)


def _parse_linear_colour(colour: str) -> FloatArray:
    """Approximate the sRGB transfer function with a gamma of 2."""
    return (np.array(parse_colour(colour)) / 255) ** 2


@functools.lru_cache(maxsize=64)
def _build_materials(material: str, colour: str | None) -> Materials:
    trim_material = material if material in METAL_COLOURS else "gold" if material == "tortoise" else "silver"
    rows = (
        _create_body_row(material, colour),  # BODY
        _create_body_row(trim_material, None),  # TRIM
        _create_row([0.018, 0.011, 0.008]),  # TEMPLE_TIP
        _create_row(0.2, 0.72, 0.1, (WIRE, WIRE)),  # LENS_EDGE
        _create_row(0.0, 0.42, 0.12, (WIRE, WIRE)),  # LENS_BEVEL
        _create_row([0.06, 0.045, 0.025], [0.74, 0.68, 0.6], 0.16, (WIRE, WIRE)),  # NOSE_PAD
    )
    return Materials(*(np.array(column, np.float32) for column in zip(*rows, strict=True)))


def _create_body_row(material: str, colour: str | None) -> tuple[FloatArray, ...]:
    if material in METAL_COLOURS:
        metal_colour = np.array(METAL_COLOURS[material])
        return _create_row(0.025 * metal_colour, reflectance=0.9 * metal_colour, surface_types=(BEVELLED, WIRE))
    if material == "tortoise":
        albedo = [[0.005, 0.0025, 0.002], [0.1, 0.027, 0.004]]
        return _create_row(albedo, [[0, 0, 0], [0.09, 0.026, 0.002]], is_textured=True)
    base_colour = _parse_linear_colour(colour or COLOURED_MATERIALS[material])
    if material == "crystal":
        return _create_row(0.07 * base_colour, 0.72 * base_colour, 0.07)
    if material == "matte":
        return _create_row(0.75 * base_colour, reflectance=0.03, surface_types=(ROUGH, ROUGH))
    return _create_row(0.75 * base_colour)


def _create_row(
    albedo: object = 0.0,
    transmittance: object = 0.0,
    reflectance: object = _PLASTIC_REFLECTANCE,
    surface_types: tuple[int, int] = (POLISHED, BEVELLED),
    is_textured: bool = False,
) -> tuple[FloatArray, ...]:
    """Broadcast the arguments to one row of `Materials`."""
    zeros = np.zeros((2, 3))
    transmittances = zeros + np.array(transmittance)
    return (
        zeros + np.array(albedo),
        transmittances,
        zeros[0] + np.array(reflectance),
        np.array(surface_types),
        np.array(is_textured),
        1 - transmittances.mean(),
    )
