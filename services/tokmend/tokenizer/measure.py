"""What a text costs under a tokenizer."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from tokmend.report.tokenizer import Example
from tokmend.tokenizer.file import TokenizerFile
from tokmend.tokenizer.pieces import show_pieces


@dataclass(frozen=True)
class Usage:
    tokens: int
    byte_fallback_share: float
    unknown_share: float


def measure(file: TokenizerFile, lines: Sequence[str]) -> Usage:
    """Line by line, with no special tokens added."""
    ids = list(chain.from_iterable(file.encode(lines)))
    total = max(len(ids), 1)
    unknown = 0 if file.unknown_id is None else ids.count(file.unknown_id)
    return Usage(len(ids), sum(map(file.byte_ids.__contains__, ids)) / total, unknown / total)


def example(file: TokenizerFile, text: str) -> Example:
    return Example(text=text, pieces=show_pieces(file.engine, text))
