"""Assemble the output repo, check it as a user would load it, and push it if asked."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from tokmend import filenames
from tokmend.collector import collector_paused
from tokmend.corpus.read import read_entries
from tokmend.progress import Progress
from tokmend.proof.card import card_is_true
from tokmend.proof.checks import not_applicable, require_kept
from tokmend.proof.loading import LoadCheck
from tokmend.publish.folder import assemble
from tokmend.publish.push import push
from tokmend.report import Outcome, Report
from tokmend.report.quality import HELD_VERDICTS, Calibration, Evaluation, Initialization
from tokmend.report.tokenizer import PromiseCheck
from tokmend.source.fetch import fetch_small_files
from tokmend.stage import Workspace
from tokmend.stages.artifacts import TokenizerArtifacts
from tokmend.tokenizer.repair.recipe import Recipe
from tokmend.version import __version__


def publish(workspace: Workspace) -> None:
    artifacts, request = TokenizerArtifacts(workspace), workspace.request
    workspace.progress("checking the finished files", 0)
    report = _draft_report(artifacts)
    has_weights = not request.tokenizer_only
    with tempfile.TemporaryDirectory(dir=workspace.out.parent) as scratch:
        tokenizer, draft = Path(scratch, "tokenizer"), Path(scratch, "draft")
        artifacts.write_tokenizer_files(tokenizer)
        fill = partial(
            assemble,
            source_files=fetch_small_files(artifacts.diagnosis.source),
            tokenizer=tokenizer,
            excluded=read_entries(request.exclude_tokens, workspace.locate),
            checkpoint=workspace.artifacts("calibrate") / filenames.CHECKPOINT
            if has_weights
            else None,
        )
        # The card lists the checks that are made on it, so they are made on a draft.
        fill(draft, report=report)
        report = _checked(report, draft, artifacts)
        fill(workspace.out / filenames.REPO, report=report)

    outcome = Outcome(report=report)
    if request.push:
        reason = _reason_to_hold(report)
        outcome = Outcome(report=report, publication="held", publication_reason=reason)
    outcome.write(workspace.out / filenames.OUTCOME)
    if request.push and outcome.publication_reason is None:
        pushed = release(
            workspace.out, workspace.progress, workspace.checkpoints, workspace.sync_checkpoints
        )
        pushed.write(workspace.out / filenames.OUTCOME)


def release(
    published: Path,
    progress: Progress,
    journal: Path | None = None,
    sync: Callable[[], None] = lambda: None,
) -> Outcome:
    """Push the repo that a publish stage left."""
    report = Outcome.read(published / filenames.OUTCOME).report
    assert report is not None and report.request.push is not None
    progress("pushing to the Hub", 0.5)
    pushed = push(
        published / filenames.REPO,
        repo=report.request.push,
        source=report.diagnosis.source,
        job_id=report.job_id,
        journal=journal,
        sync=sync,
    )
    return Outcome(
        report=report, publication="published", repo_url=pushed.url, commit=pushed.commit
    )


def _draft_report(artifacts: TokenizerArtifacts) -> Report:
    workspace = artifacts.workspace
    report = Report(
        tokmend_version=__version__,
        job_id=workspace.job_id,
        request=workspace.request,
        verdict="tokenizer-only",
        diagnosis=artifacts.diagnosis,
        rebuild=artifacts.rebuild_result.rebuild,
        promises=(not_applicable(6, "this release has no weights"),),
        transformers_version=artifacts.loaded.version,
    )
    if workspace.request.tokenizer_only:
        return report
    evaluation = Evaluation.read(workspace.artifacts("evaluate") / filenames.RESULT)
    measured = {
        "verdict": evaluation.verdict,
        "initialization": Initialization.read(workspace.artifacts("initialize") / filenames.RESULT),
        "calibration": Calibration.read(workspace.artifacts("calibrate") / filenames.RESULT)
        if workspace.request.trains
        else None,
        "evaluation": evaluation,
        "promises": (PromiseCheck.read(workspace.artifacts("evaluate") / filenames.WEIGHTS_CHECK),),
    }
    return report.model_copy(update=measured)


@collector_paused()
def _checked(report: Report, draft: Path, artifacts: TokenizerArtifacts) -> Report:
    loading = LoadCheck.start(draft, artifacts.target)
    measured = Recipe.read(artifacts.diagnosed / filenames.RECIPE).eval_text.lines
    card = card_is_true(draft, report, artifacts.original, artifacts.target, measured)
    loads = loading.check(artifacts.original, artifacts.loaded)
    promises = (*artifacts.rebuild_result.promises, loads, *report.promises, card)
    require_kept(promises)
    version = loading.answer.result().version
    return report.model_copy(update={"promises": promises, "transformers_version": version})


def _reason_to_hold(report: Report) -> str | None:
    if report.request.hold:
        return "the request asked to wait for approval"
    return None if report.request.force_push else HELD_VERDICTS.get(report.verdict)
