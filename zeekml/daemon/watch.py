"""Noticing that files have changed."""

import time
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer

_SETTLE_SECONDS = 1.0  # so that a copy in progress is not taken for a damaged file
# Events for opening a file are left out, since our own reading would cause them.
_CHANGES: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileMovedEvent,
    events.FileDeletedEvent,
    events.DirCreatedEvent,
    events.DirMovedEvent,
]


class Watch(events.FileSystemEventHandler):
    """Watches a file or a folder, which need not exist and may be replaced whole. Its parent must exist.

    Writers follow symbolic links, so the place that the path leads to is watched as well.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._changed = path.absolute(), 0.0
        self._start()

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        paths = [Path(str(path)) for path in (event.src_path, event.dest_path)]
        if any(path.is_relative_to(place) for path in paths for place in self._places):
            self._changed = time.monotonic()

    def has_changed(self) -> bool:
        """True once for each change, when it has settled."""
        if not self._changed or time.monotonic() - self._changed < _SETTLE_SECONDS:
            return False
        self._changed = 0.0
        self.close()
        self._start()  # the folder may be another one now
        return True

    def close(self) -> None:
        self._observer.stop()
        self._observer.join()

    def _start(self) -> None:
        link, target = self._path.parent.resolve() / self._path.name, self._path.resolve()
        self._observer, self._places = Observer(), {link, target}
        for folder, recursive in {(link.parent, False), (target.parent, False), (target, True)}:
            if folder.is_dir():
                self._observer.schedule(self, str(folder), recursive=recursive, event_filter=_CHANGES)
        self._observer.start()
