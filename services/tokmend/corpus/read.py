"""Corpus sources, in whatever form they are kept, as a stream of UTF-8 lines."""

import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from tokmend.corpus.compression import plain_chunks
from tokmend.corpus.encoding import detect_encoding, line_blocks, utf8_chunks
from tokmend.corpus.file import BLOCK_BYTES, CorpusFile
from tokmend.corpus.hub_files import HUB_PREFIX, HubPath
from tokmend.corpus.json_text import json_texts, looks_like_json
from tokmend.corpus.sources import find_files, split_column
from tokmend.corpus.table_layout import looks_like_table
from tokmend.corpus.table_text import split_lines, table_texts
from tokmend.errors import InputError

_SUFFIX = re.compile(r"\.(\w+?)(\.(gz|gzip|zst|zstd|bz2|xz))?$")
_PARQUET_MAGIC = b"PAR1\x15"
_SNIFF_BYTES = 1 << 16


@dataclass(frozen=True)
class _Content:
    """Plain text comes as `blocks` of lines, and anything with columns as `records`."""

    blocks: Iterable[bytes] = ()
    records: Iterable[str] = ()

    def pieces(self) -> Iterator[bytes]:
        return chain(self.blocks, map(record_lines, self.records))


def read_blocks(sources: Sequence[str]) -> Iterator[bytes]:
    """Blocks of about 4 MB: valid UTF-8, whole lines, each ending in LF."""
    files = [file for source in sources for file in find_files(source)]
    yield from gathered(piece for file in files for piece in _content(file).pieces())


def read_lines(source: str) -> list[str]:
    """A small source's lines, blank ones too. A record is one line, so that columns align."""
    lines: list[str] = []
    for content in map(_content, find_files(source)):
        lines += [line[:-1] for block in content.blocks for line in split_lines(block)]
        lines += [re.sub(r"\r\n?|\n", " ", record) for record in content.records]
    return lines


def check_sources(sources: Sequence[str]) -> None:
    """Refuse a source that is missing, unreadable at its start, or empty. Uses no network."""
    for source in sources:
        if source.startswith(HUB_PREFIX):
            HubPath.parse(split_column(source)[0])
            continue
        contents = map(_content, find_files(source))
        if not any(piece.strip() for content in contents for piece in content.pieces()):
            raise InputError("corpus-empty", f"{source} holds no text; give a source that does")


def record_lines(record: str) -> bytes:
    """A record's text as UTF-8 lines, each ending in LF."""
    text = record.removeprefix("\ufeff").encode() + b"\n"
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def gathered(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Small pieces joined into blocks."""
    held: list[bytes] = []
    held_bytes = 0
    for piece in pieces:
        held.append(piece)
        held_bytes += len(piece)
        if held_bytes >= BLOCK_BYTES * 3 // 4:
            yield b"".join(held)
            held, held_bytes = [], 0
    if held:
        yield b"".join(held)


def _content(file: CorpusFile) -> _Content:
    suffix = match[1] if (match := _SUFFIX.search(file.name.lower())) else ""
    if suffix == "parquet" and file.size_bytes:
        return _Content(records=_parquet_texts(file))
    stored_head, stored = _peeked(plain_chunks(file))
    if stored_head.startswith(_PARQUET_MAGIC):
        return _Content(records=_parquet_texts(file))
    head, chunks = _peeked(utf8_chunks(file, stored, detect_encoding(file, stored_head)))
    if suffix in ("json", "jsonl", "ndjson") or looks_like_json(head):
        return _Content(records=json_texts(file, chunks))
    lines = split_lines(head[: head.rfind(b"\n") + 1])
    is_table = suffix in ("csv", "tsv", "tab", "psv") or file.column is not None
    if is_table or looks_like_table(file, lines, min_width=2 if suffix == "txt" else 1):
        return _Content(records=table_texts(file, line_blocks(file, chunks)))
    return _Content(blocks=line_blocks(file, chunks))


def _peeked(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    first = next(chunks, b"")
    return first[:_SNIFF_BYTES], chain([first], chunks)


def _parquet_texts(file: CorpusFile) -> Iterator[str]:
    from tokmend.corpus.parquet_text import parquet_texts

    with file.open() as stored:
        if stored.read(4) == _PARQUET_MAGIC[:4]:
            yield from parquet_texts(file, stored)
            return
    # Parquet is read from its end, which a compressed stream cannot seek to.
    with tempfile.TemporaryFile() as expanded:
        expanded.writelines(plain_chunks(file))
        yield from parquet_texts(file, expanded)
