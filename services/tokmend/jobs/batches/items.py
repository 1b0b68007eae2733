"""These pure functions derive an item's state from its jobs."""

from collections import Counter
from collections.abc import Iterable
from itertools import compress
from typing import Any

from tokmend.jobs.batches.batch import MARKS, Batch, Item
from tokmend.jobs.job import Failure, Job
from tokmend.report.tokenizer import Diagnosis
from tokmend.request import JobOptions, added_parameters, monthly_saving

_UNUSABLE = {"model-gated", "model-too-large", "tokmend-output", "nothing-to-repair", "superseded"}


def is_lasting(failure: Failure | None) -> bool:
    """Return whether the same files would fail in the same way again."""
    return failure is not None and ("unsupported" in failure.code or "damaged" in failure.code)


def changed(item: Item, **fields: Any) -> Item:
    return item.model_copy(update=fields)


def stopped(item: Item, reason: Failure | None) -> Item:
    """An unusable model is skipped, and anything else that stops an item is a failure."""
    if reason is None:
        return changed(item, status="cancelled", reason=None)
    is_skip = is_lasting(reason) or reason.code in _UNUSABLE
    return changed(item, status="skipped" if is_skip else "failed", reason=reason)


def with_forecast(item: Item, diagnosis: Diagnosis, options: JobOptions) -> Item:
    """The saving belongs to the tokenizer that a group shares, and the cost to each model."""
    advice = diagnosis.recommendation
    if advice.action != "repair":
        code = "healthy" if advice.action == "nothing-to-repair" else advice.action
        return changed(item, status="skipped", reason=Failure(code=code, message=advice.message))
    if not diagnosis.forecast:
        return item
    wanted = advice.new_tokens or 0
    point = min(reversed(diagnosis.forecast), key=lambda point: abs(point.new_tokens - wanted))
    per_token, untying = item.parameters_per_token, item.untying_parameters
    added = per_token and added_parameters(options, point.new_tokens, per_token, untying)
    share = added / item.parameters if added is not None and item.parameters else None
    cost = {"added_parameters": added, "added_parameter_share": share}
    billed = point.saving_on_the_bill
    saving: dict[str, float | None] = {"saving": point.saving, "billed_saving": billed}
    saving["monthly_saving"] = monthly_saving(options, billed)
    return changed(item, new_tokens=point.new_tokens, **saving, **cost)


def following(item: Item, job: Job) -> Item:
    """Return an item as its repair job stands now."""
    item = changed(
        item,
        job=job.id,
        repo=job.current_request.push,
        deleted=job.deleted,
        verdict=job.verdict,
        publication=job.publication,
        repo_url=job.repo_url,
    )
    if job.status in ("failed", "cancelled"):
        return stopped(item, job.error)
    if item.status == "unchanged":
        return item
    return changed(
        item, status="running" if job.status == "cancelling" else job.status, reason=None
    )


def tally(items: Iterable[Item]) -> Counter[str]:
    """Count items by status, and by each of the MARKS besides."""
    counted = Counter[str]()
    for item in items:
        is_rejected = item.publication == "rejected" and not item.deleted
        counted.update([item.status, *compress(MARKS, (item.is_held, is_rejected, item.deleted))])
    return counted


def tally_of(batch: Batch) -> Counter[str]:
    counts = {str(status): count for status, count in batch.counts.items()}
    return Counter(counts | {mark: getattr(batch, mark) for mark in MARKS})


def with_tally(batch: Batch, counted: Counter[str]) -> Batch:
    counts = {status: count for status, count in counted.items() if status not in MARKS}
    return batch.model_copy(update={"counts": counts, **{mark: counted[mark] for mark in MARKS}})
