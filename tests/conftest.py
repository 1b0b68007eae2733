import gc
import os

import pytest
from xdist.scheduler import LoadFileScheduling

from tests.support.daemon import api, backend, settings  # noqa: F401
from tests.support.hub import StandInHub
from tests.support.teams import tenants  # noqa: F401

LONG = ("test_pipeline.py", "test_real_tokenizers.py", "test_in_place.py", "test_properties.py")

# To run the tests in bf16 on a GPU, name it in this variable.
os.environ.setdefault("CUDA_VISIBLE_DEVICES", "")
# Real tokenizers are millions of small objects, which the usual threshold walks again and again.
gc.set_threshold(100_000)


def pytest_collection_modifyitems(items):
    """The long files go first, so that no worker starts one when the other has nothing left."""
    items.sort(key=lambda item: "e2e/" not in item.nodeid and item.path.name not in LONG)


class _PageTogether(LoadFileScheduling):
    """The page's files go to one worker, since a second would start a daemon of its own."""

    def _split_scope(self, nodeid):
        return "page" if "e2e/page/" in nodeid else super()._split_scope(nodeid)


def pytest_xdist_make_scheduler(config, log):
    return _PageTogether(config, log) if config.getvalue("dist") == "loadfile" else None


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
