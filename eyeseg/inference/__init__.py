"""Translates one image and mask, or a whole data set, with a trained model."""
