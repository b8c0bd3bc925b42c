"""A segmenter's scores on real test images, at their original resolution."""

from collections.abc import Iterable

import numpy as np

from eyeseg.geometry import fit_ellipse
from eyeseg.labels import (
    CLASSES,
    PUPIL,
    Array,
    build_label_lookup,
    compute_confusion_matrix,
    compute_iou_from_confusion,
)

Scores = dict[str, float | None]


def compute_scores(mask_pairs: Iterable[tuple[Array, Array]]) -> Scores:
    """Score (true, predicted) H x W uint8 masks, with pixels pooled over the set.

    The IoU of a class that no true mask labels is None. `mean_iou` is the mean over the other classes, background
    included. If a true mask lacks a class, a prediction of it counts as the enclosing class; this does not apply to an
    empty true mask, which is a closed eye. `pupil_error_px` is the median centroid distance, and the image's diagonal
    for a missed pupil.
    """
    confusion = np.zeros((len(CLASSES),) * 2, np.int64)
    pupil_errors = []
    for true_mask, predicted_mask in mask_pairs:
        confusion += compute_confusion_matrix(
            true_mask, build_label_lookup([true_mask])[predicted_mask] if true_mask.any() else predicted_mask
        )
        if true_pupil := fit_ellipse(true_mask == PUPIL):
            pupil = fit_ellipse(predicted_mask == PUPIL)
            pupil_errors.append(
                np.linalg.norm(np.subtract(pupil.centre, true_pupil.centre) if pupil else true_mask.shape)
            )
    ious = compute_iou_from_confusion(confusion)
    return {
        **{f"{name}_iou": None if np.isnan(iou) else float(iou) for name, iou in zip(CLASSES, ious, strict=True)},
        "mean_iou": float(np.nanmean(ious)),
        "pixel_accuracy": float(np.trace(confusion) / confusion.sum()),
        "pupil_error_px": float(np.median(pupil_errors)) if pupil_errors else None,
    }
