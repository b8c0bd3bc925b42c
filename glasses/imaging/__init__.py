"""Photo decoding and warping, polygon masks and contact sheets."""
