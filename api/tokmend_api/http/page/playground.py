"""Show how a job's original and repaired tokenizers cut any text."""

from bisect import bisect_right
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import regex
from tokenizers import Tokenizer

from tokmend import filenames
from tokmend.errors import InputError
from tokmend.jobs.backend import Backend, stored_folder
from tokmend.jobs.job import Job
from tokmend.report.tokenizer import Diagnosis
from tokmend.scripts.target import resolve_target
from tokmend.tokenizer.format.pieces import show_pieces

MAX_CHARACTERS = 20_000
_SAMPLE_CHARACTERS = 110


@dataclass(frozen=True)
class Stretch:
    """A browser can colour these whole letters and marks without breaking their shape."""

    text: str
    first_token: int
    tokens: int


@dataclass(frozen=True)
class Cut:
    ids: tuple[int, ...]
    pieces: tuple[str, ...]
    stretches: tuple[Stretch, ...]


def cut_both_ways(backend: Backend, job: Job, text: str) -> tuple[Cut, Cut]:
    if len(text) > MAX_CHARACTERS:
        message = f"the playground takes {MAX_CHARACTERS:,} characters, and this is {len(text):,}"
        raise InputError("invalid-request", f"{message}; try a part of it")
    if regex.search(r"\p{Cs}", text):
        raise InputError("invalid-request", "the text has half of a character; remove it")
    rebuilt = stored_folder(job, "rebuild")
    if f"{filenames.CUT_BACK}/{filenames.TOKENIZER}" in job.files.get("initialize", {}):
        rebuilt = f"{stored_folder(job, 'initialize')}/{filenames.CUT_BACK}"
    before = _load(backend, f"{rebuilt}/{filenames.ORIGINAL}")
    after = _load(backend, f"{rebuilt}/{filenames.TOKENIZER}")
    return cut(before, text), cut(after, text)


def cut(tokenizer: Tokenizer, text: str) -> Cut:
    encoding = tokenizer.encode(text, add_special_tokens=False)
    ends = [end for _, end in encoding.offsets]
    # The tokens that hold one character's bytes all end where it does.
    edges = set(ends) & {letter.end() for letter in regex.finditer(r"\X", text)}
    stretches = []
    for start, end in pairwise(sorted({0, *edges, len(text)})):
        first = bisect_right(ends, start)
        stretches.append(Stretch(text[start:end], first, bisect_right(ends, end) - first))
    return Cut(tuple(encoding.ids), show_pieces(tokenizer, text), tuple(stretches))


def sample_text(backend: Backend, job: Job) -> str:
    """Return a sentence in the job's language, to start from."""
    return _sample_text(backend, stored_folder(job, "diagnose"))


@lru_cache(maxsize=256)
def _sample_text(backend: Backend, diagnosed: str) -> str:
    with backend.artifacts.open(f"{diagnosed}/{filenames.DIAGNOSIS}") as file:
        diagnosis = Diagnosis.model_validate_json(file.read())
    passages = resolve_target(",".join(diagnosis.scripts), diagnosis.language, True).sample
    return min(passages, key=lambda passage: abs(len(passage) - _SAMPLE_CHARACTERS), default="")


@lru_cache(maxsize=4)
def _load(backend: Backend, stored: str) -> Tokenizer:
    """A stage's folder never changes once a job names it."""
    with backend.artifacts.open(stored) as file:
        tokenizer = Tokenizer.from_buffer(file.read())
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer
