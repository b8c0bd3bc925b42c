"""The models, styles and example photos behind the Try on tab, for one subspace."""

import functools
import itertools
import threading
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

import glasses
from eyebase.errors import InputError
from eyebase.images.image_files import Pixels, encode_image, list_images
from eyeforge.sessions import PhotoSession
from glasses.design.design import Design
from glasses.design.links import from_link
from glasses.imaging.photo import Photo, create_similarity
from glasses.stylegan import installation
from glasses.subspace.styles import create_custom_styles, load_preset_styles, normalize_for_sliders
from glasses.subspace.subspace import Subspace

if TYPE_CHECKING:
    from glasses import TryOn
    from glasses.tryon import FaceChoice

MAX_EXAMPLE_COUNT = 12
MAX_CUSTOM_STYLE_COUNT = 100
MIN_PREVIEW_PX = 480
MAX_PREVIEW_PX = 1280
_THUMBNAIL_PX = 112


def encode_jpeg(pixels: Pixels) -> bytes:
    return encode_image(pixels, ".jpg", quality=90)


def clamp_preview_size(side_px: float) -> int:
    return int(min(max(side_px, MIN_PREVIEW_PX), MAX_PREVIEW_PX))


def render_front_view(models: "TryOn", design: Design) -> Pixels:
    """Return a cropped frontal product shot, H x 248 x 3 uint8 RGB."""
    return models.product_shot(design, 288, 0.0, 6.0)[36:-32, 20:-20]


class TryOnService:
    """Holds no visitor's photo, so all visitors can share one instance."""

    def __init__(
        self, examples_directory: Path | None = None, subspace: Subspace | None = None, job_id: str = ""
    ) -> None:
        """`subspace` defaults to the bundled one. `job_id` identifies the job that produced it, if any."""
        self.subspace = subspace or Subspace.load_default("render")
        self.job_id = job_id
        self.unsupported_features = (
            ()
            if self.subspace.engine == "render"
            else self.subspace.list_unsupported_options(installation.CAPABILITIES)
        )
        custom_style_count = MAX_CUSTOM_STYLE_COUNT if job_id else 0
        self.styles = dict(itertools.islice(create_custom_styles(self.subspace).items(), custom_style_count))
        if "product_shot" not in self.unsupported_features:  # presets need thumbnails and materials to be told apart
            for name, style in load_preset_styles(self.subspace).items():
                self.styles.setdefault(name, style)
        paths = list_images(examples_directory) if examples_directory else []
        self.example_paths = [None, *paths][:MAX_EXAMPLE_COUNT]  # None is the built-in example
        self.get_style_thumbnail = functools.cache(self._render_style_thumbnail)
        self.get_example_thumbnail = functools.cache(self._render_example_thumbnail)
        self._models_lock = threading.Lock()
        self._models: TryOn | None = None

    @property
    def models(self) -> "TryOn":
        with self._models_lock:
            self._models = self._models or glasses.TryOn(self.subspace.engine, self.subspace)
        return self._models

    def warm_up(self) -> None:
        """Load the kernels, then the landmark model, before the first request needs them."""
        self.get_style_thumbnail(0)
        self.create_session(self.load_example(0), 0, MIN_PREVIEW_PX).preview_fitting.render()

    def load_example(self, index: int) -> Photo:
        if not 0 <= index < len(self.example_paths):
            raise InputError("There is no such example; reload the page.")
        path = self.example_paths[index]
        if path is not None:
            return Photo(path)
        from skimage import data

        return Photo(data.astronaut())

    def create_session(
        self, photo: Photo, face: "FaceChoice", side_px: float, keep_glasses: bool = False
    ) -> PhotoSession:
        full_fitting = self.models.prepare(photo, face, keep_glasses=keep_glasses)
        preview_fitting = full_fitting.close_up(clamp_preview_size(side_px))
        full_fitting.photo.release_pixels()
        return PhotoSession(full_fitting, preview_fitting)

    def import_design(self, data: bytes, file_name: str) -> Design:
        """Return a design file's design, or a link's if `file_name` is empty, in terms of this subspace's sliders."""
        design = Design.from_bytes(data, file_name) if file_name else from_link(data.decode(errors="replace"))
        if design.shape:  # a file's controls may have been edited since its shape was saved
            design = self.models.resolve(design)
        design = normalize_for_sliders(design, self.subspace)
        self.models.compute_latent(design)  # raises if the engine cannot render it
        return design

    def _render_style_thumbnail(self, index: int) -> bytes:
        if not 0 <= index < len(self.styles):
            raise InputError("There is no such style; reload the page.")
        return encode_jpeg(render_front_view(self.models, list(self.styles.values())[index]))

    def _render_example_thumbnail(self, index: int) -> bytes:
        photo = self.load_example(index)
        size = _THUMBNAIL_PX, _THUMBNAIL_PX
        centre = np.array([photo.size[0], min(photo.size)]) / 2
        return encode_jpeg(photo.warp(create_similarity(centre, _THUMBNAIL_PX / min(photo.size), size), size))


@functools.lru_cache(maxsize=32)
def load_job_result_service(subspace_path: Path, job_id: str) -> TryOnService:
    """Return the service for a job's subspace. A job's result is immutable, so it can be cached."""
    return TryOnService(subspace=Subspace.load(subspace_path), job_id=job_id)


def load_stylegan_service() -> TryOnService:
    """Return the service for the installed stylegan subspace. It is cached until a new fit replaces the file."""
    path = installation.get_subspace_path()
    return _load_stylegan_service(path, path.exists() and path.stat().st_mtime_ns)


@functools.lru_cache(maxsize=1)
def _load_stylegan_service(*_cache_key: object) -> TryOnService:
    return TryOnService(subspace=installation.load_installed_subspace())
