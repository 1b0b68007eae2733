"""A batch trains a family's base once, and first tries that repair on each of its fine-tunes.

Applying a repair takes no training. A fine-tune that it does not serve well is trained itself.
"""

from collections.abc import Sequence

from tokmend.jobs.batches.batch import Item
from tokmend.jobs.job import Job
from tokmend.request import JobOptions

_BUDGETS = [name for name in JobOptions.model_fields if name.startswith("budget_")]
UNTRAINED: dict[str, object] = {**dict.fromkeys(_BUDGETS), "force_push": False}
"""A trial has these options. Without `force_push`, one that turns out worse is never pushed."""


def find_bases(items: Sequence[Item], options: JobOptions) -> list[int | None]:
    """Return the position of each item's earliest ancestor, as the cards' `base_model` tell."""
    if options.tokenizer_only or options.apply or options.resume or options.control:
        return [None] * len(items)
    kin = {(i.model.lower(), i.script): at for at, i in enumerate(items) if i.content}

    def earliest(item: Item) -> int | None:
        found, seen = None, {item.model}
        while (at := kin.get(((item.base_model or "").lower(), item.script))) is not None:
            found, item = at, items[at]
            if item.model in seen:  # The cards name each other.
                return None
            seen.add(item.model)
        return found

    return list(map(earliest, items))


def is_good(job: Job) -> bool:
    return job.verdict in ("better", "even")
