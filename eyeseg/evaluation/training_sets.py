"""The segmenters' training sets, each N x 2 x H x W uint8 pairs of the view's size.

A render gets the framing of the same real pair in every set, so that no experiment gains from framing alone.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from skimage.exposure import match_histograms

from eyebase.errors import InputError
from eyebase.progress import MessageCallback
from eyeseg.camera import build_affine_transform, get_image_centre, to_uint8
from eyeseg.data.dataset import Dataset
from eyeseg.evaluation.plan import MATCHED, REAL, RENDERS
from eyeseg.inference.translator import Translator
from eyeseg.labels import Array
from eyeseg.training.domains import Domains, warp_and_stack
from eyeseg.training.memory_maps import stack_on_disk


def build_render_set(domains: Domains) -> Array:
    return _apply_real_framing(enumerate(domains.synthetic), domains)


def build_histogram_matched_set(domains: Domains) -> Array:
    """Match each render to the histogram of a random real image, labelled or not."""
    rng = np.random.default_rng(0)
    pairs = (
        np.stack([to_uint8(match_histograms(image, domains.sample_real_image(rng))), mask])
        for image, mask in build_render_set(domains)
    )
    return stack_on_disk(pairs, "renders")


def get_real_set(domains: Domains) -> Array:
    return domains.real


BASELINE_BUILDERS = {RENDERS: build_render_set, MATCHED: build_histogram_matched_set, REAL: get_real_set}


def build_translated_set(domains: Domains, translator: Translator, on_skip: MessageCallback) -> Array:
    """Translate the renders with `geometry="adapt"`. `on_skip` gets the name and cause of each that is rejected."""

    def generate_pairs() -> Iterator[tuple[int, Iterable[Array]]]:
        for index, (image, mask) in enumerate(domains.synthetic):
            try:
                yield index, translator.translate(image, mask, geometry="adapt")
            except InputError as error:
                on_skip(f"{domains.render_names[index]}: {error}")

    return _apply_real_framing(generate_pairs(), domains)


def limit_masks(dataset: Dataset, mask_count: int) -> Dataset:
    """Keep the masks of only `mask_count` images, evenly spaced because consecutive images show the same person."""
    labelled, unlabelled = dataset.split_by_mask_presence()
    selected_indices = set(select_even_indices(len(labelled.items), mask_count).tolist())
    items = [
        item if index in selected_indices else replace(item, masks=()) for index, item in enumerate(labelled.items)
    ]
    return replace(dataset, items=items + unlabelled.items)


def select_even_indices(total: int, count: int) -> Array:
    """Return at most `count` distinct, evenly spaced indices in `range(total)`."""
    count = min(count, total)
    return np.arange(count) * total // count


def _apply_real_framing(indexed_pairs: Iterable[tuple[int, Iterable[Array]]], domains: Domains) -> Array:
    height, width = domains.synthetic.shape[2:]
    framings = np.random.default_rng(0).choice(domains.framings, len(domains.synthetic))

    def crop_pair(index: int, image: Array, mask: Array) -> Array:
        x, y, iris_diameter = framings[index]
        transform = build_affine_transform(
            get_image_centre((width, height)), (x, y), iris_diameter / domains.camera.iris
        )
        return warp_and_stack(image, mask, transform, domains.camera.view)

    return stack_on_disk((crop_pair(index, *pair) for index, pair in indexed_pairs), "translated renders")
