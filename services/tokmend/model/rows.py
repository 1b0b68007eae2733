"""The rows that a repaired model starts from."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, fields
from itertools import islice
from pathlib import Path
from typing import Self

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from tokmend.model import prior
from tokmend.model.factors import Factors, unit_sized
from tokmend.model.growth import Growth
from tokmend.model.material import Material
from tokmend.model.network import Network
from tokmend.model.objective import Batch, Example
from tokmend.model.usage import Usage

_LAST_PIECE_SHARE = 0.3
"""Of an input row, beyond its share in the mean: the next token follows the last piece."""
_TARGET_STATES, _ENGLISH_STATES = 6, 2
"""For each dimension of a state."""


@dataclass(frozen=True)
class Start:
    """The rows of the ids that are trained, and what they are trained through."""

    ids: Tensor
    input_rows: Tensor
    output_rows: Tensor
    input_features: Tensor
    output_features: Tensor
    whitening: Tensor
    """Of the final states. Empty where the output rows were not fitted."""

    @classmethod
    def of(
        cls, network: Network, usage: Usage, factors: Factors, whitening: Tensor | None = None
    ) -> Self:
        ids = usage.trained_ids
        return cls(
            ids=ids,
            input_rows=network.embedding.weight[ids],
            output_rows=network.head.weight[ids],
            input_features=factors.features(factors.as_context, len(ids)),
            output_features=factors.features(factors.as_next, len(ids)),
            whitening=torch.empty(0) if whitening is None else whitening,
        )

    @classmethod
    def read(cls, path: Path, place: torch.device) -> Self:
        return cls(**{name: tensor.to(place) for name, tensor in load_file(path).items()})

    def write(self, path: Path) -> None:
        tensors = {f.name: getattr(self, f.name).cpu().contiguous() for f in fields(self)}
        save_file(tensors, path, metadata={"format_version": "1"})

    def apply(self, network: Network) -> None:
        network.embedding.weight[self.ids] = self.input_rows.to(network.embedding.weight)
        network.head.weight[self.ids] = self.output_rows.to(network.head.weight)
        if self.whitening.numel() and network.head.bias is not None:
            network.head.bias[self.ids] = 0  # Fitted rows hold their own constant.


def fit_rows(material: Material, growth: Growth, factors: Factors) -> Start:
    """Improves on the means of pieces that a network has once it has grown."""
    network, usage = material.network, material.usage
    embedding, new_ids = network.embedding.weight, growth.ids.to(network.device.place)
    pieces = [
        each or [token.id] for each, token in zip(growth.pieces(), growth.tokens, strict=True)
    ]
    marks = _marks(embedding, factors.as_context[: len(new_ids)])
    means = embedding[new_ids].float()
    if network.kind != "causal":
        embedding[new_ids] = (means + marks / 2).to(embedding.dtype)
        return Start.of(network, usage, factors)

    means = means.lerp(embedding[[each[-1] for each in pieces]].float(), _LAST_PIECE_SHARE)
    firsts = torch.cat(
        [new_ids.new_tensor([each[0] for each in pieces]), usage.trained_ids[len(pieces) :]]
    )
    first_rows = network.head.weight[firsts].float() * network.logit_scale
    target = _batches(material, material.target_rows(0), _TARGET_STATES)
    english = prior.read(
        network, usage, _batches(material, material.plain_replay_rows(0), _ENGLISH_STATES)
    )
    fits = []
    # The marks help a model that cannot tell the pieces apart, and disturb one that can.
    for rows in (means, means + marks) if factors.as_context.numel() else (means,):
        embedding[new_ids] = rows.to(embedding.dtype)
        reading = prior.read(network, usage, target)
        fit = prior.fit_output_rows(network, usage, factors, firsts, first_rows, reading, english)
        fits.append((fit, rows))
    fit, rows = min(fits, key=lambda pair: pair[0].loss)
    embedding[new_ids] = rows.to(embedding.dtype)
    network.head.weight[usage.trained_ids] = fit.rows.to(network.head.weight.dtype)
    return Start.of(network, usage, factors, fit.whitening)


def _marks(embedding: Tensor, vectors: Tensor) -> Tensor:
    """The vectors, turned into the embedding's space and as long as its rows are far apart."""
    sample = embedding[:: len(embedding) // 4096 + 1].float()
    spread = (sample - sample.mean(0)).norm(dim=1).mean()
    axes = torch.linalg.qr(torch.randn(embedding.shape[1], vectors.shape[1]))[0]
    marks: Tensor = unit_sized(vectors) @ axes.T.to(vectors.device) * spread
    return marks


def _batches(material: Material, rows: Iterator[Example], states_a_dimension: int) -> list[Batch]:
    first, width = next(rows), material.network.head.weight.shape[1]
    count, at_once = (
        math.ceil(states_a_dimension * width / len(first.ids)),
        material.workload.target_rows,
    )
    chosen = [first, *islice(rows, count - 1)]
    return [
        material.objective.collate(chosen[at : at + at_once]) for at in range(0, count, at_once)
    ]
