"""The command line, the HTTP API and Python all build this one value from what a user asks."""

import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from tokmend.addresses import model_id
from tokmend.errors import InputError
from tokmend.record import Record

Name = Annotated[str, Field(min_length=1, max_length=1024, pattern=r"^[^\x00-\x1f]+$")]
ModelName = Annotated[Name, BeforeValidator(model_id)]
Sources = Annotated[tuple[Name, ...], Field(max_length=1000)]
RepoId = Annotated[
    str,
    Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,95}/[A-Za-z0-9_][A-Za-z0-9._-]{0,95}$"),
    BeforeValidator(model_id),
]
Strategy = Literal["extend", "in-place"]
RowMethod = Literal["fitted", "mean"]
ControlMatch = Literal["time", "steps", "bytes"]
MOST_WEIGHTS = 16
Weights = Annotated[
    tuple[Annotated[float, Field(ge=1e-6, le=1e12)], ...], Field(max_length=MOST_WEIGHTS)
]
Mode = Literal["full", "read"]
RegexMode = Literal["scoped", "portable", "keep"]
Kind = Literal["repair", "diagnose", "evaluate", "cost"]

_MULTIPLES = {"": 1, "K": 10**3, "M": 10**6, "B": 10**9, "T": 10**12}
_WANTED = {
    "push": "give a repo id, like owner/name",
    "org": "give the name of a Hub organisation or user, like HuggingFaceTB",
    "collection": "give a collection's address, or its slug, like owner/name-123abc",
    "models": "give Hub ids, like owner/name",
}


class Price(Record):
    """Each is for a million tokens, in any currency."""

    input: float
    cached: float
    output: float

    @classmethod
    def parse(cls, text: str) -> tuple[str, Self]:
        """`acme/chat=0.2/0.6` gives the model and its price. One figure is for every token."""
        model, _, figures = text.rpartition("=")
        number = r" *\d*\.?\d+(e-?\d{1,2})? *"
        if len(figures) > 80 or not re.fullmatch(rf"{number}(/{number}){{0,2}}", figures):
            raise ValueError(f"{text!r} is no price; write it like 0.2/0.6 or acme/chat=2/0.5/8")
        given = [float(each) for each in figures.split("/")]
        cached = given[1] if len(given) == 3 else given[0]
        return model and str(model_id(model)), cls(input=given[0], cached=cached, output=given[-1])


class JobOptions(Record):
    """The options are all of a request but the model, the script and the destination."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    language: Name | None = None
    """Name languages by code or in English, joined by commas. They imply their scripts."""
    apply: Name | None = None
    """Carry this finished repair over to a fine-tune of its original. A budget tops it up."""
    resume: Name | None = None
    """Train this finished repair of the model further. It keeps its tokens, and may gain more."""
    base: Name | None = None
    """Name the original of the repair to apply or evaluate. The default is in its report."""
    corpus: Sources = ()
    """Give text in the target script. Without it, FineWeb-2 or the lexicon is used."""
    corpus_weights: Weights = ()
    """Give each corpus's share of your traffic, in order, like 5,3,1. The default is its size."""
    replay: Sources = ()
    """Give English text to keep the model's English in place."""
    parallel: tuple[Name, Name] | None = None
    """Give target text and its English translation, line by line. It is only measured on."""
    tests: Name | None = None
    """Give your own tests, as JSON Lines or CSV. They join the verdict, and are never pushed."""
    new_tokens: int | None = Field(default=None, ge=0, le=500_000)
    """Add this many tokens. By default a model that knows the language gets the most that pass."""
    min_rows: int | None = Field(default=None, gt=0, le=2_000_000)
    """Pad the embedding to at least this many rows, as for a draft model to match its target."""
    strategy: Strategy = "extend"
    """`extend` grows the vocabulary; `in-place` reuses the ids of unreachable tokens."""
    regex: RegexMode = "scoped"
    """`scoped` changes the target's pattern if that saves 2 points; `portable` is llama.cpp's."""
    rename_specials: bool = False
    """Give safe names to unused special tokens that collide with real text."""
    tokenizer_only: bool = False
    """Stop at the tokenizer, and leave the weights out."""
    exclude_tokens: Name | None = None
    """Give a text file with one entry a line. No new token will contain an entry."""
    include_tokens: Name | None = None
    """Give a text file with one term a line. Each becomes one token."""
    allow_ascii: bool = False
    """Let new tokens be all ASCII, which changes the ids of English and code."""
    mode: Mode = "full"
    """In `read` mode the model reads the new tokens, writes the old ones, and keeps its weights."""
    budget_seconds: float | None = Field(default=None, ge=0, le=30 * 24 * 3600)
    """Time for initialising and calibrating. The default follows the device and the model."""
    budget_tokens: int | None = Field(default=None, ge=0, le=10**12)
    """Train on this many tokens. The same seed on the same machine then gives the same weights."""
    learning_rate: float | None = Field(default=None, gt=0, le=1)
    """Set the peak rate of LoRA, or with a teacher of the rows. The default follows their size."""
    lora_rank: int = Field(default=16, ge=0, le=1024)
    """The rank of LoRA, where the repair uses it. At 0 only the rows are trained."""
    sequence_length: int | None = Field(default=None, ge=16, le=131_072)
    """Train on rows of this many tokens. The default is 512 on CUDA, and 128 elsewhere."""
    batch_tokens: int | None = Field(default=None, ge=16, le=10**7)
    """Take this many tokens a step on each device. The default is 6,144 on CUDA, 384 on a CPU."""
    control: bool = False
    """Also train the original tokenizer for the same time, and compare with it."""
    control_match: ControlMatch = "time"
    """The control gets as much of this as the repaired model did."""
    new_rows: RowMethod = "fitted"
    """`fitted` rows can untie a tied head; `mean` averages the old pieces and keeps the tie."""
    keep_tied: bool = False
    """Keep a tied head tied, whatever a separate one would gain."""
    target_margin: float = Field(default=0.01, ge=0, le=1)
    """The verdict calls a relative change in the target's bits per byte even up to this size."""
    regression_margin: float = Field(default=0.02, ge=0, le=100)
    """The verdict is `worse` past this relative loss on English or code."""
    generation_margin: float = Field(default=0.1, ge=0, le=1)
    """Allow this much more broken UTF-8, leaving the script and looping, or less chrF++."""
    skill_margin: float = Field(default=0.1, ge=0, le=1)
    """The verdict is `worse` when a chat model loses more than this share of a skill."""
    seed: int = Field(default=0, ge=0, lt=2**32)
    price: float | None = Field(default=None, ge=0, le=1e9)
    """Give the price of a million tokens, in any currency, to see the saving as money."""
    monthly_tokens: int | None = Field(default=None, gt=0, le=10**15)
    """Give a month's tokens of traffic like the corpus, as billed today, to see the saving."""
    hold: bool = False
    """Wait for approval before the push, whatever the verdict."""
    force_push: bool = False
    """Push even when the verdict is `worse` or `unmeasured`."""

    @property
    def trains(self) -> bool:
        """A repair that is applied is trained only where it is given a budget."""
        return not self.tokenizer_only and (
            not self.apply or bool(self.budget_seconds or self.budget_tokens)
        )

    @field_validator("corpus_weights", mode="before")
    @classmethod
    def _split_at_commas(cls, weights: object) -> object:
        listed = weights if isinstance(weights, list | tuple) else [weights]
        parts = (each.split(",") if isinstance(each, str) else [each] for each in listed)
        return [part for each in parts for part in each if part != ""]

    @model_validator(mode="after")
    def _check_text(self) -> Self:
        if self.corpus_weights and len(self.corpus_weights) != len(self.corpus):
            raise ValueError(
                f"corpus_weights has {len(self.corpus_weights)} weights and corpus has "
                f"{len(self.corpus)} sources; give one weight for each source, in order"
            )
        if self.tests and self.tokenizer_only:
            raise ValueError("tests need a model to answer them; leave out tokenizer_only")
        if self.include_tokens and self.strategy == "in-place":
            raise ValueError("include_tokens needs new ids; use the strategy extend")
        return self

    @model_validator(mode="after")
    def _check_publication(self) -> Self:
        if self.hold and self.force_push:
            raise ValueError("hold and force_push contradict each other; give only one")
        return self


class JobRequest(JobOptions):
    """A request names one model to diagnose or repair."""

    model: ModelName
    """Give a Hub id, with `@revision` if wanted, its page's address, or a folder."""
    script: Name | None = None
    """Give Unicode script names or ISO 15924 codes, joined by commas, or only a language."""
    kind: Kind = "repair"
    push: RepoId | None = None
    """Name the new, private Hub repo to create."""
    versus: tuple[ModelName, ...] = Field(default=(), max_length=20)
    """Give other models to cost the log on."""
    prices: tuple[Name, ...] = Field(default=(), max_length=21)
    """Price a million tokens as `IN/OUT` or `IN/CACHED/OUT`. `MODEL=` before it names one model."""
    monthly_requests: int | None = Field(default=None, gt=0, le=10**15)
    """Give a month's requests. By default the log is one month."""
    gpu_price: float | None = Field(default=None, ge=0, le=1e9)
    """Give the price of an hour of a GPU, to see when a repair is paid back."""

    @property
    def models(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((self.model, *self.versus)))

    def with_models(self, change: Callable[[str], str]) -> Self:
        """Give each model another name, in `prices` too."""
        named = (price.rpartition("=") for price in self.prices)
        prices = tuple(f"{change(str(model_id(m)))}={p}" if m else p for m, _, p in named)
        changes = {"model": change(self.model), "versus": tuple(map(change, self.versus))}
        changes |= {"prices": prices}
        return self.model_copy(update={name: new for name, new in changes.items() if new})

    def price_of(self, model: str) -> Price | None:
        listed = dict(map(Price.parse, self.prices))
        flat = None if self.price is None else Price.parse(str(self.price))[1]
        return listed.get(model) or listed.get("") or flat

    @model_validator(mode="after")
    def _check_cost(self) -> Self:
        if self.kind == "cost" and (self.push or not self.corpus):
            raise ValueError("a cost needs a log or a text as its corpus, and has nothing to push")
        for model, _ in map(Price.parse, self.prices) if self.kind == "cost" else ():
            if model and model not in self.models:
                raise ValueError(f"prices names {model}, which is not one of the models")
        return self

    @model_validator(mode="after")
    def _check_script(self) -> Self:
        if self.kind == "evaluate" and (self.push or not self.corpus):
            raise ValueError("an evaluation needs a corpus to measure on, and has nothing to push")
        if self.resume and (self.apply or self.tokenizer_only or self.new_tokens is not None):
            raise ValueError(
                "resume keeps a repair's tokenizer; leave out apply, new_tokens and tokenizer_only"
            )
        if self.apply and self.tokenizer_only:
            raise ValueError("apply and tokenizer_only contradict each other; give only one")
        if self.kind == "repair" and not (
            self.script or self.language or self.apply or self.resume
        ):
            raise ValueError("a repair needs a script or a language, such as Devanagari or ne")
        return self


_Options = TypeVar("_Options", bound=JobOptions)


def validated(kind: type[_Options], fields: Mapping[str, object]) -> _Options:
    """Build a request from the command line or Python. Its first fault is an InputError."""
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        fault = error.errors()[0]
        message = explain_fault(fault)
        if fault["loc"]:
            name = fault["loc"][0]
            if fault["type"] == "extra_forbidden":
                message = f"no such option; the options are {', '.join(JobOptions.model_fields)}"
            message = f"{name} cannot be {fault['input']!r}: {message[0].lower()}{message[1:]}"
        raise InputError("invalid-request", message) from error


def explain_fault(fault: Mapping[str, Any]) -> str:
    """Say what is wrong with a value. pydantic's own words would show a regular expression."""
    field = next((part for part in reversed(fault["loc"]) if isinstance(part, str)), "")
    if fault["type"] == "string_pattern_mismatch":
        return _WANTED.get(field, "it holds a line break or another control character")
    if field == "parallel" and fault["type"] in ("missing", "too_long"):
        return "give two files: the target text, and then its English translation"
    return str(fault["msg"]).removeprefix("Value error, ")


def parse_count(text: str) -> int | None:
    """`1.5B` is 1500000000, and `2,000` is 2000."""
    match = re.fullmatch(r"(\d{1,30}(?:\.\d{1,30})?) ?([KMBT]?)", text.upper().replace(",", ""))
    number = Decimal(match[1]) * _MULTIPLES[match[2]] if match else None
    return int(number) if number is not None and number == int(number) else None


def monthly_saving(options: JobOptions, share: float) -> float | None:
    """Return the money that saving this share of the tokens is worth in a month."""
    if options.price is None or options.monthly_tokens is None:
        return None
    return share * options.price * options.monthly_tokens / 1e6


def added_parameters(options: JobOptions, new_tokens: int, per_token: int, untying: int) -> int:
    """Count what a repair adds. `per_token` is the model's now, `untying` a tied head's size."""
    rows = 0 if options.strategy == "in-place" else new_tokens * per_token
    may_untie = options.new_rows == "fitted" and not (options.keep_tied or options.tokenizer_only)
    unties = new_tokens and untying and may_untie
    return untying + 2 * rows if unties else rows
