"""The scene for a face in a photo."""

from functools import partial

import cv2
import numpy as np

from eyebase.images.image_files import Pixels
from glasses.arrays import FloatArray, blur_image, normalize_vectors, smoothstep
from glasses.face.head_fit import Face
from glasses.face.head_model import load_head_model
from glasses.face.occlusion.segmentation import segment_occluders
from glasses.frame.seating import FrameSupport, locate_ears, tilt_to_frame_axes
from glasses.imaging.photo import Photo
from glasses.jit import compute_in_parallel
from glasses.render.estimation.camera_response import CameraResponse, estimate_camera_response
from glasses.render.estimation.head_crop import crop_head
from glasses.render.estimation.lighting import Illumination, estimate_illumination
from glasses.render.kernels.rasterization import FAR_DEPTH, render_depth_map
from glasses.render.kernels.shadows import ShadowMap, build_shadow_map
from glasses.render.scene import CoarseGrid, Scene, build_scene

# The corners of a box that contains the largest frame front and its shadow.
_FRONT_BOUNDS_MM = np.array([[x, y, z] for x in (-90, 90) for y in (-52, 42) for z in (-8, 24)], float)
_EAR_MARGINS_MM = np.array([[-9, -14, -8], [9, 9, -8]])
_JPEG_BLOCK_PX = 16  # the window is aligned to this, so that its JPEG blocks coincide with those of the photo
_AMBIENT_DIRECTION = normalize_vectors(np.array([0, 0.42, 1.0]))
_AMBIENT_ANGULAR_RADIUS = 0.6
_OUTLINE_INSET_MM = 0.8
_SHADOW_MAP_SIZE_MM = 200, 130


def build_face_scene(photo: Photo, face: Face) -> tuple[Scene, int, int]:
    """Return the scene of the region around the eyes, and that region's left and top in the photo's pixels."""
    occluders = segment_occluders(photo, face)
    face, ear_positions = tilt_to_frame_axes(face, locate_ears(face, occluders.find_ear_roots()))
    vertices = face.head_vertices
    triangles = load_head_model().triangles
    left, top, right, bottom = _compute_window(photo, face, ear_positions)
    corner = np.array([left, top], float)
    size = right - left, bottom - top
    image = np.array(photo.get_pixels()[top:bottom, left:right])
    window_face = face.crop_view(corner)

    def estimate_lighting() -> tuple[CameraResponse, Illumination]:
        head_crop = crop_head(photo, face)
        response = estimate_camera_response(head_crop, image, window_face)
        return response, response.transform_illumination(estimate_illumination(head_crop))

    (response, illumination), depth, hair_masks = compute_in_parallel(
        estimate_lighting,
        lambda: _render_occluder_depth(window_face, size),
        lambda: occluders.compute_masks(corner, size),
    )

    grid = CoarseGrid.from_camera(window_face.camera, size)
    head_depth = grid.render_depth(vertices, triangles)
    coarse_depth = _extrapolate_depth(head_depth)
    skin_weights = _feather_mask((head_depth > FAR_DEPTH).astype(np.uint8))
    skin_positions = grid.unproject(coarse_depth)
    lights = (
        (illumination.key_direction, illumination.key_angular_radius, illumination.key_fraction),
        (_AMBIENT_DIRECTION, _AMBIENT_ANGULAR_RADIUS, 1 - illumination.key_fraction),
    )

    def build_light_map(direction: FloatArray, angular_radius: float, fraction: float) -> ShadowMap:
        intensity = fraction * skin_weights
        return build_shadow_map(
            direction @ face.camera.rotation, angular_radius, intensity, vertices, triangles, skin_positions,
            _SHADOW_MAP_SIZE_MM,
        )  # fmt: skip

    shadow_maps = tuple(compute_in_parallel(*(partial(build_light_map, *light) for light in lights)))
    scene = build_scene(
        image, window_face.camera, depth, hair_masks, shadow_maps, illumination, response,
        FrameSupport.from_head(vertices, ear_positions), face.monocular_pd,
    )  # fmt: skip
    return scene, left, top


def _render_occluder_depth(face: Face, size: tuple[int, int]) -> FloatArray:
    """Return the head's depth at every pixel, since the nose's edge needs the full resolution."""
    depth = render_depth_map(face.camera.project(face.head_vertices), load_head_model().triangles, size)
    # Erode the occluder, because a gap between the far temple and the cheek is more visible than a small overlap.
    cv2.erode(depth, np.ones((1, 2 * round(_OUTLINE_INSET_MM * face.camera.px_per_mm) + 1), np.uint8), dst=depth)
    return depth


def _compute_window(photo: Photo, face: Face, ear_positions: FloatArray) -> tuple[int, ...]:
    """Return the (left, top, right, bottom) of the pixels that a frame can affect."""
    ear_bounds = (ear_positions[:, None] + _EAR_MARGINS_MM).reshape(-1, 3)
    blocks = face.camera.project(np.vstack([_FRONT_BOUNDS_MM, ear_bounds]))[:, :2] / _JPEG_BLOCK_PX
    window = np.array([np.floor(blocks.min(0)), np.ceil(blocks.max(0))]) * _JPEG_BLOCK_PX
    return tuple(np.clip(window, 0, photo.size).astype(int).ravel().tolist())


def _extrapolate_depth(depth: FloatArray) -> FloatArray:
    """Extend the head mesh's `depth` beyond its silhouette, because the face's outline in the photo may be larger."""
    dilated_depth = cv2.dilate(depth, np.ones((5, 5), np.uint8))
    for _ in range(3):
        depth = np.where(depth > FAR_DEPTH, depth, dilated_depth - 6)
        depth[depth < FAR_DEPTH] = FAR_DEPTH
        dilated_depth = cv2.dilate(depth, np.ones((9, 9), np.uint8))
    return blur_image(np.maximum(depth, -130), 0.6)


def _feather_mask(mask: Pixels) -> FloatArray:
    """Return weights that rise from 0 at the boundary of `mask` to 1 at four cells inside it."""
    return smoothstep(0.5, 4.5, np.asarray(cv2.distanceTransform(mask, cv2.DIST_L2, 3), np.float32))
