"""The files that zeekml writes for other tools."""
