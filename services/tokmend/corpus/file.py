"""A corpus file is opened the same way wherever it is kept, and is held to these limits."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import BinaryIO

from tokmend.corpus.records import MOST_DEPTH, Record, read_record
from tokmend.errors import InputError

BLOCK_BYTES = 4 << 20
MAX_LINE_BYTES = 64 << 20
MAX_SOURCE_BYTES = 200 * 10**9
MAX_SOURCE_FILES = 100_000

_BOOKKEEPING = re.compile(
    r"(readme|licen[cs]e|notice|citation)(\.\w+)?|dataset_(infos?|dict)\.json"
    r"|_success|_(common_)?metadata|thumbs\.db|desktop\.ini|~\$.*|.*\.(crc|md5|sha256)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class CorpusFile:
    name: str
    """Messages show this path or address."""
    size_bytes: int
    open: Callable[[], BinaryIO]
    """This opens the stored bytes, seekably."""
    column: str | None = None
    """The user chose this column with `#column`."""
    on_read: Callable[[bytes], None] = lambda _: None
    """This sees each chunk once it is expanded, and may raise to stop there."""
    is_in_folder: bool = False
    """The user named a folder or a glob, and not this file."""
    keeps_values: bool = False

    def record(self, value: object, line: int | None = None, path: str = "") -> Record:
        if self.keeps_values:
            return Record(value=value)
        try:
            record = read_record(value, self.column, path)
            for each in record.texts:
                each.text.encode()
        except UnicodeEncodeError as error:
            half = ord(error.object[error.start])
            problem = f"\\u{half:x} is half of a character; mend or remove the record"
            raise self.error("corpus-undecodable", problem, line) from None
        except RecursionError:
            problem = f"a record is nested over {MOST_DEPTH} deep; mend or remove it"
            raise self.error("corpus-malformed", problem, line) from None
        return record

    def error(self, code: str, problem: str, line: int | None = None) -> InputError:
        where = self.name if line is None else f"{self.name}, line {line}"
        return InputError(code, f"{where}: {problem}")

    def no_such_column(self, names: Sequence[str]) -> InputError:
        problem = f"there is no text column {self.column!r}; choose one of {listed(names)}"
        return self.error("corpus-column-missing", problem)

    def line_too_long(self, line: int) -> InputError:
        problem = f"a line is over {MAX_LINE_BYTES >> 20} MiB; break it into shorter lines"
        return self.error("corpus-line-too-long", problem, line)


def listed(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:8]) + ", ..." * (len(names) > 8)


def is_data(path_in_folder: PurePath) -> bool:
    """Tell whether a file that a folder holds is text for the corpus, rather than about it."""
    hidden = any(part.startswith((".", "__MACOSX")) for part in path_in_folder.parts)
    return not hidden and not _BOOKKEEPING.fullmatch(path_in_folder.name)
