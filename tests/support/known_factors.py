"""An encoder and a generator with known ground-truth factors, mixed with face variation in a full-size W+."""

import cv2
import numpy as np
import torch
from scipy.special import gamma

from glasses.arrays import sample_image
from glasses.design.shape import OUTLINE_POINTS, Shape, apply_low_pass, compute_outline_normals
from glasses.face.alignment import EYE_MIDPOINT_PX, FULL_WINDOW, MM_PER_PX, Window
from tests.support.small_networks import load_aligned_face

# Each factor's mean, and its change per unit in W+
FACTORS = {
    "size": (50.0, 3.0),
    "height": (-4.0, 2.0),
    "roundness": (0.75, 0.1),
    "squareness": (0.83, 0.035),
    "cat_eye": (1.0, 1.5),
    "thickness": (3.2, 1.2),
}
_FACTOR_MEANS, _FACTOR_SCALES = np.array(list(FACTORS.values())).T
_DIRECTIONS = np.linalg.qr(np.random.default_rng(0).standard_normal((18 * 512, 13)))[0].T.astype(np.float32)
SHAPE, (PRESENCE,), (TINT,), COLOUR, FACE = np.split(_DIRECTIONS, [6, 7, 8, 11])
_FACE_SCALE = 0.5  # red or green levels per unit in W+; faces therefore vary far more than frames
_FACE_BLUE = 122  # the blue level of every face pixel
_FRAME_BLUE_DISTANCE = 102.5  # the distance of every basis colour's blue level from _FACE_BLUE
_ANGLES = np.linspace(0, 2 * np.pi, OUTLINE_POINTS, endpoint=False)
_RAYS = np.c_[np.cos(_ANGLES), np.sin(_ANGLES)]
_LENS_CENTRE_MM = 35.0


def decode_factors(latent):
    return dict(zip(FACTORS, _FACTOR_MEANS + _FACTOR_SCALES * (SHAPE @ latent), strict=True))


class KnownFactors:
    device = torch.device("cpu")
    mean_latent = torch.zeros(18, 512)

    def __init__(self):
        self.face = (load_aligned_face() * 0.7 + 35).astype(np.uint8)
        self.face[..., 2] = _FACE_BLUE
        self.encoded_count = 0

    def map(self, z):
        """Return one row that is broadcast to all 18, so it uses the mean row of the FACE directions."""
        return 18 * 30 * z[:, :2] @ torch.from_numpy(FACE.reshape(2, 18, 512).mean(1))

    def encode(self, faces):
        self.encoded_count += len(faces)
        images = (faces.permute(0, 2, 3, 1).numpy() + 1) * 127.5
        latents = np.array([self._encode_image(image) for image in images])
        return torch.tensor(latents, dtype=torch.float32).view(-1, 18, 512)

    def synthesize(self, w, window=None):
        window = Window(*window or FULL_WINDOW)
        images = np.array([self._draw_image(latent.flatten().numpy(), window) for latent in w])
        return torch.from_numpy(images).permute(0, 3, 1, 2) / 127.5 - 1

    def _encode_image(self, image):
        latent = (image[170:].mean((0, 1)) - self.face[680:].mean((0, 1)))[:2] / _FACE_SCALE @ FACE
        alpha = np.abs(image[..., 2] - _FACE_BLUE) / _FRAME_BLUE_DISTANCE
        if alpha.max() < 0.3:
            return latent
        distances_mm = np.arange(0, 45, 0.1)
        centre = np.array([_LENS_CENTRE_MM, -3])
        profiles = sample_image(alpha, _to_pixels(centre + _RAYS[:, None] * distances_mm[:, None]) / 4 - 0.5)
        tint = profiles[0, 0]
        profiles = (profiles - tint).clip(0) / (1 - tint)
        radii = distances_mm[(profiles > 0.4 * np.median(profiles.max(1))).argmax(1)]
        rim = np.full(OUTLINE_POINTS, np.median(profiles.sum(1)) * 0.1)
        properties = Shape(apply_low_pass(centre + _RAYS * radii[:, None], 12), rim, 0, 0, 0, 0, 0).measure_properties()
        latent = (
            latent
            + (np.array([properties[name] for name in FACTORS]) - _FACTOR_MEANS) / _FACTOR_SCALES @ SHAPE
            + PRESENCE
        )
        return latent + tint * TINT + (image[alpha > 0.97 * alpha.max()].mean(0) - 20) / 205 @ COLOUR

    def _draw_image(self, latent, window):
        image = cv2.add(self.face[window.slices], (*(FACE @ latent * _FACE_SCALE).tolist(), 0, 0))
        factors = decode_factors(latent)
        rim = factors["thickness"] * (PRESENCE @ latent)
        if rim < 0.3:
            return image
        lens = _create_outline(**factors)
        frame_colour = (20 + 205 * (COLOUR @ latent).clip(0, 1)).tolist()
        outer = lens + compute_outline_normals(lens) * rim
        bar_y = factors["height"] + 6
        bar = np.array([[0, bar_y], [78, bar_y], [78, bar_y + max(rim, 2)], [0, bar_y + max(rim, 2)]])
        lens_image = (image * np.float32(1 - np.clip(TINT @ latent, 0, 0.9))).astype(np.uint8)
        lenses = np.zeros(image.shape[:2], np.uint8)
        for side in (-1, 1):
            for target, polygon, colour in (
                (image, bar, frame_colour),
                (image, outer, frame_colour),
                (lenses, lens, 1),
            ):
                corners = (_to_pixels(polygon * (side, 1)) - (window.left, window.top)) * 16
                cv2.fillPoly(target, [corners.astype(np.int32)], colour, shift=4)
        return cv2.copyTo(lens_image, lenses, image)


def _to_pixels(points_mm):
    return EYE_MIDPOINT_PX + points_mm * (1, -1) / MM_PER_PX


def _create_outline(size, height, roundness, squareness, cat_eye, thickness):
    """Return a lens outline in millimetres: a sheared superellipse."""
    powers = np.linspace(1.3, 8, 50)
    power = np.interp(squareness, gamma(1 + 1 / powers) ** 2 / gamma(1 + 2 / powers), powers)
    x, y = (_RAYS / np.linalg.norm(_RAYS, power, axis=1, keepdims=True) * (size / 2, size * roundness / 2)).T
    return np.c_[x + _LENS_CENTRE_MM, y + height + x * cat_eye / (0.44 * size)]
