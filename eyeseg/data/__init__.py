"""Reads eye images and masks from directories and ZIP files, in the layouts and label conventions of public sets."""
