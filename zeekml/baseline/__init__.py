"""What training saw."""
