"""Talking to a model through its chat template."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import regex
import transformers

from tokmend.model.data.generate import Sampling, clip, generate
from tokmend.model.data.objective import Objective
from tokmend.source.chat_template import REFUSALS, ChatTemplate, Message, Tool, opens_a_thought

_MARK = "ANSWER"
THOUGHT = regex.compile(
    r"(?:<think>|\[THINK\]|<\|channel\|>analysis).*?(?:</think>|\[/THINK\]|final<\|message\|>|\Z)",
    regex.DOTALL,
)
_THOUGHT_TOKENS, _STUCK_TOKENS = 512, 16


@dataclass(frozen=True)
class Reply:
    text: str
    """Any thought is left out."""
    ended: bool
    """The model ended its turn within the room that it had."""


@dataclass(frozen=True)
class Chat:
    template: ChatTemplate
    stops: tuple[int, ...]
    turn_end: int | None
    """The template puts this one of `stops` after an answer."""

    @classmethod
    def find(cls, tokenizer_folder: Path, original: Objective) -> Self | None:
        """Return None where there is no template, or it cannot render a plain exchange."""
        model = original.model
        if model.kind != "causal":
            return None
        tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(tokenizer_folder)
        if not (template := ChatTemplate.find(tokenizer, tokenizer_folder)):
            return None
        turns = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": _MARK}]
        try:
            ending = template.render(turns, opens_answer=False).rpartition(_MARK)[2]
        except REFUSALS:
            return None
        named = model.module.generation_config.eos_token_id
        named = [*(named if isinstance(named, list) else [named]), tokenizer.eos_token_id]
        stops = tuple(dict.fromkeys(each for each in named if each is not None))
        ids = tokenizer.encode(ending, add_special_tokens=False)
        return cls(template, stops, next((each for each in ids if each in stops), None))

    def render(
        self,
        messages: Sequence[Message],
        tools: Sequence[Tool] | None = None,
        *,
        thinks: bool | None = False,
    ) -> str:
        """Render a conversation up to the start of the answer. None is the template's default."""
        text = self.template.render(messages, tools, thinks=thinks)
        # Some templates open the thought themselves, and have no switch for it.
        return f"{text}\n</think>\n\n" if thinks is False and opens_a_thought(text) else text

    def prompts(self, objective: Objective, questions: Sequence[str]) -> list[list[int]]:
        texts = (self.render([{"role": "user", "content": question}]) for question in questions)
        return [objective.encode(text, specials=True) for text in texts]

    def answers(
        self,
        objective: Objective,
        questions: Sequence[str],
        tokens: int,
        sampling: Sampling | None = None,
    ) -> list[list[int]]:
        return generate(objective, self.prompts(objective, questions), tokens, sampling, self.stops)

    def replies(
        self, objective: Objective, prompts: Sequence[str], most_bytes: Sequence[int]
    ) -> list[Reply]:
        """Answer rendered prompts greedily. Room is in bytes, and so alike for any tokenizer.

        An answer that is stuck on one or two tokens is given up.
        """

        def shown(row: int, ids: list[int]) -> str:
            return self._shown(objective, ids, "<think>" * opens_a_thought(prompts[row]))

        def is_full(row: int, ids: list[int]) -> bool:
            is_stuck = len(ids) >= _STUCK_TOKENS and len(set(ids[-_STUCK_TOKENS:])) <= 2
            return is_stuck or len(shown(row, ids).encode()) > most_bytes[row]

        rows = [objective.encode(prompt, specials=True) for prompt in prompts]
        spare = [max(objective.model.context_tokens - len(row), 1) for row in rows]
        limits = [min(a + _THOUGHT_TOKENS, b) for a, b in zip(most_bytes, spare, strict=True)]
        written = generate(objective, rows, limits, None, self.stops, is_full)
        return [
            Reply(clip(shown(row, ids).strip(), most_bytes[row]), ids[-1] in self.stops)
            for row, ids in enumerate(written)
        ]

    def text(self, objective: Objective, ids: Sequence[int]) -> str:
        """Give an answer as a user sees it, with no thought and no end of turn."""
        return self._shown(objective, ids).strip()

    def _shown(self, objective: Objective, ids: Sequence[int], opening: str = "") -> str:
        shown = [each for each in ids if each not in self.stops]
        text = objective.tokenizer.decode(shown, skip_special_tokens=False)
        return THOUGHT.sub("", opening + text)
