"""The models of a batch that share a tokenizer: one diagnosis settles the vocabulary of them all.

Their repairs then ask for the same rebuild, which the workers do once.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property

from tokmend.errors import InputError
from tokmend.jobs.backend import Backend
from tokmend.jobs.batches import destination, items
from tokmend.jobs.batches.batch import Batch, Item
from tokmend.jobs.batches.fingerprint import fingerprint
from tokmend.jobs.batches.request import script_slug
from tokmend.jobs.batches.reuse import job_for
from tokmend.jobs.job import FINISHED, Failure, Job
from tokmend.jobs.request import JobRequest
from tokmend.report.tokenizer import Diagnosis


class Group:
    def __init__(self, backend: Backend, batch: Batch, members: Sequence[Item]) -> None:
        self._backend, self._batch, self._options = backend, batch, batch.request
        self._members = members

    def move(self, item: Item, taken: Iterable[str]) -> Item:
        """A member as far as it can go now. `taken` are the repos of the batch's other items."""
        item = items.changed(item, diagnosis_job=self._job.id)
        if self._job.status not in FINISHED:
            return item
        if self._diagnosis is None:
            return items.stopped(item, self._job.error)
        item = items.with_forecast(item, self._diagnosis, self._options)
        if item.status == "skipped":
            return item
        try:
            repo = destination.repo_name(self._options.push, item, taken)
            if self._options.dry_run:
                return items.changed(item, status="forecast", repo=repo)
            return self._repair(item, repo, self._diagnosis)
        except destination.PublishedAlreadyError as found:
            return items.changed(item, status="unchanged", repo=found.repo, publication="published")
        except InputError as error:
            return items.stopped(item, Failure.of(error))

    @cached_property
    def _job(self) -> Job:
        """New rows weigh most on the smallest model, so it is the one that is diagnosed."""
        smallest = min(self._members, key=lambda item: item.parameters or 0)
        work = self._work("diagnose", smallest, smallest.tokenizer)
        return job_for(
            self._backend, self._batch, work, lambda: self._request(smallest, kind="diagnose")
        )

    @cached_property
    def _diagnosis(self) -> Diagnosis | None:
        outcome = self._backend.jobs.result(self._job.id)
        return outcome.diagnosis if outcome else None

    def _repair(self, item: Item, repo: str | None, diagnosis: Diagnosis) -> Item:
        work = self._work("repair", item, item.model, item.content, repo)

        def make_request() -> JobRequest:
            request = self._request(item, **self._settled(item, diagnosis), push=repo)
            return destination.with_free_name(self._backend, request, diagnosis, work)

        job = job_for(self._backend, self._batch, work, make_request)
        is_old = job.status == "succeeded" and job.batch != self._batch.id
        return items.following(items.changed(item, status="unchanged" if is_old else "queued"), job)

    def _settled(self, item: Item, diagnosis: Diagnosis) -> dict[str, int | None]:
        """The options that a job on its own would choose by its model."""
        settled = {"new_tokens": items.tokens_wanted(diagnosis, self._options)}
        rows = max(self._options.min_rows or 0, *(member.rows or 0 for member in self._members))
        grows = not self._options.tokenizer_only and self._options.strategy == "extend"
        return settled | {"min_rows": rows} if grows and rows > (item.rows or rows) else settled

    def _work(self, kind: str, item: Item, *subject: object) -> str:
        return fingerprint(kind, *subject, script_slug(item.script), self._batch.recipe)

    def _request(self, item: Item, **fields: object) -> JobRequest:
        model = f"{item.model}@{item.revision}"
        return self._options.job(model=model, script=item.script, **fields)
