"""Finding what lasts in a log that has no clean past."""
