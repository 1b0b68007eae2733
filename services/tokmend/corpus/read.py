"""Corpus sources, in whatever form they are kept, are read as a stream of UTF-8 lines."""

import mimetypes
import re
import tempfile
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice
from pathlib import PurePath

import numpy as np

from tokmend.corpus.chats import ChatLog
from tokmend.corpus.decode import decompress, line_blocks, normalize_lines, split_lines, to_utf8
from tokmend.corpus.file import BLOCK_BYTES, MAX_LINE_BYTES, CorpusFile, listed
from tokmend.corpus.hub_files import HUB_PREFIX, HubPath
from tokmend.corpus.json_text import JSON_START, json_records
from tokmend.corpus.records import Record, Text, has_letters, is_prose
from tokmend.corpus.sources import Locate, find_files, split_column
from tokmend.corpus.table_text import DIALECTS, DelimitedFile
from tokmend.errors import InputError

CHECK_BYTES = 8 << 20
LIST_BYTES = 8 << 20
_LINE_COST = 50
"""Even a blank line takes as long to parse, and as much memory, as this many bytes."""
_TRIAL_RECORDS, _MOST_FIELDS = 200, 1000
_SUFFIX = re.compile(r"\.(\w+?)(\.(gz|gzip|zst|zstd|bz2|xz))?$")
_SUBTITLES = re.compile(rb"\s*(WEBVTT\b|\d+\s*\n\d+:\d\d:\d\d[,.]\d+ *--> *\d)")
_MEDIA = ("image/", "audio/", "video/", "font/")

_Piece = bytes | Record
"""A piece is a block of plain lines, or one record."""


@dataclass
class RecordCounts:
    """A record is a row, a JSON value or a line of plain text. One with no text is passed over."""

    read: int = 0
    passed_over: int = 0
    chats: ChatLog = field(default_factory=ChatLog)
    left: Counter[str] = field(default_factory=Counter)
    """These fields hold this many characters of prose that was not read."""

    def add(self, piece: _Piece) -> None:
        if isinstance(piece, bytes):
            is_end = np.frombuffer(piece, np.uint8) == 10
            total, filled = (int(np.count_nonzero(e)) for e in (is_end, is_end[1:] > is_end[:-1]))
        else:
            is_other_column = piece.path and [each.field for each in piece.unread] == [piece.path]
            filled = any(each.text.strip() for each in piece.texts)
            total = not (piece.is_note or is_other_column)
            if filled and piece.is_chat:
                self.chats.add(piece)
            for each in piece.unread:
                if is_prose(each.text) and (
                    len(self.left) < _MOST_FIELDS or each.field in self.left
                ):
                    self.left[each.field] += len(each.text)
        self.read += filled
        self.passed_over += total - filled


def read_blocks(
    sources: Sequence[str], locate: Locate = str, counts: RecordCounts | None = None
) -> Iterator[bytes]:
    """Yield blocks of about 4 MB of valid UTF-8, in whole lines that end in LF."""
    pieces = chain.from_iterable(_source_pieces(source, locate) for source in sources)
    yield from join_blocks(as_lines(piece, counts) for piece in pieces)


def read_lines(
    source: str, locate: Locate = str, most_bytes: int = 4 * MAX_LINE_BYTES
) -> list[str]:
    """Return one column of a small source, a line for each record, so that two sources align."""
    pieces, left = [], most_bytes
    for piece in _source_pieces(source, locate):
        pieces.append(piece)
        text = piece if isinstance(piece, bytes) else "\n".join(["", *_strings(piece)]).encode()
        if (left := left - len(text) - _LINE_COST * max(text.count(b"\n"), 1)) < 0:
            message = f"{source} is too large for this option; give under {most_bytes >> 20} MiB"
            raise InputError("corpus-too-large", f"{message} of it, and fewer lines")
    column = _only_column(source, [piece for piece in pieces if isinstance(piece, Record)])
    lines: list[str] = []
    for piece in pieces:
        if isinstance(piece, bytes):
            lines += [line[:-1] for line in split_lines([piece])]
        elif not piece.is_note and (column or "").startswith(piece.path):
            texts = [each.text for each in (*piece.texts, *piece.unread) if each.field == column]
            lines += [re.sub(r"\r\n?|\n", " ", text) for text in texts or [""]]
    return lines


def read_entries(source: str | None, locate: Locate = str) -> tuple[str, ...]:
    """Return the distinct entries of a list, such as that of `--exclude-tokens`."""
    lines = read_lines(source, locate, LIST_BYTES) if source else []
    return tuple(dict.fromkeys(filter(None, map(str.strip, lines))))


def _strings(record: Record) -> Iterator[str]:
    return (each.text for each in (*record.texts, *record.unread))


def _only_column(source: str, records: Sequence[Record]) -> str | None:
    """A list of single words holds no prose, so there any letters will do."""
    read = (each for record in records for each in record.texts)
    others = (each for record in records if not record.is_note for each in record.unread)
    names = [*dict.fromkeys(each.field for each in read if each.text)]
    names = names or [*dict.fromkeys(each.field for each in others if has_letters(each.text))]
    if len(names) > 1:
        message = f"{source}: the text could be in any of {listed(names)}; choose one by adding"
        raise InputError("corpus-column-ambiguous", f"{message} it, as in #{names[0][:40]}")
    return next(iter(names), None)


def _source_pieces(source: str, locate: Locate) -> Iterator[_Piece]:
    return chain.from_iterable(map(pieces_of, find_files(source, locate)))


def pieces_of(file: CorpusFile, lookahead: int | None = None) -> Iterator[_Piece]:
    """Read a file, and refuse it if no record has the column that the user named."""
    others: dict[str, None] = {}
    is_found = file.column is None
    for piece in _pieces(file, lookahead):
        is_found = is_found or isinstance(piece, bytes) or bool(piece.texts)
        if not is_found and isinstance(piece, Record) and not piece.is_note:
            others |= dict.fromkeys(each.field for each in piece.unread if len(others) < 9)
        yield piece
    if others and not is_found:
        raise file.no_such_column([*others])


def read_parallel(sources: tuple[str, str], locate: Locate = str) -> list[tuple[str, str]]:
    """Pair the lines of two sources by number, and leave out each pair that has a blank side."""
    first, second = (read_lines(source, locate) for source in sources)
    pairs = list(zip(first, second, strict=False))
    if any(map(str.strip, first[len(pairs) :] + second[len(pairs) :])):
        raise InputError(
            "parallel-misaligned",
            f"{sources[0]} has {len(first):,} lines and {sources[1]} has {len(second):,}, counting "
            "blank ones; give a text and its English translation, line by line",
        )
    return [pair for pair in pairs if all(map(str.strip, pair))]


class _ReadEnoughError(Exception):
    pass


def check_sources(sources: Sequence[str], locate: Locate = str) -> None:
    """Refuse a source that is missing, unreadable at its start, or empty. This uses no network.

    It reads CHECK_BYTES at most, however far the files expand, and leaves the rest to the job.
    """
    left = CHECK_BYTES

    def spend(chunk: bytes) -> None:
        nonlocal left
        left -= len(chunk) + _LINE_COST * (chunk.count(b"\n") + chunk.count(b"\r"))
        if left < 0:
            raise _ReadEnoughError

    def has_text(piece: _Piece) -> bool:
        spend(b"\n")  # Parquet's records come from no chunk.
        if isinstance(piece, bytes):
            return bool(piece.strip())
        return not piece.is_note and any(map(has_letters, _strings(piece)))

    for source in dict.fromkeys(sources):
        if source.startswith(HUB_PREFIX):
            HubPath.parse(split_column(source)[0])
            continue
        files = [replace(file, on_read=spend) for file in find_files(source, locate)]
        with suppress(_ReadEnoughError):
            pieces = chain.from_iterable(pieces_of(file, _TRIAL_RECORDS) for file in files)
            is_filled = False
            for number, piece in enumerate(pieces if left > 0 else ()):
                is_filled = has_text(piece) or is_filled
                if is_filled and (number >= _TRIAL_RECORDS or isinstance(piece, bytes)):
                    break
            if left > 0 and not is_filled:
                raise InputError("corpus-empty", f"{source} holds no text; give a source that does")


def as_lines(piece: _Piece, counts: RecordCounts | None = None) -> bytes:
    if counts:
        counts.add(piece)
    if isinstance(piece, bytes):
        return piece
    return normalize_lines("\n".join(["", *(each.text for each in piece.texts), ""]).encode())[1:]


def join_blocks(pieces: Iterable[bytes]) -> Iterator[bytes]:
    held, held_bytes = [], 0
    for piece in pieces:
        held.append(piece)
        if (held_bytes := held_bytes + len(piece)) >= BLOCK_BYTES * 3 // 4:
            yield b"".join(held)
            held, held_bytes = [], 0
    if held:
        yield b"".join(held)


def _pieces(file: CorpusFile, lookahead: int | None = None) -> Iterable[_Piece]:
    """Read a file in its format.

    Where the start leaves the format open, the whole file is first parsed on trial, so that it
    makes no difference where a line stands. `lookahead` bounds the trial, in records.
    """

    def parses(read: Callable[[Iterator[bytes]], Iterator[object]]) -> bool:
        try:
            deque(islice(read(to_utf8(file, decompress(file))), lookahead), maxlen=0)
        except InputError as error:
            if error.code != "corpus-malformed":
                raise
            return False
        return True

    if file.is_in_folder and (mimetypes.guess_type(file.name)[0] or "").startswith(_MEDIA):
        return [Record.note(f"pictures, sound or video (*{PurePath(file.name).suffix})")]
    suffix = match[1] if (match := _SUFFIX.search(file.name.lower())) else ""
    head, stored = _peek(decompress(file))
    if head.startswith(b"PAR1\x15") or (suffix == "parquet" and head):
        return _parquet_records(file)
    head, chunks = _peek(to_utf8(file, stored))
    if _SUBTITLES.match(head):
        return _cues(file, chunks)
    is_txt = suffix == "txt" and file.column is None
    if (suffix in ("json", "jsonl", "ndjson") or JSON_START.match(head)) and (
        not is_txt or parses(lambda text: json_records(file, head, text))
    ):
        return json_records(file, head, chunks)
    is_table = suffix in ("csv", "tsv", "tab", "psv") or file.column is not None
    sample = list(islice(split_lines([head]), 2000 if is_table else 60))
    tables = [DelimitedFile(file, sample, *dialect) for dialect in DIALECTS]
    best = max(tables, key=DelimitedFile.fit)
    if is_txt:
        is_table = best.width > 1 and best.has_named_prose()
    elif best.named_row is not None and (best.width > 1 or best.named_row == 0):
        is_table = is_table or best.regularity > 0.8
    # Quoting is tried first. The last reading has no trial, unless plain text may follow it.
    readings = [t for t in tables if t.delimiter == best.delimiter and is_table and head.strip()]
    if len(readings) > 1 and not lookahead and not any(b'"' in each for each in decompress(file)):
        del readings[0]  # Without a quote both read the same, which spares a trial.
    for table in readings:
        is_last = table is readings[-1] and not is_txt
        if is_last or parses(partial(table.records, whole_rows=is_txt)):
            return table.records(chunks)
    return line_blocks(file, chunks)


def _peek(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    first = next(chunks, b"")
    return first, chain([first] if first else [], chunks)


def _cues(file: CorpusFile, chunks: Iterable[bytes]) -> Iterator[Record]:
    import pysubs2

    data = bytearray()
    for chunk in chunks:
        if len(data := data + chunk) > MAX_LINE_BYTES // 4:
            raise file.error("corpus-too-large", "this is too large for subtitles; split it")
    kind = "vtt" if data.lstrip().startswith(b"WEBVTT") else "srt"
    for cue in pysubs2.SSAFile.from_string(data.decode(), kind):
        yield Record([Text(cue.plaintext, "")])


def _parquet_records(file: CorpusFile) -> Iterator[Record]:
    from tokmend.corpus.parquet_text import parquet_records

    with file.open() as stored:
        if stored.read(4) == b"PAR1":
            yield from parquet_records(file, stored)
            return
    # Parquet is read from its end, which a compressed stream cannot seek to.
    with tempfile.TemporaryFile() as expanded:
        expanded.writelines(decompress(file))
        yield from parquet_records(file, expanded)
