"""The four classes, conversion between masks and class probabilities, partial labels and IoU.

A mask is H x W uint8 class indices. The classes are nested: each lies inside the one before it.
"""

from collections.abc import Iterable
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

CLASSES = ("background", "sclera", "iris", "pupil")
BACKGROUND, SCLERA, IRIS, PUPIL = range(4)


def to_probabilities(mask: Array) -> Array:
    """Return `mask` one-hot encoded as H x W x 4 uint8, 0 or 255. Unlike indices, this can be interpolated."""
    return cv2.merge([(mask == index).view(np.uint8) * np.uint8(255) for index in range(len(CLASSES))])


def from_probabilities(probabilities: Array) -> Array:
    """Convert H x W x 4 uint8 `probabilities` to a mask, thresholding each class plus those inside it at one half."""
    _, sclera, iris, pupil = cv2.split(probabilities)
    iris_disc = cv2.add(iris, pupil)
    return sum((region > 127).view(np.uint8) for region in (cv2.add(sclera, iris_disc), iris_disc, pupil))  # type: ignore[return-value]


def is_class_at_border(mask: Array, class_index: int) -> bool:
    """Return whether the class, or a class inside it, touches the border of `mask`."""
    return bool(max(mask[[0, -1]].max(), mask[:, [0, -1]].max()) >= class_index)


def build_label_merge_matrix(mask: Array) -> Array:
    """Return the 4 x 4 float32 matrix that maps full class probabilities to the partial labels of `mask`.

    Entry [i, j] is 1 if class j is labelled as i. A class that `mask` lacks counts as unlabelled and merges into the
    nearest enclosing class: an unlabelled pupil is iris, and unlabelled sclera is background.
    """
    matrix = np.zeros((len(CLASSES), len(CLASSES)), np.float32)
    label = BACKGROUND
    for class_index in range(len(CLASSES)):
        if (mask == class_index).any():
            label = class_index
        matrix[label, class_index] = 1
    return matrix


def build_label_lookup(masks: Iterable[Array]) -> Array:
    """Return the label that each of the 4 classes has in `masks` taken together, as uint8."""
    present_classes = np.unique(np.concatenate([np.flatnonzero(np.bincount(mask.ravel())) for mask in masks]))
    return build_label_merge_matrix(present_classes).argmax(axis=0).astype(np.uint8)


def compute_class_iou(true_mask: Array, predicted_mask: Array) -> Array:
    """Return the IoU of each of the 4 classes under the labels of `true_mask`; NaN for a class that it lacks."""
    return compute_iou_from_confusion(
        compute_confusion_matrix(true_mask, build_label_lookup([true_mask])[predicted_mask])
    )


def compute_confusion_matrix(true_mask: Array, predicted_mask: Array) -> Array:
    """Return 4 x 4 counts: entry [i, j] is the number of pixels of class i that were predicted as class j."""
    counts = np.bincount(true_mask.ravel() * len(CLASSES) + predicted_mask.ravel(), minlength=len(CLASSES) ** 2)
    return counts.reshape(len(CLASSES), -1)


def compute_iou_from_confusion(confusion: Array) -> Array:
    """Return each class's IoU; NaN for a class with no true pixel."""
    intersection = np.diag(confusion)
    true_counts = confusion.sum(axis=1)
    union = true_counts + confusion.sum(axis=0) - intersection
    return np.where(true_counts > 0, intersection / np.maximum(union, 1), np.nan)
