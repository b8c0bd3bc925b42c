"""The stylegan `Engine`. In the paper's notation, e4e is E, StyleGAN2 is G, and the glasses parser is S."""

import functools
import math
import threading
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from eyebase.errors import FaceError, ModelError
from eyebase.images.image_files import Pixels
from eyebase.progress import ProgressCallback
from glasses.arrays import FloatArray
from glasses.design.controls import PROPERTIES
from glasses.design.design import TINTED, Design
from glasses.engines import Patch, RenderParameters, TrainingFace
from glasses.face.alignment import ALIGNED_SIDE_PX, FULL_WINDOW, GLASSES_WINDOW, compute_alignment, crop_aligned_face
from glasses.face.head_fit import Face
from glasses.face.parser import GlassesSegmentation
from glasses.imaging.photo import Photo, transform_points
from glasses.stylegan.blending import PhotoBlender
from glasses.stylegan.fit_config import get_default_config
from glasses.stylegan.installation import CAPABILITIES, ENGINE_NAME, find_checkpoint, get_configured_checkpoint
from glasses.stylegan.latent_cache import LatentCache
from glasses.stylegan.networks.loading import ENCODER_SIDE_PX, EncoderGenerator, load
from glasses.stylegan.output_parser import GeneratorOutputParser
from glasses.stylegan.template_overlay import overlay_template
from glasses.stylegan.training_faces import TrainingFaceSampler
from glasses.templates.template import Template

TARGET_FRAME_AREA_FRACTION = 0.02  # the paper's delta A
_AREA_TOLERANCE = 0.03  # relative to the target; the parser is no more precise than this


class StyleGanFaceRenderer:
    b_range = 0.5, 1.5
    scales_edits = False

    def __init__(self, engine: "StyleGanEngine", photo: Photo, face: Face, latent: FloatArray) -> None:
        self.latent = latent
        self._engine = engine
        self._photo_name = photo.name
        self._blender = PhotoBlender(photo, compute_alignment(face.landmarks_px))

    def compute_size_error(self, latent: FloatArray) -> float:
        relative_error = self._engine.parse_latent(latent).frame_area_fraction / TARGET_FRAME_AREA_FRACTION - 1
        return relative_error if abs(relative_error) > _AREA_TOLERANCE else 0.0

    def draw(self, latent: FloatArray, design: Design) -> Patch:
        parser = self._engine.output_parser
        blend = self._engine.blend
        image = parser.generate_image(latent, GLASSES_WINDOW if blend else FULL_WINDOW)
        segmentation = parser.parse(image if blend else image[GLASSES_WINDOW.slices])
        if not segmentation.has_glasses:
            raise FaceError(
                f"The {ENGINE_NAME} engine drew no glasses on {self._photo_name} with this design; "
                "move the sliders toward the middle, or use the render engine."
            )
        if blend:
            return self._blender.blend_glasses(image, segmentation, design.lens == TINTED)
        return self._blender.replace_face(image, segmentation)

    def for_crop(self, photo: Photo, face: Face) -> "StyleGanFaceRenderer":
        return StyleGanFaceRenderer(self._engine, photo, face, self.latent)


class StyleGanEngine:
    name = ENGINE_NAME
    capabilities = CAPABILITIES

    def __init__(
        self, networks: EncoderGenerator, model_sha256: str, blend: bool = True, cache: LatentCache | None = None
    ) -> None:
        """If `blend` is false, the generated face replaces the photo's. `cache` stores the latents of a fit."""
        self.networks = networks
        self.model_sha256 = model_sha256
        self.blend = blend
        self._cache = cache
        self.output_parser = GeneratorOutputParser(networks)

    def load_training_faces(self, directory: Path | None) -> list[TrainingFace]:
        sampler = TrainingFaceSampler(self.networks, self.output_parser, directory)
        return [sampler.sample_face() for _ in range(get_default_config(self.networks.device).training_face_count)]

    def embed(self, face: TrainingFace | None, template: Template | None) -> FloatArray:
        return self.embed_batch(face, [RenderParameters(template)])[0]

    def embed_batch(self, face: TrainingFace | None, parameters: Sequence[RenderParameters]) -> FloatArray:
        assert face is not None, "the stylegan engine needs a face to compute a latent"
        photo, geometry = face
        scale = ENCODER_SIDE_PX / ALIGNED_SIDE_PX
        matrix = compute_alignment(geometry.landmarks_px)
        face_image = crop_aligned_face(photo, matrix, FULL_WINDOW, scale)
        landmarks_px = transform_points(matrix * scale, geometry.landmarks_px)
        images = np.stack([overlay_template(face_image, landmarks_px, item) for item in parameters])
        return self._cache.get_or_encode(images, self._encode_images) if self._cache else self._encode_images(images)

    def _encode_images(self, images: Pixels) -> FloatArray:
        faces = torch.from_numpy(images).to(self.networks.device).permute(0, 3, 1, 2) / 127.5 - 1
        latents = self.networks.encode(faces).flatten(1).cpu().numpy()
        if not np.isfinite(latents).all():
            raise ModelError("The encoder returned NaN or infinite values; replace its checkpoint, which is damaged.")
        return latents

    def parse_latent(self, latent: FloatArray) -> GlassesSegmentation:
        """Return the segmentation of the image generated from the flat W+ `latent`: S(G(w))."""
        return self.output_parser.parse(self.output_parser.generate_image(latent, GLASSES_WINDOW))

    def measure_frame(self, latent: FloatArray) -> dict[str, float]:
        lenses = [shape.measure_properties() for shape in self.parse_latent(latent).trace_lens_shapes()]
        return {name: float(np.mean([lens[name] for lens in lenses])) if lenses else math.nan for name in PROPERTIES}

    def create_renderer(self, photo: Photo, face: Face) -> StyleGanFaceRenderer:
        return StyleGanFaceRenderer(self, photo, face, self.embed((photo, face), None))


_load_lock = threading.Lock()


@functools.lru_cache(maxsize=1)
def _get_engine_slot(_checkpoint: Path | None) -> list[StyleGanEngine]:
    """Return the list that holds the loaded engine. A different `_checkpoint` evicts it."""
    return []


def set_shared_engine(engine: StyleGanEngine) -> None:
    """Make `get_shared_engine` return `engine`."""
    _get_engine_slot(get_configured_checkpoint())[:] = [engine]


def get_shared_engine(on_progress: ProgressCallback | None = None) -> StyleGanEngine:
    """Return the process-wide engine, loaded on first use from EYEFORGE_E4E or the published checkpoint."""
    with _load_lock:
        slot = _get_engine_slot(get_configured_checkpoint())
        if not slot:
            checkpoint = find_checkpoint(on_progress)
            slot.append(StyleGanEngine(load(checkpoint.path, half=True), checkpoint.sha256))
        return slot[0]
