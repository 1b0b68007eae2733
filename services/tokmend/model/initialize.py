"""The initialize stage: rows for new, recycled and woken ids."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import regex
import torch

from tokmend.errors import InputError
from tokmend.model.checkpoint.grow import Growth, grow
from tokmend.model.checkpoint.load import LanguageModel, untied
from tokmend.model.checkpoint.tensor_file import save_tensors
from tokmend.model.compute import Compute, reproducible
from tokmend.model.data.dataset import Dataset, split_lines
from tokmend.model.data.objective import Objective
from tokmend.model.data.replay import Replay
from tokmend.model.device import best_device
from tokmend.model.init.bigrams import MOST_RANK, BigramFactors
from tokmend.model.init.knowledge import loss_ratio
from tokmend.model.init.resume import finished_rows, merged_lora, require_original
from tokmend.model.init.rows import FittedRows, InitialRows, fit_rows
from tokmend.model.init.student import LORA, REPLAY, RESULT, ROWS, TEACHING
from tokmend.model.init.tying import is_worth_untying
from tokmend.model.inputs import CutBack, ModelInputs
from tokmend.model.journal import Journal
from tokmend.model.recipes import RECIPES
from tokmend.model.teach import teach
from tokmend.model.train.classroom import int8_layers
from tokmend.progress import Progress, within
from tokmend.report.quality import KNOWN_LOSS_RATIO, Initialization

_FACTORS_SHARE = 0.2
"""Fitting the bigrams takes at most this share of a budget in seconds."""
_ASCII_LETTER = regex.compile(r"<0x..>(*SKIP)(*FAIL)|[A-Za-z]")


@torch.no_grad()
def initialize(
    inputs: ModelInputs,
    out: Path,
    progress: Progress,
    cut_back: CutBack | None = None,
    journal: Journal | None = None,
) -> Initialization:
    with reproducible(inputs):
        result = _initialize(inputs, out, progress, cut_back, journal or Journal())
    result.write(out / RESULT)
    return result


def _initialize(
    inputs: ModelInputs, out: Path, progress: Progress, cut_back: CutBack | None, journal: Journal
) -> Initialization:
    progress("loading the model", 0)
    model = LanguageModel.load(inputs.source, best_device())
    parameters, tied = model.parameters, model.tied
    _check_options(inputs, model)
    finished = LanguageModel.load(inputs.resumed, model.device) if inputs.resumed else None
    if finished:
        require_original(model, finished)
        inputs = replace(inputs, min_rows=max(inputs.min_rows or 0, finished.rows))
    progress("gathering English", 0.05)
    replay = journal.keep(
        "replay", Replay, lambda: Replay.gather(inputs, Objective(model, inputs.old_tokenizer))
    )
    original, taught, gain = replay.objective(model, inputs.old_tokenizer), None, None
    has_teacher, ratio = journal.keep(
        "teacher", tuple[bool, float | None], partial(_has_teacher, inputs, original, replay)
    )
    if has_teacher:
        # The teacher ends turns itself, so no line of text needs to.
        replay = replay.model_copy(update={"turn_end": None})
        taught = teach(
            inputs, original, replay, finished, cut_back, journal, within(progress, 0.1, 1)
        )
        growth, unties = taught.growth, taught.unties
        taught.rows.write(out / ROWS)
        taught.lora.write(out / LORA)
        taught.teaching.write(out / TEACHING, indent=None)
    else:
        progress("fitting the rows", 0.3)
        kept = 0 if finished else _most_new_tokens(inputs, model)
        if cut_back and (dropped := inputs.optional_tokens[kept:]):
            inputs = cut_back(dropped)
        growth, unties, gain = _fit_to_corpus(inputs, model, replay, finished, out)
    replay.write(out / REPLAY, indent=None)
    return Initialization(
        method=_method(inputs, has_teacher),
        rows=len(growth.tokens),
        rows_after=growth.rows,
        parameters_before=parameters,
        parameters_after=_parameters(model, growth, unties=unties),
        tied_before=tied,
        tied_after=tied and not unties,
        seconds=journal.seconds,
        loss_ratio=ratio,
        untying_gain=gain,
        distillation=taught.report if taught else None,
    )


def _most_new_tokens(inputs: ModelInputs, model: LanguageModel) -> int:
    """Limit the vocabulary of a language that is mostly written in ASCII.

    Its other words become many rare tokens, while the ASCII ones stay in a few common pieces. Top-k
    sampling then passes the rare ones over, and the model drops its accents.
    """
    tokens = inputs.new_tokens.tokens
    uses = sum(token.count for token in tokens)
    with_ascii = sum(token.count for token in tokens if _ASCII_LETTER.search(token.text))
    is_mostly_ascii = uses < 2 * with_ascii and 2 * uses < inputs.new_tokens.total_count
    if is_mostly_ascii and model.kind == "causal" and inputs.texts.real_text:
        return Compute.of(inputs, model.device, model.stored.parameters).teachable
    return len(tokens)


def _fit_to_corpus(
    inputs: ModelInputs,
    model: LanguageModel,
    replay: Replay,
    finished: LanguageModel | None,
    out: Path,
) -> tuple[Growth, bool, float | None]:
    """Write the rows of a model that has no teacher. Say whether to untie, and what that gains."""
    if finished:
        lora = merged_lora(model, finished, inputs.config.rank)
        save_tensors(lora, out / LORA, metadata={"format_version": "1"})
    objective = replay.objective(model, inputs.tokenizer / "tokenizer.json")
    tokens = inputs.new_tokens.tokens
    growth = Growth.plan(model.rows, objective.vocabulary_size, tokens, inputs.min_rows or 0)
    grow(model, growth, untie=False)
    dataset = Dataset.prepare(inputs, objective, replay, growth)
    factors = _bigram_factors(inputs, dataset)
    if finished:
        finished_rows(finished, dataset, factors).write(out / ROWS)
        return growth, model.tied and not finished.tied, None
    fitted = FittedRows(InitialRows.of(model, dataset.stats, factors))
    if _is_fitted(inputs):
        with int8_layers(inputs, objective).enabled(with_head=True):
            fitted = fit_rows(model, dataset, growth, factors)
    unties, gain = _choose_untying(inputs, model, fitted)
    (fitted.separate if unties else fitted.kept_tied()).write(out / ROWS)
    return growth, unties, gain


def _check_options(inputs: ModelInputs, model: LanguageModel) -> None:
    if not RECIPES[inputs.mode].writes_new_tokens and model.kind != "causal":
        message = "--mode read is for models that write text token by token; leave it out"
        raise InputError("model-unsupported", message)
    if inputs.resumed and model.kind == "embedding":
        message = "an embedding model's repair cannot be trained further; repair it for longer"
        raise InputError("model-unsupported", message)
    if inputs.resumed and not inputs.texts.real_text:
        message = "a repair can be trained further only on running text; give --corpus"
        raise InputError("invalid-request", message)


def _has_teacher(
    inputs: ModelInputs, original: Objective, replay: Replay
) -> tuple[bool, float | None]:
    """Also give the ratio of losses that this was found from."""
    if original.kind != "causal" or not inputs.new_tokens.tokens:
        return False, None
    if not RECIPES[inputs.mode].writes_new_tokens:
        return True, None
    if inputs.config.has_teacher is not None or not inputs.texts.real_text:
        return bool(inputs.config.has_teacher), None
    repaired = Objective(original.model, inputs.tokenizer / "tokenizer.json", replay.prefix)
    ratio = loss_ratio(original, repaired, *split_lines(inputs.texts))
    return ratio is not None and ratio < KNOWN_LOSS_RATIO, ratio


def _bigram_factors(inputs: ModelInputs, dataset: Dataset) -> BigramFactors:
    """The lexicon's words come in random order, so only their frequencies mean anything."""
    model = dataset.objective.model
    has_use = _is_fitted(inputs) and inputs.texts.real_text
    rank = min(MOST_RANK, model.embedding.weight.shape[1] // 4) if has_use else 0
    seconds = Compute.of(inputs, model.device, model.stored.parameters).most_seconds
    return BigramFactors.fit(dataset.stats, rank, _FACTORS_SHARE * seconds)


def _choose_untying(
    inputs: ModelInputs, model: LanguageModel, fitted: FittedRows
) -> tuple[bool, float | None]:
    if fitted.tied is None or fitted.loss is None:
        return False, None
    may_untie = model.may_untie and not inputs.config.keep_tied
    gain = 1 - fitted.loss / fitted.tied.loss
    return may_untie and is_worth_untying(model, gain), gain


def _parameters(model: LanguageModel, growth: Growth, *, unties: bool) -> int:
    """Count them for the rows that stay. The model may hold those of tokens that were dropped."""
    config = growth.patched(model.stored.config)
    built = model.built(untied(config) if unties else config)
    return sum(each.numel() for each in built.parameters())


def _method(inputs: ModelInputs, has_teacher: bool) -> str:
    if inputs.resumed:
        return "taken from the repair that was resumed"
    if not _is_fitted(inputs):
        return "mean of pieces"
    return "distilled from the original" if has_teacher else "fitted to the text"


def _is_fitted(inputs: ModelInputs) -> bool:
    return inputs.config.rows == "fitted" and bool(inputs.new_tokens.tokens)
