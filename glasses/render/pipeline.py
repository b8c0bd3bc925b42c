"""The work for each edit: build the frame's mesh, then rasterize, shade and composite it in parallel tiles."""

from functools import partial

import cv2
import numpy as np

from eyebase.images.image_files import Pixels
from glasses.arrays import FloatArray, smoothstep
from glasses.design.design import Design
from glasses.design.shape import Shape
from glasses.frame.assembly import build_frame
from glasses.frame.materials import create_lens_material, get_frame_materials, get_tortoise_texture
from glasses.frame.mesh import Mesh
from glasses.imaging.polygons import fill_polygons
from glasses.jit import compute_once, run_in_parallel
from glasses.render.estimation.camera_response import get_noise_texture
from glasses.render.kernels.compositing import CompositingParameters, composite_tile
from glasses.render.kernels.rasterization import (
    FAR_DEPTH,
    cull_back_faces,
    get_sample_offsets,
    rasterize_triangles,
    select_tile_triangles,
)
from glasses.render.kernels.shading import CHANNEL_COUNT, ProjectedMesh, ShadingParameters, shade_tile
from glasses.render.kernels.shadows import cast_shadows
from glasses.render.scene import Scene, compute_view_normals

_TILE_SIZE_PX = 128  # small enough that a tile's sample buffers fit in the CPU cache
_SKIN_SHADOW_ABSORPTION = np.array([0.7, 0.82, 0.87], np.float32)  # subsurface scattering makes shadows reddish
_FLOOR_SHADOW_ABSORPTION = np.full(3, 0.8, np.float32)
_SHADOW_FADE_RADII_MM = 25.0, 14.0  # outer and inner
_EMPTY_LAYER = np.zeros((0, 0, CHANNEL_COUNT), np.float32)


def render_glasses(scene: Scene, shape: Shape, design: Design) -> tuple[Pixels, Pixels]:
    """Return the scene with the glasses as H x W x 3 uint8 RGB, and H x W uint8 labels: 0 none, 1 frame, 2 lens."""
    camera = scene.camera
    response = scene.camera_response
    maps = scene.maps
    height, width = maps.photo.shape[:2]
    has_face = scene.support is not None
    if design.prescription:
        maps = maps._replace(refracted_photo=scene.refract_photo(design.prescription.powers))
    frame = build_frame(shape, design, scene.support, scene.pd)
    maps = maps._replace(lens_depth=maps.lens_depth + np.float32(frame.offset_mm / max(camera.rotation[2, 2], 0.3)))
    mesh = _project_mesh(scene, frame.mesh)
    materials = get_frame_materials(design, response.transform_colours)
    lens_material = create_lens_material(design, response.transform_colours)
    lens_mask = fill_polygons((width, height), camera.project(frame.lens_outlines)[..., :2], smooth=True)
    shading = _get_shading_parameters(scene)

    @compute_once
    def get_compositing_parameters() -> CompositingParameters:
        shadows = cast_shadows(scene.shadow_maps, frame, materials.opacity, design.lens != "clear")
        absorption: FloatArray = _FLOOR_SHADOW_ABSORPTION
        if has_face:
            shadows = shadows * _compute_shadow_weights(scene, mesh.projected)[..., None]
            absorption = response.transform_colours(_SKIN_SHADOW_ABSORPTION)
        return CompositingParameters(
            shadows=shadows,
            cell_size_px=scene.cell_size_px,
            shadow_absorption=absorption,
            lens_mask=lens_mask,
            lens_bottom_mm=float(shape.lens[:, 1].min()),
            lens_top_mm=float(shape.lens[:, 1].max()),
            black_level=response.black_level,
            sensor_noise=get_noise_texture() * np.float32(response.noise_sigma),
        )

    front_faces, bounding_boxes = cull_back_faces(mesh.projected, mesh.normals, mesh.triangles)
    sample_offsets = get_sample_offsets(5 if camera.px_per_mm > 3.3 else 8 if camera.px_per_mm > 1.9 else 13)
    blur_kernel = response.create_blur_kernel()
    blur_radius = len(blur_kernel) // 2
    image = maps.photo.copy()
    labels = np.zeros((height, width), np.uint8)

    def render_tile(x: int, y: int) -> None:
        tile = x, y, min(x + _TILE_SIZE_PX, width), min(y + _TILE_SIZE_PX, height)
        left = max(x - blur_radius, 0)
        top = max(y - blur_radius, 0)
        right = min(tile[2] + blur_radius, width)
        bottom = min(tile[3] + blur_radius, height)
        triangle_indices = select_tile_triangles(front_faces, bounding_boxes, left, top, right, bottom)
        layer = _EMPTY_LAYER
        if len(triangle_indices):
            depth = np.full(((bottom - top) * len(sample_offsets), right - left), FAR_DEPTH, np.float32)
            buffers = depth, np.empty(depth.shape, np.int32), np.zeros((bottom - top, right - left), np.int32)
            rasterize_triangles(mesh.projected, mesh.triangles, triangle_indices, left, top, sample_offsets, *buffers)
            layer = shade_tile(
                mesh,
                materials,
                shading,
                lens_material,
                maps,
                lens_mask,
                left,
                top,
                sample_offsets,
                *buffers,
                blur_kernel,
            )
        layer_corner = left - blur_radius, top - blur_radius
        composite_tile(maps, get_compositing_parameters(), lens_material, layer, *layer_corner, *tile, image, labels)

    # The tiles at eye level have the most triangles. They go first, to occupy one core while another casts the shadows.
    corners = [(x, y) for y in range(0, height, _TILE_SIZE_PX) for x in range(0, width, _TILE_SIZE_PX)]
    corners.sort(key=lambda corner: abs(corner[1] + _TILE_SIZE_PX / 2 - camera.origin[1]))
    run_in_parallel([get_compositing_parameters, *(partial(render_tile, x, y) for x, y in corners)])
    return image, labels


def _project_mesh(scene: Scene, mesh: Mesh) -> ProjectedMesh:
    return ProjectedMesh(
        projected=scene.camera.project(mesh.vertices).astype(np.float32),
        normals=compute_view_normals(scene.camera, mesh.vertices, mesh.normals),
        vertices=mesh.vertices,
        triangles=mesh.triangles,
        material_indices=mesh.material_indices,
        temple_end_z=scene.support.ear_positions[:, 2].astype(float) if scene.support else np.full(2, FAR_DEPTH),
    )


def _get_shading_parameters(scene: Scene) -> ShadingParameters:
    return ShadingParameters(
        reflection_maps=scene.reflection_maps,
        key_direction=scene.illumination.key_direction,
        key_fraction=scene.illumination.key_fraction,
        white_point=scene.illumination.white_point.astype(float),
        black_level=scene.camera_response.black_level,
        tortoise_texture=get_tortoise_texture(),
    )


def _compute_shadow_weights(scene: Scene, projected: FloatArray) -> FloatArray:
    """Return a weight for each cell that falls from 1 to 0 with its distance from the frame's visible parts.

    The head mesh is approximate, so the position of a distant shadow would be unreliable.
    """
    maps = scene.maps
    height, width = maps.surface_depth.shape
    x, y, depth = projected[::5].T
    columns = np.clip(x, 0, width - 1).astype(int)
    rows = np.clip(y, 0, height - 1).astype(int)
    is_visible = (depth > maps.surface_depth[rows, columns]) & (maps.hair_masks[rows, columns].max(1) < 100)
    background_mask = np.ones(scene.shadow_maps[0].intensity.shape, np.uint8)
    background_mask[rows[is_visible] // scene.cell_size_px, columns[is_visible] // scene.cell_size_px] = 0
    distance_cells = np.asarray(cv2.distanceTransform(background_mask, cv2.DIST_L2, 3), np.float32)
    return smoothstep(*_SHADOW_FADE_RADII_MM, distance_cells * np.float32(scene.cell_size_px / scene.camera.px_per_mm))
