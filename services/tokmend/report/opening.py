"""The card, the terminal and the page open with these lines, which are enough to decide on."""

import math
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from tokmend.report import Outcome, Report, figures, tables, teaching, wording
from tokmend.report.quality import Calibration, Verdict

_DECISIONS: dict[Verdict, str] = {
    "better": "Ship it: better than the untouched model",
    "even": "Ship it: as good as the untouched model",
    "worse": "Don't ship it: worse than the untouched model",
    "unmeasured": "Don't ship it yet: its quality is not known",
    "tokenizer-only": "Train before you ship: this is only a tokenizer",
}
_UNWRITTEN = "Neither model can write the language: this one only predicts it {}"
_REDO = (
    "Quantised copies, draft models and stored token ids of the original. Its fine-tunes and "
    "adapters need tokmend apply."
)
_TOP_UP_SECONDS = 600
_LONGER = 4
"""A run that needs more training is offered this many times what it had."""
_OVERRUN = 1.2
"""A run that took this many times its budget spent it on setting up."""


@dataclass(frozen=True)
class Opening:
    decision: str
    tone: Verdict
    """The decision has this verdict's colour."""
    warnings: tuple[str, ...]
    lines: tuple[tuple[str, str], ...]
    """Each is a label and its text. The last one introduces the command."""
    command: str
    changes: Mapping[str, object]
    """Where the command is another repair, it changes these options."""


def job_opening(outcome: Outcome, downloaded_to: Path | None = None) -> Opening:
    """Return the opening of a repair that the daemon made."""
    report = outcome.report
    assert report is not None
    words = ["tokmend", "jobs", "publish", report.job_id]
    if not report.request.push:
        if downloaded_to:  # The folder outlives the daemon.
            words = ["tokmend", "publish", str(downloaded_to)]
        words += ["--push", "OWNER/NAME"]
    publish = None if outcome.publication == "published" else shlex.join(words)
    return opening(report, publish=publish, verb="submit")


def opening(report: Report, *, publish: str | None = None, verb: str = "repair") -> Opening:
    """`publish` is the command that would push the repair, and `verb` the one that made it."""
    step, changes = _remedy(report) or ("", {})
    if changes:
        request, revision = (
            report.request.model_copy(update=changes),
            report.diagnosis.source.revision,
        )
        command = wording.command(request, revision, verb=verb, out="repaired-again")
    else:
        step, command = _release(report, publish)
    lines = [("Why", report.evaluation.explanation)] if report.evaluation else []
    lines += [("Would save" if report.verdict == "worse" else "Saves", _saving(report))]
    lines += [("Redo", _redo(report)), ("Next", step)]
    decision, tone = _DECISIONS[report.verdict], report.verdict
    if report.passes and teaching.neither_can_write(report):
        decision = _UNWRITTEN.format("better" if report.verdict == "better" else "no worse")
        tone = "unmeasured"
    return Opening(decision, tone, tuple(_warnings(report)), tuple(lines), command, changes)


def _warnings(report: Report) -> list[str]:
    found = []
    if (run := report.calibration) and not run.steps:
        found.append(
            f"No training step was taken: setting up took {figures.duration(run.seconds)}, and "
            f"the budget was {figures.duration(run.budget_seconds)}. To train, it needs "
            f"--budget-seconds {_longer_budget(run)} or more."
        )
    if run and teaching.no_size_passed(report):
        least = teaching.tried_sizes(report)[0]
        found.append(
            f"No vocabulary passed in this budget, not even one that saves "
            f"{figures.percent(least.saving)}. Try --budget-seconds {_longer_budget(run)}."
        )
    if report.verdict == "tokenizer-only":
        found.append(
            "This is a tokenizer without weights. Before a model can use it, the rows of the ids "
            "in new_tokens.json must be initialised and trained."
        )
    found += wording.text_notices(report.diagnosis)
    if report.adapter:
        found.append(f"This is a PEFT adapter. Load it on the repair {report.request.apply}.")
    if run and not run.real_text:
        found.append("This model is not calibrated on real text: the job had only a lexicon.")
    chat = report.evaluation.chat if report.evaluation else ()
    found += [f"A chat check failed ({c.name}): {c.detail}" for c in chat if c.status == "failed"]
    found += [
        f"Promise {check.number} ({check.name}) was given up on request: {check.detail}"
        for check in report.promises
        if check.status == "waived"
    ]
    return found


def _saving(report: Report) -> str:
    """Give the savings in tokens, and in money or tokens a month where the request allows."""
    target, request = report.rebuild.target, report.request
    price, monthly = request.price, request.monthly_tokens
    headline, kept = wording.headline(report), target.after / target.before if target.before else 1
    generation, sentences = report.evaluation and report.evaluation.generation, [headline]
    of_answers = kept
    if written := generation and generation.written_tokens:
        of_answers = written.after / written.before
        sentences.append(
            f"That is the saving on prompts. On answers it is {figures.percent(1 - of_answers)}, "
            "by the tokens that the model generated."
        )
    if shares := report.diagnosis.billed:
        saved = shares.prompts * (1 - kept) + shares.answers * (1 - of_answers)
        sentences.append(f"The log's requests would be billed {figures.percent(saved)} less.")
        return " ".join(filter(None, (*sentences, _bill(1 - saved, price, monthly))))
    whole = report.rebuild.all_text
    share = (1 - whole.after / whole.before) / (1 - kept) if whole and kept < 1 else 1
    for name, each in (("prompts", kept), ("answers", of_answers)) if written else (("", kept),):
        if bill := _bill(1 - share * (1 - each), price, monthly):
            sentences.append(f"If all of it is {name}: {bill}" if name else bill)
    return " ".join(sentences)


def _bill(kept: float, price: float | None, monthly: int | None) -> str:
    if monthly is None:
        if price is None:
            return ""
        return (
            f"Text that costs {figures.money(price)} now will cost "
            f"{figures.money(price * kept)}; --monthly-tokens gives the sum for a month."
        )
    if price is None:
        now, then = figures.compact(monthly), figures.compact(round(monthly * kept))
        return f"{now} tokens a month become {then}."
    bill = price * monthly / 1e6
    return (
        f"That is {figures.money(abs(bill * (1 - kept)))} a month "
        f"{'less' if kept <= 1 else 'more'}, on a bill of {figures.money(bill)} "
        f"({figures.compact(monthly)} tokens at {figures.money(price)} a million)."
    )


def _redo(report: Report) -> str:
    broken = [name for name, status, _ in tables.runtimes(report).rows if status == tables.BROKEN]
    return f"{_REDO} This repair does not work in {' or '.join(broken)}." if broken else _REDO


def _release(report: Report, publish: str | None) -> tuple[str, str]:
    source, repaired = report.diagnosis.source, report.request.push or "repaired"
    if report.adapter and (report.verdict == "worse" or not publish):
        return "Try it in Python:", f"peft.AutoPeftModelForCausalLM.from_pretrained({repaired!r})"
    if report.verdict == "worse":
        return "Evaluate it on your own text:", "tokmend evaluate repaired --corpus YOUR_TEXT"
    if publish:
        return "Publish it as a private repo:", publish
    base = f"{source.model}@{source.revision}" if source.revision else source.model
    words = ["tokmend", "verify", repaired, "--base", base]
    return "Check it on the machine that will serve it:", shlex.join(words)


def _remedy(report: Report) -> tuple[str, dict[str, object]] | None:
    """Say what the next run should do, and give the options that change for it."""
    run = report.calibration
    if report.verdict == "tokenizer-only":
        return "Train the model yourself, or let tokmend adapt it:", {"tokenizer_only": False}
    if report.passes and not teaching.neither_can_write(report) and (not run or run.real_text):
        return None
    if run and not run.real_text:
        return "Repair it on running text:", {"corpus": ("YOUR_TEXT",)}
    longer: dict[str, object] = {
        "budget_seconds": run and _longer_budget(run),
        "budget_tokens": None,
    }
    if run and not run.steps:
        return "Repair it with time to train:", longer
    if run and report.verdict == "worse" and report.request.new_tokens and _has_teacher(report):
        time = longer if run.seconds > _OVERRUN * run.budget_seconds else {}
        return "Let it find the largest vocabulary that passes:", {"new_tokens": None} | time
    if teaching.lora_may_have_done_harm(report):
        return "Repair it with the new rows alone, which saves less:", {"lora_rank": 0}
    if fewer := teaching.fewer_tokens(report):
        return "Repair it with fewer tokens, which saves less:", {"new_tokens": fewer}
    if run and (report.verdict == "worse" or teaching.no_size_passed(report)):
        return "Train it for longer:", longer
    if report.request.apply and report.verdict == "worse" and not report.adapter:
        return "Top it up with training:", {"budget_seconds": _TOP_UP_SECONDS}
    if report.verdict == "unmeasured":
        corpus, weights = report.request.corpus, report.request.corpus_weights
        more = {"corpus": (*corpus, "MORE_TEXT"), "corpus_weights": (*weights, *weights[-1:])}
        return "Repair it on more text:", dict(more)
    return None


def _has_teacher(report: Report) -> bool:
    return bool(report.initialization and report.initialization.distillation)


def _longer_budget(run: Calibration) -> int:
    """Return whole minutes, in seconds. Without a step, `run.seconds` is the time to set up."""
    return 60 * max(1, math.ceil(_LONGER * run.seconds / 60))
