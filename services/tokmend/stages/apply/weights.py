"""These three stages of applying a repair need the weights, and torch."""

import os
import shutil
import tempfile
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from tokmend import filenames
from tokmend.model.apply.adapter import carry_to_adapter, write_merged
from tokmend.model.apply.sibling import carry_to_sibling, top_up
from tokmend.model.evaluate.stage import evaluate as measure
from tokmend.model.inputs import ModelInputs
from tokmend.proof.checks import require_kept
from tokmend.source.adapter import fetch_adapter
from tokmend.source.fetch import fetch_weights
from tokmend.source.resolve import resolve
from tokmend.stage import Workspace
from tokmend.stages import weights
from tokmend.stages.apply.donor import Donor
from tokmend.stages.artifacts import TokenizerArtifacts


def initialize(workspace: Workspace) -> None:
    donor, out = Donor.of(workspace), workspace.out
    if workspace.request.resume:
        weights.initialize(donor.settled(workspace), _repaired(workspace, donor))
        return
    with _inputs(workspace, donor) as inputs:
        repaired = _repaired(workspace, donor)
        if donor.adapter:
            names = {
                "base_model_name_or_path": donor.repair_name,
                "revision": donor.repair.revision,
            }
            result = carry_to_adapter(inputs, fetch_adapter(donor.adapter), repaired, names, out)
        else:
            original = fetch_weights(donor.original)
            result = carry_to_sibling(inputs, original, repaired, out, workspace.progress)
    result.write(out / filenames.RESULT)


def calibrate(workspace: Workspace) -> None:
    carried, out = workspace.artifacts("initialize"), workspace.out
    if workspace.request.resume:
        weights.calibrate(Donor.of(workspace).settled(workspace))
        return
    if not workspace.request.trains:
        without_result = shutil.ignore_patterns(filenames.RESULT)
        shutil.copytree(
            carried, out, ignore=without_result, copy_function=_link, dirs_exist_ok=True
        )
        return
    with _inputs(workspace, Donor.of(workspace)) as inputs, _scratch(workspace) as scratch:
        calibration = top_up(
            inputs,
            carried,
            Path(scratch),
            out,
            workspace.checkpoints,
            workspace.progress,
            workspace.sync_checkpoints,
        )
    calibration.write(out / filenames.RESULT)


def evaluate(workspace: Workspace) -> None:
    donor, out = Donor.of(workspace), workspace.out
    if donor.adapter is None:
        weights.evaluate(donor.settled(workspace))
        return
    initialized, calibrated = workspace.artifacts("initialize"), workspace.artifacts("calibrate")
    with _inputs(workspace, donor) as inputs, _scratch(workspace) as scratch:
        before, after = Path(scratch, "before"), Path(scratch, "after")
        write_merged(inputs.source, fetch_adapter(donor.adapter), before)
        write_merged(_repaired(workspace, donor), calibrated / filenames.CHECKPOINT, after)
        merged = replace(inputs, source=before / filenames.CHECKPOINT)
        evaluation, weights_match = measure(merged, initialized, after, workspace.progress)
    require_kept([weights_match])
    evaluation.write(out / filenames.RESULT)
    detail = f"with the adapter merged into the repair by peft, {weights_match.detail}"
    weights_match.model_copy(update={"detail": detail}).write(out / filenames.WEIGHTS_CHECK)


def _inputs(workspace: Workspace, donor: Donor) -> AbstractContextManager[ModelInputs]:
    artifacts = TokenizerArtifacts(donor.settled(workspace), workspace.artifacts("rebuild"))
    return weights.model_inputs(artifacts, donor.original if donor.adapter else None)


def _repaired(workspace: Workspace, donor: Donor) -> Path:
    """A job's files are fetched anew for each stage."""
    name = workspace.request.apply or workspace.request.resume
    if donor.repair.revision or not name:
        return fetch_weights(donor.repair)
    return fetch_weights(resolve(workspace.locate(name), need_weights=True))


def _scratch(workspace: Workspace) -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(dir=workspace.out.parent)


def _link(original: str, link: str) -> None:
    try:
        os.link(original, link)
    except OSError:  # Another file system, or one without hard links.
        shutil.copyfile(original, link)
