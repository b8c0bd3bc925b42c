"""The e4e encoder and the StyleGAN2 generator."""
