"""Reading conn logs, and writing notice and score files."""
