"""The try-on facade: `TryOn.prepare` analyses a photo once, and its `Fitting` renders any number of designs."""

import itertools
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from eyebase.errors import InputError, ModelError
from eyebase.files import write_file
from eyebase.images.image_files import Pixels
from glasses.arrays import FloatArray
from glasses.design.controls import CONTROLS
from glasses.design.design import SOURCE_FRAME_SIZE, SOURCE_PD, Design, SavedShape
from glasses.design.quantities import PdInput, PupillaryDistance, parse_frame_size, parse_pupillary_distance
from glasses.design.shape import Shape
from glasses.engines import Engine, FaceRenderer, get_engine_spec, load_engine
from glasses.face.card.measurement import CardPhoto
from glasses.face.face_selection import FaceSelector
from glasses.face.head_fit import Face
from glasses.face.measurement import FaceMeasurement
from glasses.face.removal import remove_glasses
from glasses.frame.export import export_frame
from glasses.frame.sizes import SizeReport, compute_required_temple_length, resize_shape_vector
from glasses.imaging.photo import Photo, create_similarity
from glasses.landmarks import Landmarker
from glasses.result import Result, merge_patches
from glasses.subspace.subspace import Subspace

PhotoSource = str | os.PathLike[str] | Pixels | Photo
FaceChoice = int | Literal["all"]
ScaleReference = Literal["iris", "card"]
MAX_COMPARED_DESIGNS = 6
_CLOSE_UP_CENTRE_MM = np.array([0, -14.0, -35])
_CLOSE_UP_EXTENT_MM = 270.0


class ExistingGlasses(StrEnum):
    """The status of the glasses that the person wears in the input photo."""

    NONE = "none"
    REMOVED = "removed"
    KEPT = "kept"


class TryOn:
    """The engine and its subspace. It holds no per-photo state, and is thread-safe."""

    def __init__(
        self,
        engine: str | Engine = "render",
        subspace: Subspace | str | os.PathLike[str] | None = None,
        landmarker: Landmarker | None = None,
        initialize: bool = True,
    ) -> None:
        """`subspace` may be a file or a Hub id. If `initialize` is False, b is 1, as in the paper's ablation."""
        name = engine if isinstance(engine, str) else engine.name
        get_engine_spec(name)  # validates the name
        if not isinstance(subspace, Subspace):
            subspace = Subspace.load_default(name) if subspace is None else Subspace.load(subspace)
        subspace.validate_engine(name)  # before loading the engine, which may download its networks
        self.engine = load_engine(engine) if isinstance(engine, str) else engine
        if subspace.model_sha256 != self.engine.model_sha256:
            raise ModelError(
                f"That subspace has not passed validation with these networks; run `eyeforge fit --engine {name}`."
            )
        self.subspace = subspace
        self.initialize = initialize
        self.landmarker = landmarker

    @property
    def lacks(self) -> tuple[str, ...]:
        """The unsupported options, such as `rim`, `lens=mirror` or the name of a control."""
        return self.subspace.list_unsupported_options(self.engine.capabilities)

    def validate_options(self, *options: str) -> None:
        """Raise `InputError` if the engine does not support one of `options`."""
        for option in options:
            # With metric latents, a missing control is due to the templates; `Subspace` raises that error.
            if option in self.lacks and (option not in CONTROLS or not self.engine.capabilities.has_metric_latents):
                raise InputError(
                    f"The {self.engine.name} engine does not offer '{option}'; omit it, or use the render engine."
                )

    def validate_pd(self, pd_mm: PdInput | None) -> PupillaryDistance | None:
        if pd_mm is None:
            return None
        self.validate_options("pd_mm")
        return parse_pupillary_distance(pd_mm)

    def prepare(
        self,
        photo: PhotoSource,
        face: FaceChoice = 0,
        pd_mm: PdInput | None = None,
        keep_glasses: bool = False,
        scale_reference: ScaleReference = "iris",
        card_corners_px: ArrayLike | None = None,
    ) -> "Fitting":
        """Detect and measure a face in `photo`: a file, or an H x W x 3 uint8 RGB array.

        `face` is an index from 0, by decreasing size, or "all". Faces that are too small, turned too far or without
        visible eyes are not counted. `pd_mm` is the pupillary distance, or both monocular distances as "31/32";
        without it the irises give the scale. Glasses in the photo are removed, unless `keep_glasses` is True.

        With `scale_reference="card"`, a bank-sized card against the forehead gives the scale, and is blanked in the
        fitting's photo. `card_corners_px` replaces its detected corners: 4 x 2 (x, y) in the upright photo.
        """
        pd = self.validate_face_choice(face, pd_mm)
        _validate_scale_reference(scale_reference, card_corners_px, face, pd_mm)
        selector = FaceSelector(_load_photo(photo), self.landmarker)
        if scale_reference == "card" and face != "all":
            card = CardPhoto(selector.photo, selector.select_face(face, allow_sunglasses=True), card_corners_px)
            card_face = card.rescale_face()
            # Counted now, so that the fitting keeps no reference to the unblanked photo.
            return Fitting(self, card.blank_photo(), card_face, selector.count_usable_faces())
        faces = selector.select_all_faces(keep_glasses) if face == "all" else [selector.select_face(face, keep_glasses)]
        photo = selector.photo
        own_glasses = ExistingGlasses.NONE
        for measured_face, segmentation in faces:
            if segmentation.has_glasses:
                photo = photo if keep_glasses else remove_glasses(photo, measured_face, segmentation)
                own_glasses = ExistingGlasses.KEPT if keep_glasses else ExistingGlasses.REMOVED
        min_count = len(faces) if face == "all" else face + 1
        companions = [Fitting(self, photo, other.face, min_count) for other in faces[1:]]
        return Fitting(
            self,
            photo,
            faces[0].face.with_pd(pd),
            lambda: max(selector.count_usable_faces(), min_count),
            own_glasses,
            companions=companions,
        )

    def validate_face_choice(self, face: FaceChoice, pd_mm: PdInput | None) -> PupillaryDistance | None:
        """Raise the errors of `prepare` that do not depend on the photo, and return the parsed `pd_mm`."""
        if face != "all" and (not isinstance(face, int) or face < 0):
            raise InputError(f"face must be 'all' or an integer of 0 or more (0 is the largest face), got {face!r}.")
        if face == "all" and pd_mm is not None:
            raise InputError("A pupillary distance belongs to one person; omit it, or choose one face.")
        return self.validate_pd(pd_mm)

    def compute_latent(
        self, design: Design, face_latent: FloatArray | float = 0.0, b: float = 1.0, gain: float = 1.0
    ) -> FloatArray:
        """Return the latent (d floats) of a face wearing `design`. `b` scales the mean frame, and `gain` the edits.

        A saved shape replaces the mean frame; only the slider changes made since it was saved are added to it.
        """
        self.validate_options(*itertools.chain(*design.get_requested_options().items()))
        subspace = self.subspace
        saved_shape = design.shape if self.engine.capabilities.has_metric_latents else None
        is_other_subspace = design.subspace not in (None, subspace.hash)
        if is_other_subspace and (any(design.axes) if saved_shape is None else design.axes != saved_shape.axes):
            raise InputError("The design's eigen-axes belong to another subspace; load that one, or omit them.")
        if saved_shape is not None and (design.controls, design.axes) == (saved_shape.controls, saved_shape.axes):
            return np.array(saved_shape.millimetres)
        coordinates = subspace.compute_coordinates(design.controls, () if is_other_subspace else design.axes)
        if saved_shape is None:
            return subspace.edit(face_latent, b, gain * coordinates) + subspace.compute_appearance_offset(design, b)
        origin = subspace.compute_coordinates(saved_shape.controls, () if is_other_subspace else saved_shape.axes)
        return np.array(saved_shape.millimetres) + subspace.compute_offset(gain * (coordinates - origin))

    def product_shot(self, design: Design, width: int = 960, yaw: float = 28.0, pitch: float = 12.0) -> Pixels:
        """Render the frame alone as H x `width` x 3 uint8 RGB. `yaw` and `pitch` are in degrees."""
        self.validate_options("product_shot")
        from glasses.render.pipeline import render_glasses
        from glasses.render.product_scene import build_product_scene

        return render_glasses(build_product_scene(width, yaw, pitch), self.compute_shape(design), design)[0]

    def match(self, picture: PhotoSource) -> Design:
        """Return the design nearest to the frame in `picture`: a frontal product shot, or a portrait of its wearer."""
        from glasses.digitization.matching import match_design

        self._require_metric_latents()
        return match_design(_load_photo(picture), self.subspace, self.landmarker)

    def _require_metric_latents(self) -> None:
        if not self.engine.capabilities.has_metric_latents:
            raise InputError(f"The {self.engine.name} engine has no frame in millimetres; use the render engine.")

    def compute_shape(self, design: Design) -> Shape:
        """Return the design's saved shape, or else its shape for an average face."""
        self._require_metric_latents()
        return Shape.from_vector(self.compute_latent(design))

    def report(self, design: Design, pd_mm: PdInput | None = None) -> SizeReport:
        """Return the design's sizes without a face. `pd_mm` only centres the lenses, which sets their thickness."""
        return SizeReport.from_design(self.compute_shape(design), design, None, self.validate_pd(pd_mm))

    def with_sizes(self, design: Design, sizes: str) -> Design:
        """Return `design` resized to a size marking such as `52-18-140`. It then has those sizes on every face."""
        marking = parse_frame_size(sizes)
        self._require_metric_latents()
        latent = resize_shape_vector(self.compute_latent(design), marking)
        return self.resolve(replace(design, arm_mm=marking.temple_length or design.arm_mm), latent, SOURCE_FRAME_SIZE)

    def resolve(self, design: Design, latent: FloatArray | None = None, size_source: str | None = None) -> Design:
        """Return `design` with its shape in millimetres, which is the same on every face and after any refit.

        `latent` defaults to the design's on an average face, and `size_source` to the design's. An engine without
        metric latents records only the subspace's hash.
        """
        design = replace(design, subspace=design.subspace or self.subspace.hash)
        if not self.engine.capabilities.has_metric_latents:
            return design
        millimetres = (self.compute_latent(design) if latent is None else latent).round(2).tolist()
        size_source = size_source or design.size_source
        return replace(design, shape=SavedShape(millimetres, design.controls, design.axes, size_source))

    def export(self, design: Design, path: str | os.PathLike[str]) -> None:
        """Write an .svg, .dxf, .stl or .glb file. Call `Fitting.resolve` first to size the frame for a face."""
        write_file(Path(path), export_frame(self.compute_shape(design), design, Path(path).suffix))


class Fitting:
    """One measured face in one photo, on which any design can be rendered."""

    def __init__(
        self,
        models: TryOn,
        photo: Photo,
        face: Face,
        face_count: int | Callable[[], int],
        own_glasses: ExistingGlasses = ExistingGlasses.NONE,
        source_fitting: "Fitting | None" = None,
        companions: Sequence["Fitting"] = (),
    ) -> None:
        """`source_fitting` is a fitting of the same face, whose latent and b are reused.

        `companions` are the other faces of a group, largest first. They are rendered too, and are not reported on.
        """
        self.companions = tuple(companions)
        self.models = models
        self.photo = photo
        self.face = face
        self.own_glasses = own_glasses
        self._face_count = face_count
        self._renderer: FaceRenderer
        self.b: float
        if source_fitting:
            self._renderer = source_fitting._renderer.for_crop(photo, face)
            self.b = source_fitting.b
        else:
            self._renderer = models.engine.create_renderer(photo, face)
            self.b = models.subspace.solve_b(self._renderer) if models.initialize else 1.0

    @cached_property
    def face_count(self) -> int:
        """The number of usable faces in the photo. The first access measures the other faces of a group."""
        return self._face_count() if callable(self._face_count) else self._face_count

    def compute_latent(self, design: Design) -> FloatArray:
        gain = self.b if self._renderer.scales_edits else 1.0
        return self.models.compute_latent(design, self._renderer.latent, self.b, gain)

    def render(self, design: Design | None = None) -> Result:
        design = design or Design()
        fittings = self, *self.companions
        patches = [fitting._renderer.draw(fitting.compute_latent(design), design) for fitting in fittings]
        return Result(self.photo, merge_patches(self.photo, patches))

    def measure_face(self) -> FaceMeasurement:
        """Return the pupils, pupillary distances, width and pose of the face, or of a group's largest face."""
        return FaceMeasurement.from_face(self.face)

    def resolve(self, design: Design) -> Design:
        """Return `design` with the shape and the temple length that it has on this face."""
        size_source = SOURCE_PD if self.face.has_known_pd and design.shape is None else None
        design = self.models.resolve(design, self.compute_latent(design), size_source)
        if design.arm_mm or not self.models.engine.capabilities.has_metric_latents:
            return design
        temple_length_mm = compute_required_temple_length(self.models.compute_shape(design), design, self.face)
        return replace(design, arm_mm=round(temple_length_mm, 1))

    def report(self, design: Design) -> SizeReport:
        """Return the design's sizes on this face, whether its width fits, and the optics of its prescription."""
        design = self.resolve(design)
        return SizeReport.from_design(self.models.compute_shape(design), design, self.face)

    def compare(self, designs: Sequence[Design]) -> Pixels:
        """Return one H x W x 3 uint8 RGB image of numbered close-ups, three to a row."""
        from glasses.imaging.contact_sheet import create_comparison_sheet

        if not 0 < len(designs) <= MAX_COMPARED_DESIGNS:
            raise InputError(f"A comparison takes from 1 to {MAX_COMPARED_DESIGNS} designs, got {len(designs)}.")
        close_up = self.close_up(640)
        return create_comparison_sheet([close_up.render(design).image for design in designs])

    def close_up(self, side: int = 880) -> "Fitting":
        """Return a fitting of the heads, cropped to at most `side` x `side` pixels to bound the rendering time."""
        photo_size = np.array(self.photo.size)
        cameras = [fitting.face.camera for fitting in (self, *self.companions)]
        centres = np.array([camera.project(_CLOSE_UP_CENTRE_MM)[:2] for camera in cameras])
        margins = np.array([[camera.px_per_mm * _CLOSE_UP_EXTENT_MM / 2] for camera in cameras])
        low, high = (centres - margins).min(0), (centres + margins).max(0)
        extent = np.minimum(high - low, photo_size)
        centre = np.clip((low + high) / 2, extent / 2, photo_size - extent / 2)
        scale = min(side / extent.max(), 1.0)
        width, height = np.floor(extent * scale).astype(int).tolist()
        matrix = create_similarity(centre, scale, (width, height))
        matrix[:, 2] = matrix[:, 2].round()  # at scale 1, an integer offset avoids resampling blur
        photo = Photo(self.photo.warp(matrix, (width, height)), self.photo.name)
        photo.path = self.photo.path
        return self._transform_view(photo, matrix)

    def _transform_view(self, photo: Photo, matrix: FloatArray) -> "Fitting":
        companions = [companion._transform_view(photo, matrix) for companion in self.companions]
        face = self.face.transform_view(matrix)
        return Fitting(self.models, photo, face, self.face_count, self.own_glasses, self, companions)


def _validate_scale_reference(
    scale_reference: ScaleReference, card_corners_px: ArrayLike | None, face: FaceChoice, pd_mm: PdInput | None
) -> None:
    if scale_reference not in get_args(ScaleReference):
        raise InputError(f"scale_reference must be 'iris' or 'card', got {scale_reference!r}.")
    if scale_reference == "iris" and card_corners_px is not None:
        raise InputError("card_corners_px requires scale_reference='card', got 'iris'.")
    if scale_reference == "card" and pd_mm is not None:
        raise InputError("A card and a pupillary distance both set the scale; give only one of them.")
    if scale_reference == "card" and face == "all":
        raise InputError("A card measures one person; choose one face instead of 'all'.")


def _load_photo(source: PhotoSource) -> Photo:
    return source if isinstance(source, Photo) else Photo(source)
