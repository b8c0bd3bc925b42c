"""Predicts and validates masks for unlabelled images."""
