"""Locate and outline a frame with the glasses parser, in a frontal product shot or on a face."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy import ndimage

from eyebase.errors import InputError
from eyebase.images.image_files import Pixels
from glasses.arrays import FloatArray, blur_image, sample_image
from glasses.design.shape import Shape, apply_low_pass, compute_outline_normals, remove_joints
from glasses.face.alignment import EYE_MIDPOINT_PX, GLASSES_WINDOW, MM_PER_PX, compute_alignment, crop_aligned_face
from glasses.face.detection.search import detect_faces
from glasses.face.face_selection import parse_face
from glasses.face.parser import GlassesSegmentation
from glasses.face.parser.parsing import parse_window
from glasses.face.parser.preprocessing import PARSER_SCALE
from glasses.imaging.photo import Photo, create_similarity, inverse_transform_points
from glasses.landmarks import Landmarker
from glasses.templates.template import FRONT_WIDTH_MM

_MAX_YAW_DEGREES = 22
_SEARCH_SIDE_PX = 900
_EDGE_THRESHOLD = 14  # grey levels over 3 px; shadows and backdrop gradients stay below it
_SKIN_COLOUR = 215, 170, 145
_ORIGIN_PX = np.array(EYE_MIDPOINT_PX) - (GLASSES_WINDOW.left, GLASSES_WINDOW.top)
# Search positions along the outline's outward normal.
_LENS_EDGE_OFFSETS_MM = np.arange(-2.2, 2.2, 0.1)
_RIM_EDGE_OFFSETS_MM = np.arange(0.2, 10, 0.1)
_MAX_HIGHLIGHT_SAMPLES = 8  # a highlight along a wire rim is as bright as the backdrop


@dataclass(frozen=True)
class FrameDetection:
    image: Pixels  # GLASSES_WINDOW of the aligned crop, at full resolution
    segmentation: GlassesSegmentation
    shape: Shape
    backdrop_colour: FloatArray | None = None  # None for a frame on a face

    def sample_colours(self, points_mm: FloatArray) -> FloatArray:
        """Return 2 x ... x 3 RGB in [0, 255] at ... x 2 `points_mm`: on the image's right half, then mirrored.

        `points_mm` are relative to the midpoint of the eyes, with y up.
        """
        points_px = points_mm.reshape(1, -1, 2) * np.array([[[1, -1]], [[-1, -1]]]) / MM_PER_PX + _ORIGIN_PX - 0.5
        return sample_image(self.image, points_px).reshape(2, *points_mm.shape[:-1], 3).astype(float)


def detect_frame(photo: Photo, landmarker: Landmarker | None) -> FrameDetection:
    """Try `photo` as a product shot, then its largest face. Raise `InputError` if neither shows a frontal frame."""
    if detection := _detect_in_product_shot(photo):
        return detection
    for face_detection in detect_faces(photo, landmarker)[:1]:
        face, segmentation = parse_face(photo, face_detection)
        if not segmentation.has_glasses:
            raise InputError(f"The face in {photo.name} wears no glasses; use a picture of the frame that you like.")
        shapes = segmentation.trace_lens_shapes()
        if abs(face.camera.yaw_degrees) > _MAX_YAW_DEGREES or len(shapes) < 2:
            raise InputError(f"{photo.name} does not show both lenses from the front; use a straight front view.")
        image = crop_aligned_face(photo, compute_alignment(face.landmarks_px), GLASSES_WINDOW)
        return FrameDetection(image, segmentation, _average_shapes(shapes))
    raise InputError(
        f"No glasses were found in {photo.name}; use a front view on a plain background, or of someone who wears them."
    )


def _detect_in_product_shot(photo: Photo) -> FrameDetection | None:
    scale = _SEARCH_SIDE_PX / max(photo.size)
    width, height = np.maximum(np.rint(np.multiply(photo.size, scale)), 1).astype(int).tolist()
    matrix = create_similarity(np.divide(photo.size, 2), scale, (width, height))
    resized = photo.warp(matrix, (width, height))
    box = _find_largest_object(resized)
    if box is None or not 1.6 < box[2] / box[3] < 6:
        return None
    backdrop_colour = np.median(np.concatenate([resized[0], resized[-1], resized[:, 0], resized[:, -1]]), axis=0)
    centre = inverse_transform_points(matrix, box[:2] + box[2:] / 2)
    window_scale = FRONT_WIDTH_MM / MM_PER_PX / box[2] * scale
    image = photo.warp(create_similarity(centre, window_scale, GLASSES_WINDOW.size), GLASSES_WINDOW.size)
    # The parser was trained on faces, so treat the shot as a transmittance map and multiply it onto a skin colour.
    transmittance = 1 - np.abs(image - backdrop_colour) / np.maximum(backdrop_colour, 255 - backdrop_colour)
    transmittance *= transmittance.min(2, keepdims=True) ** 0.5  # raises the contrast of pale frames
    composite = (transmittance * _SKIN_COLOUR).astype(np.uint8)
    parser_input = cv2.resize(composite, None, fx=PARSER_SCALE, fy=PARSER_SCALE, interpolation=cv2.INTER_AREA)
    segmentation = parse_window(np.asarray(parser_input))
    shapes = segmentation.trace_lens_shapes()
    if len(shapes) < 2:
        return None
    detection = FrameDetection(image, segmentation, _average_shapes(shapes), backdrop_colour)
    if np.abs(shapes[0].lens - shapes[1].lens).mean() > 2.5:
        raise InputError(f"{photo.name} does not show both lenses from the front; use a straight front view.")
    return replace(detection, shape=_refine_edges(detection, backdrop_colour))


def _find_largest_object(pixels: Pixels) -> FloatArray | None:
    """Return (left, top, width, height) of the largest group of edges, which excludes logos, captions and shadows."""
    gradient = cv2.morphologyEx(blur_image(pixels, 1), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    edge_mask = gradient.max(2) > _EDGE_THRESHOLD
    component_count, _, stats, _ = cv2.connectedComponentsWithStats(
        cv2.morphologyEx(edge_mask.view(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 9)))
    )
    boxes = stats[1:, :4].astype(float)
    return boxes[(boxes[:, 2] * boxes[:, 3]).argmax()] if component_count > 1 else None


def _average_shapes(shapes: list[Shape]) -> Shape:
    return replace(shapes[0], lens=(shapes[0].lens + shapes[1].lens) / 2, rim=(shapes[0].rim + shapes[1].rim) / 2)


def _refine_edges(detection: FrameDetection, backdrop_colour: FloatArray) -> Shape:
    """Move the lens edge to the first colour change along each normal, and end the rim where the backdrop resumes."""
    shape = detection.shape
    normals = compute_outline_normals(shape.lens)
    profiles = detection.sample_colours(shape.lens[:, None] + normals[:, None] * _LENS_EDGE_OFFSETS_MM[:, None])
    change = np.abs(profiles - profiles[:, :, :1]).max(3)
    max_change = change.max(2, keepdims=True)
    edge_indices = (change > np.minimum(max_change / 2, 25)).argmax(2)
    offsets_mm = np.where(max_change[..., 0] > 8, _LENS_EDGE_OFFSETS_MM[edge_indices], 0).max(0)
    # A temple or a highlight behind the lens gives a short run of offsets that are too small.
    offsets_mm = ndimage.median_filter(ndimage.grey_closing(offsets_mm, 7, mode="wrap"), 7, mode="wrap")
    lens = shape.lens + normals * apply_low_pass(offsets_mm, 8)[:, None]
    rim_profiles = detection.sample_colours(lens[:, None] + normals[:, None] * _RIM_EDGE_OFFSETS_MM[:, None])
    contrast = np.abs(rim_profiles - backdrop_colour).max(3)
    is_outside_rim = contrast < 0.35 * np.maximum.accumulate(contrast, 2)
    is_outside_rim = ndimage.grey_opening(is_outside_rim, (1, 1, _MAX_HIGHLIGHT_SAMPLES + 1))
    is_outside_rim[..., -1] = True
    return replace(shape, lens=lens, rim=remove_joints(_RIM_EDGE_OFFSETS_MM[is_outside_rim.argmax(2)].mean(0)))
