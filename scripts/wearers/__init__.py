"""Synthetic photos of people who wear glasses, with exact labels, for training the parser and the remover."""
