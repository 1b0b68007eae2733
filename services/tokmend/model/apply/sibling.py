"""Write a sibling with a repair's changes added, and train it further if there is a budget."""

import shutil
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from tokmend.model.apply.changes import Changes
from tokmend.model.calibrate import calibrate
from tokmend.model.checkpoint.load import LanguageModel
from tokmend.model.checkpoint.probe import save_probe
from tokmend.model.checkpoint.save import CHECKPOINT, save_checkpoint
from tokmend.model.checkpoint.suppress import suppress_new_ids
from tokmend.model.data.objective import Objective
from tokmend.model.data.replay import Replay
from tokmend.model.device import best_device
from tokmend.model.init.student import REPLAY
from tokmend.model.initialize import initialize
from tokmend.model.inputs import ModelInputs
from tokmend.model.recipes import RECIPES
from tokmend.progress import Progress, silent
from tokmend.report.quality import Calibration, Initialization

METHOD = "carried over from an earlier repair, with its changes to the layers"
_GENERATION_CONFIG = "generation_config.json"


def carry_to_sibling(
    inputs: ModelInputs, original: Path, repaired: Path, out: Path, progress: Progress
) -> Initialization:
    """`inputs.source` is the sibling. `out` gets a checkpoint, its probe, and the replay."""
    began, device = time.monotonic(), best_device()
    progress("finding the repair's changes", 0)
    changes = Changes.between(original, repaired, device)
    model = LanguageModel.load(inputs.source, device)
    changes.require_sibling(model)
    parameters, tied = model.parameters, model.tied
    progress("gathering English", 0.3)
    Replay.gather(inputs, Objective(model, inputs.old_tokenizer)).write(out / REPLAY, indent=None)
    progress("adding the changes", 0.7)
    growth, changed = changes.add_to(model, inputs)
    save_checkpoint(model, growth, changed, out / CHECKPOINT)
    if (inputs.source / _GENERATION_CONFIG).exists():
        shutil.copyfile(inputs.source / _GENERATION_CONFIG, out / CHECKPOINT / _GENERATION_CONFIG)
    if not RECIPES[inputs.mode].writes_new_tokens:
        suppress_new_ids(model, growth, out / CHECKPOINT)
    save_probe(model, out)
    return Initialization(
        method=METHOD,
        rows=len(growth.tokens),
        parameters_before=parameters,
        parameters_after=model.parameters,
        tied_before=tied,
        tied_after=model.tied,
        seconds=time.monotonic() - began,
    )


def top_up(
    inputs: ModelInputs,
    carried: Path,
    scratch: Path,
    out: Path,
    checkpoints: Path,
    progress: Progress,
    sync_checkpoints: Callable[[], None],
) -> Calibration:
    """Resume the carried model as a repair of the sibling, which is then its teacher."""
    resumed = replace(inputs, resumed=carried / CHECKPOINT)
    progress("preparing to train", 0)
    initialize(resumed, scratch, silent)
    return calibrate(resumed, scratch, out, checkpoints, progress, sync_checkpoints)
