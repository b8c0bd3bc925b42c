"""The acceptance rate of the bundled segmenter's validation, and the IoU of the accepted masks.

python -m benchmarks.quality.eye_masks DATA [--count N]

DATA contains eyes/ and faces/. A mask is "good" if sclera, iris and pupil all have an IoU over 0.7, and "wrong" if
one is under 0.5. A "false rejection" is a rejected image whose unvalidated mask is good.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import typer

from eyebase.errors import InputError
from eyeseg import Dataset, Eye, Segmenter, render_eye
from eyeseg.labels import IRIS, SCLERA, Array, compute_class_iou

Pair = tuple[Array, Array]

_GOOD_IOU = 0.7
_WRONG_IOU = 0.5
_RENDER_SEED = 1
_COLUMNS = ("Images", "Accepted", "False rejections", "IoU of all", "IoU of accepted", "Wrong of all", "Wrong accepted")


def main(data: Path, count: int = 200) -> None:
    segmenters = Segmenter.load(validate=False), Segmenter.load()
    print(f"| {' | '.join(_COLUMNS)} |")
    for name, pairs in generate_test_sets(data, count):
        results = np.array([[score_mask(segmenter, *pair) for segmenter in segmenters] for pair in pairs])
        unvalidated = results[:, 0]
        validated = results[:, 1]
        is_accepted = ~np.isnan(validated).all(axis=1)
        iou_tables = unvalidated, validated[is_accepted]
        cells = [
            name,
            f"{is_accepted.sum()} of {len(pairs)}",
            str((np.nanmin(unvalidated[~is_accepted], axis=1) > _GOOD_IOU).sum()),
            *(", ".join(f"{iou:.2f}" for iou in np.nanmean(ious, axis=0)) if ious.any() else "" for ious in iou_tables),
            *(str((np.nanmin(ious, axis=1) < _WRONG_IOU).sum()) for ious in iou_tables),
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def score_mask(segmenter: Segmenter, image: Array, mask: Array) -> Array:
    """Return the IoU of sclera, iris and pupil: all NaN if the image is rejected, and all 0 if `mask` is blank."""
    try:
        predicted = segmenter.segment(image)
    except InputError:
        return np.full(3, np.nan)
    return compute_class_iou(mask, predicted)[SCLERA:] if mask.any() else np.zeros(3)


def generate_test_sets(data: Path, count: int) -> Iterator[tuple[str, list[Pair]]]:
    eyes = [Eye.random(_RENDER_SEED, index) for index in range(count)]
    renders = [render_eye(eye) for eye in eyes]
    subset_size = max(1, count // 5)
    yield "Our renders", renders
    yield "UnityEyes crops (its training set)", read_pairs(data / "eyes/unityeyes", count)
    for name in ("index-rgb", "unityeyes-json", "rit-eyes"):
        yield name, read_pairs(data / "eyes/as-found" / name, count)
    subset = renders[:subset_size]
    yield "Upside down", [(image[::-1, ::-1], mask[::-1, ::-1]) for image, mask in subset]
    roll_angles_deg = np.linspace(-180, 180, subset_size)
    yield (
        "Any roll",
        [render_eye(replace(eye, camera_roll_deg=roll)) for eye, roll in zip(eyes, roll_angles_deg, strict=False)],
    )
    yield "Iris 2 to 6 times darker", [darken_iris(*pair, 2 + index % 5) for index, pair in enumerate(subset)]
    yield "Closed", [render_eye(replace(eye, opening=0)) for eye in eyes[:subset_size]]
    adjacent_pairs = zip(subset, renders[::-1], strict=False)
    yield (
        "Two eyes",
        [(np.hstack([left[0], right[0]]), np.hstack([left[1], right[1]])) for left, right in adjacent_pairs],
    )
    portraits = Dataset.open_images(data / "faces/dev/bare")
    images = replace(portraits, items=portraits.items[:subset_size]).read_images(print)
    yield "Portraits", [(image, np.zeros_like(image)) for image in images]


def darken_iris(image: Array, mask: Array, divisor: int) -> Pair:
    return np.where((mask == IRIS)[..., None], image // divisor, image), mask


def read_pairs(directory: Path, count: int) -> list[Pair]:
    """Return up to `count` pairs. From a large set, take items 1, 5, 9 and so on, which calibration did not use."""
    dataset = Dataset.open(directory)
    items = dataset.items[1::4][:count] if len(dataset.items) > count else dataset.items
    return [(image, mask) for _, image, mask in replace(dataset, items=items).read_pairs(print)]


if __name__ == "__main__":
    typer.run(main)
