import subprocess
import sys
import time

import pytest

from tokmend.errors import InputError, TransientError
from tokmend.hub import call, download


def fetch_commit():
    return call(lambda api: api.model_info("acme/tiny").sha, "acme/tiny")


@pytest.fixture
def repo(hub):
    return hub.add_model("acme/tiny", files={"config.json": "{}"})


@pytest.mark.parametrize("fault", [429, 500, 503, "drop", "drop-after"])
def test_a_passing_fault_is_retried(hub, repo, fault):
    hub.fail(fault, times=3)
    assert fetch_commit() == repo.sha
    assert hub.faults_served == {fault: 3}


@pytest.mark.parametrize("fault", [429, 500, "drop"])
def test_a_lasting_fault_is_transient(hub, repo, fault):
    hub.fail(fault, times=100)
    with pytest.raises(TransientError, match="acme/tiny") as raised:
        fetch_commit()
    assert raised.value.code == "hub-unavailable"
    assert len(hub.requests) == 8


def test_a_silent_hub_times_out(hub, repo, monkeypatch):
    monkeypatch.setattr("tokmend.hub.TIMEOUT_SECONDS", 0.5)
    hub.fail("stall")
    assert fetch_commit() == repo.sha
    assert hub.faults_served == {"stall": 1}


@pytest.mark.parametrize("headers", [{"Retry-After": "77"}, {"RateLimit": '"api";r=0;t=77'}])
def test_the_wait_that_the_hub_asks_for_is_kept(hub, repo, monkeypatch, headers):
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    hub.fail(429, headers=headers)
    assert fetch_commit() == repo.sha
    assert 77 in waits


def test_a_wait_of_hours_is_not_sat_out(hub, repo):
    hub.fail(429, headers={"Retry-After": "7200"})
    with pytest.raises(TransientError):
        fetch_commit()


def test_a_refusal_is_not_retried(hub):
    with pytest.raises(InputError) as raised:
        fetch_commit()
    assert raised.value.code == "hub-not-found"
    assert len(hub.requests) == 1


def test_no_connection_is_told_from_a_busy_hub(hub):
    hub.stop()
    with pytest.raises(TransientError) as raised:
        fetch_commit()
    assert raised.value.code == "hub-unreachable"


def test_a_fault_of_our_own_is_not_blamed_on_the_hub(hub, tmp_path):
    with pytest.raises(FileNotFoundError):
        call(lambda api: (tmp_path / "missing").read_text(), "acme/tiny")


def test_a_download_survives_a_rate_limit(hub, repo):
    hub.fail(429, "HEAD")
    assert download("acme/tiny", "config.json").read_text() == "{}"
    assert hub.faults_served == {429: 1}


def test_a_cached_file_needs_neither_the_hub_nor_its_client(hub, repo):
    path = download("acme/tiny", "config.json")
    hub.stop()
    program = (
        "import sys, tokmend.hub; print(tokmend.hub.download('acme/tiny', 'config.json'), "
        "'huggingface_hub.file_download' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == f"{path} False\n"


def test_a_failed_xet_transfer_is_tried_again(monkeypatch):
    monkeypatch.setattr("tokmend.hub.WAITS_SECONDS", (0.001,))
    outcomes = [RuntimeError("Data processing error: CAS service error"), "done"]

    def transfer(_):
        if isinstance(outcome := outcomes.pop(0), Exception):
            raise outcome
        return outcome

    assert call(transfer, "a file") == "done"
