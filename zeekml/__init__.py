"""Anomaly detection for the Zeek network monitor."""
