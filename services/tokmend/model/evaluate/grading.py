"""What an answer is worth, with no labels: by the text itself, or by the original's likelihood."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import regex
from sacrebleu.metrics import CHRF

from tokmend.model.data.chat import Chat, Reply
from tokmend.model.data.objective import Objective
from tokmend.model.data.passages import character_runs, distinct_share
from tokmend.model.evaluate.generation import script_share
from tokmend.model.evaluate.prompts import TOOL_ARGUMENT, TOOL_NAME, Prompt
from tokmend.model.evaluate.score import bits_after

Grader = Callable[[Objective, Sequence[Prompt], Sequence[Reply]], list[float]]
"""A grader gives a model's score for each prompt."""

_CHRF = CHRF()
_ARGUMENT = regex.compile(rf"""{TOOL_ARGUMENT}(?:>|["']?\s*[:=]\s*["'])\s*([^"'<\n]+)\s*["'<]""")
_LEAST_ENGLISH_BYTES = 16


def render(chat: Chat, prompt: Prompt) -> str:
    turn = {"role": "user", "content": prompt.text}
    return chat.render([turn], list(prompt.tools) or None, thinks=prompt.thinks) + prompt.opening


def each(grade: Callable[[str, Reply], float]) -> Grader:
    """Make a grader of a function of what was expected and one reply."""
    return lambda _, prompts, replies: list(map(grade, (p.expected for p in prompts), replies))


def chrf(expected: str, reply: Reply) -> float:
    return float(_CHRF.sentence_score(reply.text, [expected]).score) / 100


def recall(expected: str, reply: Reply) -> float:
    """Give the share of the expected text's runs of four characters that the reply has."""
    runs = character_runs(expected.strip())
    return sum(run in reply.text for run in runs) / len(runs)


def has_words(expected: str, reply: Reply) -> float:
    words = expected.split()
    return sum(word in reply.text for word in words) / len(words)


def has_form(expected: str, reply: Reply) -> float:
    return float(bool(regex.search(expected, reply.text)))


def has_ended(_: str, reply: Reply) -> float:
    return float(reply.ended and bool(reply.text))


def tool_call(expected: str, reply: Reply) -> float:
    """Give the chrF of a well-formed call's argument, in JSON, XML or Python's syntax."""
    text = reply.text
    if "{" in text and TOOL_NAME in text:
        try:
            call = json.JSONDecoder().raw_decode(text, text.index("{"))[0]
            text = f"{TOOL_NAME} {json.dumps(call, ensure_ascii=False)}"
        except ValueError:
            return 0.0
    argument = _ARGUMENT.search(text) if TOOL_NAME in text else None
    return chrf(expected, Reply(argument[1], reply.ended)) if argument else 0.0


@dataclass(frozen=True)
class Reading:
    """Grades by the bits a byte that reading the passage saves on the original's English answer.

    The saving is counted from what that answer costs the original after another passage. So a
    model that takes nothing from the passage scores 0, and its own wording never counts.
    """

    chat: Chat
    original: Objective
    target: regex.Pattern[str]
    blind_bits: dict[Prompt, float] = field(default_factory=dict)

    def __call__(
        self, model: Objective, prompts: Sequence[Prompt], replies: Sequence[Reply]
    ) -> list[float]:
        english = [self.target.split(reply.text, 1)[0].rstrip() for reply in replies]
        english = [text if len(text.encode()) >= _LEAST_ENGLISH_BYTES else "" for text in english]
        if model is self.original:
            others = [*prompts[1:], prompts[0]]
            blind = self._costs(model, others, english)
            self.blind_bits.update(zip(prompts, blind, strict=True))
        bits = self._costs(model, prompts, english)
        return [self.blind_bits[prompt] - own for prompt, own in zip(prompts, bits, strict=True)]

    def _costs(self, model: Objective, prompts: Sequence[Prompt], texts: list[str]) -> list[float]:
        answers = [self.original.encode(text) for text in texts]
        bits = bits_after(model, _contexts(self.chat, model, prompts), answers)
        return list(map(_per_byte, bits, texts))


@dataclass(frozen=True)
class Writing:
    """Grades by the probability per byte that the original gives an answer, times the share of
    its letters that are in the script, times the share of it that is no repetition.

    A token costs only its surprise beyond what the original expects at that place. So the other
    side of a near tie is free, and the answer's subject, easy or hard, makes no difference.
    """

    chat: Chat
    original: Objective
    target: regex.Pattern[str]
    usual_share: float
    """This share of the letters of real text are the target's."""

    def __call__(
        self, _: Objective, prompts: Sequence[Prompt], replies: Sequence[Reply]
    ) -> list[float]:
        judge, end = self.original, [] if self.chat.turn_end is None else [self.chat.turn_end]
        answers = [judge.encode(reply.text) + end * reply.ended for reply in replies]
        bits = bits_after(judge, _contexts(self.chat, judge, prompts), answers, beyond_entropy=True)
        return [
            2 ** -_per_byte(cost, reply.text) * self._soundness(reply.text)
            for cost, reply in zip(bits, replies, strict=True)
        ]

    def _soundness(self, text: str) -> float:
        in_script = script_share([text], self.target) / self.usual_share
        return min(in_script, 1) * distinct_share(text)


def _contexts(chat: Chat, model: Objective, prompts: Sequence[Prompt]) -> list[list[int]]:
    return [model.encode(render(chat, prompt), specials=True) for prompt in prompts]


def _per_byte(bits: float, text: str) -> float:
    return bits / max(len(text.encode()), 1)
