from dataclasses import replace
from itertools import islice

import pytest
import torch

from tests.support.model_jobs import Stages, tiny_stages
from tokmend.model import sinks
from tokmend.model.device import Device
from tokmend.model.recipe import Recipe


@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
def test_only_a_guarded_token_whose_state_has_grown_is_pushed_back(tmp_path, architecture):
    stages = tiny_stages(tmp_path, architecture)
    stages.initialize()
    grown, start = stages.course(1).open(Device.best())
    material, network = grown.material, grown.material.network
    batch = material.objective.collate([*islice(material.target_rows(0), 1)])
    guard = sinks.SinkGuard(network, start.ids, batch, weight=2)
    ids, [stack] = batch.inputs["input_ids"][0], network.stacks()
    ids[:4] = torch.stack([start.ids[0], start.ids[0], ids.new_tensor(65), start.ids[0]])
    sink = torch.zeros(len(ids), network.embedding.weight.shape[1], device=ids.device)
    sink[:3, 0] = 1000  # The first token, a guarded one and one that is not.
    sink.requires_grad_()
    stack[len(stack) // 2].register_forward_hook(lambda _, given, output: output + sink.to(output))

    with guard.around(batch, scale=0.25):
        states = network.states(batch.inputs)
    (0 * states.sum()).backward()

    assert sink.grad.any(1).nonzero().flatten().tolist() == [1]
    assert float(sink.grad[1, 0]) == pytest.approx(2 * 0.25 / 1000, rel=0.02)


def test_training_holds_long_states_back(tmp_path, monkeypatch):
    monkeypatch.setattr(sinks, "_MOST_LENGTH", 0)
    stages = tiny_stages(tmp_path)
    stages.initialize()

    def length(weight):
        inputs = replace(stages.inputs, recipe=Recipe(sink_weight=weight, replay_weight=0))
        material = Stages(inputs, stages.folder).train(20, name=str(weight)).grown.material
        [stack], batch = (
            material.network.stacks(),
            material.objective.collate(material.validation_rows()),
        )
        seen = []
        stack[len(stack) // 2].register_forward_hook(lambda _, given, output: seen.append(output))
        material.network.states(batch.inputs)
        return float(seen[0].float().norm(dim=-1).median())

    assert length(1) < 0.9 * length(0)
