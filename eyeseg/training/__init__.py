"""Training the translator and the segmenter."""
