"""Hold tokenizer.json as a value."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import orjson
from tokenizers import Tokenizer

from tokmend.collector import collector_paused
from tokmend.errors import InputError
from tokmend.report.tokenizer import Family
from tokmend.tokenizer.format.bytelevel import unspell

Json = dict[str, Any]
Pair = tuple[str, str]
SPACE = "▁"
ADDED_TOKEN_FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")


@dataclass(frozen=True, eq=False)
class TokenizerFile:
    """It never changes in place: an edit makes a new value that shares the untouched parts."""

    data: Json
    _tallies: dict[tuple[str, ...], Counter[int]] = field(default_factory=dict, repr=False)

    @property
    def model(self) -> Json:
        model: Json = self.data["model"]
        return model

    @cached_property
    def family(self) -> Family:
        """Tell the family from the content, since older files give their model no `type`."""
        if isinstance(self.model["vocab"], list):
            return "unigram"
        if "max_input_chars_per_word" in self.model:
            return "wordpiece"
        affixes = self.model.get("continuing_subword_prefix"), self.model.get("end_of_word_suffix")
        if "merges" not in self.model or any(affixes):
            raise InputError(
                "unsupported-tokenizer",
                "this is a word-level tokenizer, or a BPE that marks word ends; choose a model "
                "with byte-level BPE, SentencePiece BPE, Unigram or WordPiece",
            )
        steps = self.pre_tokenizer_steps + self.normalizer_steps
        byte_level = any(step["type"] == "ByteLevel" for step in steps)
        return "byte-level-bpe" if byte_level else "sentencepiece-bpe"

    @property
    def is_bpe(self) -> bool:
        return self.family in ("byte-level-bpe", "sentencepiece-bpe")

    @property
    def pre_tokenizer_steps(self) -> list[Json]:
        return list(_flatten(self.data.get("pre_tokenizer"), "pretokenizers"))

    @property
    def normalizer_steps(self) -> list[Json]:
        return list(_flatten(self.data.get("normalizer"), "normalizers"))

    @property
    def added_tokens(self) -> list[Json]:
        return self.data.get("added_tokens") or []

    @cached_property
    def added_names(self) -> frozenset[str]:
        return frozenset(token["content"] for token in self.added_tokens)

    @cached_property
    def vocab(self) -> dict[str, int]:
        """Return the model's own tokens."""
        vocab = self.model["vocab"]
        if isinstance(vocab, dict):
            return vocab
        return {piece: token_id for token_id, (piece, _) in enumerate(vocab)}

    @cached_property
    def ids(self) -> dict[str, int]:
        """Return every token, added ones too."""
        return self.vocab | {token["content"]: token["id"] for token in self.added_tokens}

    @cached_property
    def size(self) -> int:
        return max(self.ids.values()) + 1

    @property
    def unknown_id(self) -> int | None:
        if self.family == "unigram":
            return self.model.get("unk_id")
        return self.vocab.get(self.model.get("unk_token") or "")

    @cached_property
    def byte_ids(self) -> frozenset[int]:
        """Return the `<0xNN>` tokens of byte fallback."""
        names = (f"<0x{byte:02X}>" for byte in range(256))
        return frozenset(self.vocab[name] for name in names if name in self.vocab)

    @cached_property
    def continuation(self) -> str:
        """Return what WordPiece puts before a piece that is not a word's first."""
        return self.model.get("continuing_subword_prefix") or ""

    @cached_property
    def merges(self) -> Sequence[Sequence[str]]:
        merges = self.model.get("merges") or []
        return [merge.split(" ") for merge in merges] if self.merges_are_strings else merges

    @property
    def merges_are_strings(self) -> bool:
        return any(isinstance(merge, str) for merge in self.model.get("merges", ())[:1])

    def to_bytes(self, token: str) -> bytes:
        """Return the bytes that a token stands for, which need not be valid UTF-8."""
        if self.family == "byte-level-bpe":
            return token.encode() if token in self.added_names else unspell(token)
        return token.removeprefix(self.continuation).replace(SPACE, " ").encode()

    @cached_property
    def texts(self) -> dict[str, str]:
        """Return the whole characters of each ordinary token."""
        return {
            token: token if token.isascii() else self.to_bytes(token).decode(errors="ignore")
            for token in self.vocab
            if token not in self.added_names
        }

    @cached_property
    def json(self) -> bytes:
        return orjson.dumps(self.data)

    @cached_property
    def engine(self) -> Tokenizer:
        try:
            engine = Tokenizer.from_buffer(self.json)
        except Exception as error:  # The library raises nothing narrower.
            raise _broken(error) from error
        engine.no_padding()
        engine.no_truncation()
        return engine

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        encodings = self.engine.encode_batch_fast(list(texts), add_special_tokens=False)
        return [encoding.ids for encoding in encodings]

    def tally(self, texts: Sequence[str]) -> Counter[int]:
        """Count each id. A job asks about its measured text several times."""
        key = tuple(texts)
        if key not in self._tallies:
            self._tallies[key] = Counter(chain.from_iterable(self.encode(texts)))
        return self._tallies[key]

    def count(self, texts: Sequence[str]) -> int:
        return self.tally(texts).total()

    def edited(self, **parts: object) -> "TokenizerFile":
        return TokenizerFile(self.data | parts)


_recent: deque[TokenizerFile] = deque(maxlen=2)
"""Stages that run in one process share the original and its repair, and so their engines."""


@collector_paused()
def read_tokenizer(path: Path) -> TokenizerFile:
    content = path.read_bytes()
    if known := next((file for file in tuple(_recent) if file.json == content), None):
        return known
    try:
        file = TokenizerFile(orjson.loads(content))
        _ = file.family, file.size
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise _broken(error) from error
    vars(file)["json"] = content
    _recent.append(file)
    return file


def forget_tokenizers() -> None:
    """Free those that were kept for a later stage, which take hundreds of megabytes each."""
    _recent.clear()


def write_tokenizer(file: TokenizerFile, path: Path) -> None:
    path.write_bytes(file.json)
    if file not in _recent:
        _recent.append(file)


def added_token(content: str, token_id: int, **flags: bool) -> Json:
    off = dict.fromkeys(ADDED_TOKEN_FLAGS, False)
    return {"id": token_id, "content": content} | off | flags


def _broken(error: Exception) -> InputError:
    return InputError(
        "invalid-tokenizer",
        f"tokenizer.json does not load ({type(error).__name__}: {str(error)[:200]}); "
        "fetch a whole copy, or save it again with the tokenizers library",
    )


def _flatten(step: Json | None, key: str) -> Iterator[Json]:
    if step and step["type"] == "Sequence":
        for inner in step[key]:
            yield from _flatten(inner, key)
    elif step:
        yield step
