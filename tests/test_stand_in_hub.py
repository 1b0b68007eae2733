"""The other host here is a listener of the test's own, on a second loopback address."""

import socket
import subprocess
import sys

import pytest

from tests.support.hub import StandInHub
from tests.support.hub_guard.sitecustomize import StrayConnectionError


@pytest.fixture
def other_host():
    try:
        listener = socket.create_server(("127.0.0.2", 0))
    except OSError:
        pytest.skip("this system has one loopback address")
    with listener:
        yield listener.getsockname()
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_another_host_is_refused_before_it_is_reached(hub, other_host):
    from huggingface_hub import HfApi

    with pytest.raises(StrayConnectionError):
        HfApi(endpoint="http://{}:{}".format(*other_host)).model_info("acme/tiny")
    assert set(hub.take_strays()) == {"127.0.0.2"}


def test_a_child_that_strays_fails_the_test_even_if_nobody_looks(other_host, tmp_path):
    program = f"import socket; socket.create_connection({other_host})"
    with pytest.raises(AssertionError, match=r"127\.0\.0\.2"), StandInHub() as hub:
        subprocess.run([sys.executable, "-c", program], env=hub.environment(tmp_path))
