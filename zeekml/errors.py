"""The error that users are meant to see."""


class ZeekmlError(Exception):
    """A failure whose message says what was wrong, where, and what to do."""
