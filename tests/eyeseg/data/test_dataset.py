"""Every supported layout and encoding decodes to the same pair, and an invalid one raises an error with its cause."""

import json
import pickle
import shutil
import zipfile
from dataclasses import replace

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from eyebase.errors import InputError, LimitError
from eyeseg import Dataset
from eyeseg.data.class_inference import AmbiguousClassesError
from eyeseg.data.classmap import ClassMap

RIT_COLOURS = np.array([(0, 0, 0), (0, 0, 255), (0, 255, 0), (255, 0, 0)], np.uint8)
MOBIUS_COLOURS = RIT_COLOURS[:, ::-1]
VOC_COLOURS = np.array([(0, 0, 0), (128, 0, 0), (0, 128, 0), (128, 128, 0)], np.uint8)


def create_palette_image(indices, colours):
    image = Image.fromarray(indices.astype(np.uint8)).convert("P")
    image.putpalette(colours.ravel().tolist())
    return image


def read_single_item(source, **options):
    dataset = Dataset.open(source, **options)
    (item,) = dataset.items
    return dataset.read_item(item)


MASK_ENCODINGS = {
    "indices": ("masks/a.png", lambda mask: mask),
    "openeds": ("labels/a.npy", lambda mask: mask.astype(np.int64)),
    "float array": ("labels/a.npy", lambda mask: mask.astype(np.float32)[..., None]),
    "rit-eyes": ("mask-withskin/a.tif", lambda mask: RIT_COLOURS[mask]),
    "mobius": ("Masks/A.PNG", lambda mask: MOBIUS_COLOURS[mask]),
    "index rgb": ("masks/a.png", lambda mask: np.dstack([mask] * 3)),
    "palette": ("masks/a.png", lambda mask: create_palette_image(mask, VOC_COLOURS)),
    "shuffled palette": ("masks/a.png", lambda mask: create_palette_image(3 - mask, RIT_COLOURS[::-1])),
    "other colours": ("masks/a.bmp", lambda mask: VOC_COLOURS[mask]),
    "transparent": (
        "masks/a.png",
        lambda mask: np.dstack([RIT_COLOURS[np.maximum(mask, 1)], np.uint8(255) * (mask > 0)]),
    ),
    "grey": ("a_mask.png", lambda mask: mask * 85),
    "grey 16 bits": ("gt/a.png", lambda mask: mask.astype(np.uint16) * 21845),
    "indices 16 bits": ("masks/a.jpg.png", lambda mask: mask.astype(np.uint16)),
    "other order": ("masks/a.png", lambda mask: np.array([0, 3, 2, 1], np.uint8)[mask]),
    "background last": ("masks/a.png", lambda mask: 3 - mask),
}


@pytest.mark.parametrize("convention", MASK_ENCODINGS)
def test_mask_convention_decodes_to_class_indices(tmp_path, eye_pair, save_array, convention):
    name, encode = MASK_ENCODINGS[convention]
    save_array(tmp_path / "images/a.png", eye_pair[0])
    save_array(tmp_path / name, encode(eye_pair[1]))
    image, mask = read_single_item(tmp_path)
    assert np.array_equal(image, eye_pair[0]) and np.array_equal(mask, eye_pair[1])


@pytest.mark.parametrize("pattern", ["masks/{}/a.png", "a_{}.png", "masks/a-{}.png", "{}_masks/a.png", "{}_a.png"])
def test_per_class_mask_files_are_merged(tmp_path, eye_pair, save_array, pattern):
    save_array(tmp_path / "a.png", eye_pair[0])
    for name, region in {"sclera": eye_pair[1] == 1, "iris": eye_pair[1] >= 2, "pupil": eye_pair[1] == 3}.items():
        save_array(tmp_path / pattern.format(name), region * np.uint8(255))
    assert np.array_equal(read_single_item(tmp_path)[1], eye_pair[1])


@pytest.mark.parametrize("name", ["masks/a.tif", "masks/a.jpg"])
def test_antialiased_colour_edges_add_no_class(tmp_path, eye_pair, save_array, name):
    save_array(tmp_path / "images/a.png", eye_pair[0])
    save_array(
        tmp_path / name,
        cv2.GaussianBlur(RIT_COLOURS[eye_pair[1]], (0, 0), 0.5),
        **({"quality": 92} if "jpg" in name else {}),
    )
    mask = read_single_item(tmp_path)[1]
    is_interior = cv2.morphologyEx(eye_pair[1], cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8)) == 0
    assert np.array_equal(mask[is_interior], eye_pair[1][is_interior]) and (mask == eye_pair[1]).mean() > 0.99


def test_png_sidecar_of_a_jpeg_is_its_mask(tmp_path, eye_pair, save_array):
    save_array(tmp_path / "a.jpg", eye_pair[0])
    save_array(tmp_path / "a.png", eye_pair[1])
    assert np.array_equal(read_single_item(tmp_path)[1], eye_pair[1])


def test_label_map_is_not_read_as_a_per_class_mask(tmp_path, eye_pair, save_array):
    save_array(tmp_path / "set/iris/images/a.png", eye_pair[0])
    save_array(tmp_path / "set/iris/masks/a.png", eye_pair[1])
    assert np.array_equal(read_single_item(tmp_path / "set")[1], eye_pair[1])
    save_array(tmp_path / "flat/a.png", eye_pair[0])
    save_array(tmp_path / "flat/a_iris.png", eye_pair[1])
    with pytest.raises(InputError, match="a_iris"):
        read_single_item(tmp_path / "flat")


def test_open_raises_if_no_mask_matches_an_image(tmp_path, eye_pair, save_array):
    save_array(tmp_path / "images/a.png", eye_pair[0])
    save_array(tmp_path / "masks/b.png", eye_pair[1])
    with pytest.raises(InputError, match="name each mask after its image"):
        Dataset.open(tmp_path)


def test_isolated_unknown_values_take_the_nearest_class(tmp_path, eye_pair, save_array):
    mask = eye_pair[1].copy()
    mask[tuple(np.argwhere(mask == 3).mean(axis=0).astype(int))] = mask[0, 0] = 4
    save_array(tmp_path / "a.png", eye_pair[0])
    save_array(tmp_path / "a_mask.png", mask)
    assert np.array_equal(read_single_item(tmp_path)[1], eye_pair[1])


@pytest.mark.parametrize(
    ("name", "encode"),
    [
        ("a.png", lambda image: image.astype(np.uint16) * 257),
        ("a.tiff", lambda image: np.rint(image * (4095 / 255)).astype(np.uint16)),
        ("a.tif", lambda image: image / np.float32(255)),
        ("a.BMP", lambda image: np.dstack([image] * 3)),
        ("a.png", lambda image: np.dstack([image] * 3 + [np.full_like(image, 255)])),
    ],
)
def test_image_of_any_depth_decodes_to_8_bit_grey(tmp_path, eye_pair, save_array, name, encode):
    assert np.array_equal(read_single_item(save_array(tmp_path / name, encode(eye_pair[0])))[0], eye_pair[0])


@pytest.mark.parametrize(("values", "classes"), [([0, 0, 1, 2], "1=iris,2=pupil"), ([0, 0, 255, 255], "iris=255")])
def test_ambiguous_mapping_requires_explicit_classes(tmp_path, eye_pair, save_array, values, classes):
    save_array(tmp_path / "a.png", eye_pair[0])
    save_array(tmp_path / "a_mask.png", np.array(values, np.uint8)[eye_pair[1]])
    with pytest.raises(AmbiguousClassesError, match="set classes to"):
        Dataset.open(tmp_path)
    assert np.array_equal(read_single_item(tmp_path, classes=classes)[1] >= 2, eye_pair[1] >= 2)


def test_conflicting_conventions_in_one_directory_raise(tmp_path, eye_pair, save_array):
    for name, colours in {"a": RIT_COLOURS, "b": MOBIUS_COLOURS}.items():
        save_array(tmp_path / f"images/{name}.png", eye_pair[0])
        save_array(tmp_path / f"masks/{name}.png", colours[eye_pair[1]])
    with pytest.raises(AmbiguousClassesError, match="mix"):
        Dataset.open(tmp_path)


def test_mapping_is_inferred_and_described_per_directory(tmp_path, eye_pair, save_array):
    for name, colours in {"one": RIT_COLOURS, "two": MOBIUS_COLOURS}.items():
        save_array(tmp_path / name / "images/0.png", eye_pair[0])
        save_array(tmp_path / name / "masks/0.png", colours[eye_pair[1]])
    dataset = Dataset.open(tmp_path)
    assert [(item.name, np.array_equal(mask, eye_pair[1])) for item, _, mask in dataset.read_pairs(print)] == [
        ("one_0", True),
        ("two_0", True),
    ]
    assert "one/masks: 0=background, blue=sclera, green=iris, red=pupil" in dataset.describe()[1]


@pytest.mark.parametrize("text", ["", "1=eyelid", "300=iris", "1=iris,1=pupil", "0=background", "rit"])
def test_invalid_mapping_is_rejected(text):
    with pytest.raises(InputError):
        ClassMap.parse(text)


def test_sibling_masks_are_found_for_an_images_directory_or_one_image(renders_directory):
    assert all(item.masks for item in Dataset.open(renders_directory / "images").items)
    assert read_single_item(renders_directory / "images/000003.png")[1].max() == 3
    assert (
        read_single_item(renders_directory / "images/000003.png", masks=renders_directory / "masks/000001.png")[1].max()
        == 3
    )


def test_unityeyes_y_axis_is_flipped_and_eyelids_clip_the_iris(tmp_path, save_array):
    iris = [
        f"({50 + 20 * np.cos(angle):.3f}, {70 + 20 * np.sin(angle):.3f}, 9)" for angle in np.linspace(0, 2 * np.pi, 32)
    ]
    eyelids = ["(10, 55, 9)", "(90, 55, 9)", "(90, 80, 9)", "(10, 80, 9)"]
    record = {"interior_margin_2d": eyelids, "iris_2d": iris, "eye_details": {"pupil_size": "0"}}
    save_array(tmp_path / "1.jpg", np.zeros((100, 120), np.uint8))
    (tmp_path / "1.json").write_text(json.dumps(record), encoding="utf-8-sig")
    mask = read_single_item(tmp_path)[1]
    assert [mask[y, x] for x, y in ((50, 30), (66, 30), (80, 30), (50, 15), (50, 70))] == [3, 2, 1, 0, 0]
    for invalid_json, expected_message in (("{", "damaged"), ("[]", "damaged"), ("{}", "no 'interior_margin_2d'")):
        (tmp_path / "1.json").write_text(invalid_json)
        with pytest.raises(InputError, match=f"1.json.*{expected_message}"):
            read_single_item(tmp_path)


def test_zip_and_directory_give_the_same_pairs(tmp_path, renders_directory):
    path = shutil.make_archive(tmp_path / "set", "zip", renders_directory.parent, renders_directory.name)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr(f"__MACOSX/{renders_directory.name}/images/._000000.png", b"x")
        archive.writestr(f"{renders_directory.name}/images/Thumbs.db", b"x")
    zip_pairs, directory_pairs = (
        list(Dataset.open(source).read_pairs(pytest.fail)) for source in (path, renders_directory)
    )
    assert [item.name for item, *_ in zip_pairs] == [item.name for item, *_ in directory_pairs]
    assert all(
        np.array_equal(actual[1:], expected[1:]) for actual, expected in zip(zip_pairs, directory_pairs, strict=True)
    )


def test_zip_over_a_limit_is_rejected_from_its_central_directory(tmp_path):
    with zipfile.ZipFile(tmp_path / "many.zip", "w") as archive:
        for index in range(20_001):
            archive.writestr(f"{index}.png", b"")
    with zipfile.ZipFile(tmp_path / "large.zip", "w") as archive:
        archive.writestr("a.png", b"")
        archive.filelist[0].file_size = 2_000_000_001
    for name in ("many.zip", "large.zip"):
        with pytest.raises(LimitError, match=name):
            Dataset.open(tmp_path / name)


def test_empty_missing_or_invalid_source_is_rejected(tmp_path):
    with pytest.raises(InputError, match="contains no eye images"):
        Dataset.open(tmp_path)
    with pytest.raises(InputError, match="no file or directory"):
        Dataset.open(tmp_path / "absent")
    (tmp_path / "a.zip").write_text("no")
    with pytest.raises(InputError, match="not a ZIP"):
        Dataset.open(tmp_path / "a.zip")


def test_pickled_array_is_rejected(tmp_path, eye_pair, save_array):
    save_array(tmp_path / "a.png", eye_pair[0])
    np.save(tmp_path / "a.npy", eye_pair[1].astype(object))
    with pytest.raises(InputError, match="not a numeric NumPy array"):
        read_single_item(tmp_path)


def read_all_images(dataset):
    return list(dataset.read_images(pytest.fail))


@pytest.mark.parametrize(
    ("suffix", "dtype", "white_level"),
    [(".png", np.uint16, 1023), (".png", np.uint16, 4095), (".png", np.uint16, 65535), (".tif", np.float32, 255)],
)
def test_white_level_is_shared_by_the_data_set(tmp_path, save_array, suffix, dtype, white_level):
    levels = [1] * 41 + [255] + [1, 10]
    for index, level in enumerate(levels):
        save_array(tmp_path / f"{index:02}{suffix}", np.full((4, 4), level * white_level / 255).astype(dtype))
    (tmp_path / "99.png").write_bytes(b"damaged")
    for dataset in (Dataset.open(tmp_path), Dataset.open_images(tmp_path)):
        assert [dataset.read_item(item)[0][0, 0] for item in dataset.items[:-1]] == levels
    subset = replace(Dataset.open(tmp_path), items=dataset.items[:2])
    assert [image[0, 0] for image in read_all_images(pickle.loads(pickle.dumps(subset)))] == [1, 1]


def test_8_bit_images_keep_their_values_beside_16_bit_images(tmp_path, eye_pair, save_array):
    save_array(tmp_path / "a.png", eye_pair[0])
    save_array(tmp_path / "b.png", eye_pair[0].astype(np.uint16) * 257)
    assert np.array_equal(read_all_images(Dataset.open(tmp_path)), [eye_pair[0]] * 2)


def test_float_highlight_does_not_darken_the_data_set(tmp_path, eye_pair, save_array):
    pixels = eye_pair[0] / np.float32(255)
    save_array(tmp_path / "a.tif", pixels)
    pixels[0, 0] = 12
    save_array(tmp_path / "b.tif", pixels)
    unmodified, highlighted = read_all_images(Dataset.open(tmp_path))
    assert np.array_equal(unmodified, eye_pair[0]) and np.array_equal(highlighted[1:], eye_pair[0][1:])


RGB_16_BIT_WRITERS = {
    "rgb.png": lambda path, rgb: cv2.imwrite(path, rgb[..., ::-1]),
    "rgba.png": lambda path, rgb: cv2.imwrite(path, cv2.cvtColor(rgb, cv2.COLOR_RGB2BGRA)),
    "lzw.tif": lambda path, rgb: cv2.imwrite(path, rgb[..., ::-1]),
    "big-endian.tiff": lambda path, rgb: tifffile.imwrite(path, rgb, photometric="rgb", byteorder=">"),
    "planar.tif": lambda path, rgb: tifffile.imwrite(
        path, rgb.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"
    ),
}


@pytest.mark.parametrize("name", RGB_16_BIT_WRITERS)
@pytest.mark.parametrize(
    ("white_level", "mask_colours"), [(4095, VOC_COLOURS), (1023, [[0] * 3, [1] * 3, [2] * 3, [3] * 3])]
)
def test_16_bit_rgb_images_and_masks(tmp_path, eye_pair, name, white_level, mask_colours):
    rgb = np.dstack([eye_pair[0], eye_pair[0] // 2, 255 - eye_pair[0]])
    arrays = {"images": np.rint(rgb * (white_level / 255)), "masks": np.array(mask_colours)[eye_pair[1]]}
    for directory, pixels in arrays.items():
        (tmp_path / directory).mkdir()
        RGB_16_BIT_WRITERS[name](tmp_path / directory / name, pixels.astype(np.uint16))
    image, mask = read_single_item(tmp_path)
    assert np.array_equal(image, cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)) and np.array_equal(mask, eye_pair[1])


@pytest.mark.parametrize("planarconfig", ["contig", "separate"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_float_rgb_tiff_is_read_upright(tmp_path, eye_pair, orientation, planarconfig):
    pixels = np.stack([eye_pair[0] / np.float32(255)] * 3, axis=-1 if planarconfig == "contig" else 0)
    tags = [(274, "H", 1, orientation)]
    tifffile.imwrite(tmp_path / "a.tif", pixels, photometric="rgb", planarconfig=planarconfig, extratags=tags)
    expected = Image.fromarray(eye_pair[0])
    expected.getexif()[274] = orientation
    assert np.array_equal(read_single_item(tmp_path)[0], ImageOps.exif_transpose(expected))


@pytest.mark.parametrize(
    ("indices", "palette", "classes"),
    [
        ([0, 1, 2, 3], VOC_COLOURS, "#800000=sclera, #008000=iris, #808000=pupil"),
        ([3, 2, 1, 0], VOC_COLOURS[::-1], "#800000=sclera, #008000=iris, #808000=pupil"),
        ([0, 1, 2, 3], VOC_COLOURS, "indices"),
        ([0, 1, 2, 3], RIT_COLOURS, "indices"),
        ([0, 3, 1, 2], np.repeat([0, 2, 3, 1], 3), "indices"),  # a PNG optimiser's palette for grey levels 0 to 3
        ([0, 3, 1, 2], np.repeat([0, 2, 3, 1], 3), None),
        ([0, 85, 170, 255], np.random.default_rng(0).integers(256, size=(256, 3)), "grey"),
    ],
)
def test_classes_select_palette_indices_or_colours(tmp_path, eye_pair, save_array, indices, palette, classes):
    save_array(tmp_path / "a.png", eye_pair[0])
    save_array(tmp_path / "a_mask.png", create_palette_image(np.array(indices)[eye_pair[1]], palette))
    assert np.array_equal(read_single_item(tmp_path, classes=classes)[1], eye_pair[1])


@pytest.mark.parametrize("classes", ["rit-eyes", "grey"])
def test_palette_mask_that_does_not_match_the_classes_is_rejected(tmp_path, eye_pair, save_array, classes):
    save_array(tmp_path / "a.png", eye_pair[0])
    save_array(tmp_path / "a_mask.png", create_palette_image(eye_pair[1], VOC_COLOURS))
    with pytest.raises(InputError, match="unknown colour or value #"):
        read_single_item(tmp_path, classes=classes)


@pytest.mark.parametrize(
    ("image_pattern", "mask_pattern"),
    [
        ("{}.png", "label_{}.npy"),
        ("{}.png", "Mask-{}.png"),
        ("{}.png", "seg_mask_{}.png"),
        ("images/{}.png", "labels/gt{}.png"),
        ("img_{}.png", "mask_{}.png"),
        ("{}_image.png", "{}_mask.png"),
        ("s1/frame{}.jpg", "s1/label_frame{}.png"),
        ("iris_{}.png", "mask_iris_{}.png"),
        ("images/iris_{}.png", "masks/iris_{}.png"),
        ("images/label_{}.png", "masks/label_{}.png"),
    ],
)
def test_masks_with_a_prefix_pair_with_their_images(tmp_path, eye_pair, save_array, image_pattern, mask_pattern):
    expected = {2: eye_pair[1], 12: eye_pair[1][::-1]}
    for number, mask in expected.items():
        save_array(tmp_path / image_pattern.format(number), eye_pair[0])
        save_array(tmp_path / mask_pattern.format(number), mask)
    masks = {item.image.name: mask for item, _, mask in Dataset.open(tmp_path).read_pairs(pytest.fail)}
    assert len(masks) == 2
    for number, mask in expected.items():
        assert np.array_equal(masks[image_pattern.format(number)], mask)
    if "s1" not in image_pattern:
        assert np.array_equal(read_single_item(tmp_path / image_pattern.format(12))[1], expected[12])


def test_mask_prefix_applies_only_if_it_matches_an_image(tmp_path, eye_pair, save_array):
    for name in ("pupil_1", "pupil_2", "seg_3", "4", "mask_4", "mask_5"):
        save_array(tmp_path / f"{name}.png", eye_pair[name.startswith("mask")])
    dataset = Dataset.open(tmp_path)
    assert [item.name for item in dataset.items] == ["4", "pupil_1", "pupil_2", "seg_3"]
    assert dataset.describe()[-1] == "Unused masks that match no image: 1, such as mask_5.png"


@pytest.mark.parametrize("mask_name", ["2.png", "unrelated.png"])
def test_unityeyes_json_is_used_where_the_masks_argument_has_no_mask(
    tmp_path, eye_pair, save_array, unityeyes_directory, mask_name
):
    save_array(tmp_path / "masks" / mask_name, eye_pair[1])
    expected = Dataset.open(unityeyes_directory)
    dataset = Dataset.open(unityeyes_directory, tmp_path / "masks")
    first, second = (mask for _, _, mask in dataset.read_pairs(pytest.fail))
    assert np.array_equal(first, expected.read_item(expected.items[0])[1])
    assert np.array_equal(second, eye_pair[1] if mask_name == "2.png" else first)
    assert ("such as unrelated.png" in dataset.describe()[-1]) == (mask_name == "unrelated.png")


def test_unityeyes_json_supplies_the_classes_that_have_no_file(tmp_path, save_array, unityeyes_directory):
    expected = read_single_item(unityeyes_directory / "1.png")[1].clip(max=2)
    expected[57:63, 77:83] = 3
    save_array(tmp_path / "masks/1_pupil.png", (expected == 3) * np.uint8(255))
    assert np.array_equal(read_single_item(unityeyes_directory / "1.png", masks=tmp_path / "masks")[1], expected)
    (unityeyes_directory / "1.json").write_text('{"camera": 1}')
    assert np.array_equal(
        read_single_item(unityeyes_directory / "1.png", masks=tmp_path / "masks")[1], 3 * (expected == 3)
    )
