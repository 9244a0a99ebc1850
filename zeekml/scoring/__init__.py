"""Scorers, which turn summaries into findings on one scale. None knows of notices."""
