"""What the original teaches in the initialize stage: the new rows, and which tokens stay.

Rows are trained for every candidate. The tokens are then put in the order of their saving for their
harm, and a search finds the largest vocabulary that passes on the validation split.
"""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import regex
import torch

from tokmend.model.checkpoint.grow import Growth, grow
from tokmend.model.checkpoint.load import LanguageModel
from tokmend.model.checkpoint.quantize import Int8Layers
from tokmend.model.compute import Compute, Meter
from tokmend.model.data.chat import Chat
from tokmend.model.data.conversations import Interview, Teaching, sentences
from tokmend.model.data.dataset import split_lines
from tokmend.model.data.objective import Objective
from tokmend.model.data.replay import Replay
from tokmend.model.data.vocabularies import Size, Vocabularies
from tokmend.model.init.resume import merged_lora
from tokmend.model.init.token_rows import TaughtRows
from tokmend.model.inputs import CutBack, ModelInputs
from tokmend.model.journal import Journal
from tokmend.model.recipes import RECIPES
from tokmend.model.search.harm import measure_harm
from tokmend.model.search.passage_loss import validation_prompts
from tokmend.model.search.reach import lora_pays, probe_of, trained, within_reach
from tokmend.model.search.size import largest_passing
from tokmend.model.search.validation import Validation
from tokmend.model.train.classroom import Classroom, int8_layers
from tokmend.model.train.school import School
from tokmend.model.train.target_lora import TargetLora
from tokmend.progress import Progress, within
from tokmend.report.quality import Distillation, TriedSize

_INTERVIEW, _WARM_UP, _HARM, _BEFORE_PROBE, _CANDIDATES = 0.1, 0.14, 0.07, 0.1, 0.2
"""Each step takes this share of what setting up and the search leave. Calibration has the rest."""
_LATE = 0.75
"""The search settles after this share of the budget, since some lessons come only after it."""
_MOST_UNSAVED_SECONDS = 120


@dataclass(frozen=True)
class Taught:
    inputs: ModelInputs
    """These have the tokenizer that was kept."""
    growth: Growth
    rows: TaughtRows
    lora: TargetLora
    teaching: Teaching
    report: Distillation
    unties: bool


def teach(
    inputs: ModelInputs,
    original: Objective,
    replay: Replay,
    finished: LanguageModel | None,
    cut_back: CutBack | None,
    journal: Journal,
    progress: Progress,
) -> Taught:
    """Without `cut_back` the vocabulary stays as it is. `finished` has rows to start from."""
    model, offered = original.model, len(inputs.new_tokens.tokens)
    compute = Compute.of(inputs, model.device, model.stored.parameters)
    late = _LATE * compute.most_seconds
    if cut_back and compute.teachable < len(inputs.optional_tokens):
        progress("cutting the vocabulary back", 0)
        inputs = cut_back(inputs.optional_tokens[compute.teachable :])
    student = replay.objective(model, inputs.tokenizer / "tokenizer.json")
    vocabularies, chat = Vocabularies(inputs, student), Chat.find(inputs.tokenizer, original)
    int8, unseen, validation = int8_layers(inputs, original), split_lines(inputs.texts)[1], None
    if cut_back and vocabularies.has_choice and inputs.texts.real_text and compute.seconds:
        progress("measuring the original", 0.02)
        prompts = validation_prompts(compute)
        validation = Validation(inputs, original, chat, unseen, prompts, int8, journal)
    # The search tries about three sizes, each in a third of what the original's measures took.
    reserved = journal.seconds + (validation.seconds if validation else 0)
    compute = compute.less(journal.keep("reserved", float, lambda: reserved))
    progress("asking the original", 0.05)
    teaching, asked = interview(inputs, original, chat, compute.meter(_INTERVIEW), int8, journal)

    # In read mode only a head of its own keeps every runtime from writing a new token.
    recipe, rows_before, tied = RECIPES[inputs.mode], model.rows, model.tied
    growth = _plan(inputs, student, rows_before)
    grow(model, growth, untie=not (recipe.writes_new_tokens or inputs.config.keep_tied))
    if not (recipe.writes_new_tokens or model.tied):
        growth.silence(model, growth.ids)
    torch.manual_seed(inputs.seed)  # A later attempt must draw the same first rows.
    classroom = Classroom(inputs, student, growth, replay, teaching, int8)
    school = School(inputs, classroom, compute, journal, asked)
    fresh = classroom.rows.take_from(finished, inputs.resumed_ids)
    if inputs.config.rows == "fitted" and len(fresh):
        classroom.rows.guess(fresh)
        school.train(recipe.warm_up, [()], _WARM_UP, within(progress, 0.2, 0.35))
        classroom.rows.map_outputs(fresh)

    rank = inputs.config.rank
    if finished and (earlier := merged_lora(model, finished, rank)):
        classroom.add_lora(classroom.material, rank, earlier)
    tried, found, kept = list[TriedSize](), None, list(range(len(growth.tokens)))
    if validation and cut_back:
        progress("measuring each token's harm", 0.35)
        harms = _harms(classroom, compute, journal, inputs.seed)
        sizes = vocabularies.sizes(harms, unseen, sum(map(len, map(original.encode, unseen))))
        measure = partial(_measure, classroom, vocabularies, validation)
        lessons, probe = recipe.candidate_lessons, probe_of(sizes)
        school.train(lessons, [probe.dropped], _BEFORE_PROBE, within(progress, 0.45, 0.55))
        found = journal.keep("probe", TriedSize, partial(measure, probe))
        harm = _harm(classroom, validation, found)
        in_reading = validation.harm(found.reading, 0, has_lora=True)
        if adds_lora := rank > 0 and not classroom.lora and lora_pays(harm, in_reading):
            progress("adding LoRA", 0.55)
            classroom.add_lora(
                classroom.material_for(vocabularies.without(probe.dropped)), rank, {}
            )
        sizes = within_reach(sizes, probe, harm, adds_lora=adds_lora)
        dropped = [each.dropped for each in trained(sizes)]
        school.train(lessons, dropped, _CANDIDATES, within(progress, 0.55, 0.85))
        progress("searching for the largest vocabulary that passes", 0.85)
        size, tried = _search(measure, partial(_harm, classroom, validation), sizes, journal, late)
        inputs = cut_back(size.dropped) if size.dropped else inputs
        student = replay.objective(model, inputs.tokenizer / "tokenizer.json")
        slots = {name: slot for slot, name in enumerate(vocabularies.names)}
        names = (str(student.tokenizer.id_to_token(each.id)) for each in inputs.new_tokens.tokens)
        kept = [slots[name] for name in names]
    report = Distillation(
        exchanges=sum(len(each.exchanges) for each in teaching.rounds),
        tokens_offered=offered,
        tokens_dropped=len(growth.tokens) - len(kept),
        tried=tuple(sorted(tried, key=lambda each: each.saving)),
        probe=found,
        lora_layers=len(classroom.lora),
        steps=school.steps,
        tokens=school.tokens,
    )
    rows = TaughtRows(*(each[kept] for each in classroom.rows()))
    growth = _plan(inputs, student, rows_before)
    return Taught(inputs, growth, rows, classroom.lora, teaching, report, tied and not model.tied)


def interview(
    inputs: ModelInputs,
    original: Objective,
    chat: Chat | None,
    meter: Meter,
    int8: Int8Layers,
    journal: Journal,
) -> tuple[Teaching, int]:
    """Also give the number of tokens that it took."""
    if not (chat and inputs.texts.real_text):
        return Teaching(), 0
    language = inputs.language or "the language of this text"
    asking = Interview(chat, original, language, regex.compile(inputs.target_pattern))
    size, rng = inputs.config.sized(original.model.preset).row_tokens, random.Random(inputs.seed)
    texts = sentences(split_lines(inputs.texts)[0], size, rng)
    with int8.enabled(with_head=True):
        rounds, tokens = asking.rounds(texts, meter, journal)
    return Teaching(rounds=rounds), tokens


def _harms(classroom: Classroom, compute: Compute, journal: Journal, seed: int) -> list[float]:
    """This is the mean of several short measures, so that a job that is stopped loses one."""
    count = math.ceil(_HARM * compute.seconds / _MOST_UNSAVED_SECONDS)

    def measure(at: int) -> list[float]:
        meter = compute.meter(_HARM / count)
        return measure_harm(classroom, classroom.material, meter, seed + at).tolist()

    found = [journal.keep(f"harms-{at}", list[float], partial(measure, at)) for at in range(count)]
    return torch.tensor(found).mean(0).tolist()


def _measure(
    classroom: Classroom, vocabularies: Vocabularies, validation: Validation, size: Size
) -> TriedSize:
    model, names = classroom.model, vocabularies.names
    classroom.rows.write()
    is_dropped = torch.tensor([name in size.dropped for name in names], device=model.device)
    classroom.growth.silence(model, classroom.rows.ids[is_dropped])
    student = vocabularies.without(size.dropped)
    with classroom.lora.applied():
        count = len(names) - len(size.dropped)
        return validation.measure(student, count, size.saving, has_lora=bool(classroom.lora))


def _harm(classroom: Classroom, validation: Validation, tried: TriedSize) -> float:
    return validation.harm(tried.reading, tried.loss_change, has_lora=bool(classroom.lora))


def _search(
    measure: Callable[[Size], TriedSize],
    harm: Callable[[TriedSize], float],
    sizes: Sequence[Size],
    journal: Journal,
    late_seconds: float,
) -> tuple[Size, list[TriedSize]]:
    """Where none passes the smallest is kept, and the verdict says what it loses."""
    tried = list[TriedSize]()

    def harm_at(at: int) -> float:
        size = sizes[at]
        tried.append(journal.keep(f"size-{len(size.dropped)}", TriedSize, lambda: measure(size)))
        return harm(tried[-1])

    def is_late() -> bool:
        return journal.keep(f"late-{len(tried)}", bool, lambda: journal.seconds > late_seconds)

    savings, first = [size.saving for size in sizes], sizes.index(trained(sizes)[1])
    return sizes[largest_passing(savings, first, harm_at, is_late)], tried


def _plan(inputs: ModelInputs, student: Objective, rows_before: int) -> Growth:
    tokens = inputs.new_tokens.tokens
    return Growth.plan(rows_before, student.vocabulary_size, tokens, inputs.min_rows or 0)
