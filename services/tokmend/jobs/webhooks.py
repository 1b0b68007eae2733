"""Tell a user's server of a job's end or review, signed as Standard Webhooks describes."""

import ipaddress
import json
import socket
from contextlib import suppress
from datetime import UTC, datetime

import httpx
from standardwebhooks import Webhook

from tokmend.errors import InputError, TransientError
from tokmend.jobs.job import Event, JobSummary
from tokmend.jobs.redact import refuse_credentials
from tokmend.settings import Settings

Address = ipaddress.IPv4Address | ipaddress.IPv6Address

TIMEOUT_SECONDS = 10
_NAT64 = ipaddress.ip_network("64:ff9b::/96")


def is_internal(address: Address) -> bool:
    """Tell whether an address is anything but a public host, in any IPv6 wrapping of IPv4."""
    if isinstance(address, ipaddress.IPv6Address):
        if address in _NAT64:
            return is_internal(ipaddress.IPv4Address(int(address) & 0xFFFF_FFFF))
        if wrapped := address.ipv4_mapped or address.sixtofour:
            return is_internal(wrapped)
        if address.is_site_local:
            return True
    return not address.is_global or address.is_multicast or address.is_reserved


def check_webhook(webhook: str, settings: Settings) -> None:
    """Refuse what can be refused without a look-up. Delivery checks the addresses themselves."""
    _secret(settings)
    try:
        url = httpx.URL(webhook)
        host = url.host
    except (httpx.InvalidURL, ValueError):
        url, host = httpx.URL(), ""
    if url.scheme not in ("http", "https") or not host or url.userinfo or (url.port or 0) > 65_535:
        message = "the webhook must be an http or https URL with no user or password in it"
        raise InputError("bad-webhook", message)
    refuse_credentials(webhook)
    with suppress(ValueError):
        _require_public(
            ipaddress.ip_address("127.0.0.1" if host == "localhost" else host), settings
        )


def deliver(
    job: JobSummary, event: Event, settings: Settings, teams_secret: str | None = None
) -> None:
    """Send once. TransientError asks for another try, and InputError for none."""
    operators_secret = _secret(settings)
    url = httpx.URL(job.webhook or "")
    data = job.model_dump(mode="json", include=set(JobSummary.model_fields))
    message = {
        "type": f"job.{event.decision or event.status}",
        "timestamp": event.at.isoformat(),
        "data": data,
    }
    body = json.dumps(message)
    message_id, now = f"{job.id}-{event.id}", datetime.now(UTC)
    headers = {
        "host": url.netloc.decode(),
        "content-type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(teams_secret or operators_secret).sign(message_id, now, body),
    }
    try:
        status = _post(url, _resolve(url, settings), headers, body)
    except (OSError, httpx.HTTPError) as error:
        raise TransientError("webhook-failed", f"the webhook failed: {error}") from error
    if 300 <= status < 400 or status == 410:
        message_text = f"the webhook answered {status}; redirects are not followed"
        raise InputError("webhook-refused", message_text)
    if not 200 <= status < 300:
        raise TransientError("webhook-failed", f"the webhook answered {status}")


def _resolve(url: httpx.URL, settings: Settings) -> list[str]:
    found = socket.getaddrinfo(url.raw_host, None, type=socket.SOCK_STREAM)
    addresses = [str(entry[4][0]) for entry in found]
    for address in addresses:
        _require_public(ipaddress.ip_address(address), settings)
    return addresses


def _post(url: httpx.URL, addresses: list[str], headers: dict[str, str], body: str) -> int:
    """Connect to an address that was checked, since a second look-up could give another."""
    with httpx.Client(timeout=TIMEOUT_SECONDS, trust_env=False) as client:
        for address in addresses:
            request = client.build_request(
                "POST",
                url.copy_with(host=address),
                headers=headers,
                content=body,
                extensions={"sni_hostname": url.raw_host.decode()},
            )
            with suppress(httpx.ConnectError):
                response = client.send(request, stream=True)
                response.close()
                return response.status_code
    raise ConnectionError(f"could not connect to {url.host}")


def _require_public(address: Address, settings: Settings) -> None:
    if is_internal(address) and not settings.webhook_allow_internal:
        message = "the webhook is an internal address, which needs TOKMEND_WEBHOOK_ALLOW_INTERNAL"
        raise InputError("webhook-not-allowed", message)


def _secret(settings: Settings) -> str:
    if settings.webhook_secret is None:
        message = "webhooks are off; the operator turns them on with TOKMEND_WEBHOOK_SECRET"
        raise InputError("webhooks-off", message)
    return settings.webhook_secret.get_secret_value()
