"""Locating, downloading, verifying and publishing model files."""
