"""Forecast what each vocabulary size would save and cost."""

from dataclasses import dataclass, field

from tokmend.report.source import Shape
from tokmend.report.tokenizer import BilledShares, Diagnosis, ForecastPoint
from tokmend.request import JobOptions, added_parameters, monthly_saving
from tokmend.tokenizer.diagnose.eval_text import EvalText
from tokmend.tokenizer.format.file import TokenizerFile

PAGE_CHARACTERS = 3000


@dataclass(frozen=True)
class SizeCurve:
    """A text takes `tokens[n]` tokens once a repair adds `n`, and this repair adds `chosen`."""

    tokens: dict[int, int]
    chosen: int
    other_tokens: dict[int, int] = field(default_factory=dict)
    """The same counts for the text's passages in other scripts, if it has any."""


def forecast(
    original: TokenizerFile,
    curve: SizeCurve,
    eval_text: EvalText,
    options: JobOptions,
    shape: Shape | None,
) -> tuple[ForecastPoint, ...]:
    lines = eval_text.lines
    before = original.count(lines)
    in_english = eval_text.english_tokens(original)
    others = original.count(eval_text.others) if curve.other_tokens else 0
    characters = sum(map(len, lines))

    def point(new_tokens: int, tokens: int) -> ForecastPoint:
        a_page = tokens * PAGE_CHARACTERS / characters
        added = shape and added_parameters(
            options, new_tokens, shape.parameters_per_token, shape.untying_parameters
        )
        kv_bytes, context = shape and shape.kv_bytes_per_token, shape and shape.context_tokens
        parameters = shape and shape.parameters
        in_all = tokens + curve.other_tokens.get(new_tokens, others)
        return ForecastPoint(
            new_tokens=new_tokens,
            tokens=tokens,
            saving=1 - tokens / before,
            premium=tokens / in_english,
            added_parameters=added,
            added_parameter_share=(added or 0) / parameters if parameters else None,
            kv_bytes_per_page=kv_bytes and round(kv_bytes * a_page),
            context_characters=context and round(context * characters / tokens),
            cost_per_1000_pages=None if options.price is None else options.price * a_page / 1000,
            monthly_saving=monthly_saving(options, 1 - in_all / (before + others)),
            saving_on_all_text=1 - in_all / (before + others) if others else None,
        )

    return (point(0, before), *(point(size, tokens) for size, tokens in curve.tokens.items()))


def billed(diagnosis: Diagnosis, shares: BilledShares, options: JobOptions) -> Diagnosis:
    """A log's template, system prompts and tools are billed too, and save nothing."""

    def point(each: ForecastPoint) -> ForecastPoint:
        saving = each.saving * (shares.prompts + shares.answers)
        money = {"billed_saving": saving, "monthly_saving": monthly_saving(options, saving)}
        return each.model_copy(update=money)

    points = tuple(map(point, diagnosis.forecast))
    return diagnosis.model_copy(update={"billed": shares, "forecast": points})
