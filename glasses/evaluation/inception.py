"""The Inception features on which FID is defined (Heusel et al. 2017)."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.models import Inception3

from eyebase.device import choose_device
from eyebase.images.image_files import Pixels
from eyebase.models.loader import ModelFile
from eyebase.models.torch_files import load_torch_file
from glasses.arrays import FloatArray

INCEPTION = ModelFile(
    "FoundationVision/unitok_external",
    "weights-inception-2015-12-05-6726825d.pth",
    "6726825d0af5f729cebd5821db510b11b1cfad8faad88a03f1befd49fb9129b2",
)
_INPUT_SIDE_PX = 299


def build_inception_network() -> Inception3:
    """Return torchvision's untrained Inception v3 with the pooling of the 2015 model.

    In that model, average pooling excludes the padding, and the last block uses max pooling.
    """
    network = Inception3(num_classes=1008, aux_logits=False, init_weights=False)
    for block in network.children():
        if hasattr(block, "branch_pool"):
            average_pool = nn.AvgPool2d(3, 1, 1, count_include_pad=False)
            _replace_pooling(block, nn.MaxPool2d(3, 1, 1) if block is network.Mixed_7c else average_pool)
    return network


def _replace_pooling(block: nn.Module, pool: nn.Module) -> None:
    inputs: list[Tensor] = []
    block.register_forward_pre_hook(lambda _, arguments: inputs.append(arguments[0]))
    block.get_submodule("branch_pool").register_forward_pre_hook(lambda _, __: pool(inputs.pop()))


class Inception:
    def __init__(self, path: Path) -> None:
        self._device = choose_device()
        self._network = build_inception_network()
        self._network.load_state_dict(load_torch_file(path))
        self._network.fc = nn.Identity()
        self._network.to(self._device).eval()

    @torch.inference_mode()
    def __call__(self, image: Pixels) -> FloatArray:
        """Return the 2,048 float32 features of an H x W x 3 uint8 RGB `image`."""
        batch = torch.tensor(image, device=self._device).permute(2, 0, 1)[None] / 127.5 - 1
        return self._network(F.interpolate(batch, _INPUT_SIDE_PX, mode="bilinear"))[0].cpu().numpy()
