"""From a file's bytes to valid UTF-8 with LF line ends. Nothing is ever replaced."""

import codecs
import re
from collections.abc import Iterable, Iterator

from tokmend.corpus.file import MAX_LINE_BYTES, CorpusFile
from tokmend.corpus.utf8 import checked_bytes, count_lines

# UTF-32's little-endian mark starts with UTF-16's, so it goes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_NOT_TEXT = {
    rb"PK\x03\x04": "a zip archive, or an Office file; unpack it, or save it as CSV or text",
    rb"\xd0\xcf\x11\xe0": "an Office file; save it as CSV or text",
    rb"(?s).{257}ustar[ \0]": "a tar archive; unpack it and name the folder",
    rb"%PDF-": "a PDF; extract its text first",
    rb"ARROW1\0|\xff\xff\xff\xff": "an Arrow file; save it as Parquet",
    rb"version https://git-lfs": "a Git LFS pointer; fetch the file with `git lfs pull`",
}
_CONTROL = re.compile("[\0-\x08\x0e-\x19]")
# Files that were joined with `cat` have a mark at the start of each part.
_MARK_OF_A_PART = re.compile(rb"\xef\xbb\xbf(?<=\n...)")


def detect_encoding(file: CorpusFile, head: bytes) -> str:
    for magic, what in _NOT_TEXT.items():
        if re.match(magic, head):
            raise file.error("corpus-not-text", f"this is {what}")
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    head = head[: 1 << 16]
    if b"\0" not in head:
        return "utf-8"
    # Devanagari or Thai in UTF-16 is all ASCII bytes, and so is valid UTF-8 too.
    stray_zeros = head.count(0) < len(head) / 100 or not head.isascii()
    if stray_zeros and _decoded(head, "utf-8"):
        return "utf-8"
    readings = {name: _decoded(head, name) for name in ("utf-16-le", "utf-16-be")}
    spaces = {name: text.count(" ") + text.count("\n") for name, text in readings.items()}
    encoding = max(spaces, key=spaces.__getitem__)
    if not spaces[encoding] or _CONTROL.search(readings[encoding]):
        raise file.error("corpus-not-text", "this is not text; leave it out, or save it as UTF-8")
    return encoding


def utf8_chunks(file: CorpusFile, chunks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    """Chunks that end between two characters, with no byte-order mark and no CR."""
    line, held, at_line_start = 1, b"", True
    try:
        for chunk in _recoded(chunks, encoding):
            chunk, held = held + chunk, b""
            if b"\r" in chunk:
                # The LF of a last CR may be in the next chunk.
                chunk, held = (chunk[:-1], b"\r") if chunk.endswith(b"\r") else (chunk, b"")
                chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            if not chunk:
                continue
            if b"\xef" in chunk:
                chunk = _MARK_OF_A_PART.sub(b"", chunk)
                chunk = chunk.removeprefix(codecs.BOM_UTF8) if at_line_start else chunk
            line, at_line_start = line + count_lines(chunk), chunk.endswith(b"\n")
            yield chunk
    except UnicodeDecodeError as error:
        bad = error.object[error.start : error.end].hex(" ").upper()
        problem = f"the bytes {bad} are not {encoding.upper()}; save the file as UTF-8"
        raise file.error("corpus-undecodable", problem, line + len(held)) from error
    if held:
        yield b"\n"


def line_blocks(file: CorpusFile, chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Blocks of whole lines, each ending in LF."""
    line, rest = 1, b""
    for chunk in chunks:
        end = chunk.rfind(b"\n") + 1
        if len(rest) + (chunk.find(b"\n") if end else len(chunk)) > MAX_LINE_BYTES:
            raise file.line_too_long(line)
        if end:
            line += count_lines(chunk)
            yield rest + memoryview(chunk)[:end]
            rest = b""
        rest += chunk[end:]
    if rest:
        yield rest + b"\n"


def _recoded(chunks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    """Whole characters in UTF-8. The text before a bad byte comes out before the error does."""
    decoder = codecs.getincrementaldecoder(encoding)()
    for chunk in chunks:
        data = decoder.getstate()[0] + chunk
        decoder.reset()
        if encoding == "utf-8" and (checked := checked_bytes(data)):
            yield data[:checked]
            decoder.setstate((data[checked:], 0))
            continue
        try:
            yield decoder.decode(data).encode()
        except UnicodeDecodeError:
            yield _valid_start(data, encoding).encode()
            raise
    yield decoder.decode(b"", final=True).encode()


def _valid_start(data: bytes, encoding: str) -> str:
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        return data[: error.start].decode(encoding)


def _decoded(head: bytes, encoding: str) -> str:
    try:
        return codecs.getincrementaldecoder(encoding)().decode(head)
    except UnicodeDecodeError:
        return ""
