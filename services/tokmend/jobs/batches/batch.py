"""A batch's record has one item for each model and script."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from tokmend.jobs.batches.request import BatchRequest
from tokmend.jobs.job import Failure, Publication, Status
from tokmend.record import Record
from tokmend.report.quality import Verdict

ItemStatus = Literal[
    "queued", "running", "succeeded", "unchanged", "forecast", "skipped", "failed", "cancelled"
]
OPEN: frozenset[ItemStatus] = frozenset({"queued", "running"})
MARKS = ("held", "rejected", "deleted")
"""A batch counts these items beside their statuses."""


class ItemSummary(Record):
    model: str
    script: str
    status: ItemStatus = "queued"
    """`unchanged` is work that an earlier batch did; `forecast` is where a dry run ends."""
    reason: Failure | None = None
    """This says why it was skipped, or failed."""
    revision: str | None = None
    tokenizer: str | None = None
    """This is equal for models that share a tokenizer."""
    parameters: int | None = None
    saving: float | None = None
    """A repair is forecast to save this share of the script's tokens."""
    new_tokens: int | None = None
    added_parameters: int | None = None
    added_parameter_share: float | None = None
    diagnosis_job: str | None = None
    job: str | None = None
    repo: str | None = None
    """It is, or would be, pushed to this repo."""
    verdict: Verdict | None = None
    publication: Publication | None = None
    repo_url: str | None = None
    billed_saving: float | None = None
    """It would save this share of what the corpus is billed, by which items are ranked."""
    monthly_saving: float | None = None
    """This is `billed_saving` as money, where the request has `price` and `monthly_tokens`."""
    applied_from: str | None = None
    """The repair of this model, its base, was applied to it in place of training."""
    deleted: bool = False
    """Its job has been deleted, or its diagnosis where it has no job."""

    @property
    def is_held(self) -> bool:
        has_ended_well = self.status in ("succeeded", "unchanged")
        return self.publication == "held" and has_ended_well and not self.deleted


class Item(ItemSummary):
    """This is the stored item. It has `content` once its model has been surveyed."""

    content: str | None = None
    """This identifies the files that a repair reads, so an edit of the card is not a change."""
    rows: int | None = None
    parameters_per_token: int | None = None
    untying_parameters: int = 0
    name_prefix: str | None = None
    """The licence requires a new repo's name to begin with this."""
    base_model: str | None = None
    """Its card says that it is a fine-tune of this model."""
    base_at: int | None = None
    """This is the position in the batch of the item whose repair is tried on it first."""
    group_size: int = 0
    group_rows: int = 0
    """The largest model that shares its tokenizer has this many rows."""
    checked_commit: str | None = None
    """A watch saw this later commit, which changed no file that the repair reads."""
    awaited_job: str | None = None
    """Its base's repair, or the trial of that on it, has to end before it gets a `job`."""
    hub_faults: int = 0


class BatchSummary(Record):
    format_version: Literal[1] = 1
    id: str
    status: Status = "queued"
    """It is `succeeded` once every item has ended, in any way. `failed` comes with an `error`."""
    request: BatchRequest
    team: str | None = None
    watch: str | None = None
    """This watch started the batch."""
    counts: dict[ItemStatus, int] = Field(default_factory=dict)
    held: int = 0
    """This many items have a repair whose push waits for approval."""
    rejected: int = 0
    deleted: int = 0
    error: Failure | None = None
    created_at: datetime
    finished_at: datetime | None = None


class Batch(BatchSummary):
    """This is the stored record."""

    recipe: str
    """This identifies the options and the text, whatever name the text was uploaded under."""
    given: tuple[str, ...] = ()
    """The request named these fields."""
    models: tuple[str, ...] = ()
    """Its watch chose these, each at a commit, so the organisation is not listed again."""
    sources: dict[str, tuple[int, ...]] = Field(default_factory=dict)
    """A script that is named here has only these of the request's corpora, by position."""
    items: tuple[Item, ...] = ()
    hub_faults: int = 0
    is_deleted: bool = False
    """What is left has no items. It serves the jobs that name it and that other batches share."""
    is_idle: bool = False
    """No item can move until one of the batch's own jobs ends."""

    def request_for(self, script: str) -> BatchRequest:
        """Return the request without the corpora of its other scripts."""
        own = self.sources.get(script)
        return self.request if own is None else self.request.with_corpora(own)


class BatchDetail(BatchSummary):
    items: tuple[ItemSummary, ...]
    """The largest saving comes first, and among equals the lowest cost."""


class BatchPage(Record):
    data: tuple[BatchSummary, ...]
    has_more: bool
