"""Generate an image from a latent, and segment its glasses on the generator's device."""

import cv2
import torch

from eyebase.device import has_fast_bfloat16
from eyebase.images.image_files import Pixels
from glasses.arrays import FloatArray
from glasses.face.alignment import GLASSES_WINDOW, Window
from glasses.face.networks import ParserNetwork, load_network
from glasses.face.parser import GlassesSegmentation
from glasses.face.parser.preprocessing import PARSER_SCALE, PARSER_WEIGHTS_PATH, normalize_pixels
from glasses.stylegan.memory import handle_out_of_memory
from glasses.stylegan.networks.loading import EncoderGenerator


class GeneratorOutputParser:
    def __init__(self, networks: EncoderGenerator) -> None:
        self._networks = networks
        self._dtype = torch.bfloat16 if has_fast_bfloat16(networks.device) else torch.float32
        self._parser = load_network(ParserNetwork, PARSER_WEIGHTS_PATH)
        self._parser.to(networks.device, self._dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def generate_image(self, latent: FloatArray, window: Window) -> Pixels:
        """Return `window` of G(`latent`) as H x W x 3 uint8 RGB. `latent` is a flattened W+ latent."""
        w = torch.tensor(latent, dtype=torch.float32).view(1, *self._networks.mean_latent.shape)
        image = self._networks.synthesize(w, window)[0].mul(127.5).add_(128).nan_to_num_().clamp_(0, 255)
        return image.byte().permute(1, 2, 0).contiguous().cpu().numpy()

    @torch.no_grad()
    @handle_out_of_memory()
    def parse(self, image: Pixels) -> GlassesSegmentation:
        """Return S(`image`). `image` is GLASSES_WINDOW of a 1024 px aligned face, as H x W x 3 uint8 RGB."""
        resized = cv2.resize(image, None, fx=PARSER_SCALE, fy=PARSER_SCALE, interpolation=cv2.INTER_AREA)
        batch = normalize_pixels(torch.from_numpy(resized).permute(2, 0, 1)[None])
        batch = batch.to(self._networks.device, self._dtype).contiguous(memory_format=torch.channels_last)
        logits = self._parser(batch)[0].float().contiguous().cpu().numpy()
        return GlassesSegmentation.from_logits(logits, GLASSES_WINDOW)
