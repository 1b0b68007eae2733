"""Listen on a port and serve the app."""

import asyncio
import socket
import threading

import uvicorn
from redis import RedisError

from tokmend.errors import InputError
from tokmend.jobs.backend import Backend
from tokmend.jobs.disk import sweep_incoming
from tokmend.jobs.logs import log_as_json
from tokmend.settings import Settings, is_loopback


def listen(settings: Settings) -> socket.socket:
    host, port = settings.host, settings.port
    if not settings.api_keys and not is_loopback(host):
        message = f"listening on {host} would let anyone in; set TOKMEND_API_KEYS first"
        raise InputError("keys-required", message)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        message = f"cannot listen on port {port}: {error.strerror}; choose another with --port"
        raise InputError("cannot-listen", message) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def serve_api(settings: Settings, listener: socket.socket) -> None:
    from tokmend_api.http.app import create_app, warm_up

    log_as_json()
    sweep_incoming(settings)
    app = create_app(settings)
    asyncio.run(warm_up(app))
    _upgrade(app.state.backend)
    config = uvicorn.Config(
        app, log_config=None, access_log=False, ws="none", timeout_graceful_shutdown=5
    )
    server = uvicorn.Server(config)
    app.state.is_stopping = lambda: server.should_exit
    server.run([listener])


def _upgrade(backend: Backend) -> None:
    """Migrate what an earlier release stored: now, or as soon as Redis answers."""
    try:
        backend.teams.upgrade()
    except RedisError:
        later = threading.Timer(1, _upgrade, [backend])
        later.daemon = True
        later.start()
