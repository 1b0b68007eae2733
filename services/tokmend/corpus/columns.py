"""Which column of a table, or field of a record, holds the text."""

import re
from collections.abc import Mapping, Sequence

from tokmend.corpus.file import CorpusFile

TEXT_NAMES = frozenset(
    {"text", "texts", "content", "contents", "raw_content", "page_content", "body", "document"}
    | {"article", "paragraph", "sentence", "sentences"}
)
_LISTED_NAMES = 8


def normal_name(name: str) -> str:
    """` Raw Content` and `raw_content` are one name."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def choose_column(file: CorpusFile, samples: Mapping[str, Sequence[str]]) -> str:
    """The column that the user chose, else the one named like text, else the only one with prose.

    `samples` has some values of each column, under its normal name.
    """
    if file.column is not None:
        if normal_name(file.column) in samples:
            return normal_name(file.column)
        problem = f"there is no text column {file.column!r}; choose one of {_listed([*samples])}"
        raise file.error("corpus-column-missing", problem)
    if "text" in samples:
        return "text"
    prose = [name for name, values in samples.items() if is_prose(values)]
    filled = [name for name, values in samples.items() if any(map(_has_letters, values))]
    named = [name for name in prose if name.rpartition(".")[2] in TEXT_NAMES]
    for candidates in (named, prose, filled, sorted(TEXT_NAMES.intersection(samples))):
        if len(candidates) == 1:
            return candidates[0]
        if candidates:
            problem = (
                f"the text could be in any of {_listed(candidates)}; "
                f"choose one by adding it to the source, as in #{candidates[0][:40]}"
            )
            raise file.error("corpus-column-ambiguous", problem)
    raise file.error("corpus-empty", "no column holds text; check that this is the right file")


def is_prose(values: Sequence[str]) -> bool:
    """Whether most values are words, rather than ids, dates, addresses or labels."""
    filled = [value.strip()[:200] for value in values if value.strip()]
    wordy = [v for v in filled if _has_letters(v) and (" " in v or not v.isascii())]
    return len(wordy) * 2 > len(filled)


def _has_letters(value: str) -> bool:
    return any(map(str.isalpha, value))


def _listed(names: Sequence[str]) -> str:
    shown = ", ".join(repr(name[:40]) for name in names[:_LISTED_NAMES])
    return shown + (", ..." if len(names) > _LISTED_NAMES else "")
