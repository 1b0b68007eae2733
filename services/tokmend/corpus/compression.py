"""A file's bytes, with any compression undone. Formats are told by their first bytes."""

import bz2
import lzma
import re
from collections.abc import Iterator
from functools import partial
from typing import BinaryIO

from isal import igzip, igzip_lib

from tokmend.corpus.file import BLOCK_BYTES, MAX_SOURCE_BYTES, CorpusFile

_ZSTD = re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")
_BZIP2 = re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)")
# zstd can expand 32,000 times, so small steps are what bounds the memory of one step.
_ZSTD_STEP_BYTES = 4096


def plain_chunks(file: CorpusFile) -> Iterator[bytes]:
    """Chunks of about BLOCK_BYTES, cut anywhere."""
    total_bytes = 0
    try:
        with file.open() as stored:
            for chunk in _expand(stored):
                total_bytes += len(chunk)
                if total_bytes > MAX_SOURCE_BYTES:
                    problem = f"expands to over {MAX_SOURCE_BYTES // 10**9} GB; give a part of it"
                    raise file.error("corpus-too-large", problem)
                yield chunk
    except (OSError, EOFError, igzip_lib.IsalError, lzma.LZMAError) as error:  # type: ignore[misc]
        cause = getattr(error, "strerror", None) or error
        problem = f"cannot be read ({cause}); check that it is whole and that you may read it"
        raise file.error("corpus-unreadable", problem) from error


def _expand(stored: BinaryIO) -> Iterator[bytes]:
    magic = stored.read(10)
    stored.seek(0)
    if _ZSTD.match(magic):
        return _zstd_chunks(stored)
    read = stored.read
    if magic.startswith(b"\x1f\x8b"):
        read = igzip.IGzipFile(fileobj=stored).read
    elif magic.startswith(b"\xfd7zXZ\0"):
        read = lzma.LZMAFile(stored).read  # noqa: SIM115 (the caller closes `stored`)
    elif _BZIP2.match(magic):
        read = bz2.BZ2File(stored).read
    return iter(partial(read, BLOCK_BYTES), b"")


def _zstd_chunks(stored: BinaryIO) -> Iterator[bytes]:
    """zstandard's own reader takes a file that was cut short for a whole one."""
    import zstandard

    decompressor = zstandard.ZstdDecompressor(max_window_size=2**31)
    frame, chunk = decompressor.decompressobj(), bytearray()
    while data := (frame.eof and frame.unused_data) or stored.read(_ZSTD_STEP_BYTES):
        if frame.eof:
            frame = decompressor.decompressobj()
        try:
            chunk += frame.decompress(data)
        except zstandard.ZstdError as error:
            raise OSError(str(error)) from error
        while len(chunk) >= BLOCK_BYTES:
            yield bytes(chunk[:BLOCK_BYTES])
            del chunk[:BLOCK_BYTES]
    if not frame.eof:
        raise EOFError("the zstd stream ends early")
    if chunk:
        yield bytes(chunk)
