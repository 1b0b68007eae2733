"""One diagnosis settles the candidate tokens of all the models of a batch that share a tokenizer.

They follow from the tokenizer, the text and the options. The diagnosis pins the text, so
every repair asks for the same rebuild, which the workers do once.
"""

from collections.abc import Container, Sequence
from functools import cached_property

from tokmend.corpus.hub_files import HUB_PREFIX, HubPath
from tokmend.corpus.sources import split_column
from tokmend.errors import InputError
from tokmend.jobs.backend import Backend
from tokmend.jobs.batches import destination, family, items
from tokmend.jobs.batches.batch import OPEN, Batch, Item
from tokmend.jobs.batches.fingerprint import fingerprint
from tokmend.jobs.batches.request import is_folder, script_slug
from tokmend.jobs.batches.reuse import find_job, job_for
from tokmend.jobs.job import FINISHED, Failure, Job
from tokmend.report.tokenizer import Diagnosis
from tokmend.request import JobRequest


class Group:
    def __init__(self, backend: Backend, batch: Batch, members: Sequence[Item]) -> None:
        """`members` may be only some, where each already knows the size of the whole group."""
        self._backend, self._batch, self._members = backend, batch, members
        self._options = batch.request_for(members[0].script)
        self._size = max(len(members), *(member.group_size for member in members))
        self._rows = max(max(member.rows or 0, member.group_rows) for member in members)
        self._at_fault: dict[str, Job] = {}

    def move(self, item: Item, taken: Container[str], base: Item | None) -> Item:
        """Move a member as far as it can go.

        `taken` are the other items' repos, in lower case. `base` is the item it was tuned from.
        """
        item = items.changed(
            item, diagnosis_job=self._job.id, group_size=self._size, group_rows=self._rows
        )
        if failed := self._at_fault.get(item.model):
            return items.stopped(items.changed(item, diagnosis_job=failed.id), failed.error)
        if self._job.status not in FINISHED:
            return item
        if self._diagnosis is None:
            return items.stopped(item, self._job.error)
        item = items.with_forecast(item, self._diagnosis, self._options)
        if item.status == "skipped":
            return item
        try:
            repo = item.repo or destination.repo_name(self._options.push, item, taken)
            if self._options.dry_run:
                return items.changed(item, status="forecast", repo=repo)
            return self._repair(item, repo, self._diagnosis, base)
        except destination.PublishedAlreadyError as found:
            return items.changed(item, status="unchanged", repo=found.repo, publication="published")
        except InputError as error:
            return items.stopped(item, Failure.of(error))

    @cached_property
    def _job(self) -> Job:
        """Diagnose the first member, and the next for each one that cannot be read any more."""
        tried: list[str] = []
        member = self._members[0]
        while True:
            job = self._diagnose(member, tried)
            if (model := _model_at_fault(job)) is None:
                return job
            tried.append(model)
            self._at_fault[model] = job
            if not (others := [each for each in self._members if each.model not in tried]):
                return job
            member = others[0]

    def _diagnose(self, member: Item, tried: Sequence[str]) -> Job:
        def make_request() -> JobRequest:
            corpus = tuple(map(_pinned, self._options.corpus))
            return self._request(member, kind="diagnose", corpus=corpus)

        own_text = self._batch.sources.get(member.script, ())
        work = self._work("diagnose", member, member.tokenizer, *own_text, *tried)
        return job_for(self._backend, self._batch, work, make_request)

    @cached_property
    def _diagnosis(self) -> Diagnosis | None:
        outcome = self._backend.jobs.result(self._job.id)
        return outcome.diagnosis if outcome else None

    def _repair(
        self, item: Item, repo: str | None, diagnosis: Diagnosis, base: Item | None
    ) -> Item:
        work = self._work("repair", item, item.model, item.content, repo)
        if base and find_job(self._backend, work) is None:
            if base.job is None and base.status in OPEN:
                return items.changed(item, repo=repo)
            trial = self._trial(item, repo, diagnosis, base)
            if trial and trial.status not in FINISHED:
                return items.changed(item, repo=repo, awaited_job=trial.id)
            if trial and (family.is_good(trial) or trial.status == "cancelled"):
                return self._following(items.changed(item, applied_from=base.model), trial)
        return self._following(item, self._job_for(work, item, repo, diagnosis))

    def _trial(self, item: Item, repo: str | None, diagnosis: Diagnosis, base: Item) -> Job | None:
        """Return the job that applies the base's repair, or the base's own while that runs."""
        work = self._work("apply", item, item.model, item.content, repo)
        for donor in self._backend.jobs.get_many([base.job] if base.job else []):
            if donor.status not in FINISHED:
                return donor
            if family.is_good(donor) and not self._backend.review(donor).expired:
                return self._job_for(
                    work, item, repo, diagnosis, apply=donor.id, **family.UNTRAINED
                )
        earlier = find_job(self._backend, work)
        is_usable = earlier and (earlier.publication == "published" or not earlier.expired)
        return earlier if is_usable else None

    def _job_for(
        self, work: str, item: Item, repo: str | None, diagnosis: Diagnosis, **fields: object
    ) -> Job:
        def make_request() -> JobRequest:
            request = self._request(
                item, corpus=self._corpus(), min_rows=self._min_rows(item), push=repo, **fields
            )
            return destination.with_free_name(self._backend, request, diagnosis, work)

        return job_for(self._backend, self._batch, work, make_request)

    def _following(self, item: Item, job: Job) -> Item:
        is_old = job.status == "succeeded" and job.batch != self._batch.id
        return items.following(items.changed(item, status="unchanged" if is_old else "queued"), job)

    def _corpus(self) -> tuple[str, ...]:
        """An upload is the batch's own, since that of an old diagnosis may have expired."""
        pairs = zip(self._options.corpus, self._job.request.corpus, strict=True)
        return tuple(pinned if own.startswith(HUB_PREFIX) else own for own, pinned in pairs)

    def _min_rows(self, item: Item) -> int | None:
        asked = self._options.min_rows
        if self._options.tokenizer_only or self._options.strategy == "in-place":
            return asked
        return self._rows if self._rows > max(asked or 0, item.rows or 0) else asked

    def _work(self, kind: str, item: Item, *subject: object) -> str:
        return fingerprint(kind, *subject, script_slug(item.script), self._batch.recipe)

    def _request(self, item: Item, **fields: object) -> JobRequest:
        model = f"{item.model}@{item.revision}" if item.revision else item.model
        return self._options.job(model=model, script=item.script, **fields)


def _model_at_fault(job: Job) -> str | None:
    """Name the model of a diagnosis that failed for a reason which its group does not share."""
    pinned = job.request.model
    model = pinned if is_folder(pinned) else pinned.partition("@")[0]
    if job.status != "failed" or job.error is None or items.is_lasting(job.error):
        return None
    return model if job.error.code.startswith("model-") or model in job.error.message else None


def _pinned(source: str) -> str:
    if not source.startswith(HUB_PREFIX):
        return source
    address, column = split_column(source)
    return str(HubPath.parse(address).pinned()) + (f"#{column}" if column else "")
