"""The `csv` module parses a table. This module finds its header, which names each row's fields."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from tokmend.corpus import roles
from tokmend.corpus.decode import line_blocks, split_lines
from tokmend.corpus.file import MAX_LINE_BYTES, CorpusFile
from tokmend.corpus.records import TEXT_NAMES, Record, is_prose, normal_name

if TYPE_CHECKING:
    from _csv import Reader

# A table of one column gets a delimiter that text does not have. Many of those, and many TSV
# files, take a quote as an ordinary character.
DIALECTS = [*((delimiter, True) for delimiter in "\t,;|\x1f"), ("\t", False), ("\x1f", False)]
_TITLE_ROWS = 30
_LABEL = re.compile(r"[A-Za-z_#][\w .()/#-]{0,39}(?<!\.)", re.ASCII)
_NUMBER = re.compile(r"[-+]?\d[\d.,]*")

Row = list[str]


class DelimitedFile:
    """A table is the reading of a file in one dialect, laid out from the file's first lines."""

    def __init__(self, file: CorpusFile, lines: list[str], delimiter: str, quoted: bool) -> None:
        self.file, self.delimiter, self.quoted = file, delimiter, quoted
        self._sample = rows = list(self._reader(lines, strict=False))
        self.named_row = _named_row(file, rows[:_TITLE_ROWS])
        widths = Counter(len(row) for row in rows[self.named_row :] if row)
        commonest = max(widths, key=lambda width: (widths[width], width), default=1)
        self.width = commonest if self.named_row is None else len(rows[self.named_row])
        self.regularity = widths[self.width] / (widths.total() or 1)
        # A spreadsheet pads a title with empty cells.
        filled = [min(2, sum(map(bool, row))) * (len(row) == self.width) for row in rows] or [0]
        self._top = filled.index(max(filled)) if self.named_row is None else self.named_row
        has_header = self.named_row is not None or _starts_with_labels(rows[self._top :])
        self._header = rows[self._top] if has_header else None

    def fit(self) -> tuple[bool, bool, bool, float]:
        """The dialect that fits best shows a known column name, and rows of one width."""
        return self.named_row is not None, self.regularity > 0.8, self.width > 1, self.regularity

    def has_named_prose(self) -> bool:
        cells = zip(*filter(None, self._sample[self._top :]), strict=False)
        return any(normal_name(name) in TEXT_NAMES and _is_prose(rest) for name, *rest in cells)

    def records(self, chunks: Iterable[bytes], *, whole_rows: bool = False) -> Iterator[Record]:
        """Yield each row under its header. Exports that were joined each keep their own."""
        reader = self._reader(split_lines(line_blocks(self.file, chunks)), strict=True)
        header, line = self._header or [""] * self.width, 1
        names = self._names(header)
        try:
            for index, row in enumerate(reader):
                if index < self._top:
                    yield from [Record.note("the lines above the header")] * any(map(is_prose, row))
                elif self._header and _is_header(row, header):
                    header, names = row, self._names(row)
                elif row == ["```"] or (len(names) > 1 and row in ([], [""])):
                    pass
                elif not any(row) or _fits(row, names, whole_rows):
                    yield self.file.record(dict(zip(names, row, strict=False)), line)
                else:
                    problem = (
                        f"the row has {len(row)} cells where the table has {len(names)}; "
                        f"put quotes around text that holds {self.delimiter!r} or a line break"
                    )
                    raise self.file.error("corpus-malformed", problem, line)
                line = reader.line_num + 1
        except csv.Error as error:
            problem = f'a quote is out of place or never closed ({error}); double it, as in ""'
            raise self.file.error("corpus-malformed", problem, line) from error

    def _reader(self, lines: Iterable[str], *, strict: bool) -> "Reader":
        csv.field_size_limit(MAX_LINE_BYTES)
        quote = '"' if self.quoted else None
        return csv.reader(
            lines, delimiter=self.delimiter, quotechar=quote, skipinitialspace=True, strict=strict
        )

    def _names(self, header: Row) -> list[str]:
        """Columns go by number where they have no name, or a repeated one, or the user asks so."""
        names, chosen = [*map(normal_name, header)], self.file.column
        by_number = chosen and chosen.isdigit() and chosen not in names
        return [
            name if name and names.count(name) == 1 and not by_number else str(number)
            for number, name in enumerate(names, start=1)
        ]


def _is_header(row: Row, last: Row) -> bool:
    """Tell a header that repeats the last one, in any order or with other columns beside it."""
    if {*map(_folded, row)}.isdisjoint(map(_folded, last)):
        return False
    names, known = {*map(normal_name, row)}, {*map(normal_name, last)}
    shared = names & known - {""}
    is_alike = len(shared) > 1 or any(map(_is_known, shared))
    return names == known or (is_alike and all(map(_LABEL.fullmatch, filter(None, row))))


def _folded(cell: str) -> str:
    return cell[:100].strip().lower()


def _fits(row: Row, names: list[str], whole: bool) -> bool:
    """A row may leave out the cells after its text."""
    if len(row) >= len(names):
        return not any(row[len(names) :])
    has_text = any(map(_is_known, names[: len(row)])) or any(map(is_prose, row[1:]))
    return has_text and not whole and not any(map(_is_known, names[len(row) :]))


def _named_row(file: CorpusFile, rows: list[Row]) -> int | None:
    """Find a header by a wanted name, unless other rows have it too, as with `article`."""
    chosen = normal_name(file.column.partition(".")[0]) if file.column else "0"
    named = [
        index
        for index, row in enumerate(rows)
        for at, cell in enumerate(row)
        if len(cell) < 100
        and (_is_known(cell) if chosen.isdigit() else normal_name(cell) == chosen)
        if not any(
            other[at : at + 1] == [cell] and other != row and any(other[1:]) for other in rows
        )
    ]
    # A title can be a name too, but it is narrower than the header.
    return max(named, key=lambda index: sum(map(bool, rows[index])), default=None)


def _is_known(name: str) -> bool:
    return normal_name(name) in (*TEXT_NAMES, "messages") or bool(roles.of_key(normal_name(name)))


def _is_prose(cells: Iterable[str]) -> bool:
    filled = [is_prose(cell[:200]) for cell in cells if cell.strip()]
    return 2 * sum(filled) > len(filled)


def _starts_with_labels(rows: list[Row]) -> bool:
    """Tell whether the first row has a label over prose, or a word over numbers."""
    width = len(rows[0]) if rows else 0
    padded = (row + [""] * (width - len(row)) for row in rows[:_TITLE_ROWS])
    for first, *rest in zip(*padded, strict=False):
        if rest and first and not _NUMBER.fullmatch(first):
            is_label = _LABEL.fullmatch(first) and not any(map(_LABEL.fullmatch, rest))
            if (is_label and _is_prose(rest)) or all(map(_NUMBER.fullmatch, rest)):
                return True
    return False
