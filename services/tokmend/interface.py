"""`import tokmend` offers these functions. Options are the HTTP request's fields."""

import os
from pathlib import Path

from tokmend.local import evaluate_all, run_job
from tokmend.report import Assessment, Outcome
from tokmend.report.bills import Bills
from tokmend.report.tokenizer import Diagnosis, PromiseCheck
from tokmend.request import JobRequest, validated

Place = str | os.PathLike[str]


def diagnose(model: Place, script: str | None = None, **options: object) -> Diagnosis:
    """Find out why a tokenizer wastes tokens. With no script, rank the scripts."""
    diagnosis = run_job(_request(model=model, script=script, kind="diagnose", **options), None)
    assert diagnosis.diagnosis is not None
    return diagnosis.diagnosis


def repair(model: Place, script: str | None = None, *, out: Place, **options: object) -> Outcome:
    """Write a repaired model into `out`, a folder that is new or empty."""
    return run_job(_request(model=model, script=script, kind="repair", **options), Path(out))


def apply(repair: Place, *, to: Place, out: Place, **options: object) -> Outcome:
    """Carry a finished repair to a fine-tune of its original, or to a PEFT adapter."""
    return run_job(_request(model=to, apply=repair, kind="repair", **options), Path(out))


def evaluate(*models: Place, **options: object) -> tuple[Assessment, ...]:
    """Measure each repaired model against its original, on the text of `corpus`."""
    return evaluate_all([_request(model=each, kind="evaluate", **options) for each in models])


def cost(model: Place, *others: Place, **options: object) -> Bills:
    """Count the requests of the log `corpus` as a server bills them, on each model."""
    bills = run_job(_request(model=model, versus=others, kind="cost", **options), None).bills
    assert bills is not None
    return bills


def verify(
    model: Place, *, base: Place, script: str | None = None, language: str | None = None
) -> tuple[PromiseCheck, ...]:
    """Check a repaired folder or repo against the seven promises."""
    from tokmend.proof import verify

    return verify.verify(os.fspath(model), os.fspath(base), script, language)


def _request(**fields: object) -> JobRequest:
    return validated(JobRequest, plain_fields(fields))


def plain_fields(fields: dict[str, object]) -> dict[str, object]:
    """Spell Python's arguments as JSON would: paths as text, and a lone source as a list."""
    plain = {name: _plain(value) for name, value in fields.items()}
    for name in ("corpus", "replay", "versus", "prices"):
        if isinstance(plain.get(name), str):
            plain[name] = [plain[name]]
    return plain


def _plain(value: object) -> object:
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value
