"""Start Redis, the API and both workers, keep them running, and stop them in order."""

import fcntl
import logging
import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from redis import BusyLoadingError, RedisError

from tokmend.errors import InputError, TokmendError
from tokmend.jobs import disk
from tokmend.jobs.connection import connect, redis_url
from tokmend.jobs.redact import redact
from tokmend.settings import Settings
from tokmend_api.http.server import listen, url_of
from tokmend_api.local.own_redis import own_redis
from tokmend_api.local.services import Service, python_module, stop_all

log = logging.getLogger(__name__)

REDIS_SECONDS = 15
LEAST_FREE_BYTES = 2**19


def run_daemon(settings: Settings, announce: Callable[[str], None]) -> None:
    """Run until Ctrl-C, SIGTERM or SIGHUP. `announce` gets the URL once requests are taken."""
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, lambda *_: stopping.set())
    with ExitStack() as stack:
        listener = stack.enter_context(listen(settings))
        lock = stack.enter_context(_locked(settings.data_dir))
        redis: list[Service] = []
        if settings.redis_url is None:
            disk.clear_temporary(settings)
            _require_room(settings)
            command, url = stack.enter_context(own_redis(settings.data_dir / "redis"))
            # Redis holds the lock too, so that a second one can never write the same files.
            redis.append(Service("Redis", command, descriptors=[lock]))
            stack.callback(stop_all, redis)
        else:
            url = redis_url(settings)
        _await_redis(url, redis)
        services = _start_parts(settings, url, listener)
        stack.callback(stop_all, services)
        announce(url_of(listener))
        _keep_alive([*redis, *services], settings, stopping)


def _keep_alive(services: list[Service], settings: Settings, stopping: threading.Event) -> None:
    """A part that a full disk has stopped would only stop again, so it waits for room."""
    was_full = False
    while not stopping.wait(0.25):
        if is_full := _is_full(settings):
            if not was_full:
                log.warning("the disk of %s is full; waiting for room", settings.data_dir)
        else:
            for service in services:
                service.keep_alive()
        was_full = is_full


def _is_full(settings: Settings) -> bool:
    return disk.free_bytes(settings.data_dir) < LEAST_FREE_BYTES


def _require_room(settings: Settings) -> None:
    if _is_full(settings):
        message = f"the disk of {settings.data_dir} is full; free a few megabytes, and start again"
        raise TokmendError("out-of-disk", message)


def _start_parts(settings: Settings, url: str, listener: socket.socket) -> list[Service]:
    """The API inherits the socket, so requests wait for it to start instead of being refused."""
    ours = {"TOKMEND_REDIS_URL": url, "TOKMEND_DATA_DIR": str(settings.data_dir)}
    environment = {**os.environ, **ours}
    api = python_module("tokmend_api.http", str(listener.fileno()))
    return [
        Service("the API", api, environment, [listener.fileno()]),
        Service("the cpu worker", python_module("tokmend_workers", "cpu"), environment),
        Service("the gpu worker", python_module("tokmend_workers", "gpu"), environment),
    ]


@contextmanager
def _locked(data_dir: Path) -> Iterator[int]:
    try:
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        file = (data_dir / "serve.lock").open("w")
    except OSError as error:
        message = f"cannot write to {data_dir}: {error.strerror}; choose another with --data-dir"
        raise InputError("bad-data-dir", message) from None
    with file:
        for _ in range(20):  # A daemon that was killed a moment ago may still be going down.
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                time.sleep(0.1)
        else:
            message = f"another `tokmend serve` is using {data_dir}; stop it, or give --data-dir"
            raise InputError("data-dir-in-use", message)
        yield file.fileno()


def _await_redis(url: str, own: list[Service]) -> None:
    client, deadline = connect(url), time.monotonic() + (REDIS_SECONDS if own else 2)
    while True:
        try:
            client.ping()
            return
        except BusyLoadingError:
            pass
        except RedisError as error:
            if time.monotonic() > deadline:
                way_out = "its log is above" if own else "check TOKMEND_REDIS_URL"
                message = redact(f"Redis does not answer ({error}); {way_out}")
                raise TokmendError("redis-unavailable", message) from None
        time.sleep(0.05)
