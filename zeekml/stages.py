"""How long work tells of its progress."""

from collections.abc import Callable

Advance = Callable[[float], None]  # told each share of the work as it is done
Stages = Callable[[str], Advance]  # starts a named stage of the work


def no_stages(title: str) -> Advance:
    return lambda _: None
