"""Derive any number of distinct faces from a few portraits, by morphing, recolouring and turning them."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from benchmarks.quality.face_reposing import project_portrait
from eyebase.errors import FaceError, InputError
from eyebase.images.image_files import Pixels, list_images
from glasses import TryOn
from glasses.arrays import FloatArray, blur_image, sample_image, smoothstep
from glasses.face.alignment import ALIGNED_SIDE_PX, compute_alignment
from glasses.face.camera import create_rotation
from glasses.face.head_fit import Face
from glasses.imaging.photo import create_similarity
from glasses.imaging.polygons import fill_polygons
from glasses.landmarks import FACE_OUTLINE, MID_NOSE, compute_eye_centres

_SCALE = 0.5  # relative to the 1024 px crop; above PARSER_SCALE, so downsampling gives soft labels
_SIZE = (round(ALIGNED_SIDE_PX * _SCALE),) * 2
_CELL_PX = 12  # of the grid on which smooth fields are computed
_GRID_SIZE = (_SIZE[0] // _CELL_PX,) * 2
_GRID_PX = (np.indices(_GRID_SIZE, np.float32)[::-1].transpose(1, 2, 0) + 0.5) * _SIZE[0] / _GRID_SIZE[0]
_PIXEL_INDICES = np.ascontiguousarray(np.indices(_SIZE, np.float32)[::-1].transpose(1, 2, 0))
_MAX_MORPH_YAW_DEGREES = 12
_MAX_YAW_DEGREES = 42
_NECK_AXIS_MM = np.array([0, -20, -80.0])  # turning about this point keeps the head in front of its old outline


@dataclass(frozen=True)
class SourcePortrait:
    pixels: Pixels  # upright, with the eyes at the centre
    face: Face

    @property
    def face_mask(self) -> Pixels:
        return fill_polygons(_SIZE, [self.face.landmarks_px[FACE_OUTLINE]])

    @property
    def skin_colour(self) -> FloatArray:
        """The median RGB in [0, 1] of the nose and the cheeks."""
        x, y = self.face.landmarks_px[MID_NOSE].astype(int)
        return np.median(self.pixels[y + 10 : y + 45 : 4, x - 70 : x + 70 : 4], (0, 1)).clip(8, 245) / 255


def load_portraits(directory: Path, pattern: str) -> list[SourcePortrait]:
    """Load the usable faces in the files of `directory` whose names match the glob `pattern`."""
    models = TryOn()
    portraits = []
    for path in (path for path in list_images(directory) if path.match(pattern)):
        try:
            fitting = models.prepare(path, keep_glasses=True)
        except FaceError:
            continue
        face = fitting.face
        scale = _SCALE * np.hypot(*compute_alignment(face.landmarks_px)[0, :2])
        matrix = create_similarity(compute_eye_centres(face.landmarks_px).mean(0), scale, _SIZE)
        portraits.append(SourcePortrait(fitting.photo.warp(matrix, _SIZE), face.transform_view(matrix)))
    if not portraits:
        raise InputError(f"No file in {directory} that matches '{pattern}' has a usable face.")
    return portraits


def sample_portrait(portraits: list[SourcePortrait], rng: Generator) -> SourcePortrait:
    portrait, donor = (portraits[index] for index in rng.integers(len(portraits), size=2))
    if rng.random() < 0.75 and abs(portrait.face.camera.yaw_degrees - donor.face.camera.yaw_degrees) < (
        _MAX_MORPH_YAW_DEGREES
    ):
        portrait = _morph_portrait(portrait, donor, rng.uniform(0.35, 1))
    if rng.random() < 0.5:
        portrait = _turn_head(portrait, rng)
    if rng.random() < 0.65:
        portrait = _recolour_portrait(portrait, rng)
    return portrait


def _upsample_field(field: FloatArray) -> FloatArray:
    return np.asarray(cv2.resize(field.astype(np.float32), _SIZE), np.float32)


def _morph_portrait(portrait: SourcePortrait, donor: SourcePortrait, weight: float) -> SourcePortrait:
    """Blend the features of `donor` into `portrait`, which keeps its geometry, colour, hair and background."""
    landmarks_px = portrait.face.landmarks_px.astype(np.float32)
    offsets = _GRID_PX[..., None, :] - landmarks_px[::2]
    weights = 1 / (np.einsum("...i,...i", offsets, offsets) + 60) ** 3
    displacement = weights @ (donor.face.landmarks_px - landmarks_px)[::2] / weights.sum(2, keepdims=True)
    warped = sample_image(donor.pixels, _PIXEL_INDICES + _upsample_field(displacement))
    coarse_mask = cv2.resize(portrait.face_mask, _GRID_SIZE, interpolation=cv2.INTER_AREA) / np.float32(255)
    alpha = smoothstep(0.7, 1, blur_image(coarse_mask, 1.5))
    own_colour, donor_colour = (
        blur_image(cv2.resize(pixels, _GRID_SIZE, interpolation=cv2.INTER_AREA) * alpha[..., None], 3) + 1e-3
        for pixels in (portrait.pixels, warped)
    )
    matched = cv2.multiply(warped, _upsample_field(own_colour / donor_colour), dtype=cv2.CV_8U)
    alpha = _upsample_field(alpha * weight)
    return replace(portrait, pixels=np.asarray(cv2.blendLinear(matched, portrait.pixels, alpha, 1 - alpha), np.uint8))


def _turn_head(portrait: SourcePortrait, rng: Generator) -> SourcePortrait:
    face = portrait.face
    yaw_degrees = np.clip(face.camera.yaw_degrees + rng.normal(0, 17), -_MAX_YAW_DEGREES, _MAX_YAW_DEGREES)
    turn = create_rotation(np.radians(yaw_degrees - face.camera.yaw_degrees), np.radians(rng.normal(0, 6)))
    camera = replace(face.camera, rotation=turn @ face.camera.rotation)
    axis_shift_px = (face.camera.project(_NECK_AXIS_MM) - camera.project(_NECK_AXIS_MM))[:2]
    camera = replace(camera, origin=camera.origin + axis_shift_px)
    turned, is_head = project_portrait(portrait.pixels, face, camera, _SIZE)
    alpha = smoothstep(0.5, 1, blur_image(is_head.astype(np.float32), 1.5))
    landmarks_px = camera.project(face.landmarks_mm)[:, :2]
    return SourcePortrait(
        np.asarray(cv2.blendLinear(turned, portrait.pixels, alpha, 1 - alpha), np.uint8),
        replace(face, camera=camera, landmarks_px=landmarks_px, pupils_px=compute_eye_centres(landmarks_px)),
    )


def _recolour_portrait(portrait: SourcePortrait, rng: Generator) -> SourcePortrait:
    """Apply the gamma curves that give the skin a random colour. Most of the portraits are tanned or dark."""
    red = np.clip(portrait.skin_colour[0] + rng.uniform(-0.05, 0.35), 0.25, rng.uniform(0.8, 0.96))
    green = red * rng.uniform(0.66, 0.84)
    gammas = np.log([red, green, green * rng.uniform(0.76, 1.0)]) / np.log(portrait.skin_colour)
    levels = np.linspace(0, 1, 256)[:, None]
    toe = smoothstep(0, 1, (levels + 0.03) / (0.6 * portrait.skin_colour + 0.03))  # keeps the pupils and lashes dark
    curves = levels + (levels**gammas - levels) * toe
    return replace(portrait, pixels=np.asarray(cv2.LUT(portrait.pixels, np.rint(255 * curves[None]).astype(np.uint8))))
