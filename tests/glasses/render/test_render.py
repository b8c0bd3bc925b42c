"""Invariants of the render engine's output."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np
import pytest

from glasses import Design, Fitting, Prescription
from glasses.design.controls import CONTROLS
from glasses.design.design import LENSES, MATERIALS, RIMS
from glasses.design.shape import Shape
from glasses.frame.assembly import build_frame
from glasses.imaging.photo import Photo
from glasses.render import pipeline
from glasses.render.estimation.head_crop import crop_head
from glasses.render.estimation.lighting import estimate_illumination
from glasses.render.face_scene import build_face_scene
from glasses.render.kernels.compositing import FRAME_LABEL, LENS_LABEL
from glasses.render.kernels.rasterization import FAR_DEPTH, render_depth_map


def replace_pixels(fitting, pixels):
    """Return a fitting with the same face and pose on a different image."""
    return Fitting(fitting.models, Photo(np.clip(pixels, 0, 255).astype(np.uint8)), fitting.face, 1)


def build_scene(fitting):
    return build_face_scene(fitting.photo, fitting.face)[0]


def render_scene(scene, fitting):
    return pipeline.render_glasses(scene, Shape.from_vector(fitting.compute_latent(Design())), Design())


def render_difference(fitting, design=None):
    return fitting.render(design).image.astype(int) - fitting.photo.get_pixels()


def dilate_mask(mask, size):
    return cv2.dilate(mask.astype(np.uint8), np.ones((size, size), np.uint8)) > 0


def test_mirrored_photo_gives_mirrored_glasses(models, portrait, fitting):
    mirrored_fitting = models.prepare(portrait[:, ::-1])
    labels = fitting.render().labels
    mirrored_labels = mirrored_fitting.render().labels[:, ::-1]
    for label, min_iou in ((FRAME_LABEL, 0.8), (LENS_LABEL, 0.97)):
        masks = labels == label, mirrored_labels == label
        assert np.logical_and(*masks).sum() / np.logical_or(*masks).sum() > min_iou
    differences = render_difference(fitting), render_difference(mirrored_fitting)[:, ::-1]
    assert np.corrcoef(*map(np.ravel, differences))[0, 1] > 0.95


@pytest.mark.parametrize("side", [-1, 1])
def test_shadow_is_offset_away_from_the_key_light(fitting, side):
    """On a uniform grey image under the photo's illumination, the shadow is a translated copy of the frame."""
    gain = np.clip(0.72 + side * (np.arange(640) - fitting.face.camera.origin[0]) / 420, 0.3, 1)
    scene = build_scene(replace_pixels(fitting, fitting.photo.get_pixels() * gain[:, None]))
    assert scene.illumination.key_direction[0] * side > 0.15
    grey = np.full_like(scene.maps.photo, 200)
    image, labels = render_scene(replace(scene, maps=scene.maps._replace(photo=grey, refracted_photo=grey)), fitting)
    frame_mask = labels == FRAME_LABEL
    shadow = np.maximum(198.0 - image[..., 1], 0) * ~dilate_mask(frame_mask, 5)
    offsets = itertools.product(range(-30, 31, 2), range(-16, 17, 2))
    dx, dy = max(offsets, key=lambda offset: shadow[np.roll(frame_mask, offset, (1, 0))].sum())
    assert dx * side < -5
    assert dy > 0


def test_background_receives_no_shadow(models, shared_data):
    design = Design({"thickness": 1}, lens="tinted")
    for path in sorted((shared_data / "faces" / "dev" / "turned").glob("*.jpg"))[::5]:
        fitting = models.prepare(path)
        result = fitting.render(design)
        pixels = fitting.photo.get_pixels()
        _, regions = cv2.connectedComponents(((np.ptp(pixels, axis=2) < 8) & (pixels[..., 1] > 180)).astype(np.uint8))
        is_background = ~dilate_mask((regions != regions[300, 20]) | (result.labels > 0), 9)
        assert is_background.sum() > 100_000
        assert cv2.absdiff(result.image, pixels)[is_background].max() <= 6, path.name


def test_white_point_is_independent_of_skin_tone(models, shared_data):
    """These are the four darkest and the four lightest faces of a set that has the same studio lighting."""
    subject_ids = "061", "096", "099", "006", "141", "013", "102", "112"
    fittings = [
        models.prepare(shared_data / f"faces/dev/bare/london_{subject_id}_front.jpg") for subject_id in subject_ids
    ]
    estimates = [estimate_illumination(crop_head(fitting.photo, fitting.face)) for fitting in fittings]
    skin_levels = np.array([estimate.bounce_colour.mean() for estimate in estimates]) ** 0.5
    white_levels = np.array([estimate.white_point.mean() for estimate in estimates]) ** 0.5
    assert skin_levels[:4].mean() / skin_levels[4:].mean() < 0.55
    assert white_levels[:4].mean() / white_levels[4:].mean() > 0.8


def test_concurrent_renders_equal_sequential_renders(portrait, fitting):
    designs = [Design({"size": size}, material=material) for size in (-1, 0, 1) for material in MATERIALS]
    new_fitting = replace_pixels(fitting, portrait)  # its scene is not built yet
    with ThreadPoolExecutor(8) as pool:
        images = list(pool.map(lambda design: new_fitting.render(design).image, designs))
    for image, design in zip(images, designs, strict=True):
        assert np.array_equal(image, fitting.render(design).image)


def test_output_is_independent_of_tile_size(fitting, monkeypatch):
    expected = render_difference(fitting)
    monkeypatch.setattr(pipeline, "_TILE_SIZE_PX", 37)
    assert (np.abs(render_difference(fitting) - expected).max(2) > 2).sum() < 20


def test_greyscale_photo_gives_greyscale_glasses(fitting):
    grey_fitting = replace_pixels(fitting, np.repeat(fitting.photo.get_pixels()[..., 1:2], 3, axis=2))
    for design in (
        Design(material="gold", lens="mirror", tint="blue"),
        Design(colour="red"),
        Design(material="tortoise"),
    ):
        assert np.ptp(grey_fitting.render(design).image, axis=2).max() <= 1
        result = fitting.render(design)
        assert np.ptp(result.image[result.labels == FRAME_LABEL], axis=1).mean() > 15


def test_frame_matches_the_black_level_white_balance_noise_and_blur_of_the_photo(fitting):
    pixels = fitting.photo.get_pixels()
    thick_design = Design({"thickness": 1}, material="matte")
    is_frame_interior = ~dilate_mask(fitting.render(thick_design).labels != FRAME_LABEL, 3)

    def render_frame_pixels(image, design=thick_design):
        return replace_pixels(fitting, image).render(design).image[is_frame_interior].astype(float)

    baseline = render_frame_pixels(pixels)
    assert render_frame_pixels(70 + pixels * 0.7).mean() > baseline.mean() + 20
    warm_colour, cool_colour = (
        render_frame_pixels(pixels * np.array(gains), replace(thick_design, colour="white")).mean(0)
        for gains in ((1, 0.9, 0.7), (0.75, 0.9, 1))
    )
    assert warm_colour[0] / warm_colour[2] > 1.25 * cool_colour[0] / cool_colour[2]
    noise = np.random.default_rng(0).normal(0, 9, (640, 640, 1))
    assert render_frame_pixels(pixels + noise).std() > baseline.std() + 1
    blurred_response = build_scene(replace_pixels(fitting, cv2.GaussianBlur(pixels, (0, 0), 3))).camera_response
    assert blurred_response.blur_sigma_px > build_scene(fitting).camera_response.blur_sigma_px + 0.5


def test_minus_lens_minifies_and_default_lens_does_not(fitting):
    stripe_x = round(fitting.face.camera.project(np.array([50.0, -8, 17]))[0])
    pixels = fitting.photo.get_pixels().copy()
    pixels[:, stripe_x - 1 : stripe_x + 2, 2] = 255
    striped_fitting = replace_pixels(fitting, pixels)
    window = np.s_[round(fitting.face.camera.origin[1]) + 16, stripe_x - 9 : stripe_x + 10, 2]
    default_shift, minus_shift = (
        np.average(np.arange(-9, 10), weights=striped_fitting.render(design).image[window].clip(160) - 160)
        for design in (Design(), Design(prescription=Prescription(-2.25, -2.25)))
    )
    assert default_shift == pytest.approx(0, abs=0.02) and -6 < minus_shift < -0.4


def test_fringe_occludes_only_the_rim_behind_it(fitting):
    corners = np.array([[5.0, 85, 10], [65, -2, 10], [-5, -2, 10]])
    (left, top), (right, bottom), (bare_right, _) = fitting.face.camera.project(corners)[:, :2].astype(int)
    pixels = fitting.photo.get_pixels().copy()
    pixels[top:bottom, left:right] = np.random.default_rng(0).normal(1, 0.15, (right - left, 1)) * (190, 160, 115)
    result = replace_pixels(fitting, pixels).render()
    before = fitting.render().labels == FRAME_LABEL
    after = result.labels == FRAME_LABEL
    covered = np.s_[top : bottom - 8, left + 8 : (left + right) // 2]
    assert before[covered].sum() > 30 and not after[covered].any()
    assert np.abs(result.image[covered].astype(int) - pixels[covered]).mean() < 1  # nor does its shadow show
    assert after[:, :bare_right].sum() == pytest.approx(before[:, :bare_right].sum(), rel=0.05)


def test_head_occludes_the_far_temple(models, shared_data):
    fitting = models.prepare(shared_data / "faces" / "dev" / "turned" / "london_021_right.jpg")
    scene = build_scene(fitting)
    white = np.full_like(scene.maps.photo, 255)
    maps = scene.maps._replace(photo=white, refracted_photo=white, hair_masks=np.zeros_like(scene.maps.hair_masks))
    scene = replace(scene, maps=maps)
    unoccluded_scene = replace(scene, maps=maps._replace(surface_depth=np.full_like(maps.surface_depth, FAR_DEPTH)))
    is_frame = render_scene(scene, fitting)[0][..., 0] < 90
    is_unoccluded_frame = render_scene(unoccluded_scene, fitting)[0][..., 0] < 90
    mesh = build_frame(Shape.from_vector(fitting.compute_latent(Design())), Design(), scene.support).mesh
    x, _, z = mesh.vertices[mesh.triangles].mean(1).T

    def rasterize_mask(is_selected):
        projected = scene.camera.project(mesh.vertices)
        return render_depth_map(projected, mesh.triangles[is_selected], is_frame.shape[::-1]) > FAR_DEPTH

    is_temple = (scene.support.ear_positions[:, 2].max() + 8 < z) & (z < -15)
    is_far_side = x * scene.camera.yaw_degrees > 0
    near_temple_mask = rasterize_mask(is_temple & ~is_far_side)
    far_temple_mask = rasterize_mask(is_temple & is_far_side) & ~dilate_mask(
        rasterize_mask(~is_temple | ~is_far_side), 3
    )
    far_temple_mask &= maps.surface_depth > FAR_DEPTH
    assert far_temple_mask.sum() > 100
    assert is_unoccluded_frame[far_temple_mask].mean() > 0.8 and is_frame[near_temple_mask].mean() > 0.8
    assert not is_frame[far_temple_mask].any()


def test_each_material_rim_and_lens_gives_a_distinct_image(fitting):
    designs = [Design(material=material) for material in MATERIALS]
    designs += [Design(rim=rim) for rim in RIMS[1:]] + [Design(lens=lens) for lens in LENSES[1:]]
    images = [fitting.render(design).image for design in designs]
    assert min(cv2.norm(*pair, cv2.NORM_L1) for pair in itertools.combinations(images, 2)) > 5000


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rim", RIMS)
def test_frame_is_connected_at_every_corner_of_the_control_space(fitting, rim):
    for corner in itertools.product((-1, 1), repeat=6):
        labels = fitting.render(Design(dict(zip(CONTROLS, corner, strict=True)), rim=rim)).patch.labels
        areas = cv2.connectedComponentsWithStats((labels > 0).astype(np.uint8))[2][1:, cv2.CC_STAT_AREA]
        assert areas.max() > 0.98 * areas.sum(), corner


@pytest.mark.filterwarnings("error")
def test_extreme_axis_values_render_without_warnings(fitting):
    for axes, rim in zip(np.random.default_rng(0).choice([-6.0, 0, 6], (40, 16)), itertools.cycle(RIMS)):
        assert fitting.render(Design(axes=axes, rim=rim)).patch.labels.any()


def test_close_up_has_the_label_areas_of_the_full_resolution_render(models, portrait):
    large_fitting = models.prepare(cv2.resize(portrait, (2560, 2560), interpolation=cv2.INTER_CUBIC))
    close_up = large_fitting.close_up(600)
    assert max(close_up.photo.size) <= 600
    expected_mm2, actual_mm2 = (
        np.bincount(fitting.render().patch.labels.ravel())[1:] / fitting.face.camera.px_per_mm**2
        for fitting in (large_fitting, close_up)
    )
    assert actual_mm2 == pytest.approx(expected_mm2, rel=0.08)


def test_opposite_yaw_mirrors_the_product_shot(models):
    left_mask, right_mask = (models.product_shot(Design(), 400, yaw)[..., 1] < 100 for yaw in (-40, 40))
    assert left_mask.mean() > 0.02
    assert (left_mask & right_mask[:, ::-1]).sum() > 0.8 * left_mask.sum() > (left_mask & right_mask).sum()
