"""A job has a record and a list of events."""

import secrets
import time
from datetime import datetime
from typing import Literal, Self

from pydantic import Field

from tokmend.errors import TokmendError
from tokmend.jobs.redact import redact
from tokmend.record import Record
from tokmend.report.quality import Verdict
from tokmend.request import JobRequest
from tokmend.stage import Queue, StageName

Status = Literal["queued", "running", "cancelling", "succeeded", "failed", "cancelled"]
FINISHED: frozenset[Status] = frozenset({"succeeded", "failed", "cancelled"})
Publication = Literal["not-requested", "held", "published", "rejected"]
Decision = Literal["approved", "rejected"]
Manifest = dict[str, int]
"""A manifest gives each file's size by its path inside a folder."""


def new_id(prefix: str) -> str:
    """Return an id that sorts by the time it was made."""
    return f"{prefix}_{time.time_ns() // 1000:014x}{secrets.token_hex(5)}"


class Failure(Record):
    code: str
    message: str

    @classmethod
    def of(cls, error: TokmendError) -> Self:
        return cls(code=error.code, message=redact(error.message))


class JobProgress(Record):
    step: str
    fraction: float
    """This share of the current stage is done."""
    metrics: dict[str, float] = Field(default_factory=dict)
    seconds_left: float | None = None
    """This is estimated for the whole job, without time spent waiting for a worker."""


class StageRun(Record):
    name: StageName
    queue: Queue
    attempts: int = 0
    started_at: datetime | None = None
    finished_at: datetime | None = None
    reused_from: str | None = None
    """An equal run of this job served in its place."""
    last_error: Failure | None = None
    """This says why the latest attempt that was tried again ended."""


class Review(Record):
    """Someone's decision on a job's push."""

    decision: Decision
    by: str
    """The name of the key, like `search/asha`, or the batch that forced the push."""
    at: datetime
    reason: str | None = None
    repo: str | None = None


class JobSummary(Record):
    """A summary is a job without its `result`, which can be large."""

    format_version: Literal[1] = 1
    id: str
    status: Status
    stage: StageName | None
    """This stage is running, is next, or stopped the job. It is null once the job has succeeded."""
    stages: tuple[StageRun, ...]
    progress: JobProgress | None = None
    request: JobRequest
    team: str | None = None
    """It is null for a job that was submitted with one of TOKMEND_API_KEYS, or with no key."""
    batch: str | None = None
    webhook: str | None = None
    error: Failure | None = None
    verdict: Verdict | None = None
    publication: Publication | None = None
    repo_url: str | None = None
    reviews: tuple[Review, ...] = ()
    expired: bool = False
    """This says whether the artifacts have been deleted, or are missing from the store."""
    created_at: datetime
    started_at: datetime | None = None
    finished_at: datetime | None = None

    @property
    def destination(self) -> str | None:
        """Return the repo that the latest review named, or else the request's."""
        return self.reviews[-1].repo if self.reviews else self.request.push

    @property
    def folder(self) -> str:
        """All of the job's files lie under this name in the artifact store."""
        return f"jobs/{self.id}"


class Turn(Record):
    """This says where the current stage stands with the workers."""

    state: Literal["ready", "waiting", "leased"] = "ready"
    until: datetime | None = None
    """The wait or the lease ends at this time."""
    crashes: int = 0
    retries: int = 0


class Job(JobSummary):
    """The stored record adds to the summary what the workers need."""

    turn: Turn | None = Turn()
    """It is None once the job has finished."""
    attempt: int = 0
    """This rises with every claim. Only the holder of the latest may write."""
    folders: dict[StageName, str] = Field(default_factory=dict)
    """This locates each finished stage's artifacts in the artifact store."""
    files: dict[StageName, Manifest] = Field(default_factory=dict)
    """This lists what each folder held when it was stored, so that a loss is noticed."""
    missing: bool = False
    """The job is `expired` only because its files were not found, and they may come back."""
    losses: int = 0
    """Stages were run again this many times because their files were lost."""
    rewound_at: int = 0
    """This attempt found the latest loss. Checkpoints from before it are void."""
    deleted: bool = False
    """What is left of a deleted job holds no text. It serves the batches that name the job."""
    approved: bool = False
    """Every stage has run, and only the push of a held result is left."""
    late_push: str | None = None
    """An approval named this repo in place of the request's."""
    events: int = 0
    given: tuple[str, ...] = ()
    """The request named these fields. The others hold the defaults of the release that took it."""

    @property
    def stored_bytes(self) -> int:
        return sum(sum(manifest.values()) for manifest in self.files.values())

    @property
    def is_emptied(self) -> bool:
        """Tell whether the files were deleted on purpose."""
        return self.expired and not self.missing

    @property
    def run(self) -> StageRun:
        """Return the record of the current stage."""
        return next(run for run in self.stages if run.name == self.stage)

    @property
    def current_request(self) -> JobRequest:
        """Return the request as the stages get it. The stored one never changes."""
        approval = {"push": self.late_push, "hold": False, "force_push": True}
        return self.request.model_copy(update=approval) if self.late_push else self.request

    def held_by(self, attempt: int) -> bool:
        return self.attempt == attempt and self.turn is not None and self.turn.state == "leased"


EventType = Literal["status", "stage", "progress", "retry"]


class Event(Record):
    """An event is one change, with the job's state after it."""

    format_version: Literal[1] = 1
    id: int
    """Ids count from 1 within the job."""
    type: EventType
    at: datetime
    status: Status
    stage: StageName | None
    progress: JobProgress | None = None
    error: Failure | None = None
    decision: Decision | None = None
    """A review caused this event."""


class LogLine(Record):
    format_version: Literal[1] = 1
    at: datetime
    level: str
    stage: StageName | None = None
    attempt: int | None = None
    message: str
