"""Every finding is drawn from the same evidence."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import regex

from tokmend.corpus.words import Words
from tokmend.report.tokenizer import Example
from tokmend.scripts.target import JOINERS, Target, class_body
from tokmend.tokenizer.format.file import TokenizerFile
from tokmend.tokenizer.format.measure import TokenStats, example

_CHARACTERS_READ = 60_000


@dataclass(frozen=True)
class Evidence:
    file: TokenizerFile
    target: Target
    lines: Sequence[str]
    """This text is measured."""
    words: Words
    """This is all the text that there is, for defects that are rare."""
    stats: TokenStats
    premium: float | None = None
    specials_in_use: frozenset[str] = frozenset()
    corpus_lines: Sequence[str] = ()
    """A sample of the user's own text, whichever text is measured."""

    @cached_property
    def real_words(self) -> list[str]:
        """List words of the measured text, the most frequent of a good length first."""
        counts = Counter(word_pattern(self.target).findall(" ".join(self.lines)[:_CHARACTERS_READ]))
        return sorted(counts, key=lambda word: (len(word) < 5, -counts[word]))

    def word_with(self, wanted: Callable[[list[int]], bool]) -> Example | None:
        """Find the first real word whose ids are of the wanted kind."""
        pairs = zip(self.real_words, self.file.encode(self.real_words), strict=True)
        return next((example(self.file, word) for word, ids in pairs if wanted(ids)), None)


@lru_cache(maxsize=16)
def word_pattern(target: Target) -> regex.Pattern[str]:
    """Match a word of the target, or a short stretch of one where it writes no spaces."""
    inside = class_body([*target.characters, *target.shared_marks, *JOINERS])
    if "Latn" in target.codes:
        return regex.compile(rf"\b[A-Za-z]*{target.pattern.pattern}\p{{L}}*")
    return regex.compile(rf"(?=\p{{L}}){target.pattern.pattern}[{inside}]{{0,11}}\p{{M}}*")
