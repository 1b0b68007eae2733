"""Make HTTP calls to a daemon, with its problem documents raised as errors."""

import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Self, TypeVar
from urllib.parse import quote

import httpx

from tokmend.errors import InputError, TokmendError, TransientError
from tokmend.record import Record
from tokmend.settings import Settings, is_loopback

Answer = TypeVar("Answer", bound=Record)


def route(*parts: str) -> str:
    """`route("jobs", "a/b")` is `/v1/jobs/a%2Fb`."""
    return "/v1/" + "/".join(quote(part, safe="") for part in parts)


class Connection:
    def __init__(self, url: str, api_key: str | None) -> None:
        headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        try:
            # A proxy that is meant for the internet cannot reach this machine's loopback.
            direct = is_loopback(httpx.URL(url).host)
            self._http = httpx.Client(
                base_url=url, headers=headers, timeout=60, trust_env=not direct
            )
        except httpx.InvalidURL as error:
            raise InputError("bad-url", f"{url!r} is not a URL: {error}") from None

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(settings.url, settings.api_key.get_secret_value() if settings.api_key else None)

    def close(self) -> None:
        self._http.close()

    def request(self, method: str, path: str, **options: Any) -> bytes:
        """Make a call with httpx's `options`, and return the answer's body."""
        with self.stream(method, path, **options) as response:
            return response.read()

    def call(self, answer: type[Answer], method: str, path: str, **options: Any) -> Answer:
        """A newer daemon may answer with fields that this release lacks, even in a request."""
        return answer.model_validate_json(self.request(method, path, **options), extra="ignore")

    def page(self, answer: type[Answer], path: str, **query: object) -> Answer:
        given = {name: value for name, value in query.items() if value is not None}
        return self.call(answer, "GET", path, params=given)

    def create(
        self, answer: type[Answer], path: str, body: object, idempotency_key: str | None
    ) -> Answer:
        """POST under an idempotency key, which makes it safe to send again after a fault."""
        headers = {"Idempotency-Key": idempotency_key or str(uuid.uuid4())}
        for pause_seconds in (0.5, 1):
            with suppress(TransientError):
                return self.call(answer, "POST", path, json=body, headers=headers)
            time.sleep(pause_seconds)
        return self.call(answer, "POST", path, json=body, headers=headers)

    @contextmanager
    def stream(self, method: str, path: str, **options: Any) -> Iterator[httpx.Response]:
        try:
            with self._http.stream(method, path, **options) as response:
                if not response.is_success:
                    response.read()
                    raise _error_of(response)
                yield response
        except httpx.TransportError as error:
            message = (
                f"no daemon answers at {self._http.base_url} ({error}); "
                "start `tokmend serve`, or give --url"
            )
            raise TransientError("daemon-unreachable", message) from None


def _error_of(response: httpx.Response) -> TokmendError:
    status = response.status_code
    try:
        problem = response.json()
        code, message = problem["code"], problem["detail"]
    except (ValueError, KeyError, TypeError):
        code, message = (
            "http-error",
            f"{response.url} answered {status}; is --url a tokmend daemon?",
        )
    if status in (429, 502, 503, 504):
        return TransientError(code, message)
    return InputError(code, message) if status < 500 else TokmendError(code, message)
