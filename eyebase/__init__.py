"""Shared by `glasses` and `eyeseg`: image files, model files, errors, progress and device selection."""
