"""The generators, the discriminators, the segmenter and their losses.

Tensors are float. An image is N x 1 x H x W tones (see `eyeseg.camera`), class probabilities are N x 4 x H x W in
[0, 1], and a *pair* is the two concatenated, N x 5 x H x W. The *iris disc* is the iris together with its pupil.
"""
