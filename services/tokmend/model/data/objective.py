"""What each kind of model predicts: the next token, or some hidden words."""

import copy
import json
import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Self

import regex
import torch
from tokenizers import Encoding, Tokenizer
from torch import Tensor
from torch.nn.functional import cross_entropy

from tokmend.model.checkpoint.load import LanguageModel
from tokmend.model.checkpoint.onednn import fast_linear
from tokmend.model.data.passages import cut

IGNORED = -100
HIDDEN_SHARE = 0.15
_LOGITS_AT_ONCE, _TOKENS_AT_ONCE = 30_000_000, 2048


class Role(IntEnum):
    """A label is part of plain text, or of a chat."""

    TEXT, PROMPT, ANSWER = range(3)


@dataclass(frozen=True)
class TokenRow:
    ids: list[int]
    labels: list[int]
    """There is one for each position that the head sees."""
    decoder_ids: list[int] | None = None
    scored_bytes: int = 0
    unknown_text: str = ""
    """The tokenizer turned this much of the scored text into its unknown token."""
    roles: Sequence[Role] = ()
    """A chat has one for each label."""


@dataclass(frozen=True)
class TokenBatch:
    inputs: dict[str, Tensor]
    labels: Tensor
    roles: Tensor


class Objective:
    """Turns text into rows of tokens for one model and one tokenizer."""

    def __init__(
        self,
        model: LanguageModel,
        tokenizer_file: Path,
        prefix: Sequence[int] = (),
        turn_end: int | None = None,
    ) -> None:
        """A causal model reads `prefix` before each row, or else its start token.

        Some training lines end in a chat model's `turn_end`, so that its turns still end.
        """
        self.model, self.kind, self._turn_end = model, model.kind, turn_end
        self.tokenizer = Tokenizer.from_file(str(tokenizer_file))
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()
        self.tokenizer.encode_special_tokens = True  # `</s>` in a corpus is plain text.
        self._config = model.module.config
        self._device = model.device
        model = json.loads(tokenizer_file.read_bytes())["model"]
        self._unknown = model.get("unk_id", self._find(model.get("unk_token") or ""))
        self._mask = self._find("[MASK]", "<mask>")
        self.start = self._start()
        self.prefix = [*prefix] or [self.start]

    def after(self, prefix: Sequence[int]) -> Self:
        other = copy.copy(self)
        other.prefix = [*prefix] or [self.start]
        return other

    def using(self, tokenizer: Tokenizer) -> Self:
        other = copy.copy(self)
        other.tokenizer, tokenizer.encode_special_tokens = tokenizer, True
        return other

    def opening(self) -> tuple[int, ...]:
        """Give the special tokens that the tokenizer itself puts before a text, such as BOS."""
        encoding = self.tokenizer.encode("a")
        return tuple(encoding.ids[: [*encoding.special_tokens_mask, 0].index(0)])

    @property
    def vocabulary_size(self) -> int:
        return int(max(self.tokenizer.get_vocab().values())) + 1

    def encode(self, text: str, *, specials: bool = False) -> list[int]:
        """With `specials`, the name of a special token is that token, as in a rendered chat."""
        self.tokenizer.encode_special_tokens = not specials
        try:
            return list(self.tokenizer.encode(text, add_special_tokens=False).ids)
        finally:
            self.tokenizer.encode_special_tokens = True

    def row(self, text: str, seed: int = 0) -> TokenRow:
        """With one seed, every tokenizer is scored on the same characters of the text."""
        causal = self.kind == "causal"
        encoding = self.tokenizer.encode(text, add_special_tokens=not causal)
        spans = [(0, len(text))] if causal else _hidden_words(text, seed)
        scored = [True] * len(encoding.ids) if causal else _inside(encoding, spans)
        tokens = zip(encoding.ids, encoding.offsets, scored, strict=True)
        unknown = "".join(text[a:b] for i, (a, b), on in tokens if on and i == self._unknown)
        ids, labels, decoder_ids = self._arrange(encoding.ids, scored)
        scored_bytes = sum(len(text[start:end].encode()) for start, end in spans)
        return TokenRow(ids, labels, decoder_ids, scored_bytes, unknown)

    def stream(self, lines: Sequence[str], length: int, seed: int) -> Iterator[TokenRow]:
        """Yield training rows of at most `length` tokens without end, in a new order each pass."""
        # Rows of other kinds than causal are cut by bytes, and can be three times as long.
        room = self.model.context_tokens + 1 - len(self.prefix)
        length, rng = min(length, room // (1 if self.kind == "causal" else 4)), random.Random(seed)

        def shuffled() -> Iterator[str]:
            while lines:
                yield from rng.sample(lines, len(lines))

        if self.kind == "causal":
            return self._packed(shuffled(), length)
        return (self.row(text, rng.getrandbits(32)) for text in cut(shuffled(), 3 * length))

    def running_text(self, lines: Sequence[str]) -> Tensor:
        """Give the ids of all the lines, one after another."""
        blocks = (lines[start : start + 2000] for start in range(0, len(lines), 2000))
        return torch.cat([torch.tensor(self._lines(block)) for block in blocks])

    def collate(self, rows: Sequence[TokenRow]) -> TokenBatch:
        inputs = {"input_ids": self._padded([row.ids for row in rows], 0)}
        if self.kind != "causal":  # A causal model never looks at the padding on its right.
            inputs["attention_mask"] = self._padded([[1] * len(e.ids) for e in rows], 0)
        if self.kind == "encoder-decoder":
            inputs["decoder_input_ids"] = self._padded([e.decoder_ids or [] for e in rows], 0)
        roles = self._padded([[*row.roles] or [Role.TEXT] * len(row.labels) for row in rows], 0)
        return TokenBatch(inputs, self._padded([row.labels for row in rows], IGNORED), roles)

    @torch.no_grad()
    def nats(self, rows: Sequence[TokenRow]) -> list[float]:
        """Sum each row's loss by the model's own forward pass, as its users run it."""
        found = [0.0] * len(rows)
        most_tokens = min(_TOKENS_AT_ONCE, _LOGITS_AT_ONCE // self.model.rows)
        for group in by_length([len(row.ids) for row in rows], most_tokens):
            batch = self.collate([rows[index] for index in group])
            with fast_linear(self.model.embedding.weight):
                all_logits = self.model.logits(batch.inputs)
            for index, logits, labels in zip(group, all_logits, batch.labels, strict=True):
                found[index] = cross_entropy(logits.float(), labels, reduction="sum").item()
        return found

    def _packed(self, lines: Iterable[str], length: int) -> Iterator[TokenRow]:
        """Yield full rows that begin as scored text does: with the prefix, then a line."""
        ids: list[int] = []
        for line in lines:
            ids += self._lines([line])
            while len(ids) >= length:
                size = len(self.tokenizer.decode(ids[:length]).encode())
                yield TokenRow(*self._arrange(ids[:length], []), scored_bytes=size)
                ids = ids[length:] if len(ids) >= 1.5 * length else []

    def _lines(self, lines: Sequence[str]) -> list[int]:
        ends = [None if len(line) % 2 else self._turn_end for line in lines]
        texts = [line + "\n" * (end is None) for line, end in zip(lines, ends, strict=True)]
        encodings = self.tokenizer.encode_batch_fast(texts, add_special_tokens=False)
        ids = []
        for encoding, end in zip(encodings, ends, strict=True):
            ids += encoding.ids if end is None else [*encoding.ids, end]
        return ids or [self.start]

    def _arrange(
        self, ids: list[int], scored: list[bool]
    ) -> tuple[list[int], list[int], list[int] | None]:
        if self.kind == "causal":
            unscored = [IGNORED] * (len(self.prefix) - 1)
            return [*self.prefix, *ids[:-1]], [*unscored, *(ids or [IGNORED])], None
        if self.kind == "encoder-decoder" and self._find("<extra_id_0>") is not None:
            return self._with_sentinels(ids, scored)
        mask = self._mask if self._mask is not None else self._config.pad_token_id or 0
        masked = [mask if on else i for i, on in zip(ids, scored, strict=True)]
        labels = [i if on else IGNORED for i, on in zip(ids, scored, strict=True)]
        return masked, labels, None if self.kind == "masked" else [self.start, *ids[:-1]]

    def _with_sentinels(
        self, ids: list[int], scored: list[bool]
    ) -> tuple[list[int], list[int], list[int]]:
        """T5's span corruption: `a <0> d` is answered by `<0> b c`."""
        source, answer, labels, spans = [], [], [], 0
        for index, (token, on) in enumerate(zip(ids, scored, strict=True)):
            if on and not (index and scored[index - 1]):
                sentinel = self._find(f"<extra_id_{spans}>", "<extra_id_0>") or 0
                source.append(sentinel)
                answer.append(sentinel)
                labels.append(IGNORED)
                spans += 1
            (answer if on else source).append(token)
            labels += [token] * on
        return source, labels or [IGNORED], [self.start, *answer[:-1]]

    def _start(self) -> int:
        """Find the token that the config names for a decoder to read first."""
        roles = ["bos_token_id", "eos_token_id", "pad_token_id"]
        if self.kind == "encoder-decoder":
            roles = ["decoder_start_token_id", "pad_token_id"]
        for role in roles:
            value = getattr(self._config, role, None)
            token = value[0] if isinstance(value, list) and value else value
            if isinstance(token, int) and self.tokenizer.id_to_token(max(token, 0)) and token >= 0:
                return token
        return (self.encode("\n") or [0])[-1]

    def _find(self, *tokens: str) -> int | None:
        return next((i for i in map(self.tokenizer.token_to_id, tokens) if i is not None), None)

    def _padded(self, rows: list[list[int]], padding: int) -> Tensor:
        width = max(map(len, rows))
        padded = [row + [padding] * (width - len(row)) for row in rows]
        return torch.tensor(padded, device=self._device)


def by_length(lengths: Sequence[int], most_tokens: int) -> Iterator[list[int]]:
    """Yield indices of rows of like length, so that little of a batch is padding."""
    group: list[int] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        if group and (len(group) + 1) * lengths[index] > most_tokens:
            yield group
            group = []
        group.append(index)
    if group:
        yield group


def _hidden_words(text: str, seed: int) -> list[tuple[int, int]]:
    """Where a script has no spaces, a run of a few characters stands for a word."""
    words = [match.span() for match in regex.finditer(r"\S{1,20}(?!\S)|\S{1,4}", text)]
    count = min(len(words), max(1, round(HIDDEN_SHARE * len(words))))
    return sorted(random.Random(seed).sample(words, count))


def _inside(encoding: Encoding, spans: list[tuple[int, int]]) -> list[bool]:
    tokens = zip(encoding.offsets, encoding.special_tokens_mask, strict=True)
    return [not added and any(a < end <= b for a, b in spans) for (_, end), added in tokens]
