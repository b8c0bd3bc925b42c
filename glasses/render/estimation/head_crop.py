"""A small, fixed-scale crop of the head: the input to the estimation of illumination and camera response."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from glasses.arrays import FloatArray, blur_image, normalize_vectors
from glasses.face.head_fit import Face
from glasses.face.head_model import load_head_model
from glasses.imaging.photo import Photo, create_similarity, inverse_transform_points
from glasses.imaging.polygons import fill_polygons
from glasses.landmarks import BROWS, EYES, FACE_OUTLINE, MID_NOSE, MOUTH
from glasses.render.kernels.rasterization import FAR_DEPTH, render_depth_map

LUMA_WEIGHTS = np.array([0.3, 0.59, 0.11], np.float32)
_HEAD_CROP_SIZE = 176, 176
_HEAD_PX_PER_MM = 0.8
_EYE_CROP_SIZE = 220, 200
_EYE_PX_PER_MM = 2.0


@dataclass(frozen=True)
class HeadCrop:
    image: FloatArray  # H x W x 3 sRGB in [0, 1]
    normals: FloatArray  # H x W x 3, of the head mesh, in view axes
    skin_mask: NDArray[np.bool_]
    eye_colours: FloatArray  # N x 3: the pixels inside both eyes, sampled at a higher resolution
    face: Face  # in this crop's pixels

    @property
    def skin_colour(self) -> FloatArray:
        return np.median(self.image[self.skin_mask], axis=0)


def crop_head(photo: Photo, face: Face) -> HeadCrop:
    size = _HEAD_CROP_SIZE
    centre = face.camera.project(np.array([0, -5.0, -30]))[:2]
    image, crop_face, matrix = _crop_at_scale(photo, face, centre, _HEAD_PX_PER_MM, size)
    depth = render_depth_map(crop_face.camera.project(face.head_vertices), load_head_model().triangles, size)
    gradient_y, gradient_x = np.gradient(blur_image(np.maximum(depth, -90), 1.2) * _HEAD_PX_PER_MM)
    normals = normalize_vectors(np.stack([-gradient_x, gradient_y, np.ones_like(gradient_y)], axis=-1))

    outline_mask = fill_polygons(size, [crop_face.landmarks_px[FACE_OUTLINE]])
    is_face = (outline_mask > 0) & (depth > FAR_DEPTH)
    feature_mask = fill_polygons(size, [crop_face.landmarks_px[indices] for indices in (*EYES, *BROWS, MOUTH)])
    skin_mask = cv2.dilate(feature_mask | ~is_face * np.uint8(255), np.ones((9, 9), np.uint8)) == 0
    rows, columns = np.indices(size) + 0.5
    photo_points = inverse_transform_points(matrix, np.dstack([columns, rows]))
    skin_mask &= ((photo_points >= 0) & (photo_points <= photo.size)).all(2)
    # Hair, beards and hands differ from the centre of the face by more than shading does.
    log_luma = np.log(image @ LUMA_WEIGHTS + 0.03)
    nose_distances_px = np.linalg.norm(np.dstack([columns, rows]) - crop_face.landmarks_px[MID_NOSE], axis=2)
    is_central_skin = skin_mask & (nose_distances_px < 42 * _HEAD_PX_PER_MM)
    skin_mask &= np.abs(log_luma - np.median(log_luma[is_central_skin])) < 0.85
    return HeadCrop(image, normals, skin_mask, _sample_eye_colours(photo, face), crop_face)


def _sample_eye_colours(photo: Photo, face: Face) -> FloatArray:
    image, crop_face, _ = _crop_at_scale(photo, face, face.camera.origin, _EYE_PX_PER_MM, _EYE_CROP_SIZE)
    return image[fill_polygons(_EYE_CROP_SIZE, [crop_face.landmarks_px[eye] for eye in EYES]) > 0]


def _crop_at_scale(
    photo: Photo, face: Face, centre: FloatArray, px_per_mm: float, size: tuple[int, int]
) -> tuple[FloatArray, Face, FloatArray]:
    """Return the crop in [0, 1], `face` in the crop's pixels, and the 2 x 3 matrix from the photo to the crop."""
    scale = px_per_mm / face.camera.px_per_mm
    matrix = create_similarity(centre, scale, size)
    return photo.warp(matrix, size) / np.float32(255), face.transform_view(matrix), matrix
