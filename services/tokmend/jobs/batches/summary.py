"""A batch as its user reads it: a ranked table."""

import csv
import io
import re

from tokmend.jobs.batches.batch import Batch, BatchDetail, ItemSummary

_FORMULA = re.compile(r"[\s=+@＝＋－＠-]")
_COLUMNS = [*(name for name in ItemSummary.model_fields if name != "reason"), "reason", "message"]


def summarize(batch: Batch) -> BatchDetail:
    return BatchDetail(**dict(batch) | {"items": sorted(batch.items, key=_rank)})


def to_csv(batch: BatchDetail) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, _COLUMNS)
    writer.writeheader()
    for item in batch.items:
        row = {name: getattr(item, name) for name in ItemSummary.model_fields}
        if item.reason:
            row |= {"reason": item.reason.code, "message": item.reason.message}
        writer.writerow({name: _inert(value) for name, value in row.items()})
    return text.getvalue()


def _rank(item: ItemSummary) -> tuple[object, ...]:
    cost = item.added_parameter_share or 0
    return item.saving is None, -(item.saving or 0), cost, item.model, item.script


def _inert(value: object) -> object:
    """A spreadsheet would run text that begins like a formula."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
