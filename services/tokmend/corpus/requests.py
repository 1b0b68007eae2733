"""A log as the requests that a server was sent. Nothing is merged, and every repeat counts."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from tokmend.corpus.chats import UNSAID, messages_of
from tokmend.corpus.decode import split_lines
from tokmend.corpus.file import CorpusFile
from tokmend.corpus.read import pieces_of
from tokmend.corpus.records import Text
from tokmend.corpus.sources import Locate, find_files
from tokmend.progress import Progress, silent

Message = dict[str, Any]

CUT_OFF = "cut_off"
"""An answer with this key ran into its limit, so no token ended it."""
ROLES = ("system", "developer", "user", "assistant", "tool")
_TURNS = re.compile(r"\s*\[\s*\{")
_WRAPPERS = ("request", "body", "input", "payload", "kwargs", "params")
_ANSWERS = ("response", "output", "completion", "choices", "body", "message")


class Request(NamedTuple):
    messages: list[Message]
    """Plain text is one message with no role."""
    tools: list[dict[str, Any]]
    answer: Message | None

    @property
    def is_plain(self) -> bool:
        return not self.messages[0]["role"]


def read_requests(
    sources: Sequence[str], locate: Locate = str, progress: Progress = silent
) -> Iterator[Request]:
    """A record is one request. Its last turn, if that is the assistant's, is the answer."""
    files = [file for source in sources for file in find_files(source, locate)]
    total, read = sum(file.size_bytes for file in files), 0

    def note(chunk: bytes) -> None:
        nonlocal read
        read += len(chunk)
        progress("counting the requests", min(read / total, 1), megabytes=read / 1e6)

    for file in files:
        for piece in pieces_of(replace(file, keeps_values=file.column is None, on_read=note)):
            if isinstance(piece, bytes):
                lines = (line.removesuffix("\n") for line in split_lines([piece]))
                yield from map(_plain, filter(str.strip, lines))
            elif request := _in_chat_format(piece.value):
                yield request
            else:
                yield from _walked(file, piece.value) if piece.value else _texts(piece.texts)


def served_message(message: Message) -> Message:
    """Give a message as vLLM and llama.cpp hand it to a template."""
    served = {key: value for key, value in message.items() if value is not None}
    content = served.get("content", "")
    if not isinstance(content, str):
        parts = content if isinstance(content, list) else [content]
        content = "\n".join(filter(None, map(_text_of, parts)))
    if isinstance(calls := served.get("tool_calls"), list):
        served["tool_calls"] = [*map(_with_parsed_arguments, calls)]
    role = "system" if served["role"] == "developer" else served["role"]
    return served | {"role": role, "content": content}


def _text_of(part: object) -> str:
    """A picture or a sound has none."""
    if not isinstance(part, dict):
        return str(part)
    if part.get("type") == "tool_use":
        return json.dumps({"name": part.get("name"), "arguments": part.get("input")})
    inner = part.get("text") or part.get("content") or ""
    return "\n".join(map(_text_of, inner)) if isinstance(inner, list) else str(inner)


def _with_parsed_arguments(call: Any) -> Any:
    try:
        arguments = json.loads(call["function"]["arguments"])
    except (LookupError, TypeError, ValueError):
        return call
    return call | {"function": call["function"] | {"arguments": arguments}}


def _in_chat_format(value: object) -> Request | None:
    """Read OpenAI's chat format as it stands, since its tools must be rendered to the letter."""
    if not (body := _body(value)) or any(each["role"] not in ROLES for each in body["messages"]):
        return None
    messages = [served_message(each) for each in body["messages"]]
    if body.get("system"):
        messages.insert(0, served_message({"role": "system", "content": body["system"]}))
    tools = body.get("tools") or []
    answer = _answer(value)
    if answer is None and isinstance(value, dict) and any(map(value.get, _ANSWERS[:4])):
        return None  # It is streamed, or in a vendor's own form.
    if answer is None and len(messages) > 1 and messages[-1]["role"] == "assistant":
        answer = messages.pop()
    return Request(messages, _parsed(tools) or [], answer)


def _body(value: object, depth: int = 0) -> dict[str, Any] | None:
    value = _parsed(value)
    body = {"messages": value} if isinstance(value, list) else value
    if not isinstance(body, dict) or depth > 2:
        return None
    turns = _parsed(body.get("messages"))
    if turns and isinstance(turns, list) and all(map(_is_message, turns)):
        return body | {"messages": turns}
    return next(filter(None, (_body(body.get(key), depth + 1) for key in _WRAPPERS)), None)


def _answer(value: object, depth: int = 0) -> Message | None:
    if isinstance(value, str) and depth and not value.lstrip().startswith(("{", "[", "data:")):
        return {"role": "assistant", "content": value} if value else None
    value = _parsed(value)
    value = value[0] if depth and isinstance(value, list) and len(value) == 1 else value
    if not isinstance(value, dict) or depth > 4:
        return None
    if depth and value.get("role") == "assistant":
        return served_message(value)
    found = next(filter(None, (_answer(value.get(key), depth + 1) for key in _ANSWERS)), None)
    return found | {CUT_OFF: True} if found and value.get("finish_reason") == "length" else found


def _is_message(value: object) -> bool:
    return isinstance(value, dict) and isinstance(value.get("role"), str)


def _parsed(value: Any) -> Any:
    """A table's cell holds JSON as text."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return None


def _walked(file: CorpusFile, value: object) -> Iterator[Request]:
    """Any other form is read by the walk that a corpus gets."""
    cell = value.get("messages") if isinstance(value, dict) else None
    if isinstance(cell, str) and _TURNS.match(cell) and _parsed(cell) is None:
        problem = f"the messages that end in {cell[-40:]!r} are not valid JSON"
        way_out = "mend or remove the row (a spreadsheet cuts long cells)"
        raise file.error("corpus-malformed", f"{problem}; {way_out}")
    record = file.record(value)
    # A speaker of any other name is billed too, so it counts as the user.
    said = [
        {"role": each["role"] if each["role"] in ROLES else "user", "content": each["content"]}
        for each in messages_of(record)
        if each["role"] not in UNSAID
    ]
    if not (record.is_chat and said):
        yield from _texts(record.texts)
        return
    answer = said.pop() if len(said) > 1 and said[-1]["role"] == "assistant" else None
    yield Request(said, _parsed((_body(value) or {}).get("tools")) or [], answer)


def _texts(texts: Sequence[Text]) -> Iterator[Request]:
    if text := "\n".join(each.text for each in texts if each.text):
        yield _plain(text)


def _plain(text: str) -> Request:
    return Request([{"role": "", "content": text}], [], None)
