"""A watch repairs a model's last commit, so work on an earlier one is called off."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from tokmend.errors import InputError
from tokmend.jobs import transitions
from tokmend.jobs.backend import Backend
from tokmend.jobs.batches import items, watching
from tokmend.jobs.batches.batch import OPEN, Batch, Item
from tokmend.jobs.batches.reuse import is_of_same_watch
from tokmend.jobs.errors import NotFoundError


class Superseding:
    def __init__(
        self, backend: Backend, batch: Batch, survey: Callable[[str], dict[str, Any]]
    ) -> None:
        self._backend, self._batch, self._survey = backend, batch, survey
        self._commits: dict[str, str | None] = {}
        if batch.watch:
            with suppress(NotFoundError):
                heads = watching.get(backend, batch.watch).heads or {}
                self._commits = {model: head.commit for model, head in heads.items()}

    def is_due(self, item: Item) -> bool:
        latest = self._commits.get(item.model, item.revision)
        is_behind = latest not in (item.revision, item.checked_commit)
        return is_behind and item.status in OPEN and item.content is not None

    def move(self, item: Item) -> Item:
        """A commit that only edits the card must not cost the training so far."""
        item = items.changed(item, checked_commit=self._commits[item.model])
        try:
            if self._survey(item.model)["content"] == item.content:
                return item
        except InputError:  # The later commit cannot be repaired.
            return item
        for job in self._backend.jobs.get_many([*filter(None, [item.job or item.awaited_job])]):
            is_own = job.request.model.partition("@")[0] == item.model  # And not its base's.
            if is_own and not job.deleted and is_of_same_watch(self._backend, job, self._batch):
                self._backend.jobs.update(job.id, transitions.supersede)
        return item if item.job else items.stopped(item, transitions.SUPERSEDED)
