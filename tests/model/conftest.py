import pytest
import torch

from tests.support.speaker import speaking_model
from tests.support.teaching import stages_of


@pytest.fixture
def bf16(monkeypatch):
    """Frozen weights are bf16, as on a GPU."""
    monkeypatch.setattr("tokmend.model.checkpoint.load.frozen_dtype", lambda _: torch.bfloat16)


@pytest.fixture(scope="module")
def speaker(tmp_path_factory):
    return speaking_model(tmp_path_factory.mktemp("speaker"))


@pytest.fixture(scope="module")
def taught(speaker, tmp_path_factory):
    stages = stages_of(speaker, tmp_path_factory.mktemp("taught"))
    stages.finish()
    return stages
