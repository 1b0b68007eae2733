"""The initialize stage: rows for new, recycled and woken ids."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import torch

from tokmend.model.device import Device
from tokmend.model.factors import MOST_RANK, Factors
from tokmend.model.growth import Growth, grow
from tokmend.model.inputs import ModelInputs
from tokmend.model.material import Material
from tokmend.model.network import Network
from tokmend.model.objective import Objective
from tokmend.model.replay import Replay
from tokmend.model.rows import Start, fit_rows
from tokmend.model.workload import Workload, workload_for
from tokmend.progress import Progress
from tokmend.report.quality import Initialization

ROWS, REPLAY, RESULT = "rows.safetensors", "replay.json", "rows.json"

_FACTORS_SHARE = 0.2
"""Of the budget, at most."""


@dataclass(frozen=True)
class Grown:
    """A network that has a row for every id, with the text that it will be trained on."""

    material: Material
    growth: Growth

    @classmethod
    def of(cls, network: Network, inputs: ModelInputs, work: Workload, replay: Replay) -> Self:
        objective = Objective(network, inputs.tokenizer / "tokenizer.json", replay.turn_end)
        tokens = inputs.new_tokens.tokens
        growth = Growth.plan(network.rows, objective.vocabulary_size, tokens, inputs.min_rows or 0)
        grow(network, growth, untie=network.kind == "causal" and _is_fitted(inputs))
        return cls(Material.prepare(inputs, objective, work, replay, growth), growth)

    def old_pieces(self) -> torch.Tensor:
        pieces = sorted({piece for each in self.growth.pieces() for piece in each})
        return torch.tensor(pieces, dtype=torch.long, device=self.material.network.device.place)


@torch.no_grad()
def initialize(inputs: ModelInputs, out: Path, progress: Progress) -> Initialization:
    began = time.monotonic()
    torch.manual_seed(inputs.seed)
    progress("loading the model", 0)
    network = Network.load(inputs.source, Device.best())
    parameters, tied = network.parameters, network.tied
    work = workload_for(network.device, parameters)
    progress("gathering English", 0.1)
    replay = Replay.gather(inputs, Objective(network, inputs.old_tokenizer), work)
    replay.write(out / REPLAY, indent=None)
    progress("counting the text", 0.3)
    grown = Grown.of(network, inputs, work, replay)
    usage, fitted = grown.material.usage, _is_fitted(inputs)
    # The lexicon's words come in random order, so only their frequencies mean anything.
    rank = min(MOST_RANK, network.embedding.weight.shape[1] // 4)
    rank = rank if fitted and inputs.texts.real_text else 0
    factors = Factors.fit(usage, rank, _FACTORS_SHARE * inputs.seconds(work.default_budget_seconds))
    progress("fitting the rows", 0.5)
    start = Start.of(network, usage, factors)
    if fitted:
        start = fit_rows(grown.material, grown.growth, factors)
    start.write(out / ROWS)
    result = Initialization(
        method="fitted to the text" if fitted else "mean of pieces",
        rows=len(grown.growth.tokens),
        parameters_before=parameters,
        parameters_after=network.parameters,
        tied_before=tied,
        tied_after=network.tied,
        seconds=time.monotonic() - began,
    )
    result.write(out / RESULT)
    return result


def open_initialized(inputs: ModelInputs, folder: Path, device: Device) -> tuple[Grown, Start]:
    network = Network.load(inputs.source, device)
    work = workload_for(device, network.parameters)
    grown = Grown.of(network, inputs, work, Replay.read(folder / REPLAY))
    start = Start.read(folder / ROWS, device.place)
    start.apply(network)
    return grown, start


def _is_fitted(inputs: ModelInputs) -> bool:
    return inputs.recipe.rows == "fitted" and bool(inputs.new_tokens.tokens)
