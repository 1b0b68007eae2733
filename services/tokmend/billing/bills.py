"""Each model's bill for a log as it is, and with a repair."""

import math
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tokmend.billing.counter import Counted
from tokmend.billing.log import count_log
from tokmend.collector import collector_paused
from tokmend.corpus.requests import Request, read_requests
from tokmend.corpus.sources import Locate
from tokmend.errors import InputError
from tokmend.estimate import default_seconds
from tokmend.progress import Progress, silent, within
from tokmend.report import Report, figures
from tokmend.report.bills import Bill, Bills, Forecast, Usage
from tokmend.report.quality import LEAST_SAVING
from tokmend.report.source import Source
from tokmend.request import JobRequest, Price
from tokmend.scripts.target import resolve_target
from tokmend.source.repaired import read_report
from tokmend.source.resolve import resolve
from tokmend.tokenizer.diagnose.diagnosis import diagnose
from tokmend.tokenizer.diagnose.inputs import gather_inputs
from tokmend.tokenizer.format.file import forget_tokenizers
from tokmend.tokenizer.repair.learn import learn
from tokmend.tokenizer.repair.sizes import size_curve

_LEARNED_CHARACTERS = 3_000_000


def bill(request: JobRequest, locate: Locate, progress: Progress) -> Bills:
    progress("finding the models", 0)
    names = request.models
    sources = [resolve(locate(name), need_weights=False) for name in names]
    log = read_requests(request.corpus, locate, within(progress, 0.05, 0.8))
    counts, sample = count_log(log, sources)
    if not (requests := counts[0].totals.requests):
        raise InputError("corpus-empty", "the log holds no request and no text; give one that does")
    months = requests / (request.monthly_requests or requests)
    bills = []
    with tempfile.TemporaryDirectory() as folder:
        text = _write_text(sample, Path(folder, "the log"))
        for at, (name, source, counted) in enumerate(zip(names, sources, counts, strict=True)):
            progress("forecasting a repair", 0.8 + 0.2 * at / len(names))
            found = _as_it_is(name, source, counted, request.price_of(name))
            if not counted.has_template and not sample[0].is_plain:
                found = _noted(found, "It has no chat template, so only the turns' text counts.")
            if report := read_report(source):
                found = _as_it_writes(found, report, counted)
            else:
                own = request.model_copy(update={"corpus": (str(text),), "corpus_weights": ()})
                found = _with_forecast(found, own, source, counted, months)
                forget_tokenizers()
            bills.append(found)
    return Bills(requests=requests, months=months, models=tuple(bills))


def _write_text(sample: Sequence[Request], path: Path) -> Path:
    turns = (m for each in sample for m in (*each.messages, *filter(None, [each.answer])))
    text = "\n".join(dict.fromkeys(each["content"] for each in turns))
    # A line that opens with a brace would make the file JSON.
    path.with_suffix(".txt").write_text(f".\n{text[:_LEARNED_CHARACTERS]}\n", encoding="utf-8")
    return path.with_suffix(".txt")


def _as_it_is(name: str, source: Source, counted: Counted, price: Price | None) -> Bill:
    totals, context = counted.totals, source.shape and source.shape.context_tokens
    mean = (totals.input_tokens + totals.output_tokens) / totals.requests
    usage = Usage.of(totals.input_tokens, totals.cached_tokens, totals.output_tokens, price)
    return Bill(
        model=name,
        revision=source.revision,
        price=price,
        mean_context_share=mean / context if context else None,
        most_context_share=totals.longest / context if context else None,
        **dict(usage),
    )


def _as_it_writes(found: Bill, report: Report, counted: Counted) -> Bill:
    """A repair does not write every token that its tokenizer would."""
    generation = report.evaluation and report.evaluation.generation
    written, counts = generation and generation.written_tokens, report.rebuild.target
    target = resolve_target(",".join(report.diagnosis.scripts), report.request.language, True)
    saving = 1 - written.after / written.before if written else 0
    more = max((1 - saving) * counts.before / max(counts.after, 1) - 1, 0)
    extra = more * counted.answers.share(target)
    usage = found.scaled(0, -extra, found.price)
    update = {"cost": usage.cost, "generated_tokens": usage.output_tokens}
    note = f"Its answers are billed at the {figures.percent(saving)} saving that its job measured."
    return _noted(found.model_copy(update=update), note)


@collector_paused()
def _with_forecast(
    found: Bill, request: JobRequest, source: Source, counted: Counted, months: float
) -> Bill:
    try:
        inputs = gather_inputs(request, source, str, silent)
        learned = learn(inputs.original, inputs.target, inputs.words, request, (), inputs.text)
    except InputError as error:
        return _noted(found, f"No repair is forecast: {error}.")
    curve = size_curve(inputs.original, learned, inputs.eval_text, request)
    # A repair's diagnosis encodes only the held-out text, and any other the whole corpus.
    diagnosis = diagnose(
        replace(inputs, request=request.model_copy(update={"kind": "repair"})), curve
    )
    advice = diagnosis.recommendation
    if advice.action != "repair":
        return _noted(found, f"No repair is forecast. {advice.message}")
    saving = max(point.saving for point in diagnosis.forecast)
    prompts, answers = counted.prompts.share(inputs.target), counted.answers.share(inputs.target)
    least = found.scaled(prompts * min(LEAST_SAVING, saving), 0, found.price)
    most = found.scaled(prompts * saving, answers * saving, found.price)
    parameters = source.shape and source.shape.parameters
    hours = default_seconds("cuda", parameters) / 3600 if parameters else None
    paid_back = None
    if hours and request.gpu_price is not None and found.cost:
        savings = [(found.cost - (each.cost or 0)) / months for each in (most, least)]
        if min(savings) > 0:
            soonest, latest = (math.ceil(hours * request.gpu_price / each) for each in savings)
            paid_back = max(soonest, 1), max(latest, 1)
    scripts = figures.series(diagnosis.scripts)
    forecast = Forecast(
        scripts=diagnosis.scripts,
        language=diagnosis.language,
        least=least,
        most=most,
        gpu_hours=hours,
        paid_back_in_month=paid_back,
        rests_on=(
            f"{scripts} is {figures.percent(prompts)} of its input and {figures.percent(answers)} "
            f"of its output. The least that ships saves {LEAST_SAVING:.0%} of that input. The most "
            f"is the {figures.percent(saving)} that the largest vocabulary saves on held-out text "
            "of the log, in answers too. The budget decides how much of it passes the verdict."
        ),
    )
    return found.model_copy(update={"forecast": forecast})


def _noted(found: Bill, note: str) -> Bill:
    return found.model_copy(update={"notes": (*found.notes, note)})
