"""Logits on a fixed input, by which a reloaded checkpoint is compared with the one in memory."""

from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from tokmend.model.network import Network

PROBE = "probe.safetensors"

_POSITIONS = 16
# Of the logits' spread. Another device, or another order of additions, moves them this much.
_TOLERANCE = {True: 1e-3, False: 0.1}


@torch.no_grad()
def probe(network: Network) -> Tensor:
    """The input runs from the first row to the last, so it holds old and new ids."""
    ids = torch.linspace(0, network.rows - 1, _POSITIONS).long()[None]
    inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
    if network.kind == "encoder-decoder":
        inputs["decoder_input_ids"] = ids
    return network.logits(inputs).cpu()


def save_probe(network: Network, folder: Path) -> None:
    save_file({"logits": probe(network).contiguous()}, folder / PROBE)


def load_probe(folder: Path) -> Tensor:
    return load_file(folder / PROBE)["logits"]


def differ(expected: Tensor, found: Tensor) -> bool:
    if expected.shape != found.shape:
        return True
    exact = expected.dtype == found.dtype == torch.float32
    error = (expected.float() - found.float()).square().mean().sqrt()
    return not error <= _TOLERANCE[exact] * expected.float().std()
