"""The text in JSON and JSON Lines, streamed however large the document is."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice

from tokmend.corpus.columns import TEXT_NAMES, choose_column
from tokmend.corpus.file import BLOCK_BYTES, MAX_LINE_BYTES, CorpusFile
from tokmend.corpus.records import SAMPLE_RECORDS, Field, by_name, nested_name, text_fields
from tokmend.errors import InputError

_SPACE = re.compile(r"[ \t\n]*")
_SURROGATE = re.compile("[\ud800-\udfff]")
_START = re.compile(rb'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:|\s*\[\s*"[^\n]*"\s*[,\]]')
# Numbers are never text, and Python refuses to convert very long ones.
_DECODER = json.JSONDecoder(parse_int=len, parse_float=len)
# An error this near the end of the buffer may be only a value that the buffer cuts.
_CUT_CHARACTERS = 16


def looks_like_json(head: bytes) -> bool:
    return _START.match(head) is not None


def json_texts(file: CorpusFile, chunks: Iterator[bytes]) -> Iterator[str]:
    records = _Scanner(file, chunks).records()
    sample = list(islice(records, SAMPLE_RECORDS))
    samples = by_name(field for _, fields in sample for field in fields)
    if not sample:
        return
    column = choose_column(file, samples)
    for line, fields in chain(sample, records):
        texts = [text for name, text in fields if name == column]
        if not texts and file.column is None:
            _refuse_renamed(file, fields, column, line)
        for text in texts or [""]:
            if half := _SURROGATE.search(text):
                problem = f"\\u{ord(half[0]):x} is half of a character; mend or remove the record"
                raise file.error("corpus-undecodable", problem, line)
            yield text


def _refuse_renamed(file: CorpusFile, fields: list[Field], column: str, line: int) -> None:
    """Some writers leave a null field out, but text under another name would be lost."""
    for name, text in fields:
        if text and (name in TEXT_NAMES or not name):
            problem = f"this record has text, but no {column!r}; give all records the same fields"
            raise file.error("corpus-column-missing", problem, line)


class _Scanner:
    """Reads one value at a time, and steps inside a container that is too large to hold."""

    def __init__(self, file: CorpusFile, chunks: Iterator[bytes]) -> None:
        self._file, self._chunks = file, chunks
        self._text, self._at, self._line = "", 0, 1

    def records(self) -> Iterator[tuple[int, list[Field]]]:
        """Each record's line and fields."""
        try:
            while first := self._peek():
                yield from self._members("") if first == "[" else self._records("")
        except RecursionError:
            raise self._invalid("it is nested too deeply", self._at) from None

    def _records(self, name: str) -> Iterator[tuple[int, list[Field]]]:
        is_container, line = self._peek() in ("[", "{"), self._line
        while (value := self._value()) is None:
            if is_container and len(self._text) - self._at > BLOCK_BYTES:
                yield from self._members(name)
                return
        yield line, list(text_fields(value[0], name))

    def _members(self, name: str) -> Iterator[tuple[int, list[Field]]]:
        close = "]" if self._take("[{") == "[" else "}"
        if self._peek() == close:
            self._take(close)
            return
        while True:
            yield from self._records(name if close == "]" else nested_name(name, self._key()))
            if self._take("," + close) == close:
                return

    def _key(self) -> str:
        if self._peek() != '"':
            raise self._invalid("Expecting a name in double quotes", self._at)
        while (key := self._value()) is None:
            pass
        self._take(":")
        return str(key[0])

    def _value(self) -> tuple[object] | None:
        """The next value, or None after reading more because the buffer cut it."""
        try:
            value, end = _DECODER.raw_decode(self._text, self._at)
        except json.JSONDecodeError as error:
            near_end = len(self._text) - error.pos < _CUT_CHARACTERS
            if (near_end or error.msg.startswith("Unterminated")) and self._read():
                return None
            raise self._invalid(error.msg.removesuffix(" at"), error.pos) from None
        if isinstance(value, int) and len(self._text) - end < _CUT_CHARACTERS and self._read():
            return None
        self._advance(end)
        return (value,)

    def _take(self, expected: str) -> str:
        found = self._peek()
        if not found or found not in expected:
            raise self._invalid(f"Expecting {' or '.join(map(repr, expected))}", self._at)
        self._at += 1
        return found

    def _peek(self) -> str:
        """The next character that is not a space, or nothing at the end of the file."""
        while True:
            space = _SPACE.match(self._text, self._at)
            self._advance(space.end() if space else self._at)
            if self._at < len(self._text) or not self._read():
                return self._text[self._at : self._at + 1]

    def _advance(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _read(self) -> bool:
        if len(self._text) - self._at > MAX_LINE_BYTES:
            raise self._file.line_too_long(self._line)
        chunk = next(self._chunks, None)
        if chunk is not None:
            self._text, self._at = self._text[self._at :] + chunk.decode(), 0
        return chunk is not None

    def _invalid(self, cause: str, position: int) -> InputError:
        line = self._line + self._text.count("\n", self._at, position)
        return self._file.error("corpus-malformed", f"not valid JSON ({cause}); mend it", line)
