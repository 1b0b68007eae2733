"""A rebuild consumes only a recipe. It names no model, so models with one tokenizer share it."""

from typing import Literal, Self

from pydantic import Field, ValidationError

from tokmend.corpus.mix import shares_of
from tokmend.errors import InputError
from tokmend.filenames import NEW_TOKENS
from tokmend.record import Record
from tokmend.report.source import Source
from tokmend.report.tokenizer import NewToken, NewTokens, Replacement
from tokmend.request import RegexMode
from tokmend.scripts.target import Target, resolve_target
from tokmend.source.fetch import fetch_file
from tokmend.source.files import is_weights
from tokmend.tokenizer.diagnose.eval_text import EvalText
from tokmend.tokenizer.diagnose.inputs import TokenizerInputs
from tokmend.tokenizer.format import specials
from tokmend.tokenizer.format.original import specials_in_use
from tokmend.tokenizer.repair.languages import HeldOutCorpus, learned_samples
from tokmend.tokenizer.repair.plan import Addition, Plan
from tokmend.tokenizer.repair.sizes import chosen_size
from tokmend.tokenizer.repair.terms import required_additions

_COUNTED_LINES = 2000


class Recipe(Record):
    format_version: Literal[1] = 1
    script: str | None
    language: str | None
    allow_ascii: bool
    regex: RegexMode
    plan: Plan
    """The plan has only the additions that are to be made."""
    renamed: tuple[Replacement, ...]
    eval_text: EvalText = Field(alias="yardstick")
    text_language: str | None
    counted_lines: tuple[str, ...]
    """Unigram and WordPiece keep training text, since the plan cannot tell their token counts."""
    required: tuple[Addition, ...] = ()
    """The user's own terms are built from these, which are added whatever is cut from the plan."""
    corpora: tuple[HeldOutCorpus, ...] = ()
    learned_samples: tuple[str, ...] = ()
    """The built-in samples of these languages were learned from."""
    names_and_numbers: tuple[str, ...] = ()
    """A stored recipe has these tokens that look private. A new plan leaves them out."""
    inherited: tuple[NewToken, ...] = ()
    """The original is itself a repair without weights, and these ids of it have no rows yet."""

    @classmethod
    def of(cls, inputs: TokenizerInputs, plan: Plan) -> Self:
        request, file = inputs.request, inputs.original
        assert inputs.text is not None
        plan = plan.model_copy(update={"additions": plan.additions[: chosen_size(plan, request)]})
        unlisted = (n for n in plan.names_left_out if not any(n in t for t in inputs.included))
        plan = plan.model_copy(update={"names_left_out": tuple(unlisted)})
        return cls(
            script=request.script,
            language=request.language,
            allow_ascii=request.allow_ascii,
            regex=request.regex,
            plan=plan,
            renamed=_renamings(inputs) if request.rename_specials else (),
            yardstick=inputs.eval_text,
            text_language=inputs.language and inputs.language.code,
            counted_lines=() if file.is_bpe else tuple(inputs.text.split.train[:_COUNTED_LINES]),
            required=required_additions(file, plan, inputs.target, inputs.included),
            corpora=held_out_corpora(inputs),
            learned_samples=learned_samples(inputs.target, inputs.words),
            inherited=_inherited(inputs.source),
        )

    @property
    def additions(self) -> tuple[Addition, ...]:
        """Return the plan's additions, and in their places the required ones that it lacks."""
        planned = {addition.token for addition in self.plan.additions}
        missing = [addition for addition in self.required if addition.token not in planned]
        if not missing:
            return self.plan.additions
        return tuple(sorted((*self.plan.additions, *missing), key=lambda each: -each.gain))

    @property
    def target(self) -> Target:
        return resolve_target(self.script, self.language, self.allow_ascii)


def held_out_corpora(inputs: TokenizerInputs) -> tuple[HeldOutCorpus, ...]:
    """A corpus of one source has no rows of its own, since the report's figures are its figures."""
    if len(inputs.corpora) < 2:
        return ()
    shares = shares_of(inputs.corpora, inputs.request.corpus_weights)
    return tuple(
        HeldOutCorpus(
            source=corpus.source,
            language=language and language.name,
            share=share,
            lines=tuple(corpus.split.held_out),
        )
        for corpus, language, share in zip(
            inputs.corpora, inputs.corpus_languages, shares, strict=True
        )
    )


def _inherited(source: Source) -> tuple[NewToken, ...]:
    if NEW_TOKENS not in source.files or any(map(is_weights, source.files)):
        return ()
    try:
        return NewTokens.read(fetch_file(source, NEW_TOKENS)).tokens
    except ValidationError as error:
        message = (
            f"{NEW_TOKENS} of {source.model} is not as a repair wrote it; restore or remove it"
        )
        raise InputError("model-damaged", message) from error


def _renamings(inputs: TokenizerInputs) -> tuple[Replacement, ...]:
    file = inputs.original
    in_use = specials_in_use(file, inputs.source)
    names = specials.colliding(file, "\n".join((*inputs.eval_text.lines, inputs.words.text)))
    return specials.safe_names(file, [name for name in names if name not in in_use])
