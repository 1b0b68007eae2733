"""Teacher-forced measures of a vocabulary, on lines that are neither trained nor judged on."""

import random
import time
from collections.abc import Sequence
from itertools import islice
from statistics import fmean

import regex

from tokmend.model.checkpoint.quantize import Int8Layers
from tokmend.model.data.chat import Chat, Reply
from tokmend.model.data.conversations import sentences
from tokmend.model.data.objective import Objective
from tokmend.model.evaluate.grading import Reading, render
from tokmend.model.evaluate.prompts import Prompt
from tokmend.model.evaluate.tasks import LEAST_READING
from tokmend.model.inputs import ModelInputs
from tokmend.model.journal import Journal
from tokmend.model.search.passage_loss import AIM, PassageLoss
from tokmend.report.quality import TriedSize

_READ, _OPENING = "Render the following in English.", "Rendered in English:\n\n"
_SENTENCE_BYTES, _ANSWER_BYTES = 130, 80
_LORA_CAUTION = 2
"""With LoRA a loss in reading counts so many times.

LoRA gains bits per byte by fitting the corpus, and so hides there what the rows cost the skills.
"""


class Validation:
    def __init__(
        self,
        inputs: ModelInputs,
        original: Objective,
        chat: Chat | None,
        lines: Sequence[str],
        prompts: int,
        int8: Int8Layers,
        journal: Journal,
    ) -> None:
        """Measure the original, which must not have grown yet.

        It only writes in `int8`, whose rounding costs a student more reading than it does its
        teacher.
        """
        began = time.monotonic()
        self._inputs, target = inputs, regex.compile(inputs.target_pattern)
        most = min(_SENTENCE_BYTES, original.model.context_tokens // 4)
        drawn = islice(sentences(lines, most, random.Random(0)), 20 * prompts)
        texts = sorted(dict.fromkeys(drawn), key=lambda text: len(text.encode()) < most / 2)
        self._loss = PassageLoss(original, lines, prompts, journal)
        self._reading, self._read = None, 0.0
        if chat:
            self._prompts = [
                Prompt(f"{_READ}\n\n{text}", _ANSWER_BYTES, opening=_OPENING)
                for text in texts[:prompts]
            ]
            rendered = [render(chat, prompt) for prompt in self._prompts]

            def ask() -> list[Reply]:
                with int8.enabled(with_head=True):
                    return chat.replies(original, rendered, [_ANSWER_BYTES] * len(rendered))

            self._replies = journal.keep("replies", list[Reply], ask)
            reading = Reading(chat, original, target)

            def read() -> tuple[float, list[float]]:
                saved = fmean(reading(original, self._prompts, self._replies))
                return saved, [reading.blind_bits[prompt] for prompt in self._prompts]

            self._read, blind = journal.keep("reading", tuple[float, list[float]], read)
            reading.blind_bits.update(zip(self._prompts, blind, strict=True))
            self._reading = reading if self._read >= LEAST_READING else None
        self.seconds = time.monotonic() - began

    def measure(
        self, student: Objective, new_tokens: int, saving: float, *, has_lora: bool
    ) -> TriedSize:
        kept = None
        change = self._loss.change(student, self._inputs.new_tokens.tokens)
        if self._reading:
            kept = fmean(self._reading(student, self._prompts, self._replies)) / self._read
        return TriedSize(
            new_tokens=new_tokens,
            saving=saving,
            reading=kept,
            loss_change=change,
            passed=self.harm(kept, change, has_lora=has_lora) <= 1,
        )

    def harm(self, reading: float | None, loss_change: float, *, has_lora: bool) -> float:
        """Give the larger of the two losses, as a share of what it may be."""
        margins, lost = self._inputs.margins, 0 if reading is None else 1 - reading
        lost *= _LORA_CAUTION if has_lora else 1
        return max(lost / max(margins.skill, 1e-9), loss_change / max(margins.target, 1e-9)) / AIM
