"""Segmentation of what lies in front of a frame: hair, hands, headwear and ears."""
