"""Render a frontal portrait from another direction, by projecting it onto the head that was fitted to it."""

import numpy as np
from numpy.typing import NDArray

from eyebase.images.image_files import Pixels
from glasses.arrays import sample_image
from glasses.face.camera import PinholeCamera, create_rotation
from glasses.face.head_fit import Face
from glasses.face.head_model import load_head_model
from glasses.render.kernels.rasterization import FAR_DEPTH, render_depth_map

_SIZE = 512, 512
_PX_PER_MM = 1.4
_DISTANCE_MM = 1000


def repose_portrait(pixels: Pixels, face: Face, yaw_deg: float, pitch_deg: float) -> Pixels:
    """The angles are as in `FaceMeasurement`. The background has the colour of the portrait's top left pixel."""
    rotation = create_rotation(np.radians(yaw_deg), np.radians(-pitch_deg))
    camera = PinholeCamera(rotation, np.array([_SIZE[0] / 2 + yaw_deg, 240]), _PX_PER_MM, 1 / _DISTANCE_MM)
    projected, is_head = project_portrait(pixels, face, camera, _SIZE)
    return np.where(is_head[..., None], projected, pixels[0, 0])


def project_portrait(
    pixels: Pixels, face: Face, camera: PinholeCamera, size: tuple[int, int]
) -> tuple[Pixels, NDArray[np.bool_]]:
    """Return the view of `camera` at `size` (width, height), and the mask of the head, outside which it is invalid."""
    depth = render_depth_map(camera.project(face.head_vertices), load_head_model().triangles, size)
    is_head = depth > FAR_DEPTH
    rows, columns = np.indices(depth.shape, np.float32) + 0.5
    source_points = face.camera.project(camera.unproject(columns, rows, depth * is_head))[..., :2]
    return sample_image(pixels, source_points - 0.5), is_head
