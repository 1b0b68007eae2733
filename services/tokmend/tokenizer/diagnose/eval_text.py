"""A job's token figures are measured on its evaluation text."""

from tokmend.record import Record
from tokmend.report.tokenizer import MeasuredOn
from tokmend.scripts.length import english_length, english_reference
from tokmend.tokenizer.format.file import TokenizerFile


class EvalText(Record):
    kind: MeasuredOn
    lines: tuple[str, ...]
    translation: tuple[str, ...] = ()
    """For parallel text, these are `lines` in English."""
    others: tuple[str, ...] = ()
    """The same text's passages in other scripts. `lines` are only the target's."""

    @property
    def estimate(self) -> bool:
        return self.kind == "built-in-sample"

    def english_tokens(self, file: TokenizerFile) -> float:
        """Count the tokens that say the same in English, on a translation or by estimate."""
        if self.translation:
            return max(file.count(self.translation), 1)
        reference = english_reference()
        return file.count(reference) * english_length(self.lines) / english_length(reference)
