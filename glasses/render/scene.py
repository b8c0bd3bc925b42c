"""The render inputs that do not depend on the design. They are computed once for each photo."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from eyebase.images.image_files import Pixels
from glasses.arrays import FloatArray, IntArray, blur_image, normalize_vectors, smoothstep
from glasses.design.prescription import PUPIL_BEHIND_LENS_MM
from glasses.design.quantities import PupillaryDistance
from glasses.face.camera import PinholeCamera
from glasses.face.head_fit import MEAN_PD
from glasses.frame.front import LENS_CENTRE_MM, LENS_RECESS_MM, PANTOSCOPIC_SLOPE, WRAP_RADIUS_MM, map_to_surface
from glasses.frame.mesh import triangulate_grid
from glasses.frame.seating import FrameSupport
from glasses.jit import compute_in_parallel, compute_once
from glasses.render.estimation.camera_response import CameraResponse
from glasses.render.estimation.lighting import Illumination, build_reflection_maps, sample_environment
from glasses.render.kernels.pixel_maps import MAX_GLARE, PixelMaps
from glasses.render.kernels.rasterization import FAR_DEPTH, render_depth_map
from glasses.render.kernels.shadows import ShadowMap

_BASE_CURVE_RADIUS_MM = 125.0
_MAX_LENS_DISTANCE_MM = 75.0  # from the lens to the surface behind it
_EYE_REGION_RADII_MM = 27.0, 15.0  # outer and inner
_LENS_GRID_X, _LENS_GRID_Y = np.meshgrid(np.linspace(-95, 95, 49), np.linspace(-55, 50, 15))
_LENS_GRID_TRIANGLES = triangulate_grid(*_LENS_GRID_X.shape)


@dataclass(frozen=True)
class Scene:
    camera: PinholeCamera
    maps: PixelMaps
    cell_size_px: int  # of the `CoarseGrid`
    shadow_maps: tuple[ShadowMap, ...]
    illumination: Illumination
    reflection_maps: FloatArray
    camera_response: CameraResponse
    support: FrameSupport | None  # None in a product shot
    pd: PupillaryDistance
    refract_photo: Callable[[tuple[float, float]], Pixels]  # takes the right and left lens powers in dioptres


@dataclass(frozen=True)
class CoarseGrid:
    """A grid of cells of about 1 mm over a scene, for shadows and other smooth quantities."""

    camera: PinholeCamera  # projects to cell coordinates
    size: tuple[int, int]
    cell_size_px: int
    image_size: tuple[int, int]

    @classmethod
    def from_camera(cls, camera: PinholeCamera, image_size: tuple[int, int]) -> "CoarseGrid":
        cell_size_px = max(1, round(camera.px_per_mm))
        size = math.ceil(image_size[0] / cell_size_px), math.ceil(image_size[1] / cell_size_px)
        return cls(camera.crop_view(np.zeros(2), 1 / cell_size_px), size, cell_size_px, image_size)

    def render_depth(self, vertices: FloatArray, triangles: IntArray) -> FloatArray:
        """Return a mesh's float32 depth in mm at each cell, or FAR_DEPTH."""
        return render_depth_map(self.camera.project(vertices), triangles, self.size)

    def unproject(self, depth: FloatArray) -> FloatArray:
        """Return the H x W x 3 positions, in head axes, of the cells' centres at `depth`."""
        rows, columns = np.indices(depth.shape, np.float32) + 0.5
        return self.camera.unproject(columns, rows, depth)

    def upsample(self, values: NDArray[Any]) -> NDArray[Any]:
        """Interpolate per-cell `values` at every pixel."""
        image = cv2.resize(values, None, fx=self.cell_size_px, fy=self.cell_size_px, interpolation=cv2.INTER_LINEAR)
        return np.ascontiguousarray(image[: self.image_size[1], : self.image_size[0]])


def build_scene(
    photo: Pixels, camera: PinholeCamera, surface_depth: FloatArray, hair_masks: Pixels,
    shadow_maps: tuple[ShadowMap, ...], illumination: Illumination, camera_response: CameraResponse,
    support: FrameSupport | None = None, pd: PupillaryDistance = MEAN_PD,
) -> Scene:  # fmt: skip
    """`photo`, `surface_depth` and `hair_masks` are as in `PixelMaps`."""
    grid = CoarseGrid.from_camera(camera, photo.shape[1::-1])
    lens_vertices = map_to_surface(_LENS_GRID_X + 1j * _LENS_GRID_Y, LENS_RECESS_MM).reshape(-1, 3)
    lens_depth = grid.render_depth(lens_vertices, _LENS_GRID_TRIANGLES)
    lens_depth = np.where(lens_depth > FAR_DEPTH, lens_depth, lens_depth[lens_depth > FAR_DEPTH].min(initial=0))
    lens_positions = grid.unproject(lens_depth)
    axis_offsets = _subtract_pupil_position(lens_positions, pd)
    coarse_depth = np.asarray(cv2.resize(surface_depth, grid.size, interpolation=cv2.INTER_NEAREST), np.float32)
    get_shift = compute_once(lambda: _compute_prismatic_shift(grid, axis_offsets, lens_depth, coarse_depth, pd))
    eye_indices = (lens_positions[..., 0] > 0).astype(int)

    @functools.lru_cache(maxsize=2)
    def refract_photo(powers: tuple[float, float]) -> Pixels:
        if support is None or not any(powers):
            return photo
        return _warp_photo(photo, grid, get_shift() * np.array(powers, np.float32)[eye_indices, None])

    lens_reflection, reflection_maps = compute_in_parallel(
        lambda: grid.upsample(_render_lens_reflection(grid.camera, illumination, lens_positions, axis_offsets)),
        lambda: build_reflection_maps(illumination, camera.px_per_mm),
    )
    maps = PixelMaps(
        photo=photo,
        refracted_photo=photo,
        surface_depth=surface_depth,
        lens_depth=grid.upsample(lens_depth),
        lens_y=grid.upsample(lens_positions[..., 1]),
        lens_reflection=lens_reflection,
        hair_masks=hair_masks,
    )
    return Scene(
        camera=camera,
        maps=maps,
        cell_size_px=grid.cell_size_px,
        shadow_maps=shadow_maps,
        illumination=illumination,
        reflection_maps=reflection_maps,
        camera_response=camera_response,
        support=support,
        pd=pd,
        refract_photo=refract_photo,
    )


def compute_view_normals(camera: PinholeCamera, positions: FloatArray, normals: FloatArray) -> FloatArray:
    """Transform ... x 3 `normals` from head axes to view axes, rotated so that each point's view ray is the z axis."""
    view_normals = normals @ camera.rotation.T
    ray_slopes = positions @ (camera.rotation[:2].T * camera.inverse_distance)
    normal_z = view_normals[..., 2].copy()
    view_normals[..., 2] -= view_normals[..., 0] * ray_slopes[..., 0] + view_normals[..., 1] * ray_slopes[..., 1]
    view_normals[..., :2] += ray_slopes * normal_z[..., None]
    return view_normals


def _subtract_pupil_position(positions: FloatArray, pd: PupillaryDistance) -> FloatArray:
    """Return the (x, y) of each of ... x 3 `positions` relative to the pupil on its side, in millimetres."""
    offsets = positions[..., :2].copy()
    offsets[..., 0] -= np.where(positions[..., 0] > 0, pd.left_mm, -pd.right_mm)
    return offsets


def _render_lens_reflection(
    camera: PinholeCamera, illumination: Illumination, lens_positions: FloatArray, axis_offsets: FloatArray
) -> Pixels:
    """Return `PixelMaps.lens_reflection` for each cell. `axis_offsets` are from the lens's optical axis, in mm."""
    wrap_slopes = np.sign(lens_positions[..., 0]) * LENS_CENTRE_MM[0] / WRAP_RADIUS_MM
    slopes = axis_offsets / _BASE_CURVE_RADIUS_MM
    components = slopes[..., 0] + wrap_slopes, slopes[..., 1] - PANTOSCOPIC_SLOPE, np.ones_like(wrap_slopes)
    normals = normalize_vectors(compute_view_normals(camera, lens_positions, np.stack(components, axis=-1)))
    radiance = blur_image(sample_environment(illumination, normals.astype(np.float32)), 0.8)
    return np.rint(255 * np.sqrt(radiance / (MAX_GLARE + radiance))).astype(np.uint8)


def _compute_prismatic_shift(
    grid: CoarseGrid, axis_offsets: FloatArray, lens_depth: FloatArray, surface_depth: FloatArray, pd: PupillaryDistance
) -> FloatArray:
    """Return each cell's (x, y) image shift in pixels per dioptre.

    By Prentice's rule, a ray is deflected by the power times its distance from the optical axis. The shift is that
    angle times the distance to the surface. Near the eye, that distance is PUPIL_BEHIND_LENS_MM, not the head mesh's.
    """
    distance_mm = blur_image(np.clip(lens_depth - surface_depth, 8, _MAX_LENS_DISTANCE_MM), 4)
    pupil_offsets = _subtract_pupil_position(grid.unproject(np.maximum(surface_depth, -_MAX_LENS_DISTANCE_MM)), pd)
    eye_weights = smoothstep(*_EYE_REGION_RADII_MM, np.linalg.norm(pupil_offsets, axis=-1))
    distance_mm += (PUPIL_BEHIND_LENS_MM - distance_mm) * eye_weights
    shift_mm = axis_offsets * (-distance_mm / 1000)[..., None]
    shift_px = shift_mm @ grid.camera.rotation[:2, :2].T * (1, -1) * grid.camera.px_per_mm * grid.cell_size_px
    return shift_px.astype(np.float32)


def _warp_photo(photo: Pixels, grid: CoarseGrid, shift_px: FloatArray) -> Pixels:
    columns, rows = (grid.upsample(shift_px[..., axis].copy()) for axis in (0, 1))
    columns += np.arange(photo.shape[1], dtype=np.float32)
    rows += np.arange(photo.shape[0], dtype=np.float32)[:, None]
    return np.asarray(cv2.remap(photo, columns, rows, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE), np.uint8)
