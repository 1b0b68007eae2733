"""Build the report that may leave the machine: figures, and of the user's text only tokens."""

import re
from collections.abc import Mapping
from typing import Any

from tokmend.publish.fields import PUBLIC
from tokmend.publish.redact import without_example
from tokmend.record import Record
from tokmend.report import Report
from tokmend.report.text import ChatsRead
from tokmend.report.tokenizer import Rebuild
from tokmend.request import JobRequest

_FILE_OPTIONS = ("corpus", "replay", "parallel", "exclude_tokens", "include_tokens")
_NAMING_FILES = ("source", "sources", "replay_source", "explanation")
_ROLES = ("system", "user", "assistant")


def public_report(report: Report) -> Report:
    """`report` is the user's own copy, whose local paths are already cut down."""
    diagnosis, rebuild = report.diagnosis, _quoting_tokens(report.rebuild)
    tokens = {example.text.strip() for example in rebuild.examples_after}
    source, text = diagnosis.source, diagnosis.text
    if not source.revision:  # A folder on the user's disk can hold anything.
        carried = tuple(name for name in source.files if name in report.files)
        source = source.model_copy(update={"files": carried})
    if text and text.chats:
        text = text.model_copy(update={"chats": _with_known_roles(text.chats)})
    findings = tuple(
        f if f.example.text in tokens else without_example(f) for f in diagnosis.findings
    )
    diagnosis = diagnosis.model_copy(update={"source": source, "text": text, "findings": findings})
    report = report.model_copy(update={"diagnosis": diagnosis, "rebuild": rebuild})
    return Report.model_validate(_listed(report, "", _labels(report.request)))


def _quoting_tokens(rebuild: Rebuild) -> Rebuild:
    """Keep the examples that are now one token, which anyone can read in the tokenizer."""
    pairs = zip(rebuild.examples_before, rebuild.examples_after, strict=False)
    kept = [(old, new) for old, new in pairs if [*map(str.strip, new.pieces)] == [new.text.strip()]]
    before, after = tuple(old for old, _ in kept), tuple(new for _, new in kept)
    return rebuild.model_copy(update={"examples_before": before, "examples_after": after})


def _with_known_roles(chats: ChatsRead) -> ChatsRead:
    """Any other role may be a speaker's name."""
    turns = {role: count for role, count in chats.turns.items() if role in _ROLES}
    return chats.model_copy(update={"turns": turns})


def _labels(request: JobRequest) -> dict[str, str]:
    """Give each of the user's files a name that tells only its use, like `CORPUS_2`."""
    labels: dict[str, str] = {}
    for option in _FILE_OPTIONS:
        given = getattr(request, option) or ()
        names = [given] if isinstance(given, str) else given
        for number, name in enumerate(names, start=1):
            labels.setdefault(name, option.upper() + f"_{number}" * (len(names) > 1))
    return labels


def _listed(value: Any, field: str, labels: Mapping[str, str]) -> Any:
    if isinstance(value, Record):
        names = PUBLIC.get(type(value), "").split()
        return {name: _listed(getattr(value, name), name, labels) for name in names}
    if isinstance(value, tuple):
        return [_listed(item, field, labels) for item in value]
    if isinstance(value, str) and labels and field in (*_FILE_OPTIONS, *_NAMING_FILES):
        longest_first = "|".join(map(re.escape, sorted(labels, key=len, reverse=True)))
        return re.sub(rf"(?<!\w)(?:{longest_first})(?!\w)", lambda name: labels[name[0]], value)
    return value
