"""One run of merges gives every vocabulary size, and the size that a repair takes."""

from collections import Counter
from collections.abc import Sequence

from tokmend.corpus.words import Words
from tokmend.request import JobOptions
from tokmend.tokenizer.diagnose.eval_text import EvalText
from tokmend.tokenizer.diagnose.forecast import SizeCurve
from tokmend.tokenizer.format.file import TokenizerFile
from tokmend.tokenizer.repair.characters import ESSENTIAL
from tokmend.tokenizer.repair.learn import LearnedPlan
from tokmend.tokenizer.repair.plan import Addition, Plan, apply_plan

SIZES = (250, 500, 1000, 2000, 4000, 8000, 16_000, 32_000)
_WORTHWHILE_SAVING = 0.015
_LEARNABLE_USES = 10


def chosen_size(plan: Plan, options: JobOptions) -> int:
    """Return how many of the plan's additions a repair takes."""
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


def size_curve(
    original: TokenizerFile, learned: LearnedPlan, text: EvalText, options: JobOptions
) -> SizeCurve:
    plan = learned.plan
    chosen, revived = chosen_size(plan, options), len(plan.revival.characters)
    sizes = sorted({chosen, *(min(size, len(plan.additions)) for size in SIZES)})

    def counted(lines: Sequence[str]) -> dict[int, int]:
        counts = zip(sizes, token_counts(original, learned, lines, sizes), strict=True)
        return {revived + size: tokens for size, tokens in counts}

    others = counted(text.others) if text.others else {}
    return SizeCurve(counted(text.lines), revived + chosen, others)


def token_counts(
    original: TokenizerFile, learned: LearnedPlan, lines: Sequence[str], sizes: Sequence[int]
) -> list[int]:
    """Count the tokens of `lines` with each number of the plan's additions."""
    plan, segmenter = learned.plan, learned.segmenter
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
