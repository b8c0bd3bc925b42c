"""The training loop of the networks in `glasses.face.networks`."""

import functools
import json
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save
from torch import Tensor, nn

from eyebase.device import choose_device, use_mixed_precision
from eyebase.files import write_atomically, write_file

_LEARNING_RATE = 2e-3
_WARMUP_STEPS = 40
_CHECKPOINT_INTERVAL_STEPS = 250
_FILTER_STD = 0.15  # batch normalization cancels a filter's scale, which then sets only its effective learning rate


class BatchNormNetwork:
    """A network of `glasses.face.networks` with batch normalization inserted after each convolution but `head`."""

    def __init__(self, network: nn.Module, initial_weights: dict[str, Tensor], calibration_inputs: Tensor) -> None:
        """Modify `network` in place. `initial_weights` are ResNet-18's, the network's own folded ones, or empty.

        Folded weights are split into a convolution and a normalization with the statistics of `calibration_inputs`.
        """
        self.network = network
        self.blocks = nn.ModuleDict()  # shares its modules with `network`; its keys are those of the checkpoint
        hooks = []
        for name, conv in list(network.named_modules()):
            if not isinstance(conv, nn.Conv2d):
                continue
            block = nn.Sequential(conv)
            if name != "head":
                conv.bias = None
                block.append(nn.BatchNorm2d(conv.out_channels))
            if f"{name}.bias" in initial_weights:
                hooks.append(block.register_forward_pre_hook(functools.partial(_unfold_weights, name, initial_weights)))
            elif f"{name}.weight" in initial_weights:
                _load_resnet_weights(name, initial_weights, block)
            block.requires_grad_(name != "conv1")  # the stem's gradient is expensive and improves little
            network.set_submodule(name, block)
            self.blocks[name.replace(".", "/")] = block
        with torch.no_grad():
            network(calibration_inputs.cpu())
        for hook in hooks:
            hook.remove()

    def fold_weights(self) -> dict[str, Tensor]:
        """Return the float16 state dict of the original network, with each normalization folded in."""
        weights: dict[str, Tensor] = {}
        for block_name, block in self.blocks.eval().items():
            layers: list[Any] = list(block.children())
            conv = layers[0] if block_name == "head" else nn.utils.fuse_conv_bn_eval(*layers)
            weights |= conv.state_dict(prefix=block_name.replace("/", ".") + ".")
        self.blocks.train()
        return {name: value.half().contiguous().cpu() for name, value in weights.items()}


def _load_resnet_weights(name: str, weights: dict[str, Tensor], block: nn.Sequential) -> None:
    conv, norm = block
    norm_name = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
    conv.load_state_dict({"weight": weights[f"{name}.weight"]})
    norm.load_state_dict({key: weights[f"{norm_name}.{key}"] for key in norm.state_dict()})


def _unfold_weights(name: str, weights: dict[str, Tensor], block: Any, inputs: tuple[Tensor]) -> None:
    """Initialize `block` so that on the batch `inputs` it equals the folded convolution `name`."""
    conv = block[0]
    conv.load_state_dict({key: weights[f"{name}.{key}"] for key in conv.state_dict()})
    if name != "head":
        std, mean = torch.std_mean(conv(*inputs), (0, 2, 3))
        block[1].weight.copy_(std)
        block[1].bias.copy_(mean + weights[f"{name}.bias"])
        conv.weight.mul_(_FILTER_STD / (conv.weight.std((1, 2, 3), keepdim=True) + 1e-8))


def train_network(
    model: BatchNormNetwork,
    get_batch: Callable[[int], tuple[Tensor, Tensor]],
    compute_loss: Callable[[Tensor, Tensor, Tensor], Tensor],
    weights_path: Path,
    step_count: int,
) -> None:
    """Train `model` and write its folded weights to `weights_path`. Resume from `checkpoint.pt` beside it, if any.

    `get_batch(step)` returns (inputs, targets), and `compute_loss` takes (inputs, targets, outputs).
    """
    device = choose_device()
    checkpoint_path = weights_path.with_name("checkpoint.pt")
    blocks = model.blocks.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = torch.optim.AdamW(blocks.parameters(), _LEARNING_RATE, weight_decay=0.02, fused=True)
    completed_steps = 0
    losses = []
    if checkpoint_path.exists():
        state = torch.load(checkpoint_path, device, weights_only=True)
        blocks.load_state_dict(state["units"])
        optimiser.load_state_dict(state["optimiser"])
        completed_steps = state["step"]
    for step in range(completed_steps + 1, step_count + 1):
        optimiser.param_groups[0]["lr"] = _compute_learning_rate(step, step_count)
        inputs, targets = (tensor.to(device) for tensor in get_batch(step))
        with use_mixed_precision(device):
            outputs = model.network(inputs)
        loss = compute_loss(inputs, targets, outputs.float().contiguous())
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.detach())
        if step % _CHECKPOINT_INTERVAL_STEPS == 0 or step == step_count:
            with write_atomically(checkpoint_path) as path:
                torch.save({"units": blocks.state_dict(), "optimiser": optimiser.state_dict(), "step": step}, path)
            write_file(weights_path, save(model.fold_weights()))
            mean_loss = torch.stack(losses).mean().item()
            losses.clear()
            print(json.dumps({"step": step, "loss": mean_loss, "cpu_seconds": round(time.process_time())}), flush=True)


def collate_examples(examples: list[tuple[np.ndarray, np.ndarray]]) -> tuple[Tensor, Tensor]:
    """Stack (input, target) pairs of H x W x C arrays into two N x C x H x W tensors."""
    inputs, targets = (torch.from_numpy(np.stack(arrays)).permute(0, 3, 1, 2) for arrays in zip(*examples, strict=True))
    return inputs, targets


def _compute_learning_rate(step: int, step_count: int) -> float:
    """Return the rate of a schedule with a linear warmup, a plateau, and a cosine decay over the last 60% of steps."""
    decay = math.sin(min((1 - step / step_count) / 0.6, 1) * math.pi / 2) ** 2
    return _LEARNING_RATE * min(step / _WARMUP_STEPS, 1, 0.01 + decay)
