"""A report that can leave the machine: its local paths are cut down to file names."""

import re
from pathlib import PurePath
from typing import Any

from tokmend.report import Report

_PROSE_FIELDS = {"source", "sources", "replay_source", "notes", "detail", "explanation"}
_PATH_FIELDS = {"model", "corpus", "replay", "parallel", "exclude_tokens"}
_ABSOLUTE = re.compile(r"(?:file://)?/|~|\.\./|[A-Za-z]:[\\/]")
_FOLDERS_IN_PROSE = re.compile(r"(?<![^\s(\"'])(?:file://)?~?/(?:[^\s/]+/)+")


def redact(report: Report) -> Report:
    request, text = report.request, report.diagnosis.text
    named = (
        *(request.model, report.diagnosis.source.model, request.exclude_tokens or ""),
        *(*request.corpus, *request.replay, *(request.parallel or ())),
        *(text.sources if text else ()),
    )
    paths = sorted({name for name in named if _ABSOLUTE.match(name)}, key=len, reverse=True)
    return Report.model_validate(_redact(report.model_dump(), "", paths))


def _redact(value: Any, field: str, paths: list[str]) -> Any:
    if isinstance(value, dict):
        return {key: _redact(item, key, paths) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_redact(item, field, paths) for item in value]
    if not isinstance(value, str) or field not in _PROSE_FIELDS | _PATH_FIELDS:
        return value
    # Known paths go first, because only they can be followed through a space.
    for path in paths:
        value = value.replace(path, PurePath(path).name or "folder")
    return _FOLDERS_IN_PROSE.sub("", value)
