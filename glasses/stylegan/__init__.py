"""GlassesGAN's published engine: e4e and StyleGAN2.

`get_subspace_path` and `get_unavailable_reason` do not import PyTorch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
