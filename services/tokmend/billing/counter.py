"""Count requests in one model's tokens, as a server bills them."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from tokmend.billing.lengths import Lengths
from tokmend.corpus.requests import CUT_OFF, Request
from tokmend.errors import InputError
from tokmend.report.source import Source
from tokmend.scripts.target import Target
from tokmend.source.chat_template import REFUSALS, load_as_served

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


class Lines(NamedTuple):
    """The tokens that each line of some texts is billed in all, and those of the whole texts."""

    tokens: dict[str, int]
    whole: int

    def share(self, target: Target) -> float:
        own = sum(count for line, count in self.tokens.items() if target.is_language_of(line))
        return min(own / max(self.whole, 1), 1)


class Counted(NamedTuple):
    """What a bill needs of a counter, whose tokenizer can then be freed."""

    totals: Totals
    has_template: bool
    prompts: Lines
    answers: Lines


class TokenCounter:
    """No token reaches across a special one, so a prompt is counted, and cached, turn by turn."""

    def __init__(self, source: Source) -> None:
        engine, self._template = load_as_served(source)
        self._model, self._lengths, self._totals = source.model, Lengths(engine), Totals()
        probe = self._template.render(_PROBE) if self._template else ""
        added = engine.get_added_tokens_decoder().values()
        cuts = [t.content for t in added if t.special and not (t.normalized or t.single_word)]
        used = sorted((each for each in cuts if each in probe), key=len, reverse=True)
        self._cut = re.compile(f"({'|'.join(map(re.escape, used)) or '(?!)'})")
        self._prefixes: set[int] = set()

    def add(self, requests: Sequence[Request]) -> None:
        totals, rendered = self._totals, []
        for number, request in enumerate(requests, start=totals.requests + 1):
            rendered.append(self._render(request, number))
        prompts = [self._segments(each.prompt) for each in rendered]
        answers = self._lengths.of([each.answer for each in rendered])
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

    def counted(self, sample: Sequence[Request]) -> Counted:
        """The totals are of all that was added, and the lines are of `sample`."""
        rendered = [self._render(each, None) for each in sample]
        prompts = self._lines([each.prompt for each in rendered], 0)
        answers = self._lines([e.answer for e in rendered], sum(e.ends_turn for e in rendered))
        return Counted(self._totals, bool(self._template), prompts, answers)

    def _lines(self, texts: list[str], ends: int) -> Lines:
        parts = (part for text in texts for part in self._cut.split(text)[::2])
        uses = Counter(line for part in parts for line in part.split("\n"))
        lengths = zip(uses, self._lengths.of([*uses]), strict=True)
        whole = sum(self._count([each for text in texts for each in self._segments(text)]))
        return Lines({line: uses[line] * length for line, length in lengths}, whole + ends)

    def _render(self, request: Request, number: int | None) -> Rendered:
        messages, tools, answer = request
        said = "".join(str(answer.get(k, "")) for k in _GENERATED) if answer else ""
        ends = answer is not None and CUT_OFF not in answer
        if request.is_plain or not self._template:
            return Rendered("\n".join(each["content"] for each in messages), said, ends)
        try:
            prompt = self._template.render(messages, tools)
            if not (answer and answer.get("tool_calls")):
                return Rendered(prompt, said, ends)
            whole = self._template.render([*messages, answer], tools, opens_answer=False)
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
        lengths = self._lengths.of([text for text, _ in segments])
        return [length - shared for length, (_, shared) in zip(lengths, segments, strict=True)]
