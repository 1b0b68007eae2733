"""Corpus sources as a stream of UTF-8 lines."""

import gzip
from collections.abc import Iterator, Sequence
from pathlib import Path

from tokmend.errors import InputError


def read_blocks(sources: Sequence[str]) -> Iterator[bytes]:
    for source in sources:
        with (gzip.open if source.endswith(".gz") else open)(source, "rb") as file:
            while block := file.read(4 << 20) + file.readline():
                yield block if block.endswith(b"\n") else block + b"\n"


def check_sources(sources: Sequence[str]) -> None:
    for source in sources:
        if not Path(source).exists():
            raise InputError("corpus-not-found", f"{source} does not exist; check the path")


def read_lines(source: str) -> list[str]:
    return b"".join(read_blocks([source])).decode().split("\n")[:-1]
