"""The three stages that need the weights, and torch."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tokmend.model.calibrate import calibrate as train
from tokmend.model.evaluate import evaluate as measure
from tokmend.model.initialize import initialize as fill_rows
from tokmend.model.inputs import ModelInputs
from tokmend.model.recipe import Recipe
from tokmend.proof.checks import require_kept
from tokmend.proof.loading import Loading
from tokmend.report.quality import Margins
from tokmend.report.tokenizer import NewTokens
from tokmend.source.fetch import fetch_weights
from tokmend.stage import Workspace
from tokmend.stages import layout
from tokmend.stages.earlier import Earlier
from tokmend.stages.texts import read_texts


def initialize(workspace: Workspace) -> None:
    earlier = Earlier(workspace)
    with model_inputs(earlier) as inputs:
        _check_loading_before_training(earlier, inputs)
        fill_rows(inputs, workspace.out, workspace.progress).write(workspace.out / layout.RESULT)


def calibrate(workspace: Workspace) -> None:
    initialized, out = workspace.artifacts("initialize"), workspace.out
    with model_inputs(Earlier(workspace)) as inputs:
        calibration = train(
            inputs,
            initialized,
            out,
            workspace.checkpoints,
            workspace.progress,
            workspace.sync_checkpoints,
        )
    calibration.write(out / layout.RESULT)


def evaluate(workspace: Workspace) -> None:
    initialized, calibrated = workspace.artifacts("initialize"), workspace.artifacts("calibrate")
    with model_inputs(Earlier(workspace)) as inputs:
        evaluation, weights_match = measure(inputs, initialized, calibrated, workspace.progress)
    require_kept([weights_match])
    evaluation.write(workspace.out / layout.RESULT)
    weights_match.write(workspace.out / layout.WEIGHTS_CHECK)


@contextmanager
def model_inputs(earlier: Earlier) -> Iterator[ModelInputs]:
    request = earlier.workspace.request
    earlier.workspace.progress("fetching the weights", 0)
    source = fetch_weights(earlier.diagnosis.source)
    with tempfile.TemporaryDirectory(dir=earlier.workspace.out.parent) as tokenizer:
        earlier.write_tokenizer_files(Path(tokenizer))
        yield ModelInputs(
            source=source,
            old_tokenizer=earlier.rebuilt / layout.ORIGINAL,
            tokenizer=Path(tokenizer),
            new_tokens=NewTokens.read(earlier.rebuilt / layout.NEW_TOKENS),
            target_pattern=earlier.target.pattern.pattern,
            texts=read_texts(earlier.diagnosed),
            budget_seconds=request.budget_seconds,
            control=request.control,
            seed=request.seed,
            min_rows=request.min_rows,
            recipe=Recipe(rows=request.new_rows),
            control_match=request.control_match,
            margins=Margins.of(request),
        )


def _check_loading_before_training(earlier: Earlier, inputs: ModelInputs) -> None:
    """The model's type can change how a tokenizer loads, so its config lies beside it."""
    config = Path(shutil.copyfile(inputs.source / "config.json", inputs.tokenizer / "config.json"))
    loading = Loading.start(inputs.tokenizer, earlier.target)
    require_kept([loading.check(earlier.original, earlier.loaded)])
    config.unlink()
