"""The Zeek package. This file only lets it ship in the wheel."""
