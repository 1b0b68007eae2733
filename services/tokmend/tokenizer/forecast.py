"""What each vocabulary size would save and cost, all from one run of merges."""

from collections import Counter
from collections.abc import Sequence

from tokmend.corpus.words import Words
from tokmend.jobs.growth import added_parameters
from tokmend.jobs.request import JobOptions
from tokmend.report.source import Shape
from tokmend.report.tokenizer import ForecastPoint
from tokmend.tokenizer.characters import ESSENTIAL
from tokmend.tokenizer.file import TokenizerFile
from tokmend.tokenizer.learn import Lesson
from tokmend.tokenizer.plan import Addition, Plan, apply_plan
from tokmend.tokenizer.yardstick import Yardstick

SIZES = (250, 500, 1000, 2000, 4000, 8000, 16_000, 32_000)
PAGE_CHARACTERS = 3000
_WORTHWHILE_SAVING = 0.015
_LEARNABLE_USES = 10


def chosen_size(plan: Plan, options: JobOptions) -> int:
    """How many of the plan's additions a repair takes."""
    if plan.recyclable is not None:
        wanted = len(plan.additions) if options.new_tokens is None else options.new_tokens
    elif options.new_tokens is None:
        wanted = _default_size(plan)
    else:
        wanted = options.new_tokens - len(plan.revival.characters)
    return min(wanted, len(plan.additions))


def _default_size(plan: Plan) -> int:
    """Double while that saves 1.5% more, and the text shows each token often enough to learn it.

    Only the training text decides, so models that share a tokenizer get the same vocabulary.
    """
    worthwhile = _WORTHWHILE_SAVING * sum(plan.counts.values())
    essential = sum(addition.gain == ESSENTIAL for addition in plan.additions)
    optional = plan.additions[essential:]
    size = SIZES[0]
    for larger in SIZES[1:]:
        more = [each.gain for each in optional[size:larger] if each.uses >= _LEARNABLE_USES]
        if sum(more) < worthwhile:
            break
        size += len(more)
    return essential + size


def forecast(
    original: TokenizerFile,
    lesson: Lesson,
    yardstick: Yardstick,
    options: JobOptions,
    shape: Shape | None,
) -> tuple[ForecastPoint, ...]:
    plan, lines = lesson.plan, yardstick.lines
    limit, revived = len(plan.additions), len(plan.revival.characters)
    sizes = sorted({chosen_size(plan, options), *(min(size, limit) for size in SIZES)})
    before = original.count(lines)
    after = token_counts(original, lesson, lines, sizes)
    in_english = yardstick.english_tokens(original)
    characters = sum(map(len, lines))

    def point(new_tokens: int, tokens: int) -> ForecastPoint:
        a_page = tokens * PAGE_CHARACTERS / characters
        added = shape and added_parameters(
            options, new_tokens, shape.parameters_per_token, shape.untying_parameters
        )
        kv_bytes, context = shape and shape.kv_bytes_per_token, shape and shape.context_tokens
        parameters = shape and shape.parameters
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
        )

    points = [point(revived + size, tokens) for size, tokens in zip(sizes, after, strict=True)]
    return (point(0, before), *points)


def token_counts(
    original: TokenizerFile, lesson: Lesson, lines: Sequence[str], sizes: Sequence[int]
) -> list[int]:
    """Tokens of `lines` with each number of the plan's additions."""
    plan, segmenter = lesson.plan, lesson.segmenter
    if not original.is_bpe:
        return [apply_plan(original, plan, plan.additions[:size]).count(lines) for size in sizes]
    additions = plan.additions[: max(sizes)]
    merges = [addition.parts for addition in additions if addition.parts]
    counts = segmenter.counts(segmenter.segment(Words(((1, "\n".join(lines)),)), merges))
    if original.model.get("byte_fallback"):
        known = {*original.ids, *plan.revival.characters, *(each.token for each in additions)}
        for character in counts.keys() - known:
            counts[character] *= len(character.encode())
    totals, tokens = {len(additions): counts.total()}, counts.total()
    for size in reversed(range(len(additions))):
        tokens += _take_back(additions[size], counts)
        totals[size] = tokens
    return [totals[size] for size in sizes]


def _take_back(addition: Addition, counts: Counter[str]) -> int:
    """Split a token into its parts wherever it stands, and say how many tokens that adds."""
    uses = counts.pop(addition.token, 0)
    if not addition.parts:
        return uses * (len(addition.token.encode()) - 1)
    for part in addition.parts if uses else ():
        counts[part] += uses
    return uses
