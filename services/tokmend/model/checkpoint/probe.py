"""Logits on a fixed input, by which a reloaded checkpoint is compared with the one in memory."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor

from tokmend.model.checkpoint.load import LanguageModel
from tokmend.model.checkpoint.stored import StoredCheckpoint
from tokmend.model.checkpoint.tensor_file import save_tensors
from tokmend.model.checkpoint.trace import text_inputs
from tokmend.report.quality import LogitsFingerprint

PROBE = "probe.safetensors"

_FORBIDDEN = -1e4
_POSITIONS, _PROJECTIONS = 16, 8
# Another device, or another order of additions, moves logits by this share of their spread.
_TOLERANCE = {True: 1e-3, False: 0.1}


def probe(model: LanguageModel) -> Tensor:
    """The input runs from the first row to the last, so it holds old and new ids."""
    ids = torch.linspace(0, model.rows - 1, _POSITIONS).long()[None]
    return logits_of(model, ids)


@torch.no_grad()
def logits_of(model: LanguageModel, ids: Tensor) -> Tensor:
    """Ids that a model forbids have a logit near minus infinity, which would drown the others."""
    logits = model.logits(text_inputs(ids, has_decoder=model.kind == "encoder-decoder")).cpu()
    return logits.masked_fill(logits < _FORBIDDEN, 0)


def save_probe(model: LanguageModel, folder: Path) -> None:
    save_tensors({"logits": probe(model).contiguous()}, folder / PROBE)


def load_probe(folder: Path) -> Tensor:
    return load_file(folder / PROBE)["logits"]


def fingerprint(logits: Tensor, stored: StoredCheckpoint) -> LogitsFingerprint:
    exact = logits.dtype == torch.float32
    return LogitsFingerprint(sums=_sums(logits).tolist(), exact=exact, weights=stored.digest())


def matches(expected: LogitsFingerprint, logits: Tensor) -> bool:
    sums, exact = torch.tensor(expected.sums), expected.exact and logits.dtype == torch.float32
    return sums.shape == (found := _sums(logits)).shape and _are_near(sums, found, exact)


def differ(expected: Tensor, found: Tensor) -> bool:
    exact = expected.dtype == found.dtype == torch.float32
    return expected.shape != found.shape or not _are_near(expected.float(), found.float(), exact)


def _sums(logits: Tensor) -> Tensor:
    """Reduce a probe to a few sums, each of which every id enters, that fit in a report."""
    waves = torch.arange(logits.shape[-1]).double()[:, None] * torch.arange(1, _PROJECTIONS + 1)
    return (logits.double() @ waves.cos()).flatten()


def _are_near(expected: Tensor, found: Tensor, exact: bool) -> bool:
    return bool((expected - found).square().mean().sqrt() <= _TOLERANCE[exact] * expected.std())
