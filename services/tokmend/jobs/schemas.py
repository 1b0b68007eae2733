"""The routes of the HTTP API write these answers, and its client reads them."""

from tokmend.jobs.batches.watch import WatchSummary
from tokmend.jobs.job import Event, JobSummary, LogLine
from tokmend.jobs.teams import ApiKey, TeamPolicy
from tokmend.jobs.uploads import Upload
from tokmend.record import Record
from tokmend.report import Outcome
from tokmend.stage import Queue


class JobDetail(JobSummary):
    result: Outcome | None = None


class JobPage(Record):
    data: tuple[JobSummary, ...]
    has_more: bool


class EventPage(Record):
    data: tuple[Event, ...]
    has_more: bool


class JobLog(Record):
    data: tuple[LogLine, ...]


class UploadPage(Record):
    data: tuple[Upload, ...]
    has_more: bool


class WatchList(Record):
    data: tuple[WatchSummary, ...]


class NewWatch(WatchSummary):
    hook_path: str
    """Point a Hub webhook at this path on the daemon."""
    hook_secret: str
    """Give the webhook this secret. It is not shown again."""


class TeamDetail(TeamPolicy):
    name: str
    has_hub_token: bool
    running_jobs: int
    stored_bytes: int
    keys: tuple[ApiKey, ...]


class TeamList(Record):
    data: tuple[TeamDetail, ...]


class NewKey(Record):
    team: str
    name: str
    key: str


class WebhookSecret(Record):
    team: str
    secret: str


class Artifact(Record):
    path: str
    bytes: int


class ArtifactList(Record):
    data: tuple[Artifact, ...]


class Health(Record):
    status: str = "ok"


class Readiness(Health):
    workers: dict[Queue, int]
    """This counts each queue's live workers. Where there are none, jobs are accepted and wait."""
