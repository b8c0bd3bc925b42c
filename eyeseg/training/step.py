"""One optimization step of the translator, on one process or several."""

from typing import Any

import numpy as np
import torch
from accelerate import PartialState
from accelerate.utils import reduce
from torch import Tensor
from torch.nn.utils import get_total_norm

from eyebase.device import choose_device
from eyeseg.labels import IRIS
from eyeseg.settings import Settings
from eyeseg.training.batches import TranslationBatch, TranslationBatchSampler
from eyeseg.training.domains import Domains, compute_class_levels, subsample_pairs
from eyeseg.training.geomaskgan import GeoMaskGAN

_GUIDE_LEARNING_RATE = 1e-3


class TrainingStep:
    """Holds the networks, their optimiser and the step count: all the state that a checkpoint needs."""

    def __init__(self, domains: Domains, settings: Settings, device: str | None = None) -> None:
        requested_device = choose_device(device)
        self.processes = PartialState(cpu=requested_device.type == "cpu")
        self.device = self.processes.device if self.processes.num_processes > 1 else requested_device
        self.settings = settings
        self.step = 0
        self.sampler = TranslationBatchSampler(domains, settings)
        self.model = _initialize_model(self.sampler).to(self.device)
        self._parameters = [parameter for group in self.model.get_parameter_groups() for parameter in group]
        groups: list[dict[str, Any]] = [
            {"params": [*self.model.generators.parameters(), *self.model.discriminators.parameters()]},
            {"params": list(self.model.guide.parameters()), "lr": _GUIDE_LEARNING_RATE, "betas": (0.9, 0.999)},
        ]
        self.optimiser = torch.optim.Adam(groups, settings.learning_rate, settings.betas, fused=True)

    def run(self) -> dict[str, float] | None:
        """Take a step and return its losses. If a loss or a gradient is not finite, change nothing and return None."""
        rng = np.random.default_rng([self.settings.seed, self.step, self.processes.process_index])
        torch_rng = torch.Generator(self.device).manual_seed(int(rng.integers(2**63)))
        batch = TranslationBatch(*(tensor.to(self.device) for tensor in self.sampler.sample(rng)))
        terms = self.model.compute_losses(batch, torch_rng)
        # One forward pass serves both players of Eq. 5: each objective is differentiated for its own parameters only.
        generator_loss, critic_loss = self.model.compute_objectives(terms)
        generator_parameters, critic_parameters = self.model.get_parameter_groups()
        gradients = [
            *torch.autograd.grad(generator_loss, generator_parameters, retain_graph=True, materialize_grads=True),
            *torch.autograd.grad(critic_loss, critic_parameters, materialize_grads=True),
        ]
        loss_values, *gradients = self._average_over_processes([torch.stack(list(terms.values())).detach(), *gradients])
        if not get_total_norm([loss_values, *gradients]).isfinite():
            return None
        for parameter, gradient in zip(self._parameters, gradients, strict=True):
            parameter.grad = torch.empty_like(parameter).copy_(gradient)  # fused Adam needs the parameter's layout
        self.optimiser.step()
        self.model.update_average(self.step)
        self.step += 1
        return dict(zip(terms, loss_values.tolist(), strict=True))

    def is_set_on_any_process(self, flag: bool) -> bool:
        """Return the logical OR of `flag` over all processes, so that they take the same branch."""
        return bool(self._average_over_processes([torch.tensor([float(flag)], device=self.device)])[0])

    def get_state(self) -> dict[str, Tensor]:
        """Return the model's and the optimiser's tensors under their checkpoint keys."""
        tensors = {f"model.{name}": tensor for name, tensor in self.model.state_dict().items()}
        for index, moments in self.optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser.{index}.{name}": tensor for name, tensor in moments.items()}
        return tensors

    def load_state(self, tensors: dict[str, Tensor], step: int) -> None:
        """Restore the result of `get_state`. At `step` 0 the optimiser has no state."""
        self.model.load_state_dict(
            {name.removeprefix("model."): tensor for name, tensor in tensors.items() if name.startswith("model.")}
        )
        for index, parameter in enumerate(self._parameters if step else []):
            moments = {name: tensors[f"optimiser.{index}.{name}"] for name in ("step", "exp_avg", "exp_avg_sq")}
            self.optimiser.state[parameter] = {
                name: tensor.to(self.device) if name == "step" else torch.empty_like(parameter).copy_(tensor)
                for name, tensor in moments.items()
            }
        self.step = step

    def _average_over_processes(self, tensors: list[Tensor]) -> list[Tensor]:
        """All-reduce explicitly, because DistributedDataParallel copes badly with several forward passes in a step."""
        if self.processes.num_processes == 1:
            return tensors
        flat_mean = reduce(torch.cat([tensor.flatten() for tensor in tensors]), "sum") / self.processes.num_processes
        chunks = flat_mean.split([tensor.numel() for tensor in tensors])
        return [chunk.view(tensor.shape) for chunk, tensor in zip(chunks, tensors, strict=True)]


def _initialize_model(sampler: TranslationBatchSampler) -> GeoMaskGAN:
    """Build the same model on every process, without changing the caller's random state."""
    domains = sampler.domains
    settings = sampler.settings
    height, width = domains.synthetic.shape[2:]
    view_width, view_height = domains.camera.view
    top = (height - view_height) // 2
    left = (width - view_width) // 2
    renders = domains.synthetic[:, :, top : top + view_height, left : left + view_width]
    levels = [torch.from_numpy(compute_class_levels(pairs, settings.log_tone)) for pairs in (domains.real, renders)]
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.seed)
        model = GeoMaskGAN(settings, *levels)
    open_eyes = domains.real[domains.real[:, 1].max((1, 2)) >= IRIS]
    model.fit_statistics(*(sampler.preprocess_pairs(subsample_pairs(pairs)) for pairs in (open_eyes, renders)))
    return model
