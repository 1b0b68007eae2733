"""A model's chat template, found and rendered by transformers as a server would."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from jinja2 import TemplateError
from tokenizers import Tokenizer

from tokmend.errors import InputError
from tokmend.report.source import Source
from tokmend.source.fetch import fetch_small_files

Message = dict[str, Any]
Tool = dict[str, Any]

REFUSALS = (TemplateError, TypeError, ValueError, LookupError, AttributeError)
"""A template raises these on a role, an order of turns or a tool that it does not take."""

_PROCESSOR_FILES = ("chat_template.json", "processor_config.json")
_PROBE = "A probe's text"
_THINKING_SWITCHES = ("enable_thinking", "thinking")


@dataclass(frozen=True)
class ChatTemplate:
    tokenizer: Any
    """This is a transformers tokenizer."""
    takes_parts: bool
    """It reads a turn's content only as a list of parts."""

    @classmethod
    def find(cls, tokenizer: Any, folder: Path) -> Self | None:
        """Return None where no template renders a user's words."""
        tokenizer.chat_template = tokenizer.chat_template or _of_processor(folder)
        if not tokenizer.chat_template:
            return None
        candidates = (cls(tokenizer, takes_parts) for takes_parts in (False, True))
        return next((each for each in candidates if _PROBE in each._probe()), None)

    def render(
        self,
        messages: Sequence[Message],
        tools: Sequence[Tool] | None = None,
        *,
        opens_answer: bool = True,
        thinks: bool | None = None,
    ) -> str:
        """Without `thinks`, the template's own default holds."""
        if self.takes_parts:
            messages = [m | {"content": [{"type": "text", "text": m["content"]}]} for m in messages]
        switches = {} if thinks is None else dict.fromkeys(_THINKING_SWITCHES, thinks)
        text: str = self.tokenizer.apply_chat_template(
            messages, tools or None, tokenize=False, add_generation_prompt=opens_answer, **switches
        )
        return text

    @cached_property
    def can_think(self) -> bool:
        on, off = self._probe(thinks=True), self._probe(thinks=False)
        return on != off or opens_a_thought(on)

    def _probe(self, *, thinks: bool | None = None) -> str:
        try:
            return self.render([{"role": "user", "content": _PROBE}], thinks=thinks)
        except REFUSALS:
            return ""


def load_as_served(source: Source) -> tuple[Tokenizer, ChatTemplate | None]:
    """Load a source's tokenizer as transformers builds it, with its template."""
    from transformers import AutoTokenizer

    folder = fetch_small_files(source)
    try:
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        engine = tokenizer.backend_tokenizer
    except Exception as error:
        message = f"transformers cannot load the tokenizer of {source.model}; choose another model"
        raise InputError("unsupported-tokenizer", message) from error
    return engine, ChatTemplate.find(tokenizer, folder)


def opens_a_thought(prompt: str) -> bool:
    return bool(re.search(r"<think>\s*\Z", prompt[-32:]))


def _of_processor(folder: Path) -> str | dict[str, str] | None:
    if not any((folder / name).exists() for name in _PROCESSOR_FILES):
        return None
    from transformers import ProcessorMixin

    settings, rest = ProcessorMixin.get_processor_dict(folder)
    found: str | dict[str, str] | None = settings.get("chat_template") or rest.get("chat_template")
    return found
