"""Numbers and gaps as people and spreadsheets write them."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Literal

Mark = Literal[".", ","]

PLAIN_NUMBER = re.compile(r"[+-]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?")
# "None" is not among these: it is a usual category.
_GAPS = {"", "?", "na", "n/a", "#n/a", "nan", "<na>", "null", "\\n"}
_CURRENCY = re.compile(r"^([+-]?)[$€£¥₹]\s*|\s*[$€£¥₹]$")
_EITHER = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,])[0-9]{3}")
_WRITTEN = {
    mark: re.compile(
        rf"[+-]?(?:[1-9][0-9]{{0,2}}(?:[{group}\s'’][0-9]{{2,3}})*[{group}\s'’][0-9]{{3}}|[0-9]*+)"
        rf"(?:[{mark}][0-9]++)?(?<=[0-9])(?:[eE][+-]?[0-9]++)?"
    )
    for mark, group in (".,", ",.")
}
_GROUPING = re.compile(r"[.,\s'’]")
_LONGEST = 60


def is_gap(cell: str) -> bool:
    return cell.strip().lower() in _GAPS


def _bare(cell: str) -> str:
    text = cell.strip().replace("−", "-")
    if text[:1] == "(" and text[-1:] == ")":
        text = "-" + text[1:-1]
    return _CURRENCY.sub(r"\1", text)


def is_ambiguous(cell: str) -> bool:
    """Is it like 1,234 or 1.234, which are a thousand times apart in different countries?"""
    return len(cell) <= _LONGEST and _EITHER.fullmatch(_bare(cell).rstrip("% ")) is not None


def _votes(cells: Iterable[str]) -> Counter[str]:
    """The decimal marks of the first few cells that can be read in only one way."""
    marked = (_bare(cell).rstrip("% ") for cell in cells if ("." in cell or "," in cell) and len(cell) <= _LONGEST)
    fitting = ([mark for mark, pattern in _WRITTEN.items() if pattern.fullmatch(text)] for text in marked)
    return Counter(islice((fits[0] for fits in islice(fitting, 1000) if len(fits) == 1), 15))


class DecimalMarks:
    """Learns how one file writes its numbers."""

    def __init__(self, delimiter: str) -> None:
        self._delimiter = delimiter
        self._seen: Counter[str] = Counter()

    @property
    def only(self) -> Mark | None:
        """The mark that all of the file has used so far. Without semicolons, that is a point until shown otherwise."""
        if self._seen[","]:
            return None if self._seen["."] else ","
        return "." if self._seen["."] or self._delimiter != ";" else None

    def saw_points(self) -> None:
        self._seen["."] += 1

    def of(self, columns: Sequence[Sequence[str]]) -> list[Mark | None]:
        """Each column's mark, by its own numbers or else the rest of the file's. None where nothing tells."""
        votes = [_votes(column) for column in columns]
        self._seen = sum(votes, self._seen)

        def decide(column: Sequence[str], own: Counter[str]) -> Mark | None:
            if evidence := own or self._seen:
                return "," if evidence[","] > evidence["."] else "."
            return None if any("," in cell and is_ambiguous(cell) for cell in column) else self.only

        return [decide(column, own) for column, own in zip(columns, votes, strict=True)]


def read_number(cell: str, mark: Mark | None) -> float | str | None:
    """The number in a cell, None for a gap, or the cell itself if it holds no certain number."""
    if is_gap(cell):
        return None
    if len(cell) > _LONGEST:
        return cell
    text = _bare(cell)
    divisor = 100 if text.endswith("%") else 1
    text = text.removesuffix("%").rstrip()
    if mark is None and _EITHER.fullmatch(text):
        return cell
    for each in (",", ".") if mark == "," else (".", ","):
        if _WRITTEN[each].fullmatch(text):
            whole, _, fraction = text.partition(each)
            return float(_GROUPING.sub("", whole) + (f".{fraction}" if fraction else "")) / divisor
    return float(text) if PLAIN_NUMBER.fullmatch(text) else cell


def read_numbers(cells: Sequence[str], mark: Mark | None) -> list[float | str | None]:
    """`read_number` of each cell, quickly where all are plain or empty."""
    text = "\n".join(cells)
    if not text.translate(str.maketrans("", "", f"0123456789+-eE\n{mark or ''}")) and (
        len(plain := text.replace(",", ".").split("\n")) == len(cells)
    ):
        try:
            return [float(cell) if cell else None for cell in plain]
        except ValueError:
            pass
    known = {cell: read_number(cell, mark) for cell in set(cells)}
    return [known[cell] for cell in cells]


def why_not_a_number(cell: str) -> str:
    if is_ambiguous(cell):
        return "is ambiguous: nothing shows whether its mark is a decimal or a thousands separator"
    return "is not a number"
