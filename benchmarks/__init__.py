"""Measurements of speed and memory. Run them from the repository's root."""
