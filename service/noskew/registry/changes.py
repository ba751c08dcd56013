"""Tells which models' folders are worth reading again, so that a poll of thousands stays cheap."""

from collections import deque
from collections.abc import Mapping
from pathlib import Path

from noskew.registry.loading import Stamp, stamp

_REREAD_PER_POLL = 50


class ChangeTracker:
    """Publishing, labelling and pruning all change the stamp of a model's folder.

    A file that is overwritten in place does not, so each poll also names a few models in rotation.
    """

    def __init__(self) -> None:
        self._stamps: dict[str, Stamp] = {}
        self._changed: set[str] = set()
        self._rotation: deque[str] = deque()

    def poll(self, roots: Mapping[str, Path]) -> set[str]:
        """The names to read again, given the models folder that holds each."""
        stamps = {name: stamp(f"{root}/{name}") for name, root in roots.items()}
        changed = {name for name in stamps if stamps[name] != self._stamps.get(name, ())}
        # File times are coarse, so a second change may have had the same stamp as the first.
        due = changed | self._changed
        self._stamps, self._changed = stamps, changed

        if not self._rotation or len(roots) <= _REREAD_PER_POLL:
            self._rotation = deque(roots)
        for _ in range(min(_REREAD_PER_POLL, len(self._rotation))):
            due.add(self._rotation.popleft())
        return due
