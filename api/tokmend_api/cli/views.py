"""Show diagnoses and reports in the terminal."""

from collections.abc import Sequence

from tokmend.report import (
    Assessment,
    Outcome,
    Report,
    assessment_tables,
    bill_tables,
    corpus_tables,
    diagnosis_tables,
    figures,
    tables,
    teaching,
    wording,
)
from tokmend.report.bills import Bills
from tokmend.report.comparison import Ways
from tokmend.report.opening import Opening
from tokmend.report.tokenizer import Diagnosis, Example, PromiseCheck
from tokmend.request import JobRequest
from tokmend_api.cli.terminal import say, show_table

_BAR_WIDTH = 40


def show_outcome(outcome: Outcome, opening: Opening, *, details: bool) -> None:
    """Show a repair. Its opening is all that most readers need, so the rest waits for `details`."""
    assert outcome.report is not None
    for warning in opening.warnings:
        say(warning, "yellow")
    say(f"{opening.decision}.", "bold")
    for label, text in opening.lines:
        say(f"{label}: {text}")
    say(f"  {opening.command}\n", "cyan")
    if outcome.report.evaluation:
        show_table(tables.lost_tests(outcome.report.evaluation))
    show_table(tables.tokens(outcome.report))
    show_table(corpus_tables.corpora(outcome.report))
    for note in wording.private_notes(outcome.report):
        say(note, "yellow")
    if details:
        _show_details(outcome.report)
    else:
        say("The card and report.html have every figure, and --details prints them.", "dim")
    if outcome.publication == "published":
        say(f"Published at {outcome.repo_url}")
    elif outcome.publication == "held":
        say(f"Not published: {outcome.publication_reason}.", "yellow")


def show_diagnosis(diagnosis: Diagnosis, request: JobRequest) -> None:
    if wording.is_survey(request):
        show_table(diagnosis_tables.ranking(diagnosis))
        say(f"{wording.SURVEY}\n")
    language = f" ({diagnosis.language})" if diagnosis.language else ""
    say(f"{diagnosis.source.model}, {figures.series(diagnosis.scripts)}{language}\n", "bold")
    for finding in diagnosis.findings:
        say(f"{finding.code}: {finding.message}")
        say(f"  {finding.example.text}  →  {_cut(finding.example)}\n")
    show_table(diagnosis_tables.measures(diagnosis))
    if diagnosis.text:
        say(f"Forecast. {wording.text_used(diagnosis.text)}\n")
    show_table(diagnosis_tables.forecast(diagnosis))
    say(diagnosis.recommendation.message, "bold")


def show_assessments(assessments: Sequence[Assessment]) -> None:
    originals = figures.series([*dict.fromkeys(each.original.model for each in assessments)])
    say(f"Changes are from {originals}. Fewer tokens and fewer bits are better.\n", "bold")
    show_table(assessment_tables.side_by_side(assessments))
    for each in assessments:
        say(f"{each.model}: {each.evaluation.explanation}")
        show_table(tables.lost_tests(each.evaluation))


def show_bills(bills: Bills) -> None:
    show_table(bill_tables.table(bills))
    title, bars = bill_tables.bars(bills)
    say(f"{title}, against the highest. The light part is what a repair may save too.", "bold")
    for label, low, high in bars:
        solid, whole = round(_BAR_WIDTH * low), round(_BAR_WIDTH * high)
        say(f"{'█' * solid + '░' * (whole - solid):<{_BAR_WIDTH}}  {label}")
    say()
    for note in bill_tables.notes(bills):
        say(note)


def show_ways(ways: Ways) -> None:
    show_table(diagnosis_tables.ways(ways))
    if ways.text:
        say(wording.text_used(ways.text))


def show_promises(checks: Sequence[PromiseCheck]) -> None:
    for check in checks:
        style = {"broken": "bold red", "waived": "yellow"}.get(check.status)
        say(f"{check.number}. {check.name}: {check.status}. {check.detail}", style)


def _show_details(report: Report) -> None:
    rebuild, evaluation = report.rebuild, report.evaluation
    if evaluation:
        quality = tables.losses, tables.embeddings, tables.control
        for table in (*quality, tables.speeds, tables.generation, tables.chat):
            show_table(table(evaluation))
        show_table(tables.skills(evaluation))
        show_table(teaching.trade(report))
        show_table(tables.answers(evaluation))
    for before, after in zip(rebuild.examples_before, rebuild.examples_after, strict=True):
        say(f"{before.text}: {len(before.pieces)} tokens  →  {_cut(after)}")
    say()
    show_table(tables.neighbours(rebuild))
    if text := report.diagnosis.text:
        say(f"{wording.text_used(text)}\n")
    show_promises(report.promises)
    say()


def _cut(example: Example) -> str:
    return " | ".join(example.pieces)
