"""Labelling, augmentation and training for the occluder segmenter."""
