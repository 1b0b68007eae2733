"""A user reads a batch as a ranked table."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import get_args

from tokmend.jobs.batches.batch import (
    MARKS,
    Batch,
    BatchDetail,
    BatchSummary,
    ItemStatus,
    ItemSummary,
)
from tokmend.jobs.job import Failure
from tokmend.report.figures import MISSING, compact, count, money, percent
from tokmend.report.tables import Row, Table

_FORMULA = re.compile(r"[\s=+@＝＋－＠-]")
_LAST = ("reason", "message", "monthly_saving", "applied_from", "deleted", "billed_saving")
_COLUMNS = [*(name for name in ItemSummary.model_fields if name not in _LAST), *_LAST]


def summarize(batch: Batch) -> BatchDetail:
    return BatchDetail(**dict(batch) | {"items": sorted(batch.items, key=_rank)})


def headline(batch: BatchSummary) -> str:
    """Return a line like `batch_1 running: 3 succeeded, 2 queued`."""
    detail = batch.error.message if batch.error else counts(batch)
    return f"{batch.id} {batch.status}" + (f": {detail}" if detail else "")


def ranking(batch: BatchDetail, *, job_ids: bool = True) -> Table:
    """List the items that have not stopped, in their order."""
    columns: Row = ("Model", "Script", "Parameters", "Tokens saved", "Bill saved", "Saved a month")
    columns += ("New tokens", "Model grows", "Status", "Verdict", "Applied from")
    columns += ("Repo", "Job")
    rows = [
        (
            *(item.model, item.script, compact(item.parameters), percent(item.saving)),
            *(
                percent(None if item.billed_saving == item.saving else item.billed_saving),
                money(item.monthly_saving),
                count(item.new_tokens),
                percent(item.added_parameter_share),
            ),
            _state(item),
            *(each or MISSING for each in (item.verdict, item.applied_from, item.repo)),
            (job_ids and not item.deleted and item.job) or MISSING,
        )
        for item in batch.items
        if item.reason is None
    ]
    return Table.known(columns, rows)


def reasons(batch: BatchDetail, explain: Callable[[Failure], str] = attrgetter("message")) -> Table:
    """List the items that were skipped or have failed."""
    rows = ((i.model, i.script, _state(i), explain(i.reason)) for i in batch.items if i.reason)
    return Table(("Model", "Script", "Status", "Reason"), tuple(rows))


def listing(batches: Sequence[BatchSummary]) -> Table:
    def row(batch: BatchSummary) -> Row:
        request = batch.request
        models = request.org or request.collection or f"{len(request.listed)} listed"
        status = batch.status + " (dry run)" * request.dry_run
        created = f"{batch.created_at:%Y-%m-%d %H:%M} UTC"
        return batch.id, created, models, " ".join(request.scripts), status, counts(batch)

    columns = ("Batch", "Created", "Models", "Scripts", "Status", "Items")
    return Table(columns, tuple(map(row, batches)))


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


def counts(batch: BatchSummary) -> str:
    """Return text like `3 succeeded, 1 failed (2 held)`."""
    order = (status for status in get_args(ItemStatus) if status in batch.counts)
    text = ", ".join(f"{batch.counts[status]} {status}" for status in order)
    besides = {mark: getattr(batch, mark) for mark in MARKS}
    notes = ", ".join(f"{count} {mark}" for mark, count in besides.items() if count)
    return f"{text} ({notes})" if notes else text


def _state(item: ItemSummary) -> str:
    if item.deleted:
        return "deleted"
    return str(item.publication) if item.is_held or item.publication == "rejected" else item.status


def _rank(item: ItemSummary) -> tuple[object, ...]:
    cost = item.added_parameter_share or 0
    return (
        item.saving is None,
        -(item.billed_saving or item.saving or 0),
        cost,
        item.model,
        item.script,
    )


def _inert(value: object) -> object:
    """A spreadsheet would run text that begins like a formula."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
