"""The initialize stage: rows for new, recycled and woken ids."""

import json
import time
from itertools import islice
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from tokmend.model.device import Device
from tokmend.model.growth import Growth, grow
from tokmend.model.inputs import ModelInputs
from tokmend.model.network import Network
from tokmend.model.objective import Objective
from tokmend.model.passages import read_lines
from tokmend.model.prior import fit_output_rows
from tokmend.model.replay import write_english
from tokmend.progress import Progress
from tokmend.report.quality import Initialization


@torch.no_grad()
def initialize(inputs: ModelInputs, out: Path, progress: Progress) -> Initialization:
    start = time.monotonic()
    progress("loading the model", 0)
    network = Network.load(inputs.source, Device.best())
    parameters, tied = network.parameters, network.tied
    if inputs.texts.english:
        english = read_lines(inputs.texts.english)[200:2000] or read_lines(inputs.texts.english)
    else:
        english = write_english(
            network, Objective(network, inputs.old_tokenizer), 32, 48, inputs.seed
        )
    objective, growth = _grow(network, inputs)
    if network.kind == "causal" and growth.tokens:
        progress("fitting output rows", 0.5)
        texts = (read_lines(inputs.texts.train), 32), (english, 16)
        batches = [objective.collate(list(islice(objective.stream(t, 64, 0), n))) for t, n in texts]
        target, other = (network.states(batch.inputs).flatten(0, 1) for batch in batches)
        fit_output_rows(network, growth, target, other, inputs.new_tokens.total_count)
    rows = {
        "input": network.embedding.weight[growth.ids],
        "output": network.head.weight[growth.ids],
    }
    save_file(rows, out / "rows.safetensors")
    (out / "english.json").write_text(json.dumps(english))
    result = Initialization(
        method="frequency prior" if network.kind == "causal" else "mean of pieces",
        rows=len(growth.tokens),
        parameters_before=parameters,
        parameters_after=network.parameters,
        tied_before=tied,
        tied_after=network.tied,
        seconds=time.monotonic() - start,
    )
    result.write(out / "rows.json")
    return result


def _grow(network: Network, inputs: ModelInputs) -> tuple[Objective, Growth]:
    objective = Objective(network, inputs.tokenizer / "tokenizer.json")
    tokens = inputs.new_tokens.tokens
    growth = Growth.plan(network.rows, objective.vocabulary_size, tokens, inputs.min_rows or 0)
    grow(network, growth, untie=network.kind == "causal" and bool(tokens))
    return objective, growth


def open_initialized(inputs: ModelInputs, folder: Path) -> tuple[Network, Objective, Growth]:
    network = Network.load(inputs.source, Device.best())
    objective, growth = _grow(network, inputs)
    rows = load_file(folder / "rows.safetensors")
    network.embedding.weight[growth.ids] = rows["input"].to(network.embedding.weight)
    network.head.weight[growth.ids] = rows["output"].to(network.head.weight)
    return network, objective, growth
