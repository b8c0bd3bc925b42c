"""Computes the data fingerprint that version 0.1.0 stored, so that its runs and evaluations can be resumed.

That version chose a bit depth for each image, replicated a mask's border outside its frame, and accepted several irises
in one mask. Its preprocessing is repeated only to verify that the files are the same; training uses the current one.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import override

import numpy as np

from eyebase.progress import ignore_update
from eyeseg.background_fill import warp_and_fill_image
from eyeseg.camera import build_affine_transform, get_image_centre, locate_eye, warp_mask
from eyeseg.data.bit_depth import BitDepthReader
from eyeseg.data.dataset import Dataset
from eyeseg.data.decoding import convert_to_grey, decode_image
from eyeseg.data.files import SourceFile
from eyeseg.labels import Array
from eyeseg.settings import Settings
from eyeseg.training.domains import Domains, load_domains, scale_to_view
from eyeseg.training.memory_maps import compute_fingerprint


class _PerImageBitDepthReader(BitDepthReader):
    @override
    def read_grey_image(self, file: SourceFile) -> Array:
        pixels = decode_image(file.read_bytes(), file.name)
        is_16_bit_colour = pixels.ndim == 3 and pixels.dtype == np.uint16
        return convert_to_grey((pixels >> 8).astype(np.uint8) if is_16_bit_colour else pixels, file.name)


def compute_legacy_fingerprint(
    synthetic: Dataset, real: Dataset, unlabelled: Dataset | None, settings: Settings, test: Dataset | None = None
) -> str:
    synthetic = _with_per_image_bit_depth(synthetic)
    unlabelled = _with_per_image_bit_depth(unlabelled) if unlabelled else None
    domains = load_domains(synthetic, _with_per_image_bit_depth(real), unlabelled, settings, ignore_update)
    test_pairs = _with_per_image_bit_depth(test).read_pairs(ignore_update) if test else ()
    test_images = (scale_to_view(image, domains.camera.view, mask) for _, image, mask in test_pairs)
    return compute_fingerprint(
        _prepare_legacy_renders(synthetic, domains), domains.real, domains.unlabelled, test_images
    )


def _with_per_image_bit_depth(dataset: Dataset) -> Dataset:
    return replace(dataset, image_reader=_PerImageBitDepthReader(()))


def _prepare_legacy_renders(synthetic: Dataset, domains: Domains) -> Iterator[Array]:
    size = domains.synthetic.shape[3], domains.synthetic.shape[2]
    for _, image, mask in synthetic.read_pairs(ignore_update):
        if eye := locate_eye(mask):
            transform = build_affine_transform(eye[0], get_image_centre(size), domains.camera.iris / eye[1])
            mask = warp_mask(mask, transform, size)
            yield np.stack([warp_and_fill_image(image, mask, transform, size), mask])
