"""Recover a design from a product shot, or from a photo of a face with glasses."""
