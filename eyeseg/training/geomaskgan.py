"""The networks of a training run and their objectives (GeoMaskGAN Eq. 4 and 5)."""

from collections import defaultdict
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.swa_utils import get_ema_multi_avg_fn

from eyebase.device import use_mixed_precision
from eyebase.errors import InputError
from eyeseg.networks import losses
from eyeseg.networks.discriminators import Discriminator
from eyeseg.networks.generators import Generator, GeneratorOutput, UNetGenerator, build_generator
from eyeseg.networks.ritnet import RITnet
from eyeseg.settings import LOSSES, Settings
from eyeseg.training.batches import TranslationBatch

LossTerms = dict[str, Tensor]

_GUIDE_WIDTH = 16
_GUIDE_DOWNSAMPLE_FACTOR = 2


class GeoMaskGAN(nn.Module):
    """Generators are keyed by their output domain, and discriminators by their kind and the domain that they classify.

    `average` is the exponential moving average of the generator toward the real domain. `guide` is not in the paper:
    it is a small segmenter trained on the real pairs alone. It scores validation, and the agreement loss requires it to
    recover each generated pair's mask from its image.
    """

    levels: Tensor  # 2 x 4: each class's mean tone in the real and in the synthetic domain

    def __init__(self, settings: Settings, real_levels: Tensor, synthetic_levels: Tensor) -> None:
        super().__init__()
        self.settings = settings
        widths = {"real": settings.discriminator_width, "synthetic": settings.synthetic_discriminator_width}
        is_compact = settings.generator == "painter"
        reverse_settings = replace(settings, width=max(2, settings.width // 2)) if is_compact else settings
        generators = {"real": build_generator(settings), "synthetic": build_generator(reverse_settings)}
        self.generators = nn.ModuleDict(generators)
        self.discriminators = nn.ModuleDict(
            {
                f"{kind}_{domain}": Discriminator(kind, width, is_compact)
                for domain, width in widths.items()
                for kind in settings.discriminators
            }
        ).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.guide = RITnet(_GUIDE_WIDTH)
        self.average = deepcopy(generators["real"]).requires_grad_(False)
        self.register_buffer("levels", torch.stack([real_levels, synthetic_levels]))

    def fit_statistics(self, real: Tensor, synthetic: Tensor) -> None:
        """Fit the warp's range and the appearance models to N x 5 x H x W pairs of each domain."""
        if self.settings.most_stretch > 1:
            cast(Generator, self.generators["real"]).warp.fit(real[:, 1:])
        for generator, pairs in zip(self.generators.values(), (real, synthetic), strict=True):
            if isinstance(generator, UNetGenerator) and generator.looks:
                generator.looks.fit(functional.avg_pool2d(pairs, 2))
        self.average.load_state_dict(self.generators["real"].state_dict())

    def load_pretrained(self, pretrained: Generator) -> None:
        """Copy a translator's weights, keeping this run's fitted buffers. A translator has no other network."""
        for generator in (self.generators["real"], self.average):
            try:
                generator.load_state_dict(pretrained.state_dict() | dict(generator.named_buffers()))
            except RuntimeError as error:
                raise InputError("The model to start from has another generator; keep its preset and width.") from error

    def compute_losses(self, batch: TranslationBatch, rng: torch.Generator) -> LossTerms:
        """Return each unweighted loss, summed over both domains, under its key in `log.jsonl`.

        The generators' losses have the names in `LOSSES`. "critics" is the discriminators', and "guide" the guide's.
        """
        settings = self.settings
        terms: LossTerms = defaultdict(lambda: batch.real.new_zeros(()))
        warped = self.average.warp(batch.synthetic, rng)  # no generator inverts the warp, so the cycle starts after it
        synthetic = _crop_to_view(warped, batch)
        # CycleGAN needs no masks, so its backward cycle uses the unlabelled images too.
        real = batch.real if settings.masks else torch.cat([batch.real_images, batch.real[:, 1:]], dim=1)
        real_output = self._generate("real", warped, rng)
        synthetic_output = self._generate("synthetic", real, rng)
        fake_real = _crop_to_view(real_output.noisy_pair, batch)
        fake_synthetic = synthetic_output.noisy_pair
        self._add_adversarial_losses(terms, "real", batch.real_images, real, fake_real, batch)
        self._add_adversarial_losses(
            terms, "synthetic", synthetic[:, :1], _merge_pair_labels(synthetic, batch), fake_synthetic, batch
        )
        if settings.cycle:
            terms["cycle"] = losses.cycle_loss(synthetic, self._generate("synthetic", fake_real, synthetic).pair)
            reconstructed_real = self._generate("real", fake_synthetic, real).pair
            terms["cycle"] += losses.cycle_loss(real, _merge_pair_labels(reconstructed_real, batch))
        for levels, source, fake in zip(self.levels, (synthetic, real), (fake_real, fake_synthetic), strict=True):
            if settings.gradient:
                terms["gradient"] += losses.gradient_loss(fake[:, :1], fake[:, 1:], levels)
            if settings.style:
                fake = fake if source is synthetic else _merge_pair_labels(fake, batch)
                terms["style"] += losses.style_loss(source[:, 1:], fake[:, 1:])
        if settings.structure and warped.shape != synthetic.shape:  # the renders have a surround
            terms["structure"] = _compute_structure_loss(real_output.pair, warped, batch)
        if settings.agreement:
            terms["agreement"] = self._compute_guide_loss(fake_real, batch, rng)
        terms["guide"] = self._compute_guide_loss(batch.real, batch, rng)
        return dict(terms)

    def get_parameter_groups(self) -> tuple[list[nn.Parameter], list[nn.Parameter]]:
        """Return the parameters that each result of `compute_objectives` trains."""
        return list(self.generators.parameters()), [*self.discriminators.parameters(), *self.guide.parameters()]

    def compute_objectives(self, terms: LossTerms) -> tuple[Tensor, Tensor]:
        """Return the generators' objective (Eq. 4), and the objective of the discriminators and the guide."""
        critic_terms = [term for name, term in terms.items() if name not in LOSSES]
        generator_terms = [getattr(self.settings, name) * term for name, term in terms.items() if name in LOSSES]
        return torch.stack(generator_terms).sum(), torch.stack(critic_terms).sum()

    def segment(self, image: Tensor) -> Tensor:
        """Return the guide's N x 4 x H x W logits for N x 1 x H x W tones."""
        height, width = image.shape[2:]
        return functional.interpolate(self._run_guide(image), size=(height, width), mode="bilinear")

    def update_average(self, step: int) -> None:
        decay = min(self.settings.average_decay, step / (step + 10))  # the warm-up discards the random initialization
        averages, weights = (list(network.parameters()) for network in (self.average, self.generators["real"]))
        get_ema_multi_avg_fn(decay)(averages, weights, step)

    def _run_network(self, network: nn.Module, inputs: Tensor, *args: object) -> Tensor:
        with use_mixed_precision(inputs.device, self.settings.mixed_precision):
            return network(inputs, *args)

    def _generate(self, domain: str, pair: Tensor, appearance_source: torch.Generator | Tensor) -> GeneratorOutput:
        return GeneratorOutput(*self._run_network(self.generators[domain], pair, appearance_source))

    def _add_adversarial_losses(
        self, terms: LossTerms, domain: str, images: Tensor, pairs: Tensor, fake_pairs: Tensor, batch: TranslationBatch
    ) -> None:
        """Eq. 2. The image discriminator's true samples are `images`, and the other discriminators' are `pairs`.

        Generated masks are reduced to the real masks' partial labels first.
        """
        fake_pairs = _merge_pair_labels(fake_pairs, batch)
        least_squares = self.settings.least_squares
        for kind in self.settings.discriminators:
            discriminator = self.discriminators[f"{kind}_{domain}"]
            true_scores = self._run_network(discriminator, images if kind == "image" else pairs)
            fake_scores = self._run_network(discriminator, fake_pairs)
            terms["adversarial"] += losses.adversarial_loss(fake_scores, True, least_squares)
            terms["critics"] += losses.adversarial_loss(true_scores, True, least_squares)
            terms["critics"] += losses.adversarial_loss(fake_scores, False, least_squares)

    def _run_guide(self, image: Tensor) -> Tensor:
        size = [max(16, side // _GUIDE_DOWNSAMPLE_FACTOR // 16 * 16) for side in image.shape[2:]]
        return self._run_network(self.guide, functional.adaptive_avg_pool2d(image, (size[0], size[1])))

    def _compute_guide_loss(self, pair: Tensor, batch: TranslationBatch, rng: torch.Generator) -> Tensor:
        logits = self._run_guide(_augment_intensity(pair[:, :1], rng))
        targets = functional.adaptive_avg_pool2d(pair[:, 1:].detach(), (logits.shape[2], logits.shape[3]))
        return losses.segmentation_loss(
            logits, losses.merge_labels(targets, batch.merge_matrices), batch.merge_matrices
        )


def _crop_to_view(pair: Tensor, batch: TranslationBatch) -> Tensor:
    return pair.index_select(2, batch.view_rows).index_select(3, batch.view_columns)


def _augment_intensity(image: Tensor, rng: torch.Generator) -> Tensor:
    """Randomize contrast, shading and noise, so that a generator cannot hide the mask in a low-amplitude signal."""
    uniform, normal = (partial(sampler, generator=rng, device=rng.device) for sampler in (torch.rand, torch.randn))
    contrast = 0.6 + 0.7 * uniform(len(image), 1, 1, 1)
    shading = functional.interpolate(0.2 * normal(len(image), 1, 5, 5), image.shape[2:], mode="bilinear")
    return image * contrast + (shading + 0.1 * uniform(len(image), 1, 1, 1) * normal(image.shape))


def _merge_pair_labels(pair: Tensor, batch: TranslationBatch) -> Tensor:
    return torch.cat([pair[:, :1], losses.merge_labels(pair[:, 1:], batch.merge_matrices)], dim=1)


def _compute_structure_loss(fake: Tensor, source: Tensor, batch: TranslationBatch) -> Tensor:
    # Coordinates that span [-1, 1] over the view, squared.
    y_squared, x_squared = (
        ((torch.arange(side, device=indices.device) - indices[0]) * 2 / (len(indices) - 1) - 1).square()
        for side, indices in zip(source.shape[2:], (batch.view_rows, batch.view_columns), strict=True)
    )
    is_in_view = y_squared[:, None].maximum(x_squared) < 1.001
    view_weights = (1 - (y_squared[:, None] + x_squared).square() / 2).clamp_min(0.01) * is_in_view
    return losses.structure_loss(fake[:, :1], source[:, :1], source[:, 1:], view_weights[None, None])
