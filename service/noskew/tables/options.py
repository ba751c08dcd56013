"""What the caller knows of a file before it is opened."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from noskew.errors import InvalidInput, TooLarge
from noskew.tables.notation import Mark


@dataclass(frozen=True)
class ReadOptions:
    """What the user said about the file. Whatever is None is decided from its content."""

    encoding: str | None = None
    decimal: Mark | None = None
    columns: Sequence[str] | None = None
    # With a limit on inflated bytes, all work is done in memory. Without one, on temporary files.
    max_bytes: int | None = None
    over_http: bool = False

    def spell(self, option: str, value: str) -> str:
        """An option as this user would write it, for the advice in a message."""
        return f"?{option}={value}" if self.over_http else command_option(option, value)


@dataclass(frozen=True)
class Expected:
    """Text that the file probably holds, by which its header and its encoding are recognised."""

    names: Sequence[str] = ()
    categories: Sequence[str] = ()


def command_option(option: str, value: str) -> str:
    """An option that can be pasted into a shell. White space in a column's name does not count."""
    printable = "".join(each if each.isprintable() else " " for each in value)
    joint = "=" if value.startswith("-") else " "
    return f"--{option}{joint}{shlex.quote(printable)}"


def unreadable(reason: str) -> InvalidInput:
    """The error for a file that cannot be read at all, whatever its format."""
    return InvalidInput(reason, "invalid_csv")


def too_large(max_bytes: int) -> TooLarge:
    return TooLarge(f"the file inflates to over {max_bytes:,} bytes: send it in smaller parts")


def needs_extra(kind: str) -> InvalidInput:
    return unreadable(f"{kind} files need noskew's extra `files` (pip install '.[files]')")


def column_list(text: str) -> list[str]:
    """The names in `A,B,...`."""
    return [name.strip() for name in text.split(",")]
