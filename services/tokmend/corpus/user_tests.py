"""The user's own tests: chats with what their answers must be, from JSON Lines or CSV."""

import csv
import json
import math
import unicodedata
from collections.abc import Iterator
from typing import Any, Literal, Self

import regex
from pydantic import ConfigDict, Field, ValidationError, field_validator, model_validator

from tokmend.corpus.decode import decompress, line_blocks, split_lines, to_utf8
from tokmend.corpus.file import CorpusFile
from tokmend.corpus.requests import ROLES, served_message
from tokmend.corpus.sources import Locate, find_files
from tokmend.record import Record
from tokmend.request import explain_fault

MOST_TESTS, _MOST_BYTES = 2000, 16 << 20
_CHECKS = ("equals", "contains", "regex", "tool_call")
_MATCH_SECONDS, _MOST_REPEATS = 1, 1_000_000
"""A pattern is unrolled as it is compiled, and that has no time-out."""
_NOTES = ("notes", "note", "remarks", "comment", "comments", "description", "tags", "category")
"""These are for people. Any other unknown field may be a check or a turn that would go unused."""
_HEADER = regex.compile(r'(?i)(^|[,;\t])[ "]*(prompt|messages)[ "]*([,;\t]|\s*$)')
_SHAPE = f"a row has messages or a prompt, and one of {', '.join(_CHECKS)}"


class ToolCall(Record):
    model_config = ConfigDict(extra="forbid")

    name: str = Field(min_length=1)
    arguments: dict[str, Any] = {}
    """The call may have others beside these."""

    @field_validator("arguments", mode="before")
    @classmethod
    def _from_json(cls, value: object) -> object:
        return json.loads(value) if isinstance(value, str) else value

    def is_in(self, answer: str) -> bool:
        """A call is JSON with its name inside, or its name and then JSON, XML or Python."""
        if calls := [each for each in _json_objects(answer) if "name" in each]:
            given = (
                c.get("arguments", c.get("parameters")) for c in calls if c["name"] == self.name
            )
            return any(self.arguments.items() <= _as_object(each).items() for each in given)
        call = regex.search(rf"\b{regex.escape(self.name)}\s*[(>{{\[<].*", answer, regex.DOTALL)
        return call is not None and all(
            regex.search(rf"{regex.escape(key)}\W+{_spelled(value)}\s*[\"'<,)}}]", call[0])
            for key, value in self.arguments.items()
        )


class UserTest(Record):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    line: int
    name: str | None = None
    messages: list[dict[str, Any]] = Field(min_length=1)
    tools: list[dict[str, Any]] = []
    equals: str | None = None
    contains: str | None = Field(default=None, min_length=1)
    regex: str | None = Field(default=None, min_length=1, max_length=2000)
    tool_call: ToolCall | None = None
    required: bool = False

    @field_validator("messages", "tools", "tool_call", mode="before")
    @classmethod
    def _from_a_cell(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        return json.loads(value) if value.lstrip().startswith(("[", "{")) else {"name": value}

    @field_validator("messages")
    @classmethod
    def _as_served(cls, messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
        messages = [m | {"role": str(m.get("role")).strip().casefold()} for m in messages]
        if not all(each["role"] in ROLES for each in messages):
            raise ValueError(f"each message needs a role, which is one of {', '.join(ROLES)}")
        if messages[-1]["role"] == "assistant":
            raise ValueError("the last message is an answer; put that in equals or contains")
        return [served_message(each) for each in messages]

    @field_validator("regex")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        counts = map(int, regex.findall(r"\{(\d+)", pattern or ""))
        if math.prod(filter(None, counts)) > _MOST_REPEATS:
            raise ValueError("it asks for more repeats than an answer can hold")
        try:
            regex.compile(pattern or "")
        except (regex.error, RecursionError) as error:
            raise ValueError(f"not a regular expression ({error})") from error
        return pattern

    @model_validator(mode="after")
    def _has_one_check(self) -> Self:
        if sum(getattr(self, name) is not None for name in _CHECKS) != 1:
            raise ValueError(_SHAPE)
        return self

    @property
    def expected(self) -> str:
        name = next(name for name in _CHECKS if getattr(self, name) is not None)
        value = self.tool_call.model_dump_json() if self.tool_call else getattr(self, name)
        return f"{name}: {value}"

    def is_passed_by(self, answer: str) -> bool:
        """A pattern that takes over a second has not matched."""
        answer = _composed(answer).strip()
        if self.tool_call:
            return self.tool_call.is_in(answer)
        if self.regex:
            try:
                return bool(regex.search(_composed(self.regex), answer, timeout=_MATCH_SECONDS))
            except TimeoutError:
                return False
        if self.contains:
            return _composed(self.contains) in answer
        return answer == _composed(self.equals or "").strip()


class UserTests(Record):
    format_version: Literal[1] = 1
    tests: tuple[UserTest, ...]


def read_tests(source: str, locate: Locate = str) -> UserTests:
    file, *others = find_files(source, locate)
    if others:
        raise file.error("tests-malformed", "this is one of several; put the tests in one file")
    tests: list[UserTest] = []
    for line, row in _rows(file):
        if len(tests) == MOST_TESTS:
            raise file.error("tests-malformed", f"give at most {MOST_TESTS:,} tests", line)
        tests.append(_test(file, line, row))
    if not tests:
        raise file.error("tests-malformed", f"there is no test here; {_SHAPE}")
    return UserTests(tests=tuple(tests))


def _test(file: CorpusFile, line: int, row: object) -> UserTest:
    if not isinstance(row, dict) or ("prompt" in row) == ("messages" in row):
        raise file.error("tests-malformed", _SHAPE, line)
    row = {key: value for key, value in row.items() if key not in _NOTES}
    if "prompt" in row:
        row["messages"] = [{"role": "user", "content": str(row.pop("prompt"))}]
    if "id" in row:
        row.setdefault("name", row.pop("id"))
    try:
        test = UserTest.model_validate(row | {"line": line})
        test.model_dump_json()
    except ValidationError as error:
        fault = error.errors()[0]
        is_unknown = fault["type"] == "extra_forbidden"
        cause = f"no such field; {_SHAPE}, and remarks go in notes" * is_unknown
        problem = ": ".join([*map(str, fault["loc"][:1]), cause or explain_fault(fault)])
        raise file.error("tests-malformed", problem, line) from None
    except ValueError:
        raise file.error("tests-malformed", "it holds half of a character", line) from None
    return test


def _rows(file: CorpusFile) -> Iterator[tuple[int, object]]:
    lines, size = [], 0
    for text in split_lines(line_blocks(file, to_utf8(file, decompress(file)))):
        if (size := size + len(text) + 50) > _MOST_BYTES:
            raise file.error("tests-malformed", f"give under {_MOST_BYTES >> 20} MiB of tests")
        lines.append(text)
    for top, text in enumerate(lines):
        if text.lstrip().startswith(("{", "[")):
            return _json_rows(file, lines)
        if _HEADER.search(text):
            return _table_rows(file, lines[top:], top)
    problem = "there is no JSON object, and no header with a column named prompt or messages"
    raise file.error("tests-malformed", f"{problem}; {_SHAPE}")


def _json_rows(file: CorpusFile, lines: list[str]) -> Iterator[tuple[int, object]]:
    for line, text in enumerate(lines, start=1):
        try:
            if text.strip():
                yield line, json.loads(text)
        except (ValueError, RecursionError) as error:
            problem = "not valid JSON; write each test as one object on a line of its own"
            raise file.error("tests-malformed", problem, line) from error


def _table_rows(file: CorpusFile, lines: list[str], above: int) -> Iterator[tuple[int, object]]:
    """`lines` begin at the header."""
    reader = csv.reader(lines, delimiter=max(",;\t", key=lines[0].count), strict=True)
    names, line = list[str](), above + 1
    try:
        for cells in reader:
            if not names:
                names = ["_".join(cell.casefold().split()) for cell in cells]
            elif any(cells[len(names) :]):
                problem = "the row has more cells than the header; put quotes round its text"
                raise file.error("tests-malformed", problem, line)
            elif any(map(str.strip, cells)):
                pairs = zip(names, cells, strict=False)
                yield line, {name: cell.strip() for name, cell in pairs if name and cell.strip()}
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise file.error("tests-malformed", f"a quote is out of place ({error})", line) from error


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _spelled(value: object) -> str:
    return f"(?i:{regex.escape(value if isinstance(value, str) else json.dumps(value))})"


def _as_object(value: object) -> dict[str, Any]:
    found = next(_json_objects(value), None) if isinstance(value, str) else value
    return found if isinstance(found, dict) else {}


def _json_objects(text: str) -> Iterator[dict[str, Any]]:
    """Yield every object in a text, the nested ones too."""
    for brace in regex.finditer(r"\{", text):
        try:
            yield json.JSONDecoder().raw_decode(text, brace.start())[0]
        except (ValueError, RecursionError):
            continue
