"""The `Engine` protocol and the engine registry. GlassesGAN uses its encoder and generator only through latents."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple, Protocol

from eyebase.errors import InputError
from eyebase.images.image_files import Pixels
from glasses.arrays import FloatArray
from glasses.design.design import DEFAULT_APPEARANCE, Design
from glasses.imaging.photo import Photo
from glasses.templates.template import Template

if TYPE_CHECKING:  # the face model imports SciPy and Numba, which reading a subspace does not need
    from glasses.face.head_fit import Face

type TrainingFace = tuple[Photo, Face]


@dataclass(frozen=True)
class EngineCapabilities:
    """The differences between engines that fitting and editing depend on."""

    has_metric_latents: bool = True  # a latent is a shape vector in millimetres, so measuring it is exact and cheap
    unsupported_options: tuple[str, ...] = ()  # such as `rim` or `lens=mirror`
    learned_appearances: tuple[str, ...] = ()  # the tint and the colours that it learns from coloured templates
    frames_per_face: int | None = None  # in discovery; None embeds every variant of every template


class RenderParameters(NamedTuple):
    """The glasses to overlay on a face before it is embedded."""

    template: Template | None  # None is no glasses
    appearance: str = DEFAULT_APPEARANCE  # `TINTED`, or a key of `BASIS_COLOURS`


@dataclass(frozen=True)
class Patch:
    """The rectangle of a photo that the glasses change."""

    left: int
    top: int
    pixels: Pixels  # H x W x 3 uint8 RGB
    labels: Pixels  # H x W uint8: 0 background, 1 frame, 2 lens

    @property
    def window(self) -> tuple[slice, slice]:
        """The patch's rows and columns in the photo."""
        height, width = self.labels.shape
        return slice(self.top, self.top + height), slice(self.left, self.left + width)


class FaceRenderer(Protocol):
    """An engine's precomputed state for one face. Its methods are thread-safe."""

    latent: FloatArray  # w: the face without glasses
    b_range: tuple[float, float]  # the bounds of b in GlassesGAN Eq. 4
    scales_edits: bool  # whether b scales the edits as well as the mean frame

    def compute_size_error(self, latent: FloatArray) -> float:
        """Return the frame's relative size error: negative if it is too small for the face, positive if too large."""
        ...

    def draw(self, latent: FloatArray, design: Design) -> Patch:
        """G: render the frame of `latent` with the appearance of `design`, and blend it into the photo."""
        ...

    def for_crop(self, photo: Photo, face: "Face") -> "FaceRenderer":
        """Return a renderer for the same face in another crop of its photo, reusing `latent`."""
        ...


class Engine(Protocol):
    name: str
    capabilities: EngineCapabilities
    model_sha256: str  # of the networks that define its latent space; empty if it has none

    def load_training_faces(self, directory: Path | None) -> Sequence[TrainingFace | None]:
        """Return the faces for discovery, or `[None]` if latents do not depend on the face."""
        ...

    def embed(self, face: TrainingFace | None, template: Template | None) -> FloatArray:
        """E: return the latent (d floats) of `face` wearing `template`, or without glasses if that is None."""
        ...

    def embed_batch(self, face: TrainingFace | None, parameters: Sequence[RenderParameters]) -> FloatArray:
        """Return N x d latents, one for each item of `parameters`."""
        ...

    def measure_frame(self, latent: FloatArray) -> dict[str, float]:
        """Return the `PROPERTIES` of the frame that G renders for `latent`; they are NaN if it renders no frame."""
        ...

    def create_renderer(self, photo: Photo, face: "Face") -> FaceRenderer: ...


@dataclass(frozen=True)
class EngineSpec:
    """An engine's entry points, as `module:name`. They are imported on first use, so no caller imports an engine."""

    factory: str  # () -> Engine
    subspace_loader: str | None = None  # () -> Subspace; None loads the engine's file in weights/
    custom_fit: str | None = None  # replaces `fit_subspace`, and returns an object with a `subspace` attribute


ENGINES = {
    "render": EngineSpec("glasses.render.engine:RenderEngine"),
    "stylegan": EngineSpec(
        "glasses.stylegan.engine:get_shared_engine",
        subspace_loader="glasses.stylegan.installation:load_installed_subspace",
        custom_fit="glasses.stylegan.fitting.pipeline:fit_and_validate",
    ),
}


def get_engine_spec(name: str) -> EngineSpec:
    """Raise `InputError` if no engine is registered under `name`."""
    if name not in ENGINES:
        raise InputError(f"There is no engine called '{name}'; choose from {', '.join(ENGINES)}.")
    return ENGINES[name]


def load_engine(name: str) -> Engine:
    return resolve_name(get_engine_spec(name).factory)()
