"""Fitting, validating and installing the stylegan engine's subspace."""
