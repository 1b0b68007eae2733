"""The text in a CSV or TSV file."""

import csv
import io
from collections.abc import Iterator
from itertools import chain

from tokmend.corpus.file import CorpusFile
from tokmend.corpus.table_layout import Layout, Row, detect_layout


def split_lines(block: bytes) -> list[str]:
    """Lines with their ends. Unlike `splitlines`, only LF ends one."""
    return io.StringIO(block.decode(), newline="\n").readlines()


def table_texts(file: CorpusFile, blocks: Iterator[bytes]) -> Iterator[str]:
    first = split_lines(next(blocks, b""))
    if not any(line.strip() for line in first):
        return
    layout = detect_layout(file, first)
    reader = layout.dialect.reader(chain(first, chain.from_iterable(map(split_lines, blocks))))
    line = 1
    try:
        for index, row in enumerate(reader):
            if index >= layout.first_row and row != layout.header and any(row):
                yield _text(file, layout, row, line)
            line = reader.line_num + 1
    except csv.Error as error:
        problem = f'a quote is out of place or never closed ({error}); double it, as in ""'
        raise file.error("corpus-malformed", problem, line) from error


def _text(file: CorpusFile, layout: Layout, row: Row, line: int) -> str:
    if row == ["```"]:
        return ""
    if layout.column < len(row) and not any(row[layout.width :]):
        return row[layout.column]
    if row[0].startswith("#"):
        return ""
    problem = (
        f"the row has {len(row)} cells where the table has {layout.width}; "
        f"put quotes around text that holds {layout.dialect.separator!r} or a line break"
    )
    raise file.error("corpus-malformed", problem, line)
