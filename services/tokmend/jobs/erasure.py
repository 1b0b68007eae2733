"""Redis's files keep what was deleted from it until they are rewritten, so have them rewritten."""

import time

from redis import ResponseError

from tokmend.errors import TokmendError, TransientError
from tokmend.jobs.background import enqueue_task
from tokmend.jobs.connection import Redis

_POLL_SECONDS = 0.1
_BUSY = ("aof_rewrite_in_progress", "aof_rewrite_scheduled", "rdb_bgsave_in_progress")


def ask_to_erase(client: Redis) -> None:
    """Requests that arrive while one rewrite runs share the next."""
    enqueue_task(client, "erase", "redis")


def erase(client: Redis) -> None:
    """Return once the append-only file and the snapshot hold only what Redis holds now."""
    try:
        # A rewrite that is under way may have begun before the deletion.
        if _when_idle(client)["aof_enabled"]:
            client.bgrewriteaof()
            _require_ok(_when_idle(client)["aof_last_bgrewrite_status"])
        if client.config_get("save").get("save"):
            client.bgsave()
            _require_ok(_when_idle(client)["rdb_last_bgsave_status"])
    except ResponseError as error:
        if "in progress" in str(error):
            raise TransientError("erase-failed", "Redis is busy with its files") from error
        message = (
            f"Redis keeps deleted values in its files ({error}); "
            "allow tokmend INFO, CONFIG GET, BGREWRITEAOF and BGSAVE"
        )
        raise TokmendError("erase-refused", message) from error


def _when_idle(client: Redis) -> dict[str, object]:
    while True:
        state: dict[str, object] = client.info("persistence")
        if not any(map(state.get, _BUSY)):
            return state
        time.sleep(_POLL_SECONDS)


def _require_ok(status: object) -> None:
    if status != "ok":
        raise TransientError("erase-failed", "Redis could not rewrite its files; check its disk")
