"""The compact generator's first stage: warps an eye's shape into the range of the real masks' shapes.

The paper's generator outputs a new mask. Warping first and then generating the image to fit keeps image and mask
aligned, keeps the mask free of artefacts, and preserves the pupil's centre. The warp is computed in closed form, not
learned, because adversarial gradients favour shrinking the eye whatever the real shapes are.
"""

from typing import NamedTuple, override

import torch
from torch import Tensor, nn
from torch.nn import functional

from eyeseg.labels import IRIS, PUPIL

_RANGE_QUANTILES = (0.1, 0.9)  # of the real shapes
_RANGE_MARGIN = 0.25  # the pupil size range is widened by this fraction at each end, to cover unseen people
# The extent of the stretch along the iris's minor and major axes, in iris radii.
_STRETCH_MINOR_EXTENT = 2.0
_STRETCH_MAJOR_EXTENT = 4.0
_MIN_PUPIL_RADIUS = 0.1  # in iris radii; a smaller pupil is mostly behind an eyelid, and is not redrawn
_HUMAN_PUPIL_RATIOS = (0.19, 0.73)  # pupil over iris diameter for pupils of 2 and 8 mm, seen through the cornea
_MIN_PUPIL_SLOPE = 0.5  # keeps sizes distinct when the real masks show only one
_EPSILON = 1e-3


class EllipseTensor(NamedTuple):
    """A batch of ellipses, in pixels. Points and directions are N x 2 x 1 x 1, and lengths are N x 1 x 1 x 1."""

    centre: Tensor
    major: Tensor  # semi-axis lengths
    minor: Tensor
    minor_direction: Tensor  # unit vector

    @property
    def radius(self) -> Tensor:
        """The radius of the circle with the same area."""
        return (self.major * self.minor).sqrt()

    @property
    def roundness(self) -> Tensor:
        return self.minor / self.major


class EyeWarp(nn.Module):
    """Stretches an eye whose iris is flatter than the real ones, and redraws its pupil in the real range of sizes.

    Training calls `forward`, which samples pupil sizes for variety. Translation calls `adapt_geometry`.
    """

    # The fitted range, under its key in model files: minimum iris roundness, minimum pupil roundness, and the minimum
    # and maximum of pupil radius over iris semi-major axis.
    usual: Tensor

    def __init__(self, max_stretch: float) -> None:
        super().__init__()
        self.max_stretch = max_stretch
        self.register_buffer("usual", torch.zeros(4))

    def fit(self, probabilities: Tensor) -> None:
        """Fit the range to N x 4 x H x W real masks. If none labels both iris and pupil, the warp stays an identity."""
        probabilities = probabilities[(probabilities[:, IRIS:].sum((2, 3)) > 0).all(1)]
        if len(probabilities):
            iris, pupil = _fit_iris_and_pupil(probabilities)
            quantiles = torch.tensor(_RANGE_QUANTILES)
            min_roundness = [ellipse.roundness.quantile(quantiles[:1]) for ellipse in (iris, pupil)]
            self.usual.copy_(torch.cat([*min_roundness, (pupil.radius / iris.major).quantile(quantiles)]))

    @override
    @torch.no_grad()
    def forward(self, pair: Tensor, rng: torch.Generator) -> Tensor:
        """Warp N x 5 x H x W pairs. A pupil outside the real range gets a random size, so that any set covers it."""
        if self.max_stretch == 1:
            return pair
        with torch.autocast(pair.device.type, enabled=False):
            iris, pupil = _fit_iris_and_pupil(pair[:, 1:])
            has_pupil = pupil.radius > _MIN_PUPIL_RADIUS * iris.major
            pair = self._stretch_eye(pair, iris, pupil.centre.where(has_pupil, iris.centre))
            pupil = fit_ellipses(pair[:, 1 + PUPIL :])
            min_radius = self.usual[2] * iris.major
            max_radius = self.usual[3] * iris.major
            fraction = torch.empty(min_radius.shape, device=rng.device).uniform_(
                -_RANGE_MARGIN, 1 + _RANGE_MARGIN, generator=rng
            )
            is_resized = (max_radius > 0) & (pupil.radius != pupil.radius.clamp(min_radius, max_radius))
            sampled_radius = min_radius.lerp(max_radius, fraction.to(min_radius)).clamp_min(min_radius / 2)
            radius = sampled_radius.where(is_resized, pupil.radius)
            is_rounded = (pupil.roundness < self.usual[1]) & _is_between_eyelids(pair[:, 1:], pupil, radius)
            elongation = self.usual[1].where(is_rounded, pupil.roundness).rsqrt()
            pupil = pupil._replace(major=radius * elongation, minor=radius / elongation)
            return _redraw_pupil(pair, pupil, has_pupil & (is_resized | is_rounded))

    @torch.no_grad()
    def adapt_geometry(self, pair: Tensor, iris_diameter: float) -> Tensor:
        """As `forward`, but the pupil's major axis over `iris_diameter` (pixels) follows one increasing function."""
        if self.max_stretch == 1 or not self.usual[3] > 0:
            return pair
        iris, pupil = _fit_iris_and_pupil(pair[:, 1:])
        has_pupil = pupil.radius > _MIN_PUPIL_RADIUS * iris.major
        pair = self._stretch_eye(pair, iris, pupil.centre.where(has_pupil, iris.centre))
        major = self._map_pupil_ratio(2 * pupil.major / iris_diameter) * iris_diameter / 2
        # The stretch may have made the pupil rounder.
        roundness = pupil.roundness.maximum(fit_ellipses(pair[:, 1 + PUPIL :]).roundness)
        is_rounded = (roundness < self.usual[1]) & _is_between_eyelids(pair[:, 1:], pupil, major * self.usual[1])
        pupil = pupil._replace(major=major, minor=major * self.usual[1].where(is_rounded, roundness))
        return _redraw_pupil(pair, pupil, has_pupil)

    def _stretch_eye(self, pair: Tensor, iris: EllipseTensor, centre: Tensor) -> Tensor:
        stretch = (self.usual[0] / iris.roundness).clamp(1, self.max_stretch)
        return _stretch_minor_axis(pair, iris._replace(centre=centre), stretch) if (stretch > 1).any() else pair

    def _map_pupil_ratio(self, ratio: Tensor) -> Tensor:
        """Map human pupil-to-iris ratios onto the real masks' range. Linear in logits, so the result is in (0, 1)."""
        source = ratio.new_tensor(_HUMAN_PUPIL_RATIOS).logit()
        target = self.usual[2].lerp(self.usual[3], ratio.new_tensor([-_RANGE_MARGIN, 1 + _RANGE_MARGIN]))
        target = target.clamp_min(self.usual[2] / 2).logit(_EPSILON)
        slope = (target.diff() / source.diff()).clamp(_MIN_PUPIL_SLOPE, 1)
        return (target.mean() + slope * (ratio.logit(_EPSILON) - source.mean())).sigmoid()


def _redraw_pupil(pair: Tensor, pupil: EllipseTensor, is_selected: Tensor) -> Tensor:
    """Draw `pupil` in each selected pair whose mask labels an iris."""
    is_selected = is_selected & (pair[:, 1 + IRIS, None].sum((2, 3), keepdim=True) > 1)
    return _draw_pupil(pair, pupil).where(is_selected, pair) if is_selected.any() else pair


def _is_between_eyelids(probabilities: Tensor, pupil: EllipseTensor, radius: Tensor) -> Tensor:
    """Return whether a semi-minor axis of `radius` stays in the iris disc. A clipped pupil's centroid would move."""
    x, y = torch.cat([pupil.centre + sign * radius * pupil.minor_direction for sign in (-1, 1)], dim=3).unbind(1)
    grid = torch.stack([x / probabilities.shape[3], y / probabilities.shape[2]], dim=3) * 2 - 1
    return functional.grid_sample(get_iris_disc(probabilities), grid, align_corners=False).amin(3, keepdim=True) > 0.5


def _fit_iris_and_pupil(probabilities: Tensor) -> tuple[EllipseTensor, EllipseTensor]:
    return fit_ellipses(get_iris_disc(probabilities)), fit_ellipses(probabilities[:, PUPIL:])


def get_iris_disc(probabilities: Tensor) -> Tensor:
    """Return the N x 1 x H x W probability of iris or pupil."""
    return probabilities[:, IRIS : IRIS + 1] + probabilities[:, PUPIL:]


def fit_ellipses(region: Tensor) -> EllipseTensor:
    """Return the ellipses with the centroids and second moments of N x 1 x H x W soft regions."""
    column_sums = region.sum(2, keepdim=True)
    row_sums = region.sum(3, keepdim=True)
    area = row_sums.sum(2, keepdim=True).clamp_min(_EPSILON)

    def compute_mean(weighted_values: Tensor) -> Tensor:
        return weighted_values.sum((2, 3), keepdim=True) / area

    x, y = get_pixel_centres(region)
    centre = torch.cat([compute_mean(column_sums * x), compute_mean(row_sums * y)], dim=1)
    x = x - centre[:, :1]
    y = y - centre[:, 1:]
    xx = compute_mean(column_sums * x * x)
    xy = compute_mean((region * x).sum(3, keepdim=True) * y)
    yy = compute_mean(row_sums * y * y)
    eigenvalue_mean = (xx + yy) / 2
    eigenvalue_offset = torch.hypot((xx - yy) / 2, xy)
    angle = torch.atan2(2 * xy, xx - yy) / 2
    major, minor = (
        2 * variance.clamp_min(_EPSILON).sqrt()
        for variance in (eigenvalue_mean + eigenvalue_offset, eigenvalue_mean - eigenvalue_offset)
    )
    return EllipseTensor(centre, major, minor, torch.cat([-angle.sin(), angle.cos()], dim=1))


def _stretch_minor_axis(pair: Tensor, iris: EllipseTensor, stretch: Tensor) -> Tensor:
    """Stretch image and mask along the iris's minor axis by one smooth field, which decays to zero away from it."""
    major_offset, minor_offset = _project_on_axes(pair, iris)
    squared_distance = (
        (minor_offset / _STRETCH_MINOR_EXTENT).square() + (major_offset / _STRETCH_MAJOR_EXTENT).square()
    ) / iris.major.square()
    falloff = (-0.5 * squared_distance.square()).clamp_min(-30).exp()  # the clamp avoids denormals, which are slow
    shift = (1 / stretch - 1) * falloff * minor_offset
    sizes = pair.shape[3], pair.shape[2]
    axes = zip(get_pixel_centres(pair), iris.minor_direction.split(1, dim=1), sizes, strict=True)
    grid = torch.stack(
        [((position + shift * direction) * (2 / size) - 1)[:, 0] for position, direction, size in axes], dim=3
    )
    return functional.grid_sample(pair, grid, padding_mode="border", align_corners=False)


def _draw_pupil(pair: Tensor, pupil: EllipseTensor) -> Tensor:
    """Replace the pupil in the mask by `pupil`, clipped to the iris disc. The image is unchanged."""
    major_offset, minor_offset = _project_on_axes(pair, pupil)
    signed_distance = (torch.hypot(major_offset / pupil.major, minor_offset / pupil.minor) - 1) * pupil.radius
    disc = get_iris_disc(pair[:, 1:])
    coverage = (0.5 - signed_distance / 1.5).clamp(0, 1) * disc
    return torch.cat([pair[:, : 1 + IRIS], disc - coverage, coverage], dim=1)


def _project_on_axes(image: Tensor, ellipse: EllipseTensor) -> tuple[Tensor, Tensor]:
    """Return each pixel's offset from the ellipse's centre, along its major axis and along its minor axis."""
    x, y = (
        position - centre
        for position, centre in zip(get_pixel_centres(image), ellipse.centre.split(1, dim=1), strict=True)
    )
    minor_x, minor_y = ellipse.minor_direction.split(1, dim=1)
    return x * minor_y - y * minor_x, x * minor_x + y * minor_y


def get_pixel_centres(image: Tensor) -> tuple[Tensor, Tensor]:
    """Return x (W) and y (H x 1) of the pixel centres of an N x C x H x W tensor, from its top left corner."""
    y, x = (torch.arange(size, device=image.device) + 0.5 for size in image.shape[2:])
    return x, y[:, None]
