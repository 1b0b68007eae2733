"""A watch is a standing batch over a Hub organisation. These are its request and its record."""

from datetime import datetime
from typing import Literal, Self

from pydantic import Field, model_validator

from tokmend.jobs.batches.request import BatchRequest
from tokmend.jobs.job import Failure
from tokmend.record import Record


class WatchRequest(BatchRequest):
    """This takes a batch's fields, with `org`."""

    every_seconds: float = Field(default=3600, ge=1, le=86_400)
    """The organisation is checked this often, and whenever the Hub's webhook calls."""
    quiet_seconds: float = Field(default=30, ge=0, le=86_400)
    """A new commit is repaired once no other has followed it for this long."""

    @model_validator(mode="after")
    def _check_watch(self) -> Self:
        if self.org is None:
            raise ValueError("a watch needs an org, not a collection or a list of models")
        if self.force_push:
            raise ValueError("a watch publishes only what its verdict allows; leave force_push out")
        return self

    def batch(self) -> BatchRequest:
        return BatchRequest(**self.model_dump(exclude={"every_seconds", "quiet_seconds"}))


class WatchSummary(Record):
    format_version: Literal[1] = 1
    id: str
    request: WatchRequest
    team: str | None = None
    batch: str | None = None
    """This is the latest batch. One starts whenever the organisation's models have changed."""
    error: Failure | None = None
    """This says why the latest check failed. The next one is made all the same."""
    created_at: datetime
    checked_at: datetime | None = None


class Head(Record):
    """A model's latest commit."""

    commit: str | None
    due_at: datetime
    has_batch: bool = False


class Watch(WatchSummary):
    """This is the stored record."""

    secret_sha256: str
    recipe: str
    """Its batches keep this recipe, so an edit of a local corpus repairs no model again."""
    listing: str | None = None
    """This identifies the models and commits that the latest batch was started for."""
    heads: dict[str, Head] | None = None
    """It is None until the organisation has been listed."""
