"""A diagnosis ends in this recommendation."""

from collections.abc import Sequence

from tokmend.corpus.mix import size
from tokmend.corpus.prepare import Text
from tokmend.report import figures
from tokmend.report.tokenizer import Finding, ForecastPoint, Recommendation
from tokmend.request import Strategy
from tokmend.scripts.target import Target

_WORTH_A_REPAIR = {"marks-split", "sparse-vocabulary", "byte-fallback", "unknown-tokens"}
_LEAST_SAVING = 0.05
LEAST_TEXT_BYTES = 30_000
_LEAST_CHATS = 50
"""A token must stand in ten conversations, so few words of fewer than this get one."""
_SAMPLED_BYTES = 500_000
"""Only a sample of a larger text is at hand, so its part in the target cannot be summed."""

NO_VOCABULARY = Recommendation(
    action="nothing-to-repair",
    message="This model reads bytes, so it has no vocabulary to repair. It pays in length instead.",
)


def recommend(
    findings: Sequence[Finding], point: ForecastPoint | None, strategy: Strategy
) -> Recommendation:
    """`point` is the forecast for the size that a repair would take."""
    codes = {finding.code for finding in findings}
    if codes.isdisjoint(_WORTH_A_REPAIR):
        return _nothing("The tokenizer serves this text well enough; a repair would gain little.")
    if point is None:
        message = "Repair it. A forecast needs text to learn from: give some with --corpus."
        return Recommendation(action="repair", message=message, strategy=strategy)
    count, saving = figures.count(point.new_tokens), figures.percent(point.saving)
    if "unknown-tokens" in codes:
        message = f"Repair it: {count} new tokens let the model see text that it now loses."
    elif point.saving < _LEAST_SAVING:
        return _nothing(f"With this text, {count} new tokens would save only {saving}.")
    else:
        also = " and a pattern that keeps words whole" * ("marks-split" in codes)
        message = f"Repair it: {count} new tokens{also} would save {saving} of the tokens."
    if "unusual-spelling" in codes:
        message += " That holds only for text that is spelled as this corpus is."
    if "unreachable-tokens" in codes and strategy == "extend":
        message += " --strategy in-place would reuse the dead ids, and add no parameters."
    return Recommendation(
        action="repair", message=message, strategy=strategy, new_tokens=point.new_tokens
    )


def too_little(text: Text, target: Target) -> Recommendation | None:
    """A few sentences save little whatever the tokenizer, so they cannot show that it is sound."""
    if all(each.has_chats for each in text.corpora) and len(text.conversations) < _LEAST_CHATS:
        count = len(text.conversations)
        return _too_little(f"{count} conversations, where {_LEAST_CHATS} or more are needed")
    own = size(text.split.held_out)
    for passage in filter(target.occurs_in, text.split.train):
        if (own := own + len(passage.encode())) >= LEAST_TEXT_BYTES:
            return None
    if own >= LEAST_TEXT_BYTES or size(text.split.train) >= _SAMPLED_BYTES:
        return None
    needed = figures.size(LEAST_TEXT_BYTES)
    return _too_little(f"{figures.size(own)} of {target.title}, where {needed} or more is needed")


def _too_little(amount: str) -> Recommendation:
    message = f"There is too little text to tell: {amount}. Give more, or leave the corpus out."
    return Recommendation(action="too-little-text", message=message)


def _nothing(message: str) -> Recommendation:
    return Recommendation(action="nothing-to-repair", message=message)
