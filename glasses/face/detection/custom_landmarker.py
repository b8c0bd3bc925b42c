"""Seed the dense mesh with the detections and points of a caller's `Landmarker`."""

import cv2
import numpy as np

from eyebase.images.image_files import Pixels
from glasses.face.detection.blazeface import FaceBox
from glasses.face.detection.crops import compute_roll_degrees
from glasses.face.detection.mesh import compute_bounding_region
from glasses.imaging.photo import Photo, create_similarity, inverse_transform_points
from glasses.landmarks import Landmarker

_MAX_UPSCALE = 2.0
_IBUG_OUTER_EYE_CORNERS = [36, 45]
_MESH_TO_IBUG_SIDE_RATIO = 1.15  # the mesh includes the forehead
_LOGIT_PER_SCORE = 2.0


def detect_with_landmarker(
    photo: Photo, landmarker: Landmarker, min_side_px: float, roll_degrees: float
) -> list[FaceBox]:
    """Return the faces of `min_side_px` or larger that are roughly upright once the photo is rolled back."""
    scale = min(landmarker.smallest_side / min_side_px, _MAX_UPSCALE)
    width, height = np.ceil(np.array(photo.size) * scale).astype(int).tolist()
    size = (max(width, height),) * 2 if roll_degrees else (width, height)
    matrix = create_similarity(np.array(photo.size) / 2, scale, size, roll_degrees)
    grey: Pixels = np.asarray(cv2.cvtColor(photo.warp(matrix, size), cv2.COLOR_RGB2GRAY))
    boxes = []
    for centre, side, score in landmarker.detect(grey):
        points = inverse_transform_points(matrix, np.asarray(landmarker.landmarks(grey, centre, side), float))
        region = compute_bounding_region(points, compute_roll_degrees(points[_IBUG_OUTER_EYE_CORNERS]))
        side_px = region.side * _MESH_TO_IBUG_SIDE_RATIO
        boxes.append(FaceBox(region.centre, side_px, region.roll_degrees, _LOGIT_PER_SCORE * min(score, 1)))
    return boxes
