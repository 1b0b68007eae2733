"""These records say what was wrong with a tokenizer, what changed, and what was proved."""

from typing import Literal

from pydantic import computed_field

from tokmend.record import Record
from tokmend.report.source import Source
from tokmend.report.text import TextUsed
from tokmend.request import RegexMode, Strategy

Family = Literal["byte-level-bpe", "sentencepiece-bpe", "unigram", "wordpiece", "bytes"]
MeasuredOn = Literal["parallel", "held-out", "corpus", "built-in-sample"]
MEASURED_ON: dict[MeasuredOn, str] = {
    "parallel": "the parallel text",
    "held-out": "held-out text",
    "corpus": "the corpus",
    "built-in-sample": "the built-in sample",
}
FindingCode = Literal[
    "marks-split",
    "joiners-split",
    "sparse-vocabulary",
    "unreachable-tokens",
    "byte-fallback",
    "unknown-tokens",
    "lossy-round-trip",
    "special-collision",
    "unusual-spelling",
]


class Example(Record):
    text: str
    pieces: tuple[str, ...]
    """The text is cut into these. A part of a character is shown as bytes, like `<0xE0>`."""


class Finding(Record):
    code: FindingCode
    message: str
    example: Example


class ForecastPoint(Record):
    """A point says what one vocabulary size would save and cost. A page is 3,000 characters."""

    new_tokens: int
    tokens: int
    saving: float
    """The share of the original's tokens that is saved on the target's text."""
    premium: float | None
    added_parameters: int | None
    added_parameter_share: float | None
    kv_bytes_per_page: int | None
    context_characters: int | None
    cost_per_1000_pages: float | None = None
    monthly_saving: float | None = None
    saving_on_all_text: float | None = None
    """The same share of the whole corpus, where that has passages in other scripts too."""
    billed_saving: float | None = None
    """The same share of what a server bills, where the corpus is a log of requests."""

    @property
    def saving_on_the_bill(self) -> float:
        shares = self.billed_saving, self.saving_on_all_text, self.saving
        return next(share for share in shares if share is not None)


class BilledShares(Record):
    """Of all the tokens that a log is billed for, these shares are the target's text."""

    prompts: float
    answers: float


class ScriptRank(Record):
    """This estimates from built-in sample text how one script is served."""

    script: str
    language: str
    speakers: int
    premium: float
    unknown_share: float
    codes: tuple[FindingCode, ...]


class Recommendation(Record):
    action: Literal["repair", "nothing-to-repair", "too-little-text"]
    message: str
    strategy: Strategy | None = None
    new_tokens: int | None = None


class Diagnosis(Record):
    format_version: Literal[1] = 1
    source: Source
    family: Family
    scripts: tuple[str, ...]
    """With no script named, this is the worst-served one of `ranking`."""
    language: str | None
    """This is the code of the language asked for, or else of the one that the text resembles."""
    languages: tuple[str, ...] = ()
    """These are the codes of all that were asked for, or else that a source resembles."""
    measured_on: MeasuredOn
    estimate: bool
    """This says whether the figures rest on the built-in sample, which is about a page long."""
    characters: int
    tokens: int
    floor_tokens: int
    """This counts pre-tokens: no vocabulary can need fewer tokens while the pattern stays."""
    repaired_floor_tokens: int
    english_tokens: int | None
    premium: float | None
    """This is target tokens over English tokens, on `parallel` or estimated from the length."""
    premium_estimate: bool
    pattern_share: float
    """Only a new pattern can remove this share of the tokens above the repaired floor."""
    vocabulary_share: float
    characters_per_token: float
    byte_fallback_share: float
    unknown_share: float
    findings: tuple[Finding, ...]
    recommendation: Recommendation
    forecast: tuple[ForecastPoint, ...] = ()
    """The first point is the untouched tokenizer."""
    text: TextUsed | None = None
    """The forecast, and any repair, learns from this text."""
    ranking: tuple[ScriptRank, ...] = ()
    billed: BilledShares | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def above_floor(self) -> float:
        """This says how far the tokens are above the floor. Near 0, more vocabulary can't help."""
        return self.tokens / max(self.floor_tokens, 1) - 1


class PromiseCheck(Record):
    number: int
    name: str
    status: Literal["kept", "broken", "waived", "not-applicable"]
    detail: str


class TokenCounts(Record):
    """One text needs this many tokens before and after."""

    text: str
    """This names the text, such as `held-out` or a language."""
    estimate: bool
    before: int
    after: int
    change_range: tuple[float, float] | None = None
    """For an estimate, these are the least and the greatest after / before - 1 of a passage."""


class CorpusCounts(Record):
    """One source of a corpus is measured on its own held-out part."""

    source: str
    language: str | None
    """The text resembles the language of this English name."""
    share: float
    """This is its share of the traffic: its weight, or else its length."""
    held_out_bytes: int
    new_tokens: int
    """The held-out part uses this many of the new tokens."""
    before: int
    after: int


class Replacement(Record):
    id: int
    old_token: str
    new_token: str


class ReplacementMap(Record):
    """replacement_map.json lists every id that has changed its meaning."""

    format_version: Literal[1] = 1
    replacements: tuple[Replacement, ...]


class Rebuild(Record):
    """A tokenizer's repair names no model, because models that share a tokenizer share it."""

    strategy: Strategy
    regex: RegexMode
    pattern_before: str | None
    pattern_after: str | None
    llama_cpp_pre_tokenizer: str | None
    """`regex: portable` took this built-in type of llama.cpp."""
    vocabulary_before: int
    vocabulary_after: int
    new_tokens: int
    woken_ids: tuple[int, ...]
    """No text could produce these tokens before, and some text now does."""
    stranded_ids: tuple[int, ...]
    """No text produces these tokens any more."""
    recycled_ids: tuple[int, ...]
    renamed_specials: tuple[Replacement, ...]
    target: TokenCounts
    all_text: TokenCounts | None = None
    """The whole held-out text, where it has passages in other scripts too."""
    premium_before: float | None
    premium_after: float | None
    byte_fallback_share_after: float
    unknown_share_after: float
    examples_before: tuple[Example, ...]
    examples_after: tuple[Example, ...]
    neighbours: tuple[TokenCounts, ...]
    """These other languages are written in the target's characters."""
    other_scripts_changed: tuple[str, ...]
    """This is empty unless an option gave promise 1 up."""
    more_neighbours: tuple[str, ...] = ()
    """These languages change too, and have no estimate."""
    corpora: tuple[CorpusCounts, ...] = ()
    """A corpus of several sources has one row for each."""
    names_and_numbers: tuple[str, ...] = ()
    """A stored repair has these tokens that look private. A new one leaves them out."""
    names_left_out: tuple[str, ...] = ()
    """These words of the chats got no token, since they look like names or numbers."""
    remaining_findings: tuple[FindingCode, ...] = ()
    """The repaired tokenizer still shows these defects on the measured text."""
    notes: tuple[str, ...] = ()


class NewToken(Record):
    id: int
    text: str
    kind: Literal["new", "recycled", "woken"]
    count: int
    """The repaired tokenizer produces it this often on the training text."""
    old_ids: tuple[int, ...]
    """The original tokenizer made these ids of the same bytes."""


class NewTokens(Record):
    """new_tokens.json lists every id whose rows must be initialised."""

    format_version: Literal[1] = 1
    total_count: int
    """This counts all tokens of the training text under the repaired tokenizer, old ones too."""
    tokens: tuple[NewToken, ...]
