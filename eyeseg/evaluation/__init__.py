"""Measures whether translated pairs train a better segmenter: the tables of GeoMaskGAN, plus a real-data baseline."""
