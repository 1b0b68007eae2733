"""Other rows, tokens and steps than the default's, laid over a model that was initialised."""

import json
import time
from collections import Counter
from itertools import islice

import torch

from benchmarks.screen.teacher import Teacher
from tokmend.model import prior
from tokmend.model.factors import Factors
from tokmend.model.growth import piece_means
from tokmend.model.initialize import Grown
from tokmend.model.inputs import ModelInputs
from tokmend.model.material import Material
from tokmend.model.objective import Objective
from tokmend.model.rows import Start

Changed = tuple[Grown, Start]

_PRIOR_ROWS, _COSTING_SECONDS, _DROPPED_SHARE = 20, 30, 0.2


def mean_rows(_: ModelInputs, grown: Grown, start: Start) -> Changed:
    network = grown.material.network
    means = piece_means(network.embedding.weight, grown.growth.pieces())
    network.embedding.weight[grown.growth.ids] = means
    network.head.weight = network.embedding.weight
    return grown, Start.of(network, grown.material.usage, _frequencies(grown))


def first_and_last(_: ModelInputs, grown: Grown, start: Start) -> Changed:
    """For a source that was tied, whose embedding still has the head's old rows."""
    network, pieces = grown.material.network, grown.growth.pieces()
    embedding, head = network.embedding.weight, network.head.weight
    head.copy_(embedding)
    head[grown.growth.ids] = embedding[[each[0] for each in pieces]]
    embedding[grown.growth.ids] = embedding[[each[-1] for each in pieces]]
    return grown, Start.of(network, grown.material.usage, _frequencies(grown))


def frequency_prior(inputs: ModelInputs, grown: Grown, start: Start) -> Changed:
    """Mean rows, raised by their log frequency and by whether the context is the target's."""
    material, network, usage = grown.material, grown.material.network, grown.material.usage
    head, factors = network.head.weight, _frequencies(grown)
    means = mean_rows(inputs, grown, start)[1].output_rows
    target, english = (
        prior.read(network, usage, [material.objective.collate([*islice(rows, _PRIOR_ROWS)])])
        for rows in (material.target_rows(0), material.plain_replay_rows(0))
    )
    one_group = torch.zeros_like(usage.trained_ids)
    fit = prior.fit_output_rows(network, usage, factors, one_group, means, target, english)
    network.head.weight = head
    head[usage.trained_ids] = fit.rows
    return grown, Start.of(network, usage, factors, fit.whitening)


def tied_prior(inputs: ModelInputs, grown: Grown, start: Start) -> Changed:
    network, usage = grown.material.network, grown.material.usage
    network.embedding.weight[start.ids] = frequency_prior(inputs, grown, start)[1].output_rows
    network.head.weight = network.embedding.weight
    return grown, Start.of(network, usage, _frequencies(grown))


def without_costly_tokens(inputs: ModelInputs, grown: Grown, start: Start) -> Changed:
    """Drops the merges of the tokens that lose the most against their old pieces."""
    material, costs = grown.material, _costs(grown)
    worst = sorted(costs, key=costs.__getitem__)[-int(_DROPPED_SHARE * len(grown.growth.ids)) :]
    dropped = set(map(material.objective.tokenizer.id_to_token, worst))
    path = inputs.tokenizer / "tokenizer.json"
    file = json.loads(path.read_bytes())
    merges = file["model"]["merges"]
    file["model"]["merges"] = [m for m in merges if "".join(m).replace(" ", "") not in dropped]
    path.write_text(json.dumps(file))
    objective = Objective(material.network, path)
    fewer = Material.prepare(inputs, objective, material.workload, material.replay, grown.growth)
    return Grown(fewer, grown.growth), start


def _costs(grown: Grown) -> dict[int, float]:
    """Nats lost for each token saved, shrunk towards zero for a token that was seldom seen."""
    material, teacher = grown.material, Teacher(grown)
    lost: dict[int, float] = {}
    saved: Counter[int] = Counter()
    began, rows = time.monotonic(), material.target_rows(1)
    while time.monotonic() - began < _COSTING_SECONDS:
        row = next(rows)
        logits = material.network.logits(material.objective.collate([row]).inputs)[0]
        chances = logits.log_softmax(1)[range(len(row.labels)), row.labels]
        for token, loss in zip(row.labels, (teacher.read(row)[1] - chances).tolist(), strict=True):
            if token in teacher.pieces:
                lost[token] = lost.get(token, 0) + loss
                saved[token] += len(teacher.pieces[token]) - 1
    return {token: nats / (saved[token] + 2) for token, nats in lost.items()}


def _frequencies(grown: Grown) -> Factors:
    return Factors.fit(grown.material.usage, 0, 0)
