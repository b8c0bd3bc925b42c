"""The scene for a product shot: the frame alone, above a uniform floor."""

import functools

import numpy as np

from glasses.arrays import normalize_vectors
from glasses.face.camera import PinholeCamera, create_rotation
from glasses.frame.mesh import triangulate_grid
from glasses.render.estimation.camera_response import CameraResponse
from glasses.render.estimation.lighting import Illumination
from glasses.render.kernels.rasterization import FAR_DEPTH
from glasses.render.kernels.shadows import build_shadow_map
from glasses.render.scene import CoarseGrid, Scene, build_scene

_YAW_RANGE_DEGREES = -70.0, 70.0
_PITCH_RANGE_DEGREES = 4.0, 40.0
_BACKGROUND_COLOUR = 244, 242, 238
_FLOOR_Y_MM = -33.0
_VIEW_SIZE_MM = 200, 125
_VIEW_CENTRE_MM = np.array([0.0, -6, -42])
_CAMERA_DISTANCE_MM = 700
_SHADOW_MAP_SIZE_MM = 220, 260
_ILLUMINATION = Illumination(
    key_direction=normalize_vectors(np.array([-0.45, 0.6, 0.75])),
    key_fraction=0.55,
    key_angular_radius=0.3,
    white_point=np.full(3, 1.05),
    bounce_colour=np.full(3, 1.6),
    wire_fill_gain=1.3,
)


@functools.lru_cache(maxsize=4)
def build_product_scene(width: int, yaw_degrees: float, pitch_degrees: float) -> Scene:
    """`width` is in pixels. `yaw_degrees` is clipped to [-70, 70], and `pitch_degrees` to [4, 40]."""
    height = round(width * _VIEW_SIZE_MM[1] / _VIEW_SIZE_MM[0])
    yaw, pitch = np.radians([np.clip(yaw_degrees, *_YAW_RANGE_DEGREES), np.clip(pitch_degrees, *_PITCH_RANGE_DEGREES)])
    px_per_mm = width / _VIEW_SIZE_MM[0] / (0.92 + 0.2 * abs(np.sin(2 * yaw)) ** 0.5)
    camera = PinholeCamera(create_rotation(yaw, pitch), np.zeros(2), px_per_mm, 1 / _CAMERA_DISTANCE_MM)
    camera = camera.crop_view(camera.project(_VIEW_CENTRE_MM)[:2] - np.array([width, height]) / 2)

    x, z = np.meshgrid(np.linspace(-150, 150, 21), np.linspace(-190, 110, 21))
    floor_vertices = np.stack([x, np.full_like(x, _FLOOR_Y_MM), z], axis=-1).reshape(-1, 3)
    floor_triangles = triangulate_grid(*x.shape)
    grid = CoarseGrid.from_camera(camera, (width, height))
    floor_depth = grid.render_depth(floor_vertices, floor_triangles)
    shadow_map = build_shadow_map(
        direction=np.array([0.0, 1, 0]),
        angular_radius=0.9,
        intensity=0.8 * (floor_depth > FAR_DEPTH),
        vertices=floor_vertices,
        triangles=floor_triangles,
        cell_positions=grid.unproject(floor_depth),
        size_mm=_SHADOW_MAP_SIZE_MM,
    )
    background = np.tile(np.tile(np.array(_BACKGROUND_COLOUR, np.uint8), (width, 1)), (height, 1, 1))
    surface_depth = np.full((height, width), FAR_DEPTH, np.float32)
    hair_masks = np.zeros((height, width, 2), np.uint8)
    return build_scene(background, camera, surface_depth, hair_masks, (shadow_map,), _ILLUMINATION, CameraResponse())
