"""Checking and counting UTF-8 text several times faster than Python's decoder reads it."""

import re

import numpy as np
from numpy.typing import NDArray

_LAST_CHARACTER = re.compile(rb"[\xc0-\xff][\x80-\xbf]{0,2}\Z")
# Pieces fit the CPU's cache.
_PIECE_BYTES = 1 << 16
# After these first bytes, a second byte out of range makes a character that is written too long,
# is half of a UTF-16 pair, or lies beyond Unicode.
_SECOND_BYTES = {0xE0: (0xA0, 0xBF), 0xED: (0x80, 0x9F), 0xF0: (0x90, 0xBF), 0xF4: (0x80, 0x8F)}


def checked_bytes(data: bytes) -> int:
    """The length of valid text, without a last character that may be cut. 0 for invalid text."""
    last = _LAST_CHARACTER.search(data, max(0, len(data) - 3))
    end = last.start() if last else len(data)
    if b"\xc0" in data or b"\xc1" in data:
        return 0
    firsts = [first for first in _SECOND_BYTES if first in data]
    text = np.frombuffer(data, np.uint8, end)
    # Each piece starts with the three bytes before it, and the text has zeros around it.
    for start in range(-3, end, _PIECE_BYTES):
        stop = start + _PIECE_BYTES + 3
        piece = text[max(0, start) : stop]
        if start < 0 or stop > end:
            piece = np.pad(piece, (max(0, -start), int(stop > end)))
        if not _is_valid(piece, firsts):
            return 0
    return end


def count_lines(data: bytes) -> int:
    text = np.frombuffer(data, np.uint8)
    starts = range(0, len(text), _PIECE_BYTES)
    return sum(int(np.count_nonzero(text[at : at + _PIECE_BYTES] == 10)) for at in starts)


def _is_valid(piece: NDArray[np.uint8], firsts: list[int]) -> bool:
    byte, before = piece[3:], piece[2:-1]
    must_continue = (before >= 0xC0) | (piece[1:-2] >= 0xE0) | (piece[:-3] >= 0xF0)
    wrong = must_continue != (byte.view(np.int8) < -0x40)
    for first in firsts:
        low, high = _SECOND_BYTES[first]
        wrong |= (before == first) & (byte < low if low > 0x80 else byte > high)
    return bool(piece.max() <= 0xF4 and not wrong.any())
