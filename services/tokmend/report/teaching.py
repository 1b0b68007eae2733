"""Say how the original taught its repair, and what the search for a vocabulary found."""

from collections.abc import Iterator

from tokmend.report import Report, figures
from tokmend.report.quality import KNOWN_LOSS_RATIO, TriedSize
from tokmend.report.tables import Table

TRADE = (
    "The largest vocabulary that passed was kept. These were tried on a validation split, before "
    "the last of the training. Reading is the skill that new tokens harm most."
)


def notes(report: Report) -> Iterator[str]:
    if not (rows := report.initialization):
        return
    if report.request.mode == "read":
        yield "The model reads the new tokens and writes the old ones."
        if rows.tied_after:
            yield "Its head is tied, so a runtime that ignores suppress_tokens may write new ones."
    if (gain := rows.untying_gain) is not None:
        yield f"Before training, a separate head changed the loss by {figures.signed(-gain)}."
    if (ratio := rows.loss_ratio) is not None:
        role = "so it was the teacher" if rows.distillation else "so it was not the teacher"
        yield f"The original's loss is {ratio:.2f} times a trigram model's on the corpus, {role}."
    if (taught := rows.distillation) and taught.tokens_offered > rows.rows:
        offered, dropped = map(figures.count, (taught.tokens_offered, taught.tokens_dropped))
        yield (
            f"The corpus was worth {offered} new tokens. They were cut back to what the budget "
            f"can teach, and {dropped} more were dropped as hard to read."
        )
    if taught and taught.lora_layers:
        yield (
            f"LoRA is merged into {figures.count(taught.lora_layers)} layers, since the rows alone "
            "predicted the language too badly. It is aimed at this language, and moves other text "
            "a little."
        )
    if check := report.calibration and report.calibration.writing:
        taught_how = (
            "It was taught to write its new tokens too. Halfway through that,"
            if check.passed
            else "Teaching it to write its new tokens cost too much, and was given up when"
        )
        yield (
            f"{taught_how} bits per byte on a validation split stood at "
            f"{figures.signed(check.loss_change)}, and {figures.percent(check.misquoted)} of "
            "quotations had a wrong new token."
        )


def tried_sizes(report: Report) -> tuple[TriedSize, ...]:
    taught = report.initialization and report.initialization.distillation
    return taught.tried if taught else ()


def no_size_passed(report: Report) -> bool:
    tried = tried_sizes(report)
    return bool(tried) and not any(size.passed for size in tried) and not report.passes


def fewer_tokens(report: Report) -> int:
    """Give half of a size that passed the search and failed the verdict, or else 0.

    A longer search would spend the same margins on more tokens.
    """
    if report.verdict != "worse" or report.request.resume:
        return 0
    return max((size.new_tokens for size in tried_sizes(report) if size.passed), default=0) // 2


def lora_may_have_done_harm(report: Report) -> bool:
    """The search that added it measures only reading among the skills, and no other text."""
    taught = report.initialization and report.initialization.distillation
    found = report.evaluation
    if not (taught and taught.lora_layers and found and found.margins) or report.request.resume:
        return False
    others = (each for each in found.losses if each.text != "target")
    has_risen = any(each.may_have_risen(found.margins.regression) for each in others)
    return has_risen or any(skill.status in ("lost", "unclear") for skill in found.skills)


def neither_can_write(report: Report) -> bool:
    """Both models predict the language far worse than a table of the corpus's trigrams does."""
    ratio = report.initialization and report.initialization.loss_ratio
    losses = report.evaluation.losses if report.evaluation else ()
    changes = (loss.after / loss.before for loss in losses if loss.text == "target")
    return bool(ratio and ratio * min(1, next(changes, 1)) >= KNOWN_LOSS_RATIO)


def trade(report: Report) -> Table:
    columns = "New tokens", "Prompt tokens saved", "Reading kept", "Bits per byte", "Passed"
    rows = (
        (
            figures.count(size.new_tokens),
            figures.percent(size.saving),
            figures.percent(size.reading),
            figures.signed(size.loss_change),
            "yes" if size.passed else "no",
        )
        for size in tried_sizes(report)
    )
    return Table.known(columns, tuple(rows))
