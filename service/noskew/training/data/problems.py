"""Gathers a file's problems, so that one run names all of them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from noskew.errors import NoskewError


class Problem(NoskewError):
    """A problem that an option gets past, with no change to the file."""

    def __init__(self, message: str, option: str | None = None) -> None:
        super().__init__(message)
        self.option = option


class Problems:
    def __init__(self, known: Iterable[str] = ()) -> None:
        self._errors = list(map(NoskewError, known))

    @contextmanager
    def gathered(self) -> Iterator[None]:
        """Keep the block's error for later, and go on after the block."""
        try:
            yield
        except NoskewError as error:
            self._errors.append(error)

    def error(self) -> NoskewError:
        messages = list(dict.fromkeys(map(str, self._errors)))
        if len(messages) == 1:
            return NoskewError(messages[0])
        lines = [f"the file has {len(messages)} problems:", *(f"- {each}" for each in messages)]
        options = [each.option if isinstance(each, Problem) else None for each in self._errors]
        if all(options):
            lines.append("To go on with the file as it is, add: " + " ".join(map(str, options)))
        return NoskewError("\n".join(lines))

    def raise_any(self) -> None:
        if self._errors:
            raise self.error()
