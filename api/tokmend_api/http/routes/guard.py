"""Check where a request comes from, and how large it is, before any route sees it."""

import json
from collections.abc import Iterable
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tokmend.errors import InputError
from tokmend.jobs.errors import TooLargeError
from tokmend.settings import Settings, is_loopback
from tokmend_api.http.routes.problems import ForbiddenError, problem_response

UPLOAD_PATH = "/v1/corpora"
DEEPEST = 16
MOST_VALUES = 10_000
"""A body may hold this many values beside a batch's models. Each bad one costs kilobytes."""


class Guard:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._settings = settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        setting = "max_upload_bytes" if scope["path"] == UPLOAD_PATH else "max_body_bytes"
        received = 0

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            self._require_within(setting, received)
            return message

        try:
            if not self._settings.api_keys:
                _require_local(headers)
            self._require_within(setting, int(headers.get("content-length", 0)))
            if scope["path"] == UPLOAD_PATH:
                return await self._app(scope, receive_within_limit, send)
            body = await Request(scope, receive_within_limit).body()
            _require_plain(body, MOST_VALUES + self._settings.max_batch_jobs)
        except (InputError, ClientDisconnect) as error:
            return await problem_response(error)(scope, receive, send)
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        return await self._app(scope, receive_again, send)

    def _require_within(self, setting: str, size: int) -> None:
        limit = getattr(self._settings, setting)
        if size > limit:
            message = (
                f"the body is over {limit} bytes; send less, or raise TOKMEND_{setting.upper()}"
            )
            raise TooLargeError("body-too-large", message)


def _require_plain(body: bytes, most_values: int) -> None:
    """Refuse JSON that is deeper or has more values than any request, before it is validated."""
    too_deep = InputError(
        "invalid-request", f"the body is nested over {DEEPEST} deep; /docs shows a request's shape"
    )
    try:
        level = [json.loads(body)]
    except RecursionError:
        raise too_deep from None
    except ValueError:  # The route says so, if it wants JSON.
        return
    count = 0
    for _ in range(DEEPEST):
        # Some lists are written as text with commas.
        count += sum(1 + (value.count(",") if isinstance(value, str) else 0) for value in level)
        if count > most_values:
            message = f"the body lists over {most_values:,} values; split the request"
            raise TooLargeError("body-too-large", message)
        if not (level := [inner for value in level for inner in _inside(value)]):
            return
    raise too_deep


def _inside(value: object) -> Iterable[object]:
    return value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()


def _require_local(headers: Headers) -> None:
    """With no keys, a web page elsewhere must not reach the API through the user's browser."""
    host = headers.get("host", "")
    try:
        local = is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        local = False
    if not local:
        message = "with no API keys, only localhost is served; set TOKMEND_API_KEYS for other hosts"
        raise ForbiddenError("foreign-host", message)
    if headers.get("origin") not in (None, f"http://{host}", f"https://{host}"):
        message = "with no API keys, pages from other origins are refused; set TOKMEND_API_KEYS"
        raise ForbiddenError("foreign-origin", message)
