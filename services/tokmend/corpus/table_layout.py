"""How a CSV or TSV file is laid out, as told from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

from tokmend.corpus.columns import TEXT_NAMES, choose_column, is_prose, normal_name
from tokmend.corpus.file import MAX_LINE_BYTES, CorpusFile

if TYPE_CHECKING:
    from _csv import Reader

# A table of one column gets a separator that text does not have.
_NO_SEPARATOR = "\x1f"
_SEPARATORS = ("\t", ",", ";", "|", _NO_SEPARATOR)
_SAMPLE_LINES = 2000
_TITLE_ROWS = 30
_LABEL = re.compile(r"[A-Za-z_#][\w .()/#-]{0,39}(?<!\.)", re.ASCII)
_NUMBER = re.compile(r"[-+]?\d[\d.,]*")

Row = list[str]


@dataclass(frozen=True)
class Dialect:
    separator: str
    quoted: bool

    def reader(self, lines: Iterable[str]) -> "Reader":
        csv.field_size_limit(MAX_LINE_BYTES)
        return csv.reader(
            lines,
            delimiter=self.separator,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=True,
        )


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    first_row: int
    """Rows before this one are a title and the header."""
    header: Row | None
    width: int
    column: int


@dataclass(frozen=True)
class _Reading:
    """The first rows under one dialect."""

    dialect: Dialect
    rows: list[Row]
    named_row: int | None
    """The header, where a name in it gives it away."""
    width: int
    regularity: float
    """The share of the rows that have the table's width."""

    def merit(self) -> tuple[bool, bool, bool, float]:
        regular = self.regularity > 0.8
        return self.named_row is not None, regular, self.width > 1, self.regularity


def looks_like_table(file: CorpusFile, lines: list[str], *, min_width: int) -> bool:
    """Whether a file that is not named like a table has a table's header and regular rows."""
    best = _best_reading(file, lines[: _TITLE_ROWS * 2])
    if best.named_row is None or (best.width == 1 and best.named_row > 0):
        return False
    return best.width >= min_width and best.regularity > 0.8


def detect_layout(file: CorpusFile, lines: list[str]) -> Layout:
    best = _best_reading(file, lines[:_SAMPLE_LINES])
    top = _top_row(best) if best.named_row is None else best.named_row
    rows = [row + [""] * (best.width - len(row)) for row in best.rows[top:]] or [[""] * best.width]
    header = rows[0] if best.named_row is not None or _is_header(rows) else None
    body = rows[1:] if header else rows
    names = _names(file, header, best.width)
    column = choose_column(file, {name: [row[i] for row in body] for i, name in enumerate(names)})
    return Layout(best.dialect, top + bool(header), header, best.width, names.index(column))


def _best_reading(file: CorpusFile, lines: list[str]) -> _Reading:
    dialects = [Dialect(separator, quoted=True) for separator in _SEPARATORS]
    # Many TSV files take a quote as an ordinary character, and so do lists of sentences.
    dialects += [Dialect("\t", quoted=False), Dialect(_NO_SEPARATOR, quoted=False)]
    return max((_read(file, lines, dialect) for dialect in dialects), key=_Reading.merit)


def _read(file: CorpusFile, lines: list[str], dialect: Dialect) -> _Reading:
    attempts = list(_attempt_rows(dialect, lines))
    rows = [row or [] for row in attempts]
    wanted = {normal_name(file.column)} if file.column and not file.column.isdigit() else TEXT_NAMES
    top = rows[:_TITLE_ROWS]
    named = [i for i, row in enumerate(top) if _has_name(row, wanted, top)]
    # A title can be a name too, but it is narrower than the header.
    named_row = max(named, key=lambda i: sum(map(bool, rows[i])), default=None)
    widths = Counter(len(row) for row in rows[named_row:] if row)
    width = max(widths, key=lambda w: (widths[w], w), default=1)
    if named_row is not None:
        width = len(rows[named_row])
    faults = attempts.count(None)
    return _Reading(dialect, rows, named_row, width, widths[width] / (widths.total() + faults or 1))


def _attempt_rows(dialect: Dialect, lines: list[str]) -> Iterator[Row | None]:
    """Each row, or None where it cannot be read."""
    reader = dialect.reader(lines)
    while reader.line_num < len(lines):
        try:
            yield next(reader)
        except csv.Error:
            yield None


def _has_name(row: Row, wanted: Container[str], neighbours: list[Row]) -> bool:
    """Whether a cell is a wanted name, and not a label like `article` that other rows have too."""
    others = [other for other in neighbours if other != row and any(other[1:])]
    return any(
        all(other[i : i + 1] != [cell] for other in others)
        for i, cell in enumerate(row)
        if len(cell) < 100 and normal_name(cell) in wanted
    )


def _top_row(reading: _Reading) -> int:
    """The first row under a title. A spreadsheet pads a title with empty cells."""
    filled = [sum(map(bool, row)) * (len(row) == reading.width) for row in reading.rows]
    needed = min(2, max(filled, default=0))
    return next((i for i, count in enumerate(filled) if count >= needed), 0)


def _is_header(rows: list[Row]) -> bool:
    """Whether the first row has a label over prose, or a word over numbers."""
    for first, *rest in zip(*islice(rows, _TITLE_ROWS), strict=False):
        if not rest or not first or _NUMBER.fullmatch(first):
            continue
        label_over_prose = _LABEL.fullmatch(first) and not any(map(_LABEL.fullmatch, rest))
        if (label_over_prose and is_prose(rest)) or all(map(_NUMBER.fullmatch, rest)):
            return True
    return False


def _names(file: CorpusFile, header: Row | None, width: int) -> list[str]:
    """Columns go by number where they have no name, or a repeated one, or the user asks so."""
    names = [normal_name(cell) for cell in header or [""] * width]
    by_number = file.column is not None and file.column not in names and file.column.isdigit()
    return [
        name if name and names.count(name) == 1 and not by_number else str(number)
        for number, name in enumerate(names, start=1)
    ]
