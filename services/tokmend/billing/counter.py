"""Count requests in one model's tokens, as a server bills them."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from tokmend.corpus.requests import Request
from tokmend.errors import InputError
from tokmend.report.source import Source
from tokmend.scripts.target import Target
from tokmend.source.chat_template import REFUSALS, ChatTemplate
from tokmend.source.fetch import fetch_small_files

_MOST_REMEMBERED = 400_000
_GENERATED = ("reasoning_content", "content")
_PROBE = [{"role": role, "content": "a"} for role in ("user", "assistant", "user")]

_Segment = tuple[str, int]
"""A text, with the number of special tokens at its ends that other segments count."""


class Rendered(NamedTuple):
    prompt: str
    answer: str
    ends_turn: bool
    """The token that ends the turn is generated too, and is not in `answer`."""


@dataclass
class Totals:
    requests: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    longest: int = 0


class TokenCounter:
    """No token reaches across a special one, so a turn that was seen before is not counted anew."""

    def __init__(self, source: Source) -> None:
        from transformers import AutoTokenizer

        folder, self._model = fetch_small_files(source), source.model
        try:
            tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
            self._engine = tokenizer.backend_tokenizer
        except Exception as error:
            message = f"transformers cannot load the tokenizer of {source.model}; leave it out"
            raise InputError("unsupported-tokenizer", message) from error
        self._engine.no_truncation()
        self._engine.no_padding()
        self.template, self.totals = ChatTemplate.find(tokenizer, folder), Totals()
        probe = self.template.render(_PROBE) if self.template else ""
        added = self._engine.get_added_tokens_decoder().values()
        cuts = [t.content for t in added if t.special and not (t.normalized or t.single_word)]
        used = sorted((each for each in cuts if each in probe), key=len, reverse=True)
        self._cut = re.compile(f"({'|'.join(map(re.escape, used)) or '(?!)'})")
        self._counts: dict[int, int] = {}
        self._prefixes: set[int] = set()

    def add(self, requests: Sequence[Request]) -> None:
        totals, rendered = self.totals, []
        for number, request in enumerate(requests, start=totals.requests + 1):
            rendered.append(self._render(request, number))
        prompts = [self._segments(each.prompt) for each in rendered]
        answers = self._count([(each.answer, 0) for each in rendered])
        counts = iter(self._count([*chain.from_iterable(prompts)]))
        if len(self._prefixes) > _MOST_REMEMBERED:
            self._prefixes.clear()
        for segments, answer, each in zip(prompts, answers, rendered, strict=True):
            read = prefix = 0
            for segment in segments:
                read, prefix = read + (count := next(counts)), hash((prefix, segment))
                totals.cached_tokens += count * (prefix in self._prefixes)
                self._prefixes.add(prefix)
            totals.requests += 1
            totals.input_tokens += read
            totals.output_tokens += answer + each.ends_turn
            totals.longest = max(totals.longest, read + answer + each.ends_turn)

    def target_shares(self, sample: Sequence[Request], target: Target) -> tuple[float, float]:
        """Give the shares of the input and of the output that are passages in the target."""
        rendered = [self._render(each, None) for each in sample]

        def share(texts: list[str], ends: int) -> float:
            parts = (part for text in texts for part in self._cut.split(text)[::2])
            lines = filter(target.is_language_of, (x for part in parts for x in part.split("\n")))
            whole = sum(self._count([each for text in texts for each in self._segments(text)]))
            own = self._count([(line, 0) for line in lines])
            return min(sum(own) / max(whole + ends, 1), 1)

        prompts, answers, ends = map(list, zip(*rendered, strict=True))
        return share(prompts, 0), share(answers, sum(ends))

    def _render(self, request: Request, number: int | None) -> Rendered:
        messages, tools, answer = request
        said = "".join(str(answer.get(k, "")) for k in _GENERATED) if answer else ""
        if request.is_plain or not self.template:
            return Rendered("\n".join(each["content"] for each in messages), said, bool(answer))
        try:
            prompt = self.template.render(messages, tools)
            if not (answer and answer.get("tool_calls")):
                return Rendered(prompt, said, bool(answer))
            whole = self.template.render([*messages, answer], tools, opens_answer=False)
        except REFUSALS as error:
            which = f"request {number:,}" if number else "a request"
            message = f"the chat template of {self._model} refuses {which} of the log ({error})"
            raise InputError("request-refused", f"{message}; leave out one of the two") from error
        shared = len(os.path.commonprefix([prompt, whole]))  # noqa: RUF071 (these are no paths)
        return Rendered(prompt, whole[shared:].rstrip(), ends_turn=False)

    def _segments(self, text: str) -> list[_Segment]:
        """A special token can swallow the space beside it, so a segment keeps both of its own."""
        parts = ["", *self._cut.split(text), ""]
        return [
            ("".join(parts[at : at + 3]), int(bool(parts[at + 2])))
            for at in range(0, len(parts) - 2, 2)
        ]

    def _count(self, segments: Sequence[_Segment]) -> list[int]:
        if len(self._counts) > _MOST_REMEMBERED:
            self._counts.clear()
        fresh = [*{text: None for text, _ in segments if hash(text) not in self._counts}]
        try:
            encoded = self._engine.encode_batch_fast(fresh, add_special_tokens=False)
        except TypeError as error:
            message = "a request of the log holds half of a character; mend or remove it"
            raise InputError("corpus-undecodable", message) from error
        self._counts.update(zip(map(hash, fresh), map(len, encoded), strict=True))
        return [self._counts[hash(text)] - shared for text, shared in segments]
