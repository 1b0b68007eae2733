"""Keep watches, and start a batch whenever a watched organisation's models change.

A batch does only what no earlier one did, so a check that is repeated repairs nothing twice.
"""

import hmac
import secrets
from datetime import UTC, datetime, timedelta

from tokmend.errors import TokmendError, TransientError
from tokmend.jobs.backend import Backend
from tokmend.jobs.background import enqueue_task
from tokmend.jobs.batches import control, survey
from tokmend.jobs.batches.fingerprint import fingerprint, recipe_of
from tokmend.jobs.batches.request import BatchRequest
from tokmend.jobs.batches.store import BatchStore
from tokmend.jobs.batches.watch import Head, Watch, WatchRequest
from tokmend.jobs.connection import key, team_key
from tokmend.jobs.errors import NotFoundError
from tokmend.jobs.job import FINISHED, Failure, new_id
from tokmend.jobs.teams import digest

RETRY_SECONDS = 60.0
_PASSING = {"hub-unavailable", "hub-unreachable", "storage-full", "worker-lost", "stage-killed"}


def create(backend: Backend, request: WatchRequest) -> tuple[Watch, str]:
    """Return a new watch, and the secret for the Hub's webhook, which cannot be read again."""
    request, secret = backend.confine(request), secrets.token_hex(32)
    control.check(backend, request)
    watch = Watch(
        id=new_id("watch"),
        request=request,
        team=backend.team,
        created_at=datetime.now(UTC),
        secret_sha256=digest(secret),
        recipe=recipe_of(request, backend),
    )
    with backend.redis.pipeline() as writes:
        writes.set(key("watch", watch.id), watch.model_dump_json())
        for team in {None, watch.team}:
            writes.zadd(team_key(team, "watches"), {watch.id: 0})
        enqueue_task(writes, "watch", watch.id)
        writes.execute()
    return watch, secret


def get(backend: Backend, watch_id: str) -> Watch:
    text = backend.redis.get(key("watch", watch_id))
    watch = Watch.model_validate_json(text) if text else None
    if watch is None or backend.team not in (None, watch.team):
        message = f"there is no watch {watch_id!r}; list them to find it"
        raise NotFoundError("watch-not-found", message)
    return watch


def list_all(backend: Backend) -> list[Watch]:
    ids = backend.redis.zrevrange(team_key(backend.team, "watches"), 0, -1)
    texts = (backend.redis.get(key("watch", watch_id)) for watch_id in ids)
    return [Watch.model_validate_json(text) for text in texts if text]


def delete(backend: Backend, watch_id: str) -> None:
    """Start no more batches. One that is running goes on."""
    watch = get(backend, watch_id)
    with backend.redis.pipeline() as writes:
        writes.delete(key("watch", watch.id))
        for team in {None, watch.team}:
            writes.zrem(team_key(team, "watches"), watch.id)
        writes.execute()


def notify(backend: Backend, watch_id: str, secret: str) -> bool:
    """Ask for a check now, if the secret is the watch's."""
    try:
        is_right = hmac.compare_digest(get(backend, watch_id).secret_sha256, digest(secret))
    except NotFoundError:
        return False
    if is_right:
        with backend.redis.pipeline() as writes:
            enqueue_task(writes, "watch", watch_id)
            writes.execute()
    return is_right


def check(backend: Backend, watch: Watch) -> float:
    """Start a batch if one is due, and return the seconds until the next check."""
    backend, seconds = backend.for_team(watch.team), watch.request.every_seconds
    before = watch.heads
    try:
        request = backend.confine(watch.request.batch())  # This keeps its uploads from expiring.
        watch = _with_heads(watch, survey.list_commits(request))
        watch = _with_batch(backend, watch, request).model_copy(update={"error": None})
        heads = (watch.heads or {}).values()
        waits = ((h.due_at - datetime.now(UTC)).total_seconds() for h in heads if not h.has_batch)
        seconds = max(min([seconds, *waits]), 0)
    except TokmendError as error:
        watch = watch.model_copy(update={"error": Failure.of(error)})
        seconds = min(seconds, RETRY_SECONDS) if isinstance(error, TransientError) else seconds
    watch = watch.model_copy(update={"checked_at": datetime.now(UTC)})
    backend.redis.set(key("watch", watch.id), watch.model_dump_json(), xx=True)
    if watch.heads != before:  # A running batch may now be at work on an outdated commit.
        store = BatchStore(backend)
        for batch in store.mentioning(watch.id):
            if batch.status not in FINISHED:
                store.wake(batch.id)
    return seconds


def _with_heads(watch: Watch, commits: dict[str, str | None]) -> Watch:
    """A new commit waits to see whether more follow. What was there at first does not."""
    is_first = watch.heads is None and (watch.checked_at is None or watch.listing is not None)
    quiet = timedelta(seconds=0 if is_first else watch.request.quiet_seconds)
    due_at, known = datetime.now(UTC) + quiet, watch.heads or {}
    heads = {
        model: old
        if (old := known.get(model)) and old.commit == commit
        else Head(commit=commit, due_at=due_at)
        for model, commit in commits.items()
    }
    return watch.model_copy(update={"heads": heads})


def _with_batch(backend: Backend, watch: Watch, request: BatchRequest) -> Watch:
    heads, now = watch.heads or {}, datetime.now(UTC)
    due = {model: head for model, head in heads.items() if head.due_at <= now}
    listing = fingerprint({model: head.commit for model, head in due.items()})
    is_new = listing != watch.listing and not all(head.has_batch for head in due.values())
    if is_new or (due and _left_work_undone(backend, watch)):
        models = [f"{m}@{head.commit}" if head.commit else m for m, head in due.items()]
        once = f"{watch.id}:{watch.batch}:{listing}"
        batch = control.submit(backend, request, once, watch, models)
        watch = watch.model_copy(update={"batch": batch.id, "listing": listing})
    started = {model: head.model_copy(update={"has_batch": True}) for model, head in due.items()}
    return watch.model_copy(update={"heads": heads | started})


def _left_work_undone(backend: Backend, watch: Watch) -> bool:
    """Tell whether a passing fault kept the latest batch from giving some model its repair job."""
    batch = BatchStore(backend).get(str(watch.batch))
    reasons = [batch.error, *(item.reason for item in batch.items if item.job is None)]
    return batch.status in FINISHED and any(each and each.code in _PASSING for each in reasons)
