"""Photos that already contain glasses: removal of clear lenses, and rejection of sunglasses."""

import cv2
import numpy as np
import pytest

from benchmarks.quality.removal import measure_inpainting_errors
from eyebase.errors import FaceError
from eyebase.images.image_files import encode_image, list_images
from glasses import Design
from glasses.face.detection.search import detect_faces
from glasses.imaging.photo import Photo
from glasses.landmarks import compute_eye_centres

GROUP_TILE_PX = 640


@pytest.fixture(scope="module")
def with_glasses(fitting):
    return fitting.render(Design({"thickness": 0.2, "roundness": -0.5}, colour="navy"))


@pytest.fixture(scope="module")
def sunglasses_image(fitting):
    return fitting.render(Design(lens="tinted")).image


def compute_mean_error(first, second, region):
    return cv2.absdiff(first, second)[region].mean()


def compute_relative_error(output_image, input_image, expected, region):
    return compute_mean_error(output_image, expected, region) / compute_mean_error(input_image, expected, region)


def test_face_without_glasses_is_unchanged(fitting, portrait):
    assert fitting.own_glasses == "none"
    assert np.array_equal(fitting.photo.get_pixels(), portrait)


def test_removal_changes_only_the_frame_and_its_shadows(models, portrait, with_glasses):
    input_image = with_glasses.image
    fitting = models.prepare(input_image)
    output_image = fitting.photo.get_pixels()
    assert fitting.own_glasses == "removed"
    assert compute_relative_error(output_image, input_image, portrait, with_glasses.labels == 1) < 0.15
    distances_px = cv2.distanceTransform((with_glasses.labels == 0).view(np.uint8), cv2.DIST_L2, 5)
    distances_mm = distances_px / fitting.face.camera.px_per_mm
    shadow_mask = (distances_mm > 2) & (portrait[..., 1] > input_image[..., 1] + 8.0)
    assert compute_relative_error(output_image, input_image, portrait, shadow_mask) < 0.6
    assert np.array_equal(output_image[distances_mm > 25], input_image[distances_mm > 25])
    for x, y in compute_eye_centres(fitting.face.landmarks_px).astype(int):
        assert compute_mean_error(output_image, input_image, np.s_[y - 3 : y + 4, x - 8 : x + 9]) < 1
    assert np.array_equal(fitting.photo.original.get_pixels(), input_image)
    assert models.prepare(output_image).own_glasses == "none"


def test_removal_clears_tint_and_bright_glare(models, fitting, with_glasses, portrait):
    lens_mask = with_glasses.labels == 2
    image = np.where(lens_mask[..., None], with_glasses.image * (0.9, 0.87, 0.84), with_glasses.image)
    glare = np.zeros(image.shape[:2], np.float32)
    for x, y in compute_eye_centres(fitting.face.landmarks_px).astype(int):
        cv2.ellipse(glare, (x + 8, y + 10), (12, 7), 15, 0, 360, 0.9, -1)
    glare = cv2.GaussianBlur(glare, (0, 0), 1) * lens_mask
    image = np.rint(image + (255 - image) * glare[..., None]).astype(np.uint8)
    output_image = models.prepare(image).photo.get_pixels()
    assert compute_relative_error(output_image, image, portrait, glare > 0.3) < 0.5
    assert compute_relative_error(output_image, image, portrait, lens_mask & (glare == 0)) < 0.6


def test_keep_glasses_skips_removal(models, with_glasses):
    fitting = models.prepare(with_glasses.image, keep_glasses=True)
    assert fitting.own_glasses == "kept" and np.array_equal(fitting.photo.get_pixels(), with_glasses.image)


def test_sunglasses_raise_face_error(models, sunglasses_image):
    with pytest.raises(FaceError, match="without sunglasses"):
        models.prepare(sunglasses_image)


@pytest.mark.parametrize("colour", [(200, 200, 210), (90, 160, 230), (160, 160, 160), (230, 190, 70)])
def test_mirror_coated_lenses_raise_face_error(models, with_glasses, colour):
    image = with_glasses.image.copy()
    lens_mask = with_glasses.labels == 2
    image[lens_mask] = 0.1 * image[lens_mask] + 0.9 * np.array(colour)
    with pytest.raises(FaceError, match="without sunglasses"):
        models.prepare(image)


@pytest.mark.parametrize("column_step", [1, -1], ids=["original", "flipped"])
def test_all_development_sunglasses_raise_face_error(models, shared_data, column_step):
    paths = list_images(shared_data / "faces/stylegan2/sunglasses")
    assert len(paths) == 12 and "0523.jpg" in [path.name for path in paths]  # 0523 has unusually large lenses
    for path in paths:
        with pytest.raises(FaceError, match="without sunglasses"):
            models.prepare(Photo(path).get_pixels()[:, ::column_step])


@pytest.mark.parametrize("name", ["0084", "0144", "0269", "0290", "0309", "0342", "0366"])
def test_clear_lenses_nearest_the_sunglasses_thresholds_are_removed(models, shared_data, name):
    assert models.prepare(shared_data / f"faces/stylegan2/eyeglasses/{name}.jpg").own_glasses == "removed"


def create_group_photo(portraits):
    """Tile `portraits` horizontally, each smaller than the one to its left."""
    group = np.zeros((GROUP_TILE_PX, len(portraits) * GROUP_TILE_PX, 3), np.uint8)
    for index, portrait in enumerate(portraits):
        side = GROUP_TILE_PX - 130 * index
        left = index * GROUP_TILE_PX
        group[:side, left : left + side] = cv2.resize(portrait, (side, side))
    return group


@pytest.mark.parametrize("sunglasses_index", range(3))
def test_face_in_sunglasses_is_skipped_in_a_group(models, portrait, sunglasses_image, sunglasses_index):
    group = create_group_photo([sunglasses_image if index == sunglasses_index else portrait for index in range(3)])
    expected_tiles = [index for index in range(3) if index != sunglasses_index]
    for keep_glasses in (False, True):
        fittings = [models.prepare(group, face, keep_glasses=keep_glasses) for face in range(2)]
        assert [fitting.face.camera.origin[0] // GROUP_TILE_PX for fitting in fittings] == expected_tiles
        assert [fitting.face_count for fitting in fittings] == [2, 2]
    with pytest.raises(FaceError, match=r"2 usable face\(s\) and 1 .*without visible eyes.*0 to 1"):
        models.prepare(group, 2)
    last_face = models.prepare(group, 2, keep_glasses=True).face
    assert last_face.camera.origin[0] // GROUP_TILE_PX == sunglasses_index


def test_much_smaller_face_is_detected_beside_one_in_sunglasses(models, fitting, portrait):
    sunglasses = fitting.render(Design(lens="tinted", darkness=0.5)).image
    group = np.pad(cv2.resize(sunglasses, (1280, 1280)), ((0, 0), (0, 1280), (0, 0)))
    group[:200, 1280:1480] = cv2.resize(portrait, (200, 200), interpolation=cv2.INTER_AREA)
    assert [face.region.centre[0] < 1280 for face in detect_faces(Photo(group))] == [True]
    group_fitting = models.prepare(group)
    assert group_fitting.face.camera.origin[0] > 1280 and group_fitting.face_count == 1


def test_removal_applies_at_reduced_and_full_resolution(models, portrait, with_glasses):
    large_image = cv2.resize(with_glasses.image, (3072, 3072), interpolation=cv2.INTER_CUBIC)
    photo = models.prepare(Photo(encode_image(large_image, ".jpg"))).photo
    reduced_pixels = photo.get_pixels(0.3)
    assert len(reduced_pixels) == 1536
    for pixels in (reduced_pixels, photo.get_pixels()):
        resized = cv2.resize(pixels, (640, 640), interpolation=cv2.INTER_AREA)
        assert compute_relative_error(resized, with_glasses.image, portrait, with_glasses.labels == 1) < 0.15
    photo.release_pixels()
    assert photo.memory_bytes < 3_000_000


def test_greyscale_photo_stays_greyscale(models, with_glasses):
    grey = np.repeat(with_glasses.image[..., 1:2], 3, axis=2)
    assert np.ptp(models.prepare(grey).photo.get_pixels(), axis=2).max() <= 1


def test_eye_bags_are_not_detected_as_glasses(models, shared_data):
    assert models.prepare(shared_data / "faces/dev/bare/senate_K000393.jpg").own_glasses == "none"


def test_error_meets_the_target_of_60_percent_of_opencv(models, shared_data):
    paths = list_images(shared_data / "faces/dev/bare")[::5]
    remover_error, *opencv_errors = measure_inpainting_errors(models, paths).mean(0)
    assert remover_error / min(opencv_errors) <= 0.6
