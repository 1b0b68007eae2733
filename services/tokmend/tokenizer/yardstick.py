"""The text that a job's token figures are measured on."""

from tokmend.record import Record
from tokmend.report.tokenizer import MeasuredOn
from tokmend.scripts.languages import english
from tokmend.tokenizer.file import TokenizerFile


class Yardstick(Record):
    kind: MeasuredOn
    lines: tuple[str, ...]
    sample: tuple[str, ...]
    """The language's built-in text, which has an English translation. It can be empty."""
    translation: tuple[str, ...] = ()
    """`lines` in English, for parallel text."""

    @property
    def estimate(self) -> bool:
        return self.kind == "built-in-sample"

    def english_tokens(self, file: TokenizerFile, tokens: int) -> float | None:
        """What English would need for `lines`, which take `tokens` under this tokenizer."""
        if self.translation:
            return file.count(self.translation)
        if not self.sample:
            return None
        return tokens * file.count(english().sample) / max(file.count(self.sample), 1)

    def premium(self, file: TokenizerFile, tokens: int) -> float | None:
        in_english = self.english_tokens(file, tokens)
        return tokens / in_english if in_english else None
