import pytest

from tests.support.model_jobs import Stages, model_inputs
from tests.support.tiny_models import CAUSAL_ARCHITECTURES, tiny_model
from tokmend.model.check import check_weights


@pytest.mark.parametrize("architecture", [*CAUSAL_ARCHITECTURES, "bert", "t5"])
def test_each_architecture_goes_through_all_three_stages(tmp_path, architecture):
    source = tiny_model(tmp_path / "source", architecture, sharded=architecture == "qwen3")
    stages = Stages(model_inputs(tmp_path, source, english=architecture != "gpt2"), tmp_path)
    finished = stages.finish()
    evaluation, promise = stages.evaluate()
    assert promise.status == "kept", promise.detail
    assert check_weights(finished, source).status == "kept"
    assert evaluation.losses[0].text == "target"
