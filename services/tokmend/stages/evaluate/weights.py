"""Take a job's own measures of a model that some other job, or some other tool, has made."""

import tempfile
from pathlib import Path

from tokmend import filenames
from tokmend.model.embedding import stages as embedding
from tokmend.model.evaluate.stage import evaluate_finished
from tokmend.model.fitting import fitting_memory
from tokmend.model.inputs import ModelInputs
from tokmend.report import Assessment, Outcome
from tokmend.report.quality import Margins
from tokmend.report.tokenizer import Diagnosis, NewTokens
from tokmend.source.fetch import fetch_weights
from tokmend.source.resolve import resolve
from tokmend.stage import Workspace
from tokmend.stages.evaluate.files import Candidate
from tokmend.stages.texts import read_texts


def evaluate(workspace: Workspace) -> None:
    request, diagnosed = workspace.request, workspace.artifacts("diagnose")
    diagnosis = Diagnosis.read(diagnosed / filenames.DIAGNOSIS)
    candidate = Candidate.read(diagnosed / filenames.CANDIDATE)
    workspace.progress("fetching the weights", 0)
    source = candidate.source
    if source.revision is None:  # A job's files are fetched anew for each stage.
        source = resolve(workspace.locate(request.model), need_weights=True)
    folder = fetch_weights(source)
    inputs = ModelInputs(
        source=fetch_weights(diagnosis.source),
        old_tokenizer=diagnosed / filenames.ORIGINAL,
        tokenizer=folder,
        new_tokens=NewTokens.read(diagnosed / filenames.NEW_TOKENS),
        target_pattern=candidate.target_pattern,
        texts=read_texts(diagnosed),
        budget_seconds=None,
        control=False,
        seed=request.seed,
        margins=Margins.of(request),
        language=candidate.language,
    )
    with tempfile.TemporaryDirectory(dir=workspace.out.parent) as scratch:
        is_embedding = embedding.is_embedding_model(inputs)
        measure = embedding.evaluate_finished if is_embedding else evaluate_finished
        evaluation = fitting_memory(
            lambda: measure(inputs, folder, Path(tempfile.mkdtemp(dir=scratch)), workspace.progress)
        )
    assessment = Assessment(
        model=request.model,
        revision=source.revision,
        original=diagnosis.source,
        scripts=diagnosis.scripts,
        tokens=candidate.tokens,
        corpora=candidate.corpora,
        evaluation=evaluation,
    )
    Outcome(assessment=assessment).write(workspace.out / filenames.OUTCOME)
