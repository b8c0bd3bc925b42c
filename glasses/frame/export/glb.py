"""The complete frame with its materials, as a binary glTF in metres."""

import numpy as np
import trimesh
from PIL import Image
from trimesh.parent import Geometry
from trimesh.visual import TextureVisuals
from trimesh.visual.material import PBRMaterial

from glasses.arrays import FloatArray, IntArray, normalize_vectors
from glasses.design.design import Design
from glasses.design.shape import Shape
from glasses.frame import materials
from glasses.frame.assembly import build_frame
from glasses.frame.export.size_note import get_size_note
from glasses.frame.front import LENS_RECESS_MM, map_to_surface
from glasses.frame.mesh import Mesh, triangulate_grid

_PART_NAMES = {
    materials.BODY: "frame",
    materials.TRIM: "trim",
    materials.TEMPLE_TIP: "tips",
    materials.LENS_EDGE: "lens edges",
    materials.LENS_BEVEL: "lens bevels",
    materials.NOSE_PAD: "pads",
}
_ROUGHNESS = {materials.POLISHED: 0.15, materials.ROUGH: 0.6}
_DEFAULT_ROUGHNESS = 0.25
_LENS_ROUGHNESS = 0.03
_LENS_RING_SCALES = np.linspace(1, 0.01, 7)[:, None]
_MIN_LENS_OPACITY = 0.08


def encode_glb(shape: Shape, design: Design) -> bytes:
    frame = build_frame(shape, design)
    frame_materials = materials.get_frame_materials(design, lambda colours: colours)
    lens_material = materials.create_lens_material(design, lambda colours: colours)
    parts: dict[str, Geometry] = {
        name: _build_part(frame.mesh, frame_materials, index)
        for index, name in _PART_NAMES.items()
        if index in frame.mesh.material_indices
    }
    for side, outline in zip(("right", "left"), frame.lens_outlines, strict=True):
        parts[f"{side} lens"] = _build_lens(outline, lens_material)
    scene = trimesh.Scene(parts, metadata={"size_note": get_size_note(design)})  # written as the scene's `extras`
    return trimesh.exchange.gltf.export_glb(scene, include_normals=True)


def _build_part(mesh: Mesh, frame_materials: materials.Materials, index: int) -> trimesh.Trimesh:
    """Return the triangles of `mesh` whose material index is `index`."""
    albedo, transmittance, reflectance, surface_types, is_textured, opacity = (
        column[index] for column in frame_materials
    )
    vertex_indices, triangles = np.unique(mesh.triangles[mesh.material_indices == index], return_inverse=True)
    vertices = mesh.vertices[vertex_indices]
    is_metallic = not transmittance.any() and reflectance.min() > 0.08
    colours = reflectance[None] if is_metallic else albedo + transmittance
    material = _create_material(colours[0], opacity, is_metallic, _ROUGHNESS.get(surface_types[0], _DEFAULT_ROUGHNESS))
    uv = None
    if is_textured:
        texture = colours[0] + (colours[1] - colours[0]) * materials.get_tortoise_texture()[::-1, :, None]
        material = _create_material(np.ones(3), 1.0, False, _ROUGHNESS[materials.POLISHED])
        material.baseColorTexture = Image.fromarray((255 * np.sqrt(texture)).astype(np.uint8))
        uv_mm = np.c_[np.abs(vertices[:, 0]) + 0.8 * vertices[:, 2], vertices[:, 1]]
        uv = uv_mm * materials.TORTOISE_TEXELS_PER_MM / materials.TORTOISE_TEXTURE_SIZE
    visual = TextureVisuals(uv, material)
    return _create_trimesh(vertices, mesh.normals[vertex_indices], triangles.reshape(-1, 3), visual)


def _build_lens(outline: FloatArray, lens_material: materials.LensMaterial) -> trimesh.Trimesh:
    edge = outline[:, :2] @ (1, 1j)
    points = (edge.mean() + (edge - edge.mean()) * _LENS_RING_SCALES).ravel()
    vertices = map_to_surface(points, LENS_RECESS_MM)
    x_tangents, y_tangents = (map_to_surface(points + step, LENS_RECESS_MM) - vertices for step in (0.01, 0.01j))
    normals = normalize_vectors(np.cross(x_tangents, y_tangents))
    transmittance = (lens_material.top_transmittance + lens_material.bottom_transmittance) / 2
    is_mirror = bool(lens_material.reflectance.max() > 0.1)
    colour = lens_material.reflectance if is_mirror else transmittance
    material = _create_material(colour, max(1 - transmittance.mean(), _MIN_LENS_OPACITY), is_mirror, _LENS_ROUGHNESS)
    material.doubleSided = True
    triangles = triangulate_grid(len(_LENS_RING_SCALES), len(edge), wrap_columns=True)
    return _create_trimesh(vertices, normals, triangles, TextureVisuals(material=material))


def _create_material(colour: FloatArray, opacity: float, is_metallic: bool, roughness: float) -> PBRMaterial:
    return PBRMaterial(
        baseColorFactor=np.clip([*colour, opacity], 0, 1).astype(float),
        metallicFactor=float(is_metallic),
        roughnessFactor=roughness,
        alphaMode="OPAQUE" if opacity > 0.99 else "BLEND",
    )


def _create_trimesh(
    vertices_mm: FloatArray, normals: FloatArray, triangles: IntArray, visual: TextureVisuals
) -> trimesh.Trimesh:
    """Convert to metres and to anticlockwise winding, which glTF requires and the render engine ignores."""
    a, b, c = vertices_mm[triangles].transpose(1, 0, 2)
    is_clockwise = (np.cross(b - a, c - a) * normals[triangles].sum(1)).sum(1) < 0
    triangles = np.where(is_clockwise[:, None], triangles[:, ::-1], triangles)
    return trimesh.Trimesh(vertices_mm / 1000, triangles, vertex_normals=normals, visual=visual, process=False)
