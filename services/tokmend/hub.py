"""Call the Hugging Face Hub with a time-out, back-off and a one-line failure.

huggingface_hub takes 0.4 s to import, so nothing here imports it before it is needed.
"""

import contextlib
import errno
import functools
import random
import re
import socket
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from tokmend.errors import InputError, TokmendError, TransientError

if TYPE_CHECKING:
    from huggingface_hub import HfApi

T = TypeVar("T")

TIMEOUT_SECONDS = 120.0
"""One request may be silent for this long. A commit of many large files can take a minute."""
CONNECT_TIMEOUT_SECONDS = 10.0
WAITS_SECONDS = (0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 30.0)
PATIENCE_SECONDS = 330.0
"""No retry starts later than this. The Hub counts its rate limits over five minutes."""

# Named, not imported: the client is built on requests, httpx or httpx2, by its version.
_CONNECTION_FAULTS = {"TransportError", "ConnectionError", "Timeout", "ChunkedEncodingError"}
_XET_FAULT = re.compile(r"CAS service error|Reqwest\w* ?Error|Data processing error")
"""A failed Xet transfer is a plain RuntimeError."""
_TOKEN = "HF_TOKEN, or a daemon team's Hub token"
_NO_ROUTE = {errno.ECONNREFUSED, errno.ENETUNREACH, errno.EHOSTUNREACH}


class UnreachableError(TransientError):
    """No connection can be made at all, as on a machine with no network."""


def call(action: Callable[["HfApi"], T], subject: str) -> T:
    """Run `action` until the Hub answers it. It must be safe to run twice.

    `subject` names the repo or file in errors. A refusal is an InputError with the code
    `hub-not-found`, `hub-gated`, `hub-forbidden`, `hub-conflict` or `hub-refused`. A fault that
    outlasts the retries is a TransientError, `hub-unavailable`, or `hub-unreachable` where no
    connection can be made at all.
    """
    from huggingface_hub import HfApi

    deadline = time.monotonic() + PATIENCE_SECONDS
    waits = iter(WAITS_SECONDS)
    retried = False
    while True:
        _set_timeouts()
        try:
            return action(HfApi(library_name="tokmend"))
        except TokmendError:
            raise
        except Exception as error:
            failure = _explain(error, subject)
            if failure is None:
                raise
            wait = next(waits, None)
            # A machine with no network should hear so in a second, not in a minute.
            hopeless = retried and isinstance(failure, UnreachableError)
            if isinstance(failure, InputError) or wait is None or hopeless:
                raise failure from error
            wait = max(wait * random.uniform(0.75, 1.25), _retry_after_seconds(error))
            if time.monotonic() + wait > deadline:
                raise failure from error
        time.sleep(wait)
        retried = True


def download(repo: str, filename: str, revision: str | None = None) -> Path:
    """Download one file of a model repo. A file in the Hub's local cache needs no network."""
    snapshot = cached_snapshot(repo, revision)
    if snapshot is not None and (snapshot / filename).is_file():
        return snapshot / filename
    subject = f"{filename} of {repo}"
    return Path(call(lambda api: api.hf_hub_download(repo, filename, revision=revision), subject))


def cached_snapshot(repo: str, revision: str | None) -> Path | None:
    """Find the cache's folder for a commit, or for the commit that a branch or tag last named."""
    name = revision or "main"
    ref = _cache_folder(repo) / "refs" / name
    commit = ref.read_text().strip() if ref.is_file() else name
    snapshot = _cache_folder(repo) / "snapshots" / commit
    return snapshot if commit and snapshot.is_dir() else None


def remember_commit(repo: str, revision: str | None, commit: str) -> None:
    """Note which commit a branch or tag names, as the client does, for later use offline."""
    if revision == commit:
        return
    ref = _cache_folder(repo) / "refs" / (revision or "main")
    with contextlib.suppress(OSError):  # A shared cache can be read-only.
        ref.parent.mkdir(parents=True, exist_ok=True)
        if not ref.is_file() or ref.read_text() != commit:
            ref.write_text(commit)


def local_folders() -> list[Path]:
    """Return where this machine keeps Hub tokens and downloads."""
    from huggingface_hub import constants

    return [Path(folder).resolve() for folder in (constants.HF_HOME, constants.HF_HUB_CACHE)]


def _cache_folder(repo: str) -> Path:
    from huggingface_hub import constants

    return Path(constants.HF_HUB_CACHE) / f"models--{repo.replace('/', '--')}"


def _explain(error: Exception, subject: str) -> TokmendError | None:
    """Return what went wrong at the Hub, or None where the fault is not the Hub's."""
    causes = list(_causes(error))
    kinds = {kind.__name__ for cause in causes for kind in type(cause).__mro__}
    if "HFValidationError" in kinds:
        return InputError("hub-not-found", f"{subject} is not a valid Hub id; write it OWNER/NAME")
    response = _response(error)
    if response is not None and response.status_code >= 400:
        return _explain_answer(response, subject, gated="GatedRepoError" in kinds)
    if kinds & {"OfflineModeIsEnabled", "ConnectTimeout"} or any(map(_is_no_route, causes)):
        return UnreachableError(
            "hub-unreachable",
            f"cannot reach the Hub for {subject}; check the network, HF_ENDPOINT and "
            "HF_HUB_OFFLINE",
        )
    if kinds & _CONNECTION_FAULTS or any(_XET_FAULT.search(str(cause)) for cause in causes):
        return TransientError(
            "hub-unavailable", f"the connection to the Hub kept failing for {subject}; try later"
        )
    return None


def _explain_answer(response: Any, subject: str, *, gated: bool) -> TokmendError:
    status = response.status_code
    if status in (408, 429) or status >= 500:
        message = f"the Hub kept answering {status} for {subject}; try later"
        return TransientError("hub-unavailable", message)
    if gated:
        message = f"{subject} is gated; ask for access on its Hub page, and set {_TOKEN}"
        return InputError("hub-gated", message)
    if status in (401, 404):
        message = f"the Hub has no {subject}; check the name, or if it is private set {_TOKEN}"
        return InputError("hub-not-found", message)
    reason = " ".join(_reason(response).split())[:400]
    if status == 403:
        message = f"the Hub denies access to {subject} ({reason}); check the name and {_TOKEN}"
        return InputError("hub-forbidden", message)
    code = "hub-conflict" if status in (409, 412) else "hub-refused"
    return InputError(code, f"the Hub refused the request for {subject} ({reason})")


def _reason(response: Any) -> str:
    """The Hub gives its reason in a header, or for a card and for large files in the body."""
    try:
        body = response.json()
        said = [each["message"] for each in body.get("errors", ())]
        said = said or [body.get("error") or body["message"]]
        return "; ".join(said)
    except (ValueError, LookupError, TypeError, AttributeError, RuntimeError):
        return str(response.headers.get("X-Error-Message", f"status {response.status_code}"))


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def _response(error: Exception) -> Any:
    responses = (getattr(cause, "response", None) for cause in _causes(error))
    return next((response for response in responses if response is not None), None)


def _is_no_route(error: BaseException) -> bool:
    return isinstance(error, socket.gaierror) or getattr(error, "errno", None) in _NO_ROUTE


def _retry_after_seconds(error: Exception) -> float:
    """Return the wait that `Retry-After: 7` or `RateLimit: "api";r=0;t=7` asks for."""
    response = _response(error)
    if response is None:
        return 0.0
    _, spent, reset = response.headers.get("RateLimit", "").partition(";r=0;t=")
    seconds = reset if spent else response.headers.get("Retry-After", "")
    return float(seconds) if seconds.isdecimal() else 0.0


def _set_timeouts() -> None:
    """Give a time-out to each request that has none, and keep the rest of the user's client."""
    import huggingface_hub

    if huggingface_hub.__version__.startswith("0."):
        _set_requests_timeouts()
        return
    hooks = huggingface_hub.get_session().event_hooks["request"]
    if _limit_request not in hooks:
        hooks.append(_limit_request)


def _limit_request(request: Any) -> None:
    given = request.extensions.get("timeout", {})
    limits = dict.fromkeys(("read", "write", "pool"), TIMEOUT_SECONDS)
    limits["connect"] = CONNECT_TIMEOUT_SECONDS
    request.extensions["timeout"] = {key: given.get(key) or limit for key, limit in limits.items()}


@functools.cache
def _set_requests_timeouts() -> None:
    """Before version 1 each thread has its own session, so their factory is what gets wrapped."""
    from huggingface_hub.utils import _http

    backend: Any = _http
    make_session = backend._GLOBAL_BACKEND_FACTORY

    def make_limited_session() -> Any:
        session = make_session()
        send = session.send

        def send_limited(request: Any, timeout: Any = None, **options: Any) -> Any:
            limit = timeout or (CONNECT_TIMEOUT_SECONDS, TIMEOUT_SECONDS)
            return send(request, timeout=limit, **options)

        session.send = send_limited
        return session

    backend.configure_http_backend(make_limited_session)
