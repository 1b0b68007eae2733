from dataclasses import replace
from itertools import islice

import pytest
import torch

from tests.support.model_jobs import Stages, tiny_stages
from tokmend.model.config import TrainConfig
from tokmend.model.device import best_device
from tokmend.model.train import sinks


@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
def test_only_a_guarded_token_whose_state_has_grown_is_pushed_back(tmp_path, architecture):
    stages = tiny_stages(tmp_path, architecture, config=TrainConfig(rows="mean"))
    stages.initialize()
    (model, _, dataset), start = stages.job(1).open(best_device())
    batch = dataset.objective.collate([*islice(dataset.target_rows(0), 1)])
    guard = sinks.SinkPenalty(model, start.ids, batch, weight=2)
    ids, [stack] = batch.inputs["input_ids"][0], model.stacks()
    ids[:4] = torch.stack([start.ids[0], start.ids[0], ids.new_tensor(65), start.ids[0]])
    sink = torch.zeros(len(ids), model.embedding.weight.shape[1], device=ids.device)
    sink[:3, 0] = 1000  # The first token, a guarded one and one that is not.
    sink.requires_grad_()
    stack[len(stack) // 2].register_forward_hook(lambda _, given, output: output + sink.to(output))

    (0.25 * guard.states(batch)[1]).backward()

    assert sink.grad.any(1).nonzero().flatten().tolist() == [1]
    assert float(sink.grad[1, 0]) == pytest.approx(2 * 0.25 / 1000, rel=0.02)


def test_training_holds_long_states_back(tmp_path, monkeypatch):
    monkeypatch.setattr(sinks, "_MOST_LENGTH", 0)
    stages = tiny_stages(tmp_path)
    stages.initialize()

    def length(weight):
        inputs = replace(stages.inputs, config=TrainConfig(sink_weight=weight, replay_weight=0))
        trained = Stages(inputs, stages.folder).train(20, name=str(weight))
        model, dataset = trained.objective.model, stages.trainer().dataset
        [stack], batch = (
            model.stacks(),
            dataset.objective.collate(dataset.validation_rows()),
        )
        seen = []
        stack[len(stack) // 2].register_forward_hook(lambda _, given, output: seen.append(output))
        model.states(batch.inputs)
        return float(seen[0].float().norm(dim=-1).median())

    assert length(1) < 0.9 * length(0)
