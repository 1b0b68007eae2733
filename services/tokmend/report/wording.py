"""Every view of a report shares these sentences. All of it is plain text."""

import shlex
from collections.abc import Iterator

from tokmend.report import Report, figures, teaching
from tokmend.report.quality import Calibration, Control
from tokmend.report.text import TextKind, TextUsed
from tokmend.report.tokenizer import Diagnosis, Rebuild
from tokmend.request import ControlMatch, JobOptions, JobRequest

SURVEY = (
    "These are the most spoken languages outside the Latin script, and the worst served is "
    "diagnosed below. Name any other language or script to diagnose that."
)
NO_FINDINGS = "The diagnosis found no defect."
LOSSES = "Lower is better. Both models read the same held-out bytes."
SKILLS = (
    "Both models got the same prompts, built round held-out text in the target language. Higher is "
    "better."
)
ANSWERS = "These are each skill's first prompt, and the one on which this model lost most."
NEIGHBOURS = (
    "Every language that is written in these characters changes. These estimates rest on a page "
    "of legal text; to measure a language, give it a corpus of its own."
)
STALE = (
    "adapters, such as LoRA, that were trained on the original",
    "quantised copies of the original",
    "data sets that are stored as token ids",
    "draft models for speculative decoding, unless they were repaired with the same tokenizer",
)
_TEXT_KINDS: dict[TextKind, str] = {
    "corpus": "the request's corpus",
    "fineweb-2": "a sample of FineWeb-2",
    "lexicon": "a weighted lexicon, which is not running text",
}
_MATCHED: dict[ControlMatch, str] = {"time": "long", "steps": "many steps", "bytes": "many bytes"}
_MOST_NAMES = 40
_NOT_REPRODUCED = {"hold", "force_push"}


def is_survey(request: JobRequest) -> bool:
    """Return whether a diagnosis has to choose its own subject, from the ranking."""
    return not (request.script or request.language or request.corpus or request.parallel)


def title(report: Report) -> str:
    name = report.diagnosis.source.model.rpartition("/")[2]
    return f"{name}, repaired for {figures.series(report.diagnosis.scripts)}"


def headline(report: Report) -> str:
    """Return a sentence like `Devanagari text needs 73.1% fewer tokens.`"""
    target = report.rebuild.target
    scripts = figures.series(report.diagnosis.scripts)
    if target.after == target.before or not target.before:
        return f"{scripts} text needs as many tokens as before."
    share = figures.percent(abs(1 - target.after / target.before))
    direction = "fewer" if target.after < target.before else "more"
    return f"{scripts} text needs {'about ' * target.estimate}{share} {direction} tokens."


def text_notices(diagnosis: Diagnosis) -> list[str]:
    """Say what about the corpus makes its figures a poor guide."""
    found = [each.message for each in diagnosis.findings if each.code == "unusual-spelling"]
    advice = diagnosis.recommendation
    return [*found, advice.message] if advice.action == "too-little-text" else found


def pattern_notice(diagnosis: Diagnosis, *, has_portable: bool) -> str:
    """Say, before any training, that llama.cpp will not follow the new pattern."""
    best = max((point.saving for point in diagnosis.forecast), default=0)
    kept = min(1 - diagnosis.floor_tokens / max(diagnosis.tokens, 1), best)
    portable = ", or --regex portable, which changes other scripts' ids too" * has_portable
    return (
        f"This repair changes the pattern, so it will not work in llama.cpp or Ollama. For those, "
        f"give --regex keep, which saves under {figures.percent(kept)} where this saves up to "
        f"{figures.percent(best)}{portable}. A model that knows the language may save far less "
        "than either figure, since it keeps only the tokens that pass."
    )


def private_notes(report: Report) -> list[str]:
    """Say what was left out. It is only for the user, and a public report has none of it."""
    text, rebuild, found = report.diagnosis.text, report.rebuild, []
    if text and text.left_unread:
        found.append(_left_unread(text))
    if names := ", ".join(rebuild.names_left_out[:_MOST_NAMES]):
        found.append(
            f"These words of the chats look like names or numbers, so they got no token: {names}. "
            "To give one a token, list it in a file for --include-tokens."
        )
    if names := ", ".join(rebuild.names_and_numbers):
        found.append(f"Anyone can read these tokens, which look like names or numbers: {names}.")
    return found


def _left_unread(text: TextUsed) -> str:
    return (
        f"Left unread, as labels, copies or notes beside the text: {', '.join(text.left_unread)}. "
        "To read a field, give its file once more as FILE#FIELD."
    )


def control(run: Control) -> str:
    return (
        "The control is the original model, trained on the same text for as "
        f"{_MATCHED[run.matched]} ({_training(run)}). It shows what training alone gives."
    )


def changes(report: Report) -> list[str]:
    return [
        *_tokenizer_changes(report.rebuild),
        *_remaining(report),
        *_weight_changes(report),
        *teaching.notes(report),
    ]


def _remaining(report: Report) -> Iterator[str]:
    rebuild = report.rebuild
    for code in (finding.code for finding in report.diagnosis.findings):
        collides = code == "special-collision" and not rebuild.renamed_specials
        if collides or code in rebuild.remaining_findings:
            yield f"The finding {code} remains after the repair."


def _tokenizer_changes(rebuild: Rebuild) -> Iterator[str]:
    if rebuild.pattern_after != rebuild.pattern_before:
        yield f"The pre-tokenizer's pattern changed ({rebuild.regex}); report.json has both."
    else:
        yield "The pre-tokenizer is unchanged."
    if others := ", ".join(rebuild.other_scripts_changed):
        yield f"Text in these other scripts gets different ids too: {others}."
    if unestimated := ", ".join(rebuild.more_neighbours):
        yield f"These languages change too, by an amount that was not measured: {unestimated}."
    for token in rebuild.renamed_specials:
        yield f"The special token {token.old_token} is now {token.new_token}, still id {token.id}."
    yield from rebuild.notes


def _weight_changes(report: Report) -> Iterator[str]:
    if rows := report.initialization:
        yield f"{figures.count(rows.rows)} rows were initialised ({rows.method})."
        if rows.tied_before and not rows.tied_after:
            yield "The input and output embeddings are no longer tied."
    if run := report.calibration:
        if not run.steps:
            yield "No calibration step was taken."
            return
        yield f"Calibration ({run.method}) ran on {run.device}: {_training(run)}."
        if run.skipped_steps:
            skipped = figures.count(run.skipped_steps)
            yield f"The gradient was not finite in {skipped} of the steps, which were skipped."
        if run.kept_step == 0:
            yield "No step improved on the initialised model, so that is the one that was kept."
        elif run.kept_step is not None and run.kept_step < run.steps:
            yield f"The weights of step {figures.count(run.kept_step)} were best, and were kept."


def _training(run: Calibration | Control) -> str:
    steps, tokens = figures.count(run.steps), figures.count(run.tokens)
    return f"{figures.duration(run.seconds)}, {steps} steps, {tokens} tokens"


def data(report: Report) -> list[str]:
    text, calibration = report.diagnosis.text, report.calibration
    found = [text_used(text), *text.notes] if text else []
    if resumed := report.request.resume:
        found.insert(0, f"Training went on from the repair {resumed}, whose tokens were kept.")
    if calibration and calibration.text_bytes is not None:
        read = figures.size(calibration.text_bytes), figures.size(calibration.replay_bytes or 0)
        found.append(
            f"Training drew its rows from {read[0]} of the text, and {read[1]} of English."
        )
    if repair := report.request.apply:
        carried = f"The tokens and the weights' changes were learned by the repair {repair}."
        if calibration is None:
            measured = f"Figures were measured on {report.rebuild.target.text}."
            return [carried, f"Nothing more was trained. {measured}"]
        found.insert(0, carried)
    return [*found, f"English replay: {calibration.replay_source}."] if calibration else found


def limits(report: Report) -> str:
    """Say what the figures do not show. The list `STALE` follows it."""
    unmeasured = (
        "Only what is shown here was measured. The original's benchmark scores and safety "
        "evaluations were not repeated. "
    )
    return f"{unmeasured if report.evaluation else ''}The repair makes these stale:"


def provenance(report: Report) -> str:
    source = report.diagnosis.source
    origin = f" at commit {source.revision}" if source.revision else ", a local folder"
    return f"Made by tokmend {report.tokmend_version} from {source.model}{origin}."


def text_used(text: TextUsed) -> str:
    sources = ", ".join(text.sources[:10])
    if len(text.sources) > 10:
        sources += f" and {len(text.sources) - 10} more"
    held_out = {
        "same-text": f"{figures.size(text.held_out_bytes)} more was held out for measuring.",
        "built-in-sample": "Figures were measured on a built-in sample, so they are estimates.",
        "parallel": "Figures were measured on the parallel text.",
    }[text.held_out_from]
    records = (
        f"Records: {text.records_read:,} read, {text.records_passed_over or 0:,} passed over. "
        if text.records_read is not None
        else ""
    )
    if chats := text.chats:
        turns = ", ".join(f"{count:,} {role}" for role, count in chats.turns.items())
        where = f" in {', '.join(chats.fields)}" if chats.fields else ""
        of = f", from {chats.conversations:,} conversations" if chats.conversations else ""
        records += f"They hold {chats.count:,} chats{where}{of}. Turns: {turns}. "
    if text.left_unread:
        records += f"{_left_unread(text)} "
    return (
        f"Learned from {figures.size(text.train_bytes)} of {_TEXT_KINDS[text.kind]} "
        f"({sources}). {records}{held_out}"
    )


def command(
    request: JobRequest, revision: str | None, *, verb: str = "repair", out: str = "repaired"
) -> str:
    """Build the `tokmend repair` line that repeats a job from its commit, without the push."""
    model = f"{request.model.partition('@')[0]}@{revision}" if revision else request.model
    words = ["tokmend", verb, _operand(model), *filter(None, [request.script]), "--out", out]
    for name, field in JobOptions.model_fields.items():
        value = getattr(request, name)
        if value != field.default and name not in _NOT_REPRODUCED:
            words += _option(name, value)
    return shlex.join(words)


def rebuilding(report: Report) -> str:
    """Introduce the command of `reproduction`."""
    if _is_rebuilt_from_itself(report):
        return (
            "Training chose the vocabulary, so run this in a copy of this repo, with a corpus of "
            "yours. It builds the same tokenizer and weights from the original, and measures them."
        )
    return "This builds the same tokenizer, given the same text in place of the files it names."


def reproduction(report: Report) -> str:
    request, source, run = report.request, report.diagnosis.source, report.calibration
    if _is_rebuilt_from_itself(report):
        model = f"{source.model}@{source.revision}" if source.revision else f"../{source.model}"
        words = ["tokmend", "apply", ".", "--to", model, "--out", "../rebuilt"]
        words += [] if source.revision else ["--base", model]
        return shlex.join([*words, *_option("corpus", request.corpus)])
    if run and run.steps:  # Seconds differ between machines, and tokens do not.
        changes = {"budget_seconds": None, "budget_tokens": request.budget_tokens or run.tokens}
        request = request.model_copy(update=changes)
    if report.initialization and not request.apply and request.new_tokens is None:
        request = request.model_copy(update={"new_tokens": report.rebuild.new_tokens or None})
    return command(request, source.revision)


def _is_rebuilt_from_itself(report: Report) -> bool:
    """An applied repair names the source of its tokens, and `apply` takes no embedding model."""
    is_embedding = "modules.json" in report.diagnosis.source.files
    return bool(report.initialization) and not (report.request.apply or is_embedding)


def _option(name: str, value: object) -> list[str]:
    flag = f"--{name.replace('_', '-')}"
    if value is True:
        return [flag]
    if name == "corpus_weights" and isinstance(value, tuple):
        value = ",".join(f"{weight:.15g}" for weight in value)
    items = [_operand(item) for item in (value if isinstance(value, tuple) else (value,))]
    return [flag, *items] if name == "parallel" else [w for item in items for w in (flag, item)]


def _operand(value: object) -> str:
    """Only a path can begin with a dash, and the command would take that for a flag."""
    return f"./{value}" if str(value).startswith("-") else str(value)
