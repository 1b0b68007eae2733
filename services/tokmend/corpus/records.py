"""One walk reads every record: all its prose is read once, or the field that was left is named.

A field's name is its keys joined by dots, and lists leave no trace in it: the text of
`{"messages": [{"content": "hi"}]}` is in `messages.content`.
"""

import json
import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple

from tokmend.corpus import roles

TEXT_NAMES = frozenset(
    {"text", "texts", "content", "contents", "raw_content", "page_content", "body", "document"}
    | {"article", "paragraph", "sentence", "sentences"}
)
MOST_DEPTH = 100
# Numbers are never text, and Python refuses to convert very long ones.
DECODER = json.JSONDecoder(parse_int=lambda digits: int(digits[:30]))

_LABEL = re.compile(
    r"(^|[._])(id|(user|file)?name|author|email|phone|address|url|path|date|time|model|error|type"
    r"|key|token|status|at|timestamp|signature|header|meta(data)?)s?(\.|$)|(^|\.)(role|from|speaker|sender)$"
)
_EMBEDDED = re.compile(r'\s*(\{\s*"|\[\s*[\[{"]|(data|event):)')
_ENCODED = re.compile(r'\\u|"(role|choices|delta|output)"')
_EVENT_DATA = re.compile(r"^data: *(\{.*)", re.MULTILINE)
_LETTER = re.compile(r"[^\W\d_]")
_TURNS_SOUGHT = 100


class Text(NamedTuple):
    text: str
    field: str
    role: str = ""
    turn: int = 0
    """The parts of one turn share this number."""


class Record(NamedTuple):
    texts: Sequence[Text] = ()
    """The prose that is read. An empty text marks where a turn begins."""
    unread: Sequence[Text] = ()
    """Every other string."""
    conversation: str | None = None
    path: str = ""
    """Where it stands in a JSON document, such as `data`."""
    is_note: bool = False
    value: object = None
    """A file that keeps values gives this, and has not walked it."""

    @classmethod
    def note(cls, left: str) -> "Record":
        """Name something that was left, and is no record."""
        return cls(unread=[Text(left, left)], is_note=True)

    @property
    def is_chat(self) -> bool:
        """A lone `prompt` or `role` column does not make a chat."""
        found = {each.role for each in self.texts if each.text}
        has_turns = any(t.role in roles.PAIR and "." in t.field for t in self.texts if not t.text)
        return has_turns or found > {"assistant"} or bool(self.conversation)


def read_record(value: object, column: str | None = None, path: str = "") -> Record:
    """Read the user's `column`, or a document's own text, or else all prose but labels."""
    walk = _Walk()
    walk.add(value, path, roles.of_key(path.rpartition(".")[2]), 0)
    strings = walk.joined()

    def reading(is_read: Callable[[Text], bool]) -> Record:
        parts: tuple[list[Text], list[Text]] = [], []
        for each in strings:
            parts[not is_read(each)].append(each)
        return Record(*parts, walk.conversation, path)

    if column is not None:
        name = normal_name(column)
        return reading(
            lambda s: s.field == name or (s.field.startswith(f"{name}.") and _is_said(s))
        )
    record = reading(_is_said)
    if len(record.texts) < 2:
        return record
    if not (record.is_chat and any(each.role for each in record.texts)):
        own = {each.field for each in record.texts if has_letters(each.text)}
        named = ({nested_name(path, name) for name in names} for names in (["text"], TEXT_NAMES))
        if main := next(filter(None, map(own.intersection, named)), None):
            record = reading(lambda each: each.field in main)
    return _without_copies(record)


def _is_said(string: Text) -> bool:
    is_named, is_label = _kind(string.field, string.role)
    return not string.text or (not is_label and (is_named or is_prose(string.text)))


@lru_cache(maxsize=4096)
def _kind(field: str, role: str) -> tuple[bool, bool]:
    """Tell whether a field is named as text is, and whether it is named as a label is."""
    key = field.rpartition(".")[2]
    is_named = key in TEXT_NAMES or key in ("", "value", "parts") or bool(roles.of_key(key))
    return is_named, bool(_LABEL.search(field)) or (key == "user" and not role)


def _without_copies(record: Record) -> Record:
    """A log may hold a text in two fields, or the whole chat once more under its template."""
    turns = [each for each in record.texts if each.role and each.text]
    fields = {each.text: each.field for each in reversed([*turns, *record.texts])}
    read, unread = list[Text](), list(record.unread)
    for each in record.texts:
        if not each.text or fields[each.text] == each.field:
            quoted = (len(turn.text) for turn in turns[:_TURNS_SOUGHT] if turn.text in each.text)
            is_rendered = not each.role and 2 * sum(quoted) > len(each.text)
            (unread if is_rendered else read).append(each)
    return record._replace(texts=read, unread=unread)


class _Walk:
    """Collect a value's strings in the order of a conversation, each with who wrote it."""

    def __init__(self) -> None:
        self.strings: list[Text] = []
        self.conversation: str | None = None
        self._turn = 0
        self._has_chunks = False

    def add(self, value: object, field: str, role: str, depth: int) -> None:
        if depth > MOST_DEPTH:
            raise RecursionError
        if isinstance(value, str | bytes):
            self._add_string(
                value if isinstance(value, str) else value.decode(), field, role, depth
            )
        elif isinstance(value, dict):
            self._add_fields(value, field, role, depth)
        elif isinstance(value, list | tuple):
            takes_turns = roles.takes_turns(field, value)
            for at, item in enumerate(value):
                self._turn += takes_turns
                self.add(item, field, roles.PAIR[at % 2] if takes_turns else role, depth + 1)

    def _add_string(self, text: str, field: str, role: str, depth: int) -> None:
        if role and roles.is_chunk(field, role):
            self._has_chunks = True
        elif role in roles.PAIR and field.endswith("content") and not _ENCODED.search(text):
            pass  # A turn that is written in JSON is what the model reads.
        elif _EMBEDDED.match(text) and (inner := _parsed(text)) is not None:
            self.add(inner, field, role, depth + 1)
            return
        if text:
            self.strings.append(Text(text, field, role, self._turn))

    def _add_fields(self, fields: dict[str, Any], field: str, role: str, depth: int) -> None:
        stated = roles.stated(fields)
        if stated and role not in roles.ASIDES:
            role, self._turn = stated, self._turn + 1
            self.strings.append(Text("", nested_name(field, "content"), role, self._turn))
        if depth and isinstance(fields.get("done"), bool):  # Ollama's streams have no `delta`.
            field = nested_name(field, "chunk")
        for key, name, own_role in _layout(field, tuple(fields)):
            if roles.names_conversation(name) and fields[key] not in (None, ""):
                self.conversation = self.conversation or str(fields[key])
            # Inside a turn, `input` or `output` is only a part of what was said.
            is_inside = role in roles.ASIDES or (stated and own_role not in roles.ASIDES)
            inner = role if is_inside or not own_role else own_role
            self._turn += inner != role
            self.add(fields[key], name, inner, depth + 1)
            self._turn += inner != role

    def joined(self) -> list[Text]:
        """Join each streamed answer, field by field. It may then prove to be JSON."""
        if not self._has_chunks:
            return self.strings
        found: list[Text] = []
        for is_stream, run in groupby(self.strings, lambda each: each.role in roles.STREAMED):
            chunks: dict[tuple[str, str], list[Text]] = {}
            for each in run:
                if is_stream and each.text and roles.is_chunk(each.field, each.role):
                    chunks.setdefault((each.field, each.role), []).append(each)
                else:
                    found.append(each)
            for (field, role), parts in chunks.items():
                text = "".join(part.text for part in parts)
                inner = _parsed(text) if _EMBEDDED.match(text) else None
                whole = _Walk()
                whole.add(inner, "", role, 1)
                texts = [text] if inner is None else [each.text for each in whole.strings]
                found += (Text(each, field, role, parts[0].turn) for each in texts)
        return found


@lru_cache(maxsize=4096)
def _layout(field: str, keys: tuple[str, ...]) -> list[tuple[str, str, str]]:
    """Give each key its field's name and the role that it implies, in a conversation's order."""
    plain = {key: normal_name(key) for key in keys}
    is_exchange = "assistant" in plain.values() or "bot" in plain.values()
    layout = []
    for key in sorted(keys, key=lambda key: roles.place(plain[key])):
        role = "user" if plain[key] == "user" and is_exchange else roles.of_key(plain[key])
        layout.append((key, nested_name(field, key), role))
    return layout


def _parsed(text: str) -> object | None:
    """Return the value of a string of JSON, or of server-sent events."""
    try:
        if text.lstrip()[0] in "[{":
            return DECODER.decode(text)  # type: ignore[no-any-return]
        lines = [line for line in text.splitlines() if line.strip()]
        is_events = all(line.startswith(("data:", "event:", "id:", ":")) for line in lines)
        return [*map(DECODER.decode, _EVENT_DATA.findall(text))] or None if is_events else None
    except (ValueError, RecursionError):
        return None


@lru_cache(maxsize=4096)
def normal_name(name: str) -> str:
    """` Raw Content` is `raw_content`, and the `content.text` of a chat's parts is `content`."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])|[\s_-]+", "_", name.strip()).casefold()
    return re.sub(r"(?<=content)\.text$", "", name)


@lru_cache(maxsize=4096)
def nested_name(parent: str, key: str) -> str:
    return normal_name(f"{parent}.{key.strip()}" if parent else key)


def is_prose(text: str) -> bool:
    """Tell words from an id, a date, an address or a label."""
    return (not text.isascii() or " " in text.strip()) and bool(_LETTER.search(text))


def has_letters(text: str) -> bool:
    return bool(_LETTER.search(text))
