import cv2
import numpy as np

from eyeseg.background_fill import fill_background, warp_and_fill_image


def test_black_backdrop_is_filled_and_pupil_and_lashes_are_unchanged():
    image = np.full((96, 128), 140, np.uint8)
    eye_mask = np.zeros((96, 128), np.uint8)
    image[40:70, 60:90] = 0  # pupil
    eye_mask[40:70, 60:90] = 3
    image[10:30, 100:103] = 0  # lash
    assert fill_background(image, eye_mask) is image
    with_backdrop = image.copy()
    with_backdrop[:, :30] = 0
    filled = fill_background(with_backdrop, eye_mask)
    assert np.abs(filled[:, :44] - 140.0).max() <= 5 and np.array_equal(filled[:, 44:], image[:, 44:])
    assert not fill_background(0 * image, eye_mask).any()


def test_black_corners_of_a_rotated_render_are_filled():
    rotation = cv2.getRotationMatrix2D((64, 48), 6, 1)
    rotated = cv2.warpAffine(np.full((96, 128), 140, np.uint8), rotation, (128, 96))
    assert (rotated == 0).sum() > 400
    assert fill_background(rotated, 0 * rotated).min() > 100  # a corner thinner than a pixel is not pure black


def test_area_outside_the_frame_is_smooth_instead_of_replicated():
    stripes = np.tile(np.repeat(np.array([90, 150], np.uint8), 8), (32, 4))
    extended = warp_and_fill_image(stripes, np.zeros((96, 64), np.uint8), np.eye(2, 3), (64, 96))
    assert np.array_equal(extended[:28], stripes[:28])
    assert np.abs(extended[60:] - 120.0).max() < 8


def test_translator_fills_a_black_backdrop(translator, eye_pair):
    image, mask = eye_pair
    with_backdrop = np.where(np.arange(image.shape[0])[:, None] < 16, 0, image)
    assert not mask[:24].any()
    output_image = translator.translate(with_backdrop, mask)[0]
    assert output_image[:12].mean() > 0.8 * output_image[20:30].mean()
