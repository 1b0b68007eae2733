"""JSON Lines are parsed a line at a time, and any other JSON is streamed by json-stream."""

import re
from collections.abc import Generator, Iterable, Iterator, Mapping
from itertools import chain

from json_stream import load_many
from json_stream.base import StreamingJSONList

from tokmend.corpus import roles
from tokmend.corpus.decode import line_blocks, split_lines
from tokmend.corpus.file import MAX_LINE_BYTES, CorpusFile
from tokmend.corpus.records import DECODER, MOST_DEPTH, Record, nested_name

JSON_START = re.compile(rb'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:|\s*\[\s*"[^\n]*"\s*[,\]]')
# In JSON Lines the second line does not go on from the first.
_JSON_LINES = re.compile(rb"\s*+[^\n]*[^\[{,:\s][ \t]*\n\s*[^\s,\]}]")


def json_records(file: CorpusFile, head: bytes, chunks: Iterable[bytes]) -> Iterator[Record]:
    line = record_bytes = 0
    fault: Exception | None = None

    def pieces() -> Iterator[bytes]:
        """Feed the parser a line at most, so that its errors can be placed."""
        nonlocal line, record_bytes, fault
        at_line_start = True
        try:
            for piece in chain.from_iterable(chunk.splitlines(keepends=True) for chunk in chunks):
                line, at_line_start = line + at_line_start, piece.endswith(b"\n")
                if (record_bytes := record_bytes + len(piece)) > MAX_LINE_BYTES:
                    raise file.line_too_long(line)
                yield piece
        except Exception as error:
            fault = error  # The parser would turn it into an OSError.
            raise

    try:
        if _JSON_LINES.match(head):
            for line, text in enumerate(split_lines(line_blocks(file, chunks)), start=1):
                while text := text.lstrip():  # `cat` can leave two records on a line.
                    value, end = DECODER.raw_decode(text)
                    yield file.record(value, line)
                    text = text[end:]
            return
        for document in load_many(pieces(), buffering=4096):
            for number, (path, value) in enumerate(_records(document)):
                record_bytes = 0
                record = file.record(value, line, path or "")
                yield record._replace(is_note=path is None and number > 0 and not record.texts)
    except (ValueError, RecursionError, OSError) as error:
        cause = re.sub(r"( at)?(: line| index) \d.*", "", str(error))
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else cause
        code = "corpus-undecodable" if "surrogate" in cause else "corpus-malformed"
        problem = f"not valid JSON ({cause}); mend it, or name the file .txt if it is plain text"
        raise fault or file.error(code, problem, line) from None


def _records(document: object) -> Iterator[tuple[str | None, object]]:
    """Yield the items of a document's arrays with their paths, and then the rest of it."""
    yield None, (yield from _taken_out(document, "", 0))


def _taken_out(value: object, path: str, depth: int) -> Generator[tuple[str, object], None, object]:
    """Yield the records under a value, and return the rest. A conversation stays in one piece."""
    if depth > MOST_DEPTH:
        raise RecursionError
    if isinstance(value, Mapping):
        fields = {}
        for key, item in value.items():
            if key.isdigit():  # It is a row of one of pandas' columns.
                if not isinstance(item, int | float):
                    yield path, _loaded(item)
            elif rest := (yield from _taken_out(item, nested_name(path, key), depth + 1)):
                fields[key] = rest
        return fields
    if not isinstance(value, StreamingJSONList):
        return value
    kept = []
    for item in map(_loaded, value):
        if _is_part_of_a_chat(item, path):
            kept.append(item)
        elif not isinstance(item, int | float):
            yield path, item
    return kept


def _is_part_of_a_chat(item: object, path: str) -> bool:
    if isinstance(item, dict) and roles.stated(item) in (*roles.PAIR, "system", *roles.ASIDES):
        return not any(roles.names_conversation(nested_name("", key)) for key in item)
    is_said = path.endswith("history") or any(map(roles.of_key, path.split(".")))
    return is_said and (not isinstance(item, str) or roles.is_chunk(path, "assistant"))


def _loaded(value: object) -> object:
    """Read a streamed value whole. Unlike json-stream's own way, this gives up on deep nesting."""
    if isinstance(value, Mapping):
        return {key: _loaded(item) for key, item in value.items()}
    return [_loaded(item) for item in value] if isinstance(value, StreamingJSONList) else value
