import gc

import pytest

from tests.support.daemon import api, backend, settings  # noqa: F401
from tests.support.hub import StandInHub


@pytest.fixture(scope="module", autouse=True)
def short_collections():
    """Each load of a model collects garbage, which would walk all that other modules imported."""
    gc.freeze()


@pytest.fixture
def hub(monkeypatch, tmp_path_factory):
    """A stand-in Hub that this process and its children use, with an empty cache."""
    monkeypatch.setattr("tokmend.hub.WAITS_SECONDS", (0.01,) * 7)
    with StandInHub() as hub:
        hub.use_in_this_process(monkeypatch, tmp_path_factory.mktemp("hf-home"))
        yield hub
