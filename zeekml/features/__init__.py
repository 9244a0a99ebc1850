"""Turning flows into numbers that describe them and their context."""
