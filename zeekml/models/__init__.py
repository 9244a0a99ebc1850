"""The detectors, and the ensemble that turns their errors into evidence."""
