"""A repair's folder gets a report with no local paths, and no quotes of excluded text."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from pathlib import PurePath
from typing import Any

from tokmend.report import Report
from tokmend.report.tokenizer import Example, Finding

_PROSE_FIELDS = {"source", "sources", "replay_source", "notes", "detail", "explanation"}
_PATH_FIELDS = {
    "model",
    "corpus",
    "replay",
    "parallel",
    "exclude_tokens",
    "include_tokens",
    "tests",
    "apply",
    "resume",
    "base",
}
_ABSOLUTE = re.compile(r"(?:file://)?/|~|\.\./|[A-Za-z]:[\\/]")
_FOLDERS_IN_PROSE = re.compile(r"(?<![^\s(\"'])(?:file://)?~?/(?:[^\s/]+/)+")


def redact(report: Report, excluded: Sequence[str]) -> Report:
    """`excluded` are the lines of the request's `exclude_tokens`."""
    entries = [_folded(entry.strip()) for entry in excluded if entry.strip()]

    def is_public(*texts: str) -> bool:
        return not any(entry in text for text in map(_folded, texts) for entry in entries)

    return _without_paths(_quoting_only(report, is_public))


def without_example(finding: Finding) -> Finding:
    message = finding.message
    if finding.code == "lossy-round-trip":  # It ends with its example.
        message = f"{message.partition(': ')[0].removesuffix('.')}."
    return Finding(code=finding.code, message=message, example=Example(text="", pieces=()))


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def _quoting_only(report: Report, is_public: Callable[..., bool]) -> Report:
    diagnosis, rebuild, evaluation = report.diagnosis, report.rebuild, report.evaluation
    findings = tuple(
        f if is_public(f.example.text) else without_example(f) for f in diagnosis.findings
    )
    examples: dict[str, object] = {
        name: tuple(example for example in getattr(rebuild, name) if is_public(example.text))
        for name in ("examples_before", "examples_after")
    }
    examples["names_left_out"] = tuple(filter(is_public, rebuild.names_left_out))
    parts: dict[str, object] = {
        "diagnosis": diagnosis.model_copy(update={"findings": findings}),
        "rebuild": rebuild.model_copy(update=examples),
    }
    if evaluation:
        quoted = {"samples": evaluation.samples, "answers": evaluation.answers}
        kept = {
            name: tuple(s for s in samples if is_public(s.prompt + s.before, s.prompt + s.after))
            for name, samples in quoted.items()
        }
        parts["evaluation"] = evaluation.model_copy(update=kept)
    return report.model_copy(update=parts)


def _without_paths(report: Report) -> Report:
    """Each local path is cut down to its last part, or to as many as tell it from the others."""
    request, text = report.request, report.diagnosis.text
    named = (
        *(request.model, report.diagnosis.source.model, request.exclude_tokens or ""),
        *(*request.corpus, *request.replay, *(request.parallel or ())),
        *(text.sources if text else ()),
        *filter(None, (request.include_tokens, request.apply, request.resume, request.base)),
        request.tests or "",
    )
    private = sorted({name for name in named if _ABSOLUTE.match(name)}, key=len, reverse=True)
    paths = {path: _shortened(path, named) for path in private}
    return Report.model_validate(_redact(report.model_dump(), "", paths))


def _shortened(path: str, named: Sequence[str]) -> str:
    """Beside `/data/2024/news.txt`, `/data/2023/news.txt` becomes `2023/news.txt`."""
    parts = _parts(path)
    others = {_parts(name) for name in named} - {parts}
    first_glob = next((at for at, part in enumerate(parts) if "*" in part), len(parts) - 1)
    for start in range(first_glob, 0, -1):
        tail = parts[start:]
        if not any(other[-len(tail) :] == tail for other in others):
            return "/".join(tail)
    return "/".join(parts) or "folder"


def _parts(path: str) -> tuple[str, ...]:
    return tuple(part for part in PurePath(path).parts if part not in ("/", "..", "~"))


def _redact(value: Any, field: str, paths: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: _redact(item, key, paths) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_redact(item, field, paths) for item in value]
    if not isinstance(value, str) or field not in _PROSE_FIELDS | _PATH_FIELDS:
        return value
    # Known paths go first, because only they can be followed through a space.
    if paths:
        value = re.sub("|".join(map(re.escape, paths)), lambda found: paths[found[0]], value)
    return _FOLDERS_IN_PROSE.sub("", value)
