import ipaddress
import socket
from datetime import UTC, datetime

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from tests.support.hub import TOKEN
from tests.support.jobs import new_job
from tests.support.webhooks import SECRET, receiver
from tokmend.errors import InputError, TransientError
from tokmend.jobs import webhooks
from tokmend.jobs.job import Event
from tokmend.settings import Settings

STRICT = Settings(webhook_secret=SECRET)
LENIENT = Settings(webhook_secret=SECRET, webhook_allow_internal=True)


def deliver(url, settings=LENIENT):
    job = new_job(webhook=url)
    event = Event(id=7, type="status", at=datetime.now(UTC), status="failed", stage=None)
    webhooks.deliver(job, event, settings)
    return job


@pytest.fixture
def look_ups(monkeypatch):
    """Makes every name mean loopback, and lists the names that were asked for."""
    asked, real = [], socket.getaddrinfo

    def look_up(host, *arguments, **options):
        asked.append(host)
        return real("127.0.0.1", *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    return asked


def test_the_reference_library_accepts_the_signature():
    with receiver() as server:
        job = deliver(server.url)
    [(body, headers)] = server.calls
    message = Webhook(SECRET).verify(body, headers)
    assert (message["type"], message["data"]["id"]) == ("job.failed", job.id)
    assert "turn" not in message["data"]
    with pytest.raises(WebhookVerificationError):
        Webhook(SECRET).verify(body.replace(b"failed", b"succeeded"), headers)


@pytest.mark.parametrize(
    ("status", "error"),
    [(307, InputError), (410, InputError), (404, TransientError), (503, TransientError)],
)
def test_redirects_are_refused_and_faults_are_tried_again(status, error):
    with receiver(status) as server, pytest.raises(error, match=str(status)):
        deliver(server.url)
    assert len(server.calls) == 1


def test_a_name_that_means_an_internal_address_is_never_called(look_ups):
    with receiver() as server, pytest.raises(InputError, match="internal"):
        deliver(f"http://hooks.test:{server.server_port}", STRICT)
    assert (look_ups, server.calls) == ([b"hooks.test"], [])


def test_the_address_that_was_checked_is_the_one_called(look_ups):
    with receiver() as server:
        deliver(f"http://hooks.test:{server.server_port}")
    assert look_ups == [b"hooks.test", "127.0.0.1"]
    assert server.calls[0][1]["host"] == f"hooks.test:{server.server_port}"


INTERNAL = """127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.0.1 169.254.0.1 100.64.0.1 224.0.0.1
:: ::1 fe80::1 fd00::1 fec0::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 2002:a00:1::"""


def test_addresses_are_told_apart_in_every_wrapping():
    def is_internal(text):
        return webhooks.is_internal(ipaddress.ip_address(text))

    assert [text for text in INTERNAL.split() if not is_internal(text)] == []
    assert not any(map(is_internal, ["11.0.0.1", "2600::1", "::ffff:11.0.0.1", "64:ff9b::b00:1"]))


@pytest.mark.parametrize(
    ("url", "code"),
    [
        ("ftp://hooks.test", "bad-webhook"),
        ("http://", "bad-webhook"),
        ("http://me:pw@hooks.test", "bad-webhook"),
        ("http://hooks.test:99999", "bad-webhook"),
        (f"https://hooks.test?t={TOKEN}", "credential-in-request"),
        ("http://localhost", "webhook-not-allowed"),
        ("http://[::1]:80", "webhook-not-allowed"),
    ],
)
def test_a_submission_is_checked_without_a_look_up(look_ups, url, code):
    with pytest.raises(InputError) as refusal:
        webhooks.check_webhook(url, STRICT)
    assert (refusal.value.code, look_ups) == (code, [])


def test_webhooks_are_off_without_a_secret():
    with pytest.raises(InputError, match="TOKMEND_WEBHOOK_SECRET"):
        webhooks.check_webhook("https://hooks.test", Settings())
