"""English for replay and evaluation, written by the original model where there is no other."""

from collections.abc import Iterator
from itertools import cycle
from pathlib import Path
from typing import Literal, Self

from tokmend.model.checkpoint.load import LanguageModel
from tokmend.model.data import passages
from tokmend.model.data.chat import Chat
from tokmend.model.data.generate import Sampling, generate
from tokmend.model.data.objective import Objective, TokenRow
from tokmend.model.data.prefix import choose_prefix
from tokmend.model.inputs import ModelInputs
from tokmend.record import Record
from tokmend.scripts.languages import english

GENERATED = "text that the original model wrote"
BUILT_IN = "the built-in English sample"

_HELD_OUT_SHARE, _MOST_HELD_OUT_LINES, _MOST_REPLAY_BYTES = 0.3, 2000, 8_000_000
_OPENINGS = (
    "The", "In", "A", "On", "He", "She", "It", "We", "They", "But", "After", "When", "Police",
    "Officials", "Last", "This", "There", "I", "According", "How", "You", "If", "Mr", "For", "At",
    "One", "As", "Some", "What",
)  # fmt: skip
_QUESTIONS = (
    "Give me one tip for sleeping better.",
    "Which planet is the largest?",
    "Write a Python function that reverses a string.",
    'Turn this into JSON with the keys "title" and "year": Dune came out in 1965.',
    "Thank you, that was helpful!",
    "What is 12 times 4?",
    "Rewrite this politely: send me the file now.",
    'You can call {"name": "search", "arguments": {"query": "..."}}. Look up the price of tea.',
    "Is a whale a fish? Answer briefly.",
    "Summarise this: The meeting was moved to Friday because the manager was ill.",
    "Translate 'good morning' into Spanish.",
    "Good evening! Who are you?",
    "List three fruits.",
    "In which year did the Second World War end?",
    "What does a thermometer measure?",
    "Write two lines of verse about rain.",
)


class Replay(Record):
    """Text on which the model must stay as it was."""

    format_version: Literal[1] = 1
    english: list[str]
    held_out_english: list[str]
    source: str
    conversations: list[list[int]] = []
    """These are a chat model's own answers, each after its rendered question."""
    turn_end: int | None = None
    prefix: tuple[int, ...] = ()
    """Every model of the job reads these ids before a passage."""

    def objective(self, model: LanguageModel, tokenizer_file: Path) -> Objective:
        return Objective(model, tokenizer_file, self.prefix, self.turn_end)

    def plain_rows(self, objective: Objective, seed: int) -> Iterator[TokenRow]:
        tokens = objective.model.preset.replay_tokens
        english = objective.stream(self.english, tokens, seed)
        if objective.kind != "causal":
            return english
        code = passages.code_passages(passages.REPLAYED_MODULES, 1000)
        return map(next, cycle([english, english, objective.stream(code, tokens, seed)]))

    def rows(self, objective: Objective, seed: int) -> Iterator[TokenRow]:
        plain = self.plain_rows(objective, seed)
        if not self.conversations:
            return plain
        chats = (TokenRow(list(ids[:-1]), list(ids[1:])) for ids in cycle(self.conversations))
        return map(next, cycle([plain, plain, chats]))

    @classmethod
    def gather(cls, inputs: ModelInputs, original: Objective) -> Self:
        chat = Chat.find(inputs.tokenizer, original)
        target = passages.read_lines(inputs.texts.train)
        prefix = choose_prefix(original, chat, [target, english().sample])
        lines, source = _english(inputs, original.after(prefix))
        preset = original.model.preset
        held_out = min(int(len(lines) * _HELD_OUT_SHARE) + 1, _MOST_HELD_OUT_LINES)
        unseen = set(lines[:held_out])
        replayed = [line for line in lines[held_out:] if line not in unseen] or list(
            english().sample
        )
        conversations = []
        if chat:
            answers = chat.answers(original, _QUESTIONS, 2 * preset.sample_tokens)
            prompts = chat.prompts(original, _QUESTIONS)
            longest = original.model.context_tokens
            conversations = [(a + b)[-longest:] for a, b in zip(prompts, answers, strict=True)]
        return cls(
            english=passages.spread(replayed, _MOST_REPLAY_BYTES),
            held_out_english=lines[:held_out],
            source=source,
            conversations=conversations,
            turn_end=chat and chat.turn_end,
            prefix=prefix,
        )


def _english(inputs: ModelInputs, original: Objective) -> tuple[list[str], str]:
    texts = inputs.texts
    if texts.english and texts.english_source and (lines := passages.read_lines(texts.english)):
        return lines, texts.english_source
    if original.kind == "causal" and (lines := _written(original, inputs.seed)):
        return lines, GENERATED
    return list(english().sample), BUILT_IN


def _written(original: Objective, seed: int) -> list[str]:
    """Draw nearly plain samples of the model's own distribution."""
    preset = original.model.preset
    openings = [_OPENINGS[index % len(_OPENINGS)] for index in range(8 * preset.samples)]
    prompts = [[*original.prefix, *original.encode(opening)] for opening in openings]
    sampling = Sampling(seed, top_k=200, temperature=1.0)
    written = generate(original, prompts, 2 * preset.sample_tokens, sampling)
    texts = original.tokenizer.decode_batch(
        [a[len(original.prefix) :] + b for a, b in zip(prompts, written, strict=True)]
    )
    return [text for text in (text.replace("\ufffd", "").strip() for text in texts) if text]
