"""These are a job's stages, in order. The daemon and `tokmend repair` both run exactly these.

| stage      | makes                                                                      |
| ---------- | -------------------------------------------------------------------------- |
| diagnose   | the pinned source, the text, the merges, findings and a forecast           |
| rebuild    | the new tokenizer, the list of changed ids, and the proof of promises 1-4  |
| initialize | rows for new, recycled and woken ids                                       |
| calibrate  | trained weights                                                            |
| evaluate   | quality and speed against the original, a verdict, and promise 6           |
| publish    | the repo with its card, promises 5 and 7, and the push if one was asked for |

Applying a finished repair has the same six stages. Evaluating one has the first and the fifth.
The API imports this module, so a stage's own module is imported only when the stage runs.
"""

import pkgutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tokmend import filenames
from tokmend.collector import collector_paused
from tokmend.corpus.hub_files import HUB_PREFIX
from tokmend.corpus.read import check_sources, read_entries
from tokmend.corpus.sources import find_files
from tokmend.corpus.user_tests import read_tests
from tokmend.errors import InputError
from tokmend.estimate import Estimate
from tokmend.report import Outcome
from tokmend.report.tokenizer import Diagnosis
from tokmend.request import JobRequest
from tokmend.scripts.target import target_of
from tokmend.stage import Stage


def _lazy(name: str) -> Callable[..., Any]:
    resolve = collector_paused()(pkgutil.resolve_name)
    return lambda *args, **named: resolve(f"tokmend.stages.{name}")(*args, **named)


STAGES = (
    Stage("diagnose", "cpu", _lazy("diagnose:diagnose")),
    Stage("rebuild", "cpu", _lazy("rebuild:rebuild"), key=_lazy("rebuild:rebuild_key")),
    Stage("initialize", "gpu", _lazy("weights:initialize")),
    Stage("calibrate", "gpu", _lazy("weights:calibrate")),
    Stage("evaluate", "gpu", _lazy("weights:evaluate")),
    Stage("publish", "cpu", _lazy("publish:publish")),
)

APPLY_STAGES = (
    Stage("diagnose", "cpu", _lazy("apply.files:diagnose")),
    STAGES[1],
    Stage("initialize", "gpu", _lazy("apply.weights:initialize")),
    Stage("calibrate", "gpu", _lazy("apply.weights:calibrate")),
    Stage("evaluate", "gpu", _lazy("apply.weights:evaluate")),
    Stage("publish", "cpu", _lazy("apply.files:publish")),
)
EVALUATE_STAGES = (
    Stage("diagnose", "cpu", _lazy("evaluate.files:diagnose")),
    Stage("evaluate", "gpu", _lazy("evaluate.weights:evaluate")),
)
COST_STAGES = (Stage("diagnose", "cpu", _lazy("cost:count")),)

estimate: Callable[..., Estimate | None] = _lazy("weights:estimate")
release: Callable[..., Outcome] = _lazy("publish:release")
"""This pushes a held job, given its publish stage's folder."""


def stages_for(request: JobRequest) -> tuple[Stage, ...]:
    if request.kind == "diagnose":
        return STAGES[:1]
    if request.kind == "cost":
        return COST_STAGES
    if request.kind == "evaluate":
        return EVALUATE_STAGES
    if request.apply or request.resume:
        return APPLY_STAGES
    return tuple(stage for stage in STAGES if stage.queue == "cpu" or not request.tokenizer_only)


def check_request(request: JobRequest, locate: Callable[[str], str]) -> None:
    """Refuse at once what can be told without the network or the model."""
    if request.script or request.language:
        target_of(request.script, request.language, request)
    sources = [*request.corpus, *request.replay, *(request.parallel or ())]
    sources += filter(None, (request.exclude_tokens, request.include_tokens))
    check_sources(sources, locate)
    for source in (request.exclude_tokens, request.include_tokens):
        if source and not source.startswith(HUB_PREFIX):
            read_entries(source, locate)
    if request.tests and not request.tests.startswith(HUB_PREFIX):
        read_tests(request.tests, locate)
        if request.kind == "repair":
            _require_apart(request.tests, [*request.corpus, *request.replay], locate)


def _require_apart(tests: str, learned: list[str], locate: Callable[[str], str]) -> None:
    def paths(source: str) -> set[Path]:
        return {Path(file.name).resolve() for file in find_files(locate(source))}

    for source in learned:
        if not source.startswith(HUB_PREFIX) and paths(source) & paths(tests):
            message = f"{source} holds the tests, which must not be trained on; move them out of it"
            raise InputError("tests-in-corpus", message)


def read_outcome(request: JobRequest, last_stage: Path) -> Outcome:
    if request.kind == "diagnose":
        return Outcome(diagnosis=Diagnosis.read(last_stage / filenames.DIAGNOSIS))
    return Outcome.read(last_stage / filenames.OUTCOME)
