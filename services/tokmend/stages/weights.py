"""These three stages need the weights, and torch."""

import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from tokmend import filenames
from tokmend.estimate import Estimate
from tokmend.estimate import estimate as estimate_on
from tokmend.model.calibrate import calibrate as train
from tokmend.model.checkpoint.rehearsal import rehearse
from tokmend.model.config import TrainConfig
from tokmend.model.embedding import stages as embedding
from tokmend.model.evaluate.stage import evaluate as measure
from tokmend.model.fitting import fitting_memory
from tokmend.model.initialize import initialize as fill_rows
from tokmend.model.inputs import ModelInputs
from tokmend.model.journal import Journal
from tokmend.model.machine import this_machine
from tokmend.progress import silent
from tokmend.proof.checks import require_kept
from tokmend.proof.loading import LoadCheck
from tokmend.report.quality import Initialization, Margins
from tokmend.report.source import Source
from tokmend.report.tokenizer import Diagnosis, NewTokens
from tokmend.request import JobRequest
from tokmend.source.fetch import fetch_weights
from tokmend.stage import Workspace
from tokmend.stages.artifacts import TokenizerArtifacts
from tokmend.stages.rebuild import write_rebuild
from tokmend.stages.texts import read_texts
from tokmend.tokenizer.repair.cut import cut_recipe, optional_tokens
from tokmend.tokenizer.repair.recipe import Recipe


def estimate(request: JobRequest, diagnosed: Path, folder: Path) -> Estimate | None:
    """Say what a repair takes on this machine, working in `folder`."""
    return estimate_on(
        request, Diagnosis.read(diagnosed / filenames.DIAGNOSIS), this_machine(folder)
    )


def initialize(workspace: Workspace, resumed: Path | None = None) -> None:
    if expected := estimate(workspace.request, workspace.artifacts("diagnose"), workspace.out):
        expected.require_fit()
        if expected.shortfall:
            workspace.progress(expected.shortfall, 0)
    fitting_memory(partial(_initialize, workspace, resumed, expected.stretch if expected else 1))


def _initialize(workspace: Workspace, resumed: Path | None, stretch: float) -> None:
    request, smaller = workspace.request, workspace.out / filenames.CUT_BACK
    artifacts = TokenizerArtifacts(workspace, workspace.artifacts("rebuild"))
    recipe = Recipe.read(artifacts.diagnosed / filenames.RECIPE)
    is_free = request.new_tokens is None and request.strategy == "extend"
    with ExitStack() as folders:

        def inputs_of(artifacts: TokenizerArtifacts) -> ModelInputs:
            optional = optional_tokens(recipe) if is_free else ()
            inputs = folders.enter_context(model_inputs(artifacts))
            return replace(inputs, optional_tokens=optional, resumed=resumed, stretch=stretch)

        def cut_back(dropped: Collection[str]) -> ModelInputs:
            nonlocal recipe
            recipe = cut_recipe(recipe, dropped)
            smaller.mkdir(exist_ok=True)
            write_rebuild(artifacts.diagnosed, recipe, smaller, silent)
            return inputs_of(TokenizerArtifacts(replace(workspace, progress=silent), smaller))

        inputs = inputs_of(artifacts)
        _check_loading_before_training(artifacts, inputs)
        if not (rehearsed := workspace.checkpoints / "rehearsed").exists():
            rehearse(inputs.source, inputs.new_tokens.tokens, workspace.out.parent)
            rehearsed.touch()
        if embedding.is_embedding_model(inputs) and request.mode == "full":
            result = embedding.initialize(inputs, workspace.progress, cut_back)
        else:
            result = fill_rows(
                inputs, workspace.out, workspace.progress, cut_back, _journal(workspace)
            )
    result.model_copy(update={"stretch": stretch}).write(workspace.out / filenames.RESULT)


def calibrate(workspace: Workspace) -> None:
    fitting_memory(partial(_calibrate, workspace))


def _calibrate(workspace: Workspace) -> None:
    initialized, out = workspace.artifacts("initialize"), workspace.out
    # The two stages share one budget, so the machine is not timed again.
    stretch = Initialization.read(initialized / filenames.RESULT).stretch
    with model_inputs(TokenizerArtifacts(workspace)) as inputs:
        calibration = (embedding.calibrate if embedding.is_embedding_model(inputs) else train)(
            replace(inputs, stretch=stretch),
            initialized,
            out,
            workspace.checkpoints,
            workspace.progress,
            workspace.sync_checkpoints,
        )
    calibration.write(out / filenames.RESULT)


def evaluate(workspace: Workspace) -> None:
    initialized, calibrated = workspace.artifacts("initialize"), workspace.artifacts("calibrate")
    with model_inputs(TokenizerArtifacts(workspace)) as inputs:
        given = inputs, initialized, calibrated, workspace.progress
        evaluation, weights_match = fitting_memory(
            partial(embedding.evaluate, *given)
            if embedding.is_embedding_model(inputs)
            else partial(measure, *given, _journal(workspace))
        )
    require_kept([weights_match])
    evaluation.write(workspace.out / filenames.RESULT)
    weights_match.write(workspace.out / filenames.WEIGHTS_CHECK)


@contextmanager
def model_inputs(
    artifacts: TokenizerArtifacts, weights: Source | None = None
) -> Iterator[ModelInputs]:
    request = artifacts.workspace.request
    artifacts.workspace.progress("fetching the weights", 0)
    source = fetch_weights(weights or artifacts.diagnosis.source)
    with tempfile.TemporaryDirectory(dir=artifacts.workspace.out.parent) as tokenizer:
        artifacts.write_tokenizer_files(Path(tokenizer))
        yield ModelInputs(
            source=source,
            old_tokenizer=artifacts.rebuilt / filenames.ORIGINAL,
            tokenizer=Path(tokenizer),
            new_tokens=NewTokens.read(artifacts.rebuilt / filenames.NEW_TOKENS),
            target_pattern=artifacts.target.pattern.pattern,
            texts=read_texts(artifacts.diagnosed),
            budget_seconds=request.budget_seconds,
            control=request.control,
            seed=request.seed,
            min_rows=request.min_rows,
            config=TrainConfig.of(request),
            control_match=request.control_match,
            margins=Margins.of(request),
            language=_language_name(artifacts),
            mode=request.mode,
            budget_tokens=request.budget_tokens,
        )


def _journal(workspace: Workspace) -> Journal:
    return Journal(workspace.checkpoints, workspace.sync_checkpoints)


def _language_name(artifacts: TokenizerArtifacts) -> str | None:
    code = artifacts.diagnosis.language
    names = (each.name for each in artifacts.target.languages if each.code == code)
    return next((name.partition(" (")[0] for name in names), None)


def _check_loading_before_training(artifacts: TokenizerArtifacts, inputs: ModelInputs) -> None:
    """The model's type can change how a tokenizer loads, so its config lies beside it."""
    config = Path(shutil.copyfile(inputs.source / "config.json", inputs.tokenizer / "config.json"))
    loading = LoadCheck.start(inputs.tokenizer, artifacts.target)
    require_kept([loading.check(artifacts.original, artifacts.loaded)])
    config.unlink()
