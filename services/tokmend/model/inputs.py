"""What the three model stages are given."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path

from tokenizers import Tokenizer

from tokmend.model.config import TrainConfig
from tokmend.report.quality import Margins
from tokmend.report.tokenizer import NewTokens
from tokmend.request import ControlMatch, JobOptions, Mode


@dataclass(frozen=True)
class Texts:
    """UTF-8 files with one paragraph a line."""

    train: Path
    """This is a shuffled, bounded sample, or with `real_text` false, words from the lexicon."""
    held_out: Path
    """This is never learned from. It can be short, or empty."""
    held_out_source: str
    real_text: bool
    english: Path | None
    """This serves replay and evaluation. Where it is None, the original writes its own."""
    english_source: str | None
    parallel: tuple[Path, Path] | None
    chats: Path | None = None
    """These JSON Lines are the user's chats, shuffled, as `{"messages": [{"role", "content"}]}`.

    Each ends in an answer, and has no held-out text. Their turns are in `train` too.
    """
    corpora: tuple[tuple[str, Path], ...] = ()
    """Where there are several sources, each one's name comes with its own held-out part."""
    tests: Path | None = None
    """These are the user's `UserTests`. Only the evaluation reads them."""


@dataclass(frozen=True)
class ModelInputs:
    source: Path
    """This folder has the original config and safetensors weights."""
    old_tokenizer: Path
    tokenizer: Path
    """This folder has the repaired tokenizer's finished files."""
    new_tokens: NewTokens
    target_pattern: str
    """This `regex` character class matches one target character."""
    texts: Texts
    budget_seconds: float | None
    control: bool
    seed: int
    min_rows: int | None = None
    """Models that share a tokenizer are given one value, and so end with equal row counts."""
    config: TrainConfig = field(default_factory=TrainConfig)
    control_match: ControlMatch = "time"
    margins: Margins = field(default_factory=lambda: Margins.of(JobOptions()))
    processes: int | None = None
    """This many train together. The default is one for each GPU."""
    mode: Mode = "full"
    """In `read` mode the model reads the new tokens, and writes only the old ones."""
    language: str | None = None
    """This is the target language's English name, where it is known."""
    budget_tokens: int | None = None
    stretch: float = 1.0
    """A slow CPU gets this many times the default budget's seconds, for the same work."""
    resumed: Path | None = None
    """Training goes on from this checkpoint, a repair of `source`."""
    optional_tokens: tuple[str, ...] = ()
    """These new tokens may be dropped, and those that save most come first."""

    @property
    def resumed_ids(self) -> set[int]:
        """The checkpoint that is resumed has rows for these. Optional tokens are new to it."""
        if self.resumed is None:
            return set()
        vocabulary = Tokenizer.from_file(str(self.tokenizer / "tokenizer.json"))
        optional = set(map(vocabulary.token_to_id, self.optional_tokens))
        return {token.id for token in self.new_tokens.tokens} - optional


CutBack = Callable[[Collection[str]], ModelInputs]
"""This rebuilds the tokenizer without these optional tokens, nor those that it dropped before."""
