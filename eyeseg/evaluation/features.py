"""Features for Fréchet distances. They are ResNet-18's and not Inception's, so the distance is not FID."""

from collections.abc import Callable

import torch
from safetensors.torch import load_file
from torchvision.models import resnet18

from eyebase.models.loader import ModelFile, fetch_model
from eyeseg.labels import Array

FeatureExtractor = Callable[[Array], Array]  # N x H x W uint8 to N x D float

RESNET = ModelFile(
    "timm/resnet18.a1_in1k",
    "model.safetensors",
    "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    revision="491b427b45c94c7fb0e78b5474cc919aff584bbf",
)
_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_STD = (0.229, 0.224, 0.225)
_BATCH_SIZE = 32


def load_resnet_extractor(device: torch.device) -> FeatureExtractor:
    """Return an extractor of the 512 pooled features of an ImageNet ResNet-18, downloading it if necessary."""
    network = resnet18()
    network.load_state_dict(load_file(fetch_model(RESNET)))
    backbone = torch.nn.Sequential(*list(network.children())[:-1], torch.nn.Flatten()).to(device).eval()
    mean, std = (torch.tensor(values).view(3, 1, 1) for values in (_IMAGENET_MEAN, _IMAGENET_STD))

    @torch.inference_mode()
    def extract_features(images: Array) -> Array:
        batches = ((chunk[:, None] / 255 - mean) / std for chunk in torch.tensor(images).split(_BATCH_SIZE))
        return torch.cat([backbone(batch.to(device)) for batch in batches]).cpu().numpy()

    return extract_features
