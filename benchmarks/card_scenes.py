"""Photograph a portrait with a card on its forehead, through a pinhole camera that shares no code with the product.

Camera axes are OpenCV's, in millimetres: x right, y down, z away from the camera.
"""

import io
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import ExifTags, Image
from scipy.spatial.transform import Rotation

from eyebase.images.image_files import Pixels
from glasses.arrays import FloatArray

CARD_DESIGNS = "plain", "gradient", "stripe", "border", "pattern", "white", "black", "skin"
_CARD_SIZE_MM = np.array([85.60, 53.98])
_CARD_THICKNESS_MM = 0.76
_CORNER_RADIUS_MM = 3.18
_TEXTURE_PX_PER_MM = 8
_CANVAS_MARGIN_MM = 45  # around the card's texture, for fingers and the shadow
_FULL_FRAME_DIAGONAL_MM = 43.27
_IMAGE_SIZES = (1280, 720), (1920, 1080), (1200, 1600), (1512, 2016)


@dataclass(frozen=True)
class CardScene:
    pd_mm: float = 63.0  # for distant vision
    distance_mm: float = 450.0  # from the camera to the pupils
    equivalent_focal_mm: float = 26.0
    image_size: tuple[int, int] = (1200, 1600)
    head_offset: tuple[float, float] = (0.0, 0.0)  # from the image's centre, as fractions of its size
    eye_radius_mm: float = 10.0  # from the eye's centre of rotation to its entrance pupil
    brow_depth_mm: float = 15.0  # of the brow ridge, in front of the pupils
    forehead_slope_deg: float = 8.0
    card_offset_mm: tuple[float, float] = (0.0, 48.0)  # of its centre: to the right of and above the pupils
    card_angles_deg: tuple[float, float, float] = (8.0, 0.0, 0.0)  # top leaning back, yaw and roll
    design: str = "plain"
    finger_count: int = 0
    blur_px: float = 0.6
    noise_std: float = 2.0
    seed: int = 0


@dataclass(frozen=True)
class CardShot:
    pixels: Pixels
    bare_pixels: Pixels  # the same photo without the card
    corners_px: FloatArray  # 4 x 2, clockwise from the top left


def sample_scene(rng: np.random.Generator) -> CardScene:
    forehead_slope_deg = rng.uniform(2, 16)
    return CardScene(
        pd_mm=float(np.clip(rng.normal(63, 3.8), 54, 73)),
        distance_mm=rng.uniform(350, 700),
        equivalent_focal_mm=rng.uniform(21, 33),
        image_size=_IMAGE_SIZES[rng.integers(len(_IMAGE_SIZES))],
        head_offset=(rng.uniform(-0.08, 0.08), rng.uniform(-0.08, 0.1)),
        eye_radius_mm=rng.uniform(9, 12),
        brow_depth_mm=rng.normal(15, 2.5),
        forehead_slope_deg=forehead_slope_deg,
        card_offset_mm=(rng.normal(0, 4), rng.uniform(43, 56)),
        card_angles_deg=(forehead_slope_deg + rng.normal(0, 4), rng.normal(0, 4), rng.normal(0, 4)),
        design=CARD_DESIGNS[rng.integers(len(CARD_DESIGNS))],
        finger_count=int(rng.integers(4)),
        blur_px=rng.uniform(0.5, 1.2),
        noise_std=rng.uniform(1, 4),
        seed=int(rng.integers(2**31)),
    )


def photograph_scene(portrait: Pixels, pupils_px: FloatArray, scene: CardScene) -> CardShot:
    """`portrait` is frontal, and stands in the plane of its 2 x 2 `pupils_px`, facing the camera."""
    rng = np.random.default_rng(scene.seed)
    size = np.array(scene.image_size)
    focal_px = scene.equivalent_focal_mm / _FULL_FRAME_DIAGONAL_MM * np.hypot(*size)
    intrinsics = np.array([[focal_px, 0, size[0] / 2], [0, focal_px, size[1] / 2], [0, 0, 1]])
    direction = np.r_[size * scene.head_offset, focal_px]
    direction /= np.linalg.norm(direction)
    head_axes = Rotation.align_vectors([direction], [[0, 0, 1]])[0].as_matrix()

    def create_homography(axes: FloatArray, origin: FloatArray) -> FloatArray:
        """Map a plane's (x, y) in mm to the image. `axes` and `origin` are in the head's coordinates."""
        return intrinsics @ np.c_[head_axes @ axes[:, :2], head_axes @ origin + direction * scene.distance_mm]

    # Each eye turns about its centre until its pupil points at the camera.
    gaze_angle = np.arctan2(scene.pd_mm / 2, scene.distance_mm + scene.eye_radius_mm)
    near_pd_mm = scene.pd_mm - 2 * scene.eye_radius_mm * np.sin(gaze_angle)
    cosine, sine = (pupils_px[1] - pupils_px[0]) * near_pd_mm / np.sum((pupils_px[1] - pupils_px[0]) ** 2)
    linear = np.array([[cosine, sine], [-sine, cosine]])
    portrait_to_mm = np.r_[np.c_[linear, -linear @ pupils_px.mean(0)], [[0, 0, 1]]]
    face_homography = create_homography(np.eye(3), np.zeros(3)) @ portrait_to_mm
    bare = _warp_image(portrait, face_homography, scene.image_size, cv2.BORDER_REPLICATE)

    cheek_px = np.linalg.solve(portrait_to_mm, [30, 30, 1])[:2].astype(int)
    skin_colour = np.median(portrait[cheek_px[1] - 4 : cheek_px[1] + 4, cheek_px[0] - 4 : cheek_px[0] + 4], (0, 1))
    layer = _draw_layer(scene, skin_colour, rng)
    card_homography = create_homography(*_place_card(scene))
    layer_to_mm = np.diag([1 / _TEXTURE_PX_PER_MM, 1 / _TEXTURE_PX_PER_MM, 1])
    layer_to_mm[:2, 2] = -np.array(layer.shape[1::-1]) / 2 / _TEXTURE_PX_PER_MM
    warped = _warp_image(layer, card_homography @ layer_to_mm, scene.image_size, cv2.BORDER_CONSTANT)
    pixels = cv2.add(cv2.multiply(bare, cv2.merge([255 - warped[..., 3]] * 3), scale=1 / 255), warped[..., :3].copy())

    corners = np.c_[np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * _CARD_SIZE_MM / 2, np.ones(4)] @ card_homography.T
    noise = (rng.standard_normal((*bare.shape[:2], 1), np.float32) * scene.noise_std).round().astype(np.int16)
    card_pixels, bare_pixels = (
        np.clip(cv2.GaussianBlur(image, (0, 0), scene.blur_px) + noise, 0, 255).astype(np.uint8)
        for image in (pixels, bare)
    )
    return CardShot(card_pixels, bare_pixels, corners[:, :2] / corners[:, 2:])


def encode_photo(pixels: Pixels, equivalent_focal_mm: float | None = None) -> bytes:
    """Return a JPEG. Its EXIF holds `equivalent_focal_mm` rounded to an integer, as a camera's does."""
    exif = Image.Exif()
    if equivalent_focal_mm:
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = round(equivalent_focal_mm)
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=88, exif=exif)
    return buffer.getvalue()


def _place_card(scene: CardScene) -> tuple[FloatArray, FloatArray]:
    """Return the axes and the centre of the card's front, when its back touches a paraboloid forehead."""
    lean, yaw, roll = scene.card_angles_deg
    axes = Rotation.from_euler("zyx", [roll, yaw, -lean], degrees=True).as_matrix()
    centre = np.array([scene.card_offset_mm[0], -scene.card_offset_mm[1], 0])
    grid = np.stack(np.meshgrid(*np.linspace(-_CARD_SIZE_MM / 2, _CARD_SIZE_MM / 2, 40).T), -1).reshape(-1, 2)
    x, y, z = (grid @ axes[:, :2].T + centre).T
    above_brow = np.maximum(-y - 22, 0)
    recession = above_brow * np.tan(np.radians(scene.forehead_slope_deg)) + above_brow**2 / 500 + x**2 / 160
    centre[2] = (recession - scene.brow_depth_mm - z).min() - _CARD_THICKNESS_MM
    return axes, centre


def _warp_image(image: Pixels, homography: FloatArray, size: tuple[int, int], border: int) -> Pixels:
    """`homography` refers to pixel corners. The image is blurred first, so that reducing it does not alias."""
    centre = homography @ np.r_[np.array(image.shape[1::-1]) / 2, 1]
    scale = np.sqrt(abs(np.linalg.det(homography) / centre[2] ** 3))
    shift = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
    blurred = cv2.GaussianBlur(image, (0, 0), max(0.35 / scale, 0.1))
    return np.asarray(cv2.warpPerspective(blurred, np.linalg.inv(shift) @ homography @ shift, size, borderMode=border))


def _draw_layer(scene: CardScene, skin_colour: FloatArray, rng: np.random.Generator) -> Pixels:
    """Return the card, its shadow and the fingers in the card's plane, as premultiplied RGBA."""
    width, height = np.round((_CARD_SIZE_MM + 2 * _CANVAS_MARGIN_MM) * _TEXTURE_PX_PER_MM).astype(int)
    x = ((np.arange(width, dtype=np.float32) + 0.5 - width / 2) / _TEXTURE_PX_PER_MM).astype(np.float32)[None]
    y = ((np.arange(height, dtype=np.float32) + 0.5 - height / 2) / _TEXTURE_PX_PER_MM).astype(np.float32)[:, None]

    def compute_card_distance(shift_x: float = 0, shift_y: float = 0) -> FloatArray:
        half_width, half_height = (_CARD_SIZE_MM / 2 - _CORNER_RADIUS_MM).tolist()
        excess = (abs(x - shift_x) - half_width).clip(0), (abs(y - shift_y) - half_height).clip(0)
        return np.sqrt(excess[0] ** 2 + excess[1] ** 2) - _CORNER_RADIUS_MM

    layer = np.zeros((height, width, 4), np.float32)

    def paint_shape(colour: FloatArray, distance_mm: FloatArray, softness_mm: float, opacity: float = 1) -> None:
        alpha = np.clip(0.5 - distance_mm / softness_mm, 0, 1) * opacity
        mask = alpha > 0
        rgba = np.pad(np.broadcast_to(colour, (height, width, 3))[mask], ((0, 0), (0, 1)), constant_values=255)
        layer[mask] += (rgba - layer[mask]) * alpha[mask][:, None]

    shadow_distance = compute_card_distance(rng.uniform(-2, 2), rng.uniform(0, 3))
    paint_shape(np.zeros(3), shadow_distance, rng.uniform(2, 6), rng.uniform(0.1, 0.5))
    card_distance = compute_card_distance()
    paint_shape(_draw_print(scene.design, x, y, card_distance, skin_colour, rng), card_distance, 1 / _TEXTURE_PX_PER_MM)
    for _ in range(scene.finger_count):
        # A fingertip reaches 4 to 14 mm over the top edge, a side edge or a top corner.
        outward = np.array([[0, -1], [-1, 0], [1, 0], [-1, -1], [1, -1]])[rng.integers(5)]
        contact = np.where(outward, outward, rng.uniform(-0.7, 0.7)) * _CARD_SIZE_MM / 2
        angle = np.arctan2(outward[1], outward[0]) + rng.normal(0, 0.3)
        along_x, along_y = float(np.cos(angle)), float(np.sin(angle))
        radius = rng.uniform(7, 9)
        tip_x, tip_y = (contact + np.array([along_x, along_y]) * (radius - rng.uniform(4, 14))).tolist()
        along = ((x - tip_x) * along_x + (y - tip_y) * along_y).clip(0)
        axis_distance = np.sqrt((x - tip_x - along * along_x) ** 2 + (y - tip_y - along * along_y) ** 2)
        shading = 1.05 - 0.3 * np.minimum(axis_distance / radius, 1) ** 3
        paint_shape(skin_colour.astype(np.float32) * shading[..., None], axis_distance - radius, 0.4)
    return np.clip(layer + 0.5, 0, 255).astype(np.uint8)


def _draw_print(
    design: str, x: FloatArray, y: FloatArray, distance: FloatArray, skin_colour: FloatArray, rng: np.random.Generator
) -> FloatArray:
    colours = rng.uniform(15, 240, (3, 3)).astype(np.float32)
    fixed_colours = {"white": np.full(3, 235), "black": np.full(3, 25), "skin": skin_colour + rng.normal(0, 12, 3)}
    colours[0] = fixed_colours.get(design, colours[0])
    blends = {
        "gradient": lambda: np.clip(0.5 + x / 90 + y / 120, 0, 1),
        "stripe": lambda: np.broadcast_to((y > -21.5) & (y < -10), distance.shape),
        "border": lambda: distance < -rng.uniform(2, 3.1),
        "pattern": lambda: np.sin(x * rng.uniform(0.1, 0.5) + 3 * np.sin(y * rng.uniform(0.05, 0.2))) > 0,
    }
    if design == "stripe":
        colours[1] = 25
    blend = blends[design]() if design in blends else np.zeros_like(distance)
    image = np.clip(colours[0] + (colours[1] - colours[0]) * blend[..., None], 0, 255).astype(np.uint8)

    def locate_point(x_mm: float, y_mm: float) -> tuple[int, int]:
        return int(np.searchsorted(x[0], x_mm)), int(np.searchsorted(y[:, 0], y_mm))

    ink = (20, 20, 20) if colours[0].mean() > 128 else (235, 235, 235)
    digits = " ".join(f"{group:04d}" for group in rng.integers(10000, size=4))
    cv2.rectangle(image, locate_point(-33, -8), locate_point(-21, 1), (200, 170, 90), -1)
    cv2.circle(image, locate_point(30, 18), 5 * _TEXTURE_PX_PER_MM, colours[2].tolist(), -1)
    cv2.putText(image, digits, locate_point(-35, 9), cv2.FONT_HERSHEY_SIMPLEX, 1.5, ink, 4)
    cv2.putText(image, "A CARD HOLDER", locate_point(-35, 21), cv2.FONT_HERSHEY_SIMPLEX, 1.0, ink, 2)
    return image * (rng.uniform(0.8, 1) + x * rng.uniform(-0.002, 0.002))[..., None]
