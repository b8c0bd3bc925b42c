"""The `Engine` and `FaceRenderer` implementations of the render engine. A latent is a `Shape` vector in millimetres."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from eyebase.errors import InputError
from glasses.arrays import FloatArray
from glasses.design.design import Design
from glasses.design.shape import SHAPE_VECTOR_LENGTH, Shape
from glasses.engines import EngineCapabilities, Patch, RenderParameters, TrainingFace
from glasses.face.head_fit import Face
from glasses.frame.sizes import FRAME_TO_FACE_WIDTH_RATIO
from glasses.imaging.photo import Photo
from glasses.render.face_scene import build_face_scene
from glasses.render.pipeline import render_glasses
from glasses.render.scene import Scene
from glasses.templates.template import Template


class MeshFaceRenderer:
    b_range = 0.92, 1.10
    scales_edits = True  # b is the frame's size, and a control must have the same relative effect at every size

    def __init__(self, photo: Photo, face: Face) -> None:
        self.latent: FloatArray = np.zeros(SHAPE_VECTOR_LENGTH)
        self._photo = photo
        self._face = face
        self._scene_and_corner: tuple[Scene, int, int] | None = None

    def compute_size_error(self, latent: FloatArray) -> float:
        return Shape.from_vector(latent).width_mm / (FRAME_TO_FACE_WIDTH_RATIO * self._face.width_mm) - 1

    def draw(self, latent: FloatArray, design: Design) -> Patch:
        # No lock is needed: concurrent threads build identical scenes.
        self._scene_and_corner = self._scene_and_corner or build_face_scene(self._photo, self._face)
        scene, left, top = self._scene_and_corner
        return Patch(left, top, *render_glasses(scene, Shape.from_vector(latent), design))

    def for_crop(self, photo: Photo, face: Face) -> "MeshFaceRenderer":
        return MeshFaceRenderer(photo, face)


class RenderEngine:
    name = "render"
    capabilities = EngineCapabilities()
    model_sha256 = ""

    def load_training_faces(self, directory: Path | None) -> Sequence[None]:
        if directory is not None:
            raise InputError(f"The render engine does not use training faces; omit the directory {directory}.")
        return [None]

    def embed(self, face: TrainingFace | None, template: Template | None) -> FloatArray:
        from glasses.templates.tracing import trace_template

        return np.zeros(SHAPE_VECTOR_LENGTH) if template is None else trace_template(template).to_vector()

    def embed_batch(self, face: TrainingFace | None, parameters: Sequence[RenderParameters]) -> FloatArray:
        return np.array([self.embed(face, template) for template, _ in parameters])

    def measure_frame(self, latent: FloatArray) -> dict[str, float]:
        return Shape.from_vector(latent).measure_properties()

    def create_renderer(self, photo: Photo, face: Face) -> MeshFaceRenderer:
        return MeshFaceRenderer(photo, face)
