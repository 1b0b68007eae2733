import pytest

from tests.support.batches import Bench


@pytest.fixture
def bench(backend, hub):
    return Bench(backend, hub)
