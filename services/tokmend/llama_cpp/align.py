"""Mend a converted file's tokenizer, once llama.cpp gives the repo's ids with the mended copy."""

import os
import re
import tempfile
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import zip_longest
from pathlib import Path
from typing import Literal

from tokmend.corpus.read import check_sources, read_lines
from tokmend.errors import InputError, TokmendError
from tokmend.llama_cpp.changes import PRE_TOKENIZER, SCORES, needed_changes
from tokmend.llama_cpp.header import Changes, Header, read_header
from tokmend.llama_cpp.programs import find_program
from tokmend.llama_cpp.quantize import QuantizedScore
from tokmend.llama_cpp.tokenize import PROGRAM, llama_cpp_ids
from tokmend.record import Record
from tokmend.scripts.probes import probe_texts
from tokmend.source.resolve import resolve
from tokmend.tokenizer.format.file import TokenizerFile
from tokmend.tokenizer.format.original import read_original

_SHARD = re.compile(r"(.*-)\d{5}(-of-\d{5}\.gguf)")
_SHOWN_TOKENS = 6


class Alignment(Record):
    """This describes a GGUF file that gave the repo's ids."""

    format_version: Literal[1] = 1
    pre_tokenizer_before: str
    pre_tokenizer: str
    scores_restored: bool
    lines: int
    tokens: int
    composed_lines: int
    """This many lines were put in NFC first, as the repo's tokenizer does and llama.cpp may not."""
    sample: str | None = None
    """After a conversion, this is an opening and what llama.cpp wrote after it."""
    quantized: tuple[QuantizedScore, ...] = ()


def align(path: Path, repo: str, corpus: Sequence[str] = ()) -> Alignment:
    """Compare on built-in text and on `corpus`. The file changes only if every id is equal."""
    header = read_header(path)
    check_sources(corpus)
    source = resolve(repo, need_weights=False)
    tokenizer = read_original(source)
    changes = needed_changes(header, source, tokenizer)
    find_program(PROGRAM)

    lines = _plain_lines(tokenizer, corpus)
    composes = any(step["type"] == "NFC" for step in tokenizer.normalizer_steps)
    sent = [unicodedata.normalize("NFC", line) for line in lines] if composes else lines
    text = "\n".join(sent)
    (expected,) = tokenizer.encode([text])
    with _changed(header, changes) as candidate:
        _require_same_ids(tokenizer, expected, llama_cpp_ids(candidate, text))
    before = header.values.get(PRE_TOKENIZER, b"default").decode()
    return Alignment(
        pre_tokenizer_before=before,
        pre_tokenizer=str(changes.get(PRE_TOKENIZER, before)),
        scores_restored=SCORES in changes,
        lines=len(lines),
        tokens=len(expected),
        composed_lines=sum(a != b for a, b in zip(lines, sent, strict=True)),
    )


def _plain_lines(tokenizer: TokenizerFile, corpus: Sequence[str]) -> list[str]:
    """Return the text to compare on, without lines that spell a special token."""
    specials = [token["content"] for token in tokenizer.added_tokens if token["special"]]
    specials += tokenizer.added_names & {"</s>"}  # Gemma's is plain HTML, but not to llama.cpp.
    lines = [line for passages in probe_texts().values() for line in passages]
    lines += [line for each in corpus for line in read_lines(each)]
    return [line for line in lines if not any(special in line for special in specials)]


def _require_same_ids(tokenizer: TokenizerFile, expected: list[int], found: list[int]) -> None:
    at = next((at for at, (a, b) in enumerate(zip_longest(expected, found)) if a != b), None)
    if at is None:
        return
    shown = slice(at, at + _SHOWN_TOKENS)
    text = tokenizer.engine.decode(expected[shown], skip_special_tokens=False)
    raise TokmendError(
        "gguf-ids-differ",
        f"llama.cpp gives {found[shown]} where the repo gives {expected[shown]}, for {text!r}; "
        "the file is unchanged, so update llama.cpp or serve this model with transformers",
    )


@contextmanager
def _changed(header: Header, changes: Changes) -> Iterator[Path]:
    """Yield a copy with these changes, which replaces the original if the block succeeds."""
    path = header.path
    if not changes:
        yield path
        return
    try:
        with tempfile.TemporaryDirectory(prefix=".tokmend-", dir=path.absolute().parent) as folder:
            copy = Path(folder, path.name)
            header.write_copy(copy, changes)
            for shard in _other_shards(path):
                copy.with_name(shard.name).symlink_to(shard.absolute())
            yield copy
            with copy.open("rb") as written:
                os.fsync(written.fileno())
            copy.replace(path)
    except OSError as error:
        message = f"cannot write a copy beside {path} ({error.strerror}); make room, or move it"
        raise InputError("output-not-writable", message) from error


def _other_shards(path: Path) -> list[Path]:
    """llama.cpp looks for a split model's other files beside the first."""
    own = _SHARD.fullmatch(path.name)
    found = (_SHARD.fullmatch(other.name) for other in path.parent.iterdir() if other != path)
    return [path.with_name(m[0]) for m in found if m and own and m.groups() == own.groups()]
