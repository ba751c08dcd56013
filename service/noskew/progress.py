"""Progress bars and messages, on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Advance = Callable[[float], None]


@contextmanager
def progress(title: str, total: float) -> Iterator[Advance]:
    """Yields the function that adds to what is done. Where no one is watching, nothing is drawn."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(title), total=total)
        yield lambda amount: bar.advance(task, amount)


def say(message: str) -> None:
    """A line for the user, in which a column's name cannot act on the terminal."""
    print(
        "".join(each if each.isprintable() else repr(each)[1:-1] for each in message),
        file=sys.stderr,
    )
