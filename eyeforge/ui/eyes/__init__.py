"""The Eyes tab."""
