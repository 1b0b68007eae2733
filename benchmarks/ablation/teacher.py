"""The teacher's recipe on granite-4.0-350m in Korean, with its 400 commonest new tokens.

Every measure is teacher-forced, on text that is not trained on, and
losses are in millinats a token.
"""

import random
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from itertools import islice
from statistics import fmean
from unittest.mock import patch

import torch

from benchmarks.quality.jobs import Job
from tokmend.model.checkpoint.grow import Growth, grow
from tokmend.model.checkpoint.load import LanguageModel
from tokmend.model.data import sources
from tokmend.model.data.chat import Chat
from tokmend.model.data.conversations import Teaching, Wording, sentences
from tokmend.model.data.dataset import split_lines
from tokmend.model.data.objective import Objective
from tokmend.model.data.replay import Replay
from tokmend.model.device import best_device
from tokmend.model.init import token_rows
from tokmend.model.inputs import ModelInputs
from tokmend.model.journal import Journal
from tokmend.model.losses.folded_kl import folded_kl
from tokmend.model.losses.hard_labels import hard_labels
from tokmend.model.losses.kept_states import KeptStates
from tokmend.model.losses.old_spelling import old_spelling
from tokmend.model.losses.outputs import Loss, Outputs
from tokmend.model.losses.replay import replay
from tokmend.model.recipes import READING, RECIPES, Lesson
from tokmend.model.teach import interview
from tokmend.model.train import classroom as classrooms
from tokmend.model.train.budget import Budget, TrainState
from tokmend.model.train.distributed import World
from tokmend.model.train.loop import train
from tokmend.model.train.row_trainer import RowTrainer
from tokmend.progress import silent
from tokmend.source.chat_template import Message

JOB, SECONDS = Job("ko", "ibm-granite/granite-4.0-350m", 1800, new_tokens=400), 130
_WARM_UP, _INTERVIEWED_TOKENS = 0.2, 22_000
_SYSTEM = {"role": "system", "content": "You answer the customers of a shop. Be brief and kind."}
_UNSEEN = {
    "ECHOES": (Wording("Write down what you hear: {text}", "I heard: "),),
    "REQUESTS": (
        Wording("Make a checklist out of this.\n\n{text}", "Done:\n\n"),
        Wording("Which word matters most here?\n\n{text}"),
        Wording("Rewrite this for a child.\n\n{text}", "OK.\n\n"),
    ),
}


def changing(change: Callable[[Lesson], Lesson | None]) -> AbstractContextManager:
    recipe = RECIPES["full"]
    lessons = tuple(filter(None, map(change, recipe.lessons)))
    return patch.dict(RECIPES, full=replace(recipe, lessons=lessons))


def _without(part: object) -> AbstractContextManager:
    """The part is a source or a loss."""

    def change(lesson: Lesson) -> Lesson | None:
        losses = tuple(each for each in lesson.losses if each[0] is not part)
        return replace(lesson, losses=losses) if losses and lesson.source is not part else None

    return changing(change)


PARTS: dict[str, Callable[[], AbstractContextManager]] = {
    "nothing": nullcontext,
    "warm-up": lambda: patch.dict(RECIPES, full=replace(RECIPES["full"], warm_up=())),
    **{
        part.__name__: partial(_without, part)
        for lesson in RECIPES["full"].lessons
        for part in (lesson.source, *dict(lesson.losses))
    },
    "early-changes": lambda: patch.object(token_rows, "early_changes", lambda *_: []),
    "shared-map": lambda: patch.object(token_rows, "_SHARED_RATE", 0),
    "int8": lambda: patch.object(classrooms.Classroom, "quantized", lambda _: nullcontext()),
}


@contextmanager
def runner() -> Iterator[Callable[[float, int], dict[str, float]]]:
    with JOB.inputs("rebuild") as inputs, torch.no_grad():
        yield _Runner(inputs)


class _Runner:
    """The model is loaded once for all runs."""

    def __init__(self, inputs: ModelInputs) -> None:
        model, journal = LanguageModel.load(inputs.source, best_device()), Journal(JOB.folder)
        gather = partial(Replay.gather, inputs, Objective(model, inputs.old_tokenizer))
        self._replay = journal.keep("replay", Replay, gather).model_copy(update={"turn_end": None})
        self._inputs, original = inputs, self._replay.objective(model, inputs.old_tokenizer)
        self._int8 = classrooms.int8_layers(inputs, original)
        chat, meter = Chat.find(inputs.tokenizer, original), lambda n: n / _INTERVIEWED_TOKENS
        rounds = interview(inputs, original, chat, meter, self._int8, journal)[0].rounds
        self._teaching, (lines, unseen) = Teaching(rounds=rounds[2:]), split_lines(inputs.texts)
        self._logs = _chats(lines)
        self._unseen = {"rounds": rounds[:2], "lines": unseen, "logs": _chats(unseen)}
        self._student = self._replay.objective(model, inputs.tokenizer / "tokenizer.json")
        size, tokens = self._student.vocabulary_size, inputs.new_tokens.tokens
        self._growth = Growth.plan(model.rows, size, tokens, 0)
        grow(model, self._growth, untie=False)

    def __call__(self, seconds: float, seed: int) -> dict[str, float]:
        torch.manual_seed(seed)
        given = self._student, self._growth, self._replay, self._teaching, self._int8
        classroom = classrooms.Classroom(self._inputs, *given)
        classroom.rows.guess(torch.arange(len(self._growth.tokens)))
        recipe, material, steps = classroom.recipe, replace(classroom.material, logs=self._logs), 0
        warm_up = _WARM_UP * seconds * bool(recipe.warm_up)
        for lessons, time in ((recipe.warm_up, warm_up), (recipe.lessons, seconds - warm_up)):
            trainer = RowTrainer(classroom, lessons, [material], self._inputs.config, World())
            steps += train(trainer, Budget("time", time), TrainState(), None, seed, silent).steps
        with self._int8.enabled():
            return {
                "steps": steps,
                **_measure(classroom, replace(classroom.material, **self._unseen)),
            }


def _chats(lines: list[str]) -> list[list[Message]]:
    """These stand in for a user's log. Their turns are sentences of the corpus."""
    texts, roles = sentences(lines, 128, random.Random(0)), ("user", "assistant") * 2
    return [
        [_SYSTEM, *({"role": role, "content": next(texts)} for role in roles)] for _ in range(200)
    ]


def _measure(classroom: classrooms.Classroom, material: sources.Material) -> dict[str, float]:
    def outputs(source: sources.Source, count: int) -> list[Outputs]:
        batches = islice(source(material, random.Random(0)), count)
        return [classroom.outputs(READING, each) for each in batches]

    def millinats(loss: Loss, batches: list[Outputs]) -> float:
        return 1000 * fmean(float(loss(each)) for each in batches)

    torch.manual_seed(0)
    with patch.multiple(sources, **_UNSEEN):
        echoes, requests = outputs(sources.echoes, 5), outputs(sources.requests, 6)
        fragments = outputs(sources.fragments, 8)
    texts, readings = outputs(sources.texts, 4), outputs(sources.readings, 6)
    whole, spelled, asked = torch.cat([_choices(each) for each in echoes]).sum(0).tolist()
    return {
        "reading KL": millinats(folded_kl, readings),
        "first token KL": millinats(folded_kl, requests),
        "text KL": millinats(folded_kl, texts),
        "text cross-entropy": millinats(hard_labels, texts),
        "reply KL": millinats(folded_kl, outputs(sources.replies, 3)),
        "log KL": millinats(folded_kl, outputs(sources.logs, 4)),
        "old spelling": millinats(old_spelling, [replace(e, memory=KeptStates()) for e in texts]),
        "broken characters": millinats(_breaking, fragments),
        "English loss": millinats(replay, texts * 2),
        "quoted %": 100 * (whole + spelled) / asked,
        "quoted whole %": 100 * whole / asked,
    }


def _breaking(outputs: Outputs) -> torch.Tensor:
    """Give the probability of a new token that would break a character."""
    softmax = outputs.softmax
    breaks = softmax.continues[outputs.batch.labels, None] != softmax.continues[softmax.new_ids]
    return (outputs.logprobs[:, -len(softmax.new_ids) :].exp() * breaks).sum(1).mean()


def _choices(outputs: Outputs) -> torch.Tensor:
    """[new labels, 3]: the greedy choice is the token; it is its first piece; and always true."""
    softmax, labels = outputs.softmax, outputs.batch.labels
    is_new = softmax.slots[labels] >= 0
    chosen, labels = outputs.logprobs.argmax(1)[is_new], labels[is_new]
    whole, first = (softmax.column(ids)[:, 0] for ids in (labels, softmax.first_pieces[labels]))
    return torch.stack([chosen == whole, chosen == first, chosen >= 0], 1)
