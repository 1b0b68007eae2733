"""The client has one typed method for each thing that a daemon does."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar
from urllib.parse import quote

from tokmend.client.connection import Connection, route
from tokmend.corpus.hub_files import HUB_PREFIX
from tokmend.corpus.sources import split_column
from tokmend.errors import InputError, TokmendError, TransientError
from tokmend.interface import Place, plain_fields
from tokmend.jobs.batches.batch import BatchDetail, BatchPage
from tokmend.jobs.batches.request import BatchRequest
from tokmend.jobs.batches.watch import WatchRequest, WatchSummary
from tokmend.jobs.job import FINISHED, Event, LogLine, Publication, Status
from tokmend.jobs.roots import map_sources
from tokmend.jobs.schemas import (
    Artifact,
    ArtifactList,
    JobDetail,
    JobLog,
    JobPage,
    NewWatch,
    UploadPage,
    WatchList,
)
from tokmend.jobs.uploads import PREFIX, Upload, id_of
from tokmend.request import JobOptions, JobRequest, validated
from tokmend.settings import Settings
from tokmend.work_folder import deliver, scratch_folder

PATIENCE_SECONDS = 120
"""A job or a batch is still followed for this long while the daemon is away."""
POLL_SECONDS = 1.0

_Followed = TypeVar("_Followed", JobDetail, BatchDetail)


class Client:
    """Call the daemon at `url`. The defaults are TOKMEND_URL and TOKMEND_API_KEY.

    A refusal is raised as an InputError, and any other failure as a TokmendError.
    """

    def __init__(self, url: str | None = None, api_key: str | None = None) -> None:
        self._http = Connection.of(Settings.load(url=url, api_key=api_key))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def submit(
        self,
        model: Place,
        script: str | None = None,
        *,
        webhook: str | None = None,
        idempotency_key: str | None = None,
        **options: object,
    ) -> JobDetail:
        """Queue a job. Local text files among the options are uploaded first."""
        request = validated(JobRequest, plain_fields({"model": model, "script": script, **options}))
        request = request.with_models(_absolute)
        body = self._body(request) | {"webhook": webhook}
        return self._http.create(JobDetail, route("jobs"), body, idempotency_key)

    def job(self, job_id: str) -> JobDetail:
        return self._http.call(JobDetail, "GET", route("jobs", job_id))

    def jobs(
        self,
        *,
        status: Status | None = None,
        publication: Publication | None = None,
        limit: int | None = None,
        after: str | None = None,
    ) -> JobPage:
        """Return a page of jobs, newest first. `after` is the last id of the page before."""
        return self._http.page(
            JobPage, route("jobs"), status=status, publication=publication, limit=limit, after=after
        )

    def wait(self, job_id: str, *, timeout: float | None = None) -> JobDetail:
        """Return a job once it has finished, in any way. Past `timeout`, raise TimeoutError."""
        return _follow(lambda: self.job(job_id), timeout, lambda _: None)

    def events(self, job_id: str) -> Iterator[Event]:
        """Yield every event until the job has finished, through restarts of the daemon."""
        path, last, heard_at = route("jobs", job_id, "events"), 0, time.monotonic()
        while True:
            headers = {"Accept": "text/event-stream", "Last-Event-ID": str(last)}
            try:
                with self._http.stream("GET", path, headers=headers) as stream:
                    status = None
                    for line in stream.iter_lines():
                        heard_at = time.monotonic()
                        if line.startswith("data: "):
                            event = Event.model_validate_json(line.removeprefix("data: "))
                            last, status = event.id, event.status
                            yield event
                if status in FINISHED or self.job(job_id).status in FINISHED:
                    return
            except TransientError:
                if not last or time.monotonic() - heard_at > PATIENCE_SECONDS:
                    raise
            time.sleep(POLL_SECONDS)

    def logs(self, job_id: str) -> tuple[LogLine, ...]:
        return self._http.call(JobLog, "GET", route("jobs", job_id, "logs")).data

    def cancel(self, job_id: str) -> JobDetail:
        return self._http.call(JobDetail, "POST", route("jobs", job_id, "cancel"))

    def retry(self, job_id: str) -> JobDetail:
        return self._http.call(JobDetail, "POST", route("jobs", job_id, "retry"))

    def publish(
        self, job_id: str, *, push: str | None = None, reason: str | None = None
    ) -> JobDetail:
        """Approve a held job, or push any finished repair to the repo `push`."""
        path = route("jobs", job_id, "publish")
        return self._http.call(JobDetail, "POST", path, json={"push": push, "reason": reason})

    def reject(self, job_id: str, *, reason: str | None = None) -> JobDetail:
        """Decide against a held push. The job keeps its files."""
        path = route("jobs", job_id, "reject")
        return self._http.call(JobDetail, "POST", path, json={"reason": reason})

    def delete(self, job_id: str) -> None:
        """Delete a finished job, with its files and the uploads that no other job uses."""
        self._http.request("DELETE", route("jobs", job_id))

    def download(self, job_id: str, out: Place) -> None:
        """Save the job's output repo in a new or empty folder: all of it, or nothing."""
        artifacts = self._http.call(ArtifactList, "GET", route("jobs", job_id, "artifacts")).data
        if not artifacts:
            raise InputError("no-artifacts", f"{job_id} has no files; only a finished repair has")
        with scratch_folder(Path(out)) as partial:
            for artifact in artifacts:
                self._fetch(job_id, artifact, Path(partial))
            deliver(Path(partial), Path(out))

    def upload(self, file: Place) -> Upload:
        """Store a text file. Requests can then name it by its `source`."""
        path = Path(file)
        try:
            content = path.open("rb")
        except OSError as error:
            raise InputError("corpus-unreadable", f"cannot read {path}: {error.strerror}") from None
        with content:
            options = {"params": {"name": path.name}, "content": content, "timeout": 3600}
            return self._http.call(Upload, "POST", route("corpora"), **options)

    def uploads(self, *, limit: int | None = None, after: str | None = None) -> UploadPage:
        return self._http.page(UploadPage, route("corpora"), limit=limit, after=after)

    def delete_upload(self, upload_id: str) -> None:
        self._http.request("DELETE", route("corpora", id_of(upload_id)))

    def submit_batch(
        self,
        scripts: str | Sequence[str] = (),
        *,
        models: Sequence[Place] = (),
        idempotency_key: str | None = None,
        **options: object,
    ) -> BatchDetail:
        """Queue a batch over one of `org`, `collection`, `models` and `pairs`."""
        fields = _batch_fields(scripts, {"models": list(map(_absolute, models)), **options})
        body = self._body(validated(BatchRequest, fields))
        return self._http.create(BatchDetail, route("batches"), body, idempotency_key)

    def batch(self, batch_id: str) -> BatchDetail:
        return self._http.call(BatchDetail, "GET", route("batches", batch_id))

    def batches(self, *, limit: int | None = None, after: str | None = None) -> BatchPage:
        return self._http.page(BatchPage, route("batches"), limit=limit, after=after)

    def wait_batch(
        self,
        batch_id: str,
        *,
        timeout: float | None = None,
        on_poll: Callable[[BatchDetail], object] = lambda _: None,
    ) -> BatchDetail:
        """Return a batch once it has ended. `on_poll` sees it about once a second until then."""
        return _follow(lambda: self.batch(batch_id), timeout, on_poll)

    def cancel_batch(self, batch_id: str) -> BatchDetail:
        return self._http.call(BatchDetail, "POST", route("batches", batch_id, "cancel"))

    def delete_batch(self, batch_id: str) -> None:
        """Delete a batch that has ended, with the jobs that no other batch shares."""
        self._http.request("DELETE", route("batches", batch_id))

    def watch(self, scripts: str | Sequence[str] = (), *, org: str, **options: object) -> NewWatch:
        """Repair each model of an organisation once, now and as new ones come."""
        request = validated(WatchRequest, _batch_fields(scripts, {"org": org, **options}))
        return self._http.call(NewWatch, "POST", route("watches"), json=self._body(request))

    def watches(self) -> tuple[WatchSummary, ...]:
        return self._http.call(WatchList, "GET", route("watches")).data

    def delete_watch(self, watch_id: str) -> None:
        self._http.request("DELETE", route("watches", watch_id))

    def _body(self, options: JobOptions) -> dict[str, Any]:
        sent = options.model_copy(update=map_sources(options, self._send_source))
        body = sent.model_dump(mode="json", exclude_defaults=True)
        return body | {
            name: _absolute(body[name]) for name in ("apply", "resume", "base") if name in body
        }

    def _send_source(self, source: str) -> str:
        """One local file is uploaded. A folder or a glob stays a path for the daemon to read."""
        location, column = split_column(source)
        if Path(location).is_file():
            return self.upload(location).source + (f"#{column}" if column else "")
        is_path = not source.startswith((PREFIX, HUB_PREFIX))
        return str(Path(source).expanduser().absolute()) if is_path else source

    def _fetch(self, job_id: str, artifact: Artifact, folder: Path) -> None:
        target = folder / artifact.path
        if not target.resolve().is_relative_to(folder.resolve()):
            raise TokmendError("bad-artifact", f"{artifact.path!r} leads outside {folder}")
        target.parent.mkdir(parents=True, exist_ok=True)
        path = f"{route('jobs', job_id, 'artifacts')}/{quote(artifact.path)}"
        with self._http.stream("GET", path) as response, target.open("wb") as file:
            file.writelines(response.iter_bytes())


def _absolute(model: Place) -> str:
    return os.path.realpath(model) if Path(model).is_dir() else os.fspath(model)


def _batch_fields(scripts: str | Sequence[str], options: dict[str, object]) -> dict[str, object]:
    return plain_fields({"scripts": [scripts] if isinstance(scripts, str) else scripts, **options})


def _follow(
    fetch: Callable[[], _Followed], timeout: float | None, on_poll: Callable[[_Followed], object]
) -> _Followed:
    """Return a job or a batch once it has finished, through restarts of the daemon."""
    started = heard_at = time.monotonic()
    latest = fetch()
    while latest.status not in FINISHED:
        on_poll(latest)
        if timeout is not None and time.monotonic() - started > timeout:
            raise TimeoutError(f"{latest.id} is still {latest.status} after {timeout:g} s")
        time.sleep(POLL_SECONDS)
        try:
            latest, heard_at = fetch(), time.monotonic()
        except TransientError:
            if time.monotonic() - heard_at > PATIENCE_SECONDS:
                raise
    return latest
