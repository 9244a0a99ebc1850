"""Turning evidence into one notice for each episode."""
