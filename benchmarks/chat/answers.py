"""Each model's greedy answers to NTREX's sentences, through its chat template."""

import json
import math
import time
from dataclasses import dataclass

import numpy as np
from sacrebleu.metrics import CHRF
from tokenizers import Tokenizer

from benchmarks.chat.models import cached, folder_of, open_chat
from benchmarks.quality import ntrex
from benchmarks.quality.jobs import LANGUAGES, Job, digest
from tokmend.model.data.generate import generate
from tokmend.model.data.objective import Objective
from tokmend.model.evaluate.generation import script_share
from tokmend.model.evaluate.score import BOOTSTRAP_DRAWS, interval
from tokmend.scripts.languages import find_languages
from tokmend.scripts.target import resolve_target

_ROOM = 1.5
"""An answer may take this many times the tokens of its reference."""
_ENGLISH_PROMPTS, _TIMED_PROMPTS = 40, 12


@dataclass(frozen=True)
class Task:
    name: str
    prompts: list[str]
    references: list[str]


@dataclass(frozen=True)
class Answers:
    texts: list[str]
    tokens: list[int]

    def bytes_per_token(self, draws: np.ndarray) -> np.ndarray:
        sizes = np.array([len(text.encode()) for text in self.texts])
        return sizes[draws].sum(1) / np.array(self.tokens)[draws].sum(1)


def skill_tasks(job: Job) -> tuple[Task, Task, Task]:
    """These are translating into English, translating into the language, and repeating."""
    name = find_languages(job.language)[0].name
    target, english = (ntrex.lines(n)[:: ntrex.EVERY] for n in (LANGUAGES[job.language][1], "eng"))
    translate = "Translate the following {} sentence into {}. Reply with the translation only.\n\n"
    repeat = "Repeat the following sentence word for word. Reply with the sentence only.\n\n"
    return (
        Task("into English", [translate.format(name, "English") + s for s in target], english),
        Task(f"into {name}", [translate.format("English", name) + s for s in english], target),
        Task("repeating", [repeat + sentence for sentence in target], target),
    )


def english_task() -> Task:
    lines = ntrex.lines("eng")[:: ntrex.EVERY][:_ENGLISH_PROMPTS]
    return Task("English", [f"Say this in simpler words.\n\n{line}" for line in lines], lines)


def answers(job: Job, task: Task, repaired: bool) -> Answers:
    if repaired:
        job.through("calibrate")
    name = f"{task.name.replace(' ', '-')}-{digest(json.dumps(task.prompts))}.json"
    return Answers(*cached(folder_of(job, repaired) / name, _answer, job, task, repaired))


def chrf(task: Task, before: Answers, after: Answers) -> tuple[float, float, tuple[float, float]]:
    """Give both corpus scores, and the 95% paired bootstrap interval of their ratio."""
    metric, draws = CHRF(), _draws(len(task.references))

    def scores(texts: list[str]) -> np.ndarray:
        counts = np.array(metric._extract_corpus_statistics(texts, [task.references]))
        return np.array([metric._compute_f_score(counts[draw].sum(0)) for draw in draws])

    old, new = scores(before.texts), scores(after.texts)
    return old[0], new[0], interval(new[1:] / old[1:])


def bytes_per_token(before: Answers, after: Answers) -> tuple[float, float, tuple[float, float]]:
    """Give the same of each model's own answers, whose wordings and loops differ."""
    old, new = (each.bytes_per_token(_draws(len(each.texts))) for each in (before, after))
    return old[0], new[0], interval(new[1:] / old[1:])


def saved(job: Job, found: Answers) -> float:
    """Give the share of tokens that they save, against the same text in the original's tokens."""
    with job.inputs() as inputs:
        tokenizer = Tokenizer.from_file(str(inputs.old_tokenizer))
    encoded = tokenizer.encode_batch(found.texts, add_special_tokens=False)
    return 1 - sum(found.tokens) / sum(map(len, encoded))


def bytes_a_second(job: Job) -> list[float]:
    """Time both models in turns, one translation into the language at a time, reading included."""
    job.through("calibrate")
    return cached(job.folder / "writing-speed.json", _time, job)


def in_script(job: Job, found: Answers) -> list[bool]:
    """Tell for each answer whether most of its letters are the target's."""
    target = resolve_target(LANGUAGES[job.language][0], job.language).pattern
    return [script_share([text], target) > 0.5 for text in found.texts]


def _draws(count: int) -> np.ndarray:
    """[1 + bootstrap draws, count]: the first takes each answer once."""
    drawn = np.random.default_rng(0).integers(count, size=(BOOTSTRAP_DRAWS, count))
    return np.vstack([np.arange(count), drawn])


def _answer(job: Job, task: Task, repaired: bool) -> tuple[list[str], list[int]]:
    model, chat = open_chat(job, repaired)
    limits = _limits(job, model, task.references)
    written = generate(model, chat.prompts(model, task.prompts), limits, None, chat.stops)
    tokens = [sum(each not in chat.stops for each in ids) for ids in written]
    return [chat.text(model, ids) for ids in written], tokens


def _limits(job: Job, model: Objective, references: list[str]) -> list[int]:
    """Both models have the same room, since either may write the old tokens."""
    with job.inputs() as inputs:
        model = Objective(model.model, inputs.old_tokenizer)
    return [math.ceil(_ROOM * len(model.encode(reference))) + 4 for reference in references]


def _time(job: Job) -> list[float]:
    sides, task = [open_chat(job, repaired) for repaired in (False, True)], skill_tasks(job)[1]
    limits = [_limits(job, model, task.references[:_TIMED_PROMPTS]) for model, _ in sides]
    sizes, seconds = [0, 0], [0.0, 0.0]
    for turn, prompt in enumerate(task.prompts[:_TIMED_PROMPTS]):
        for side in (0, 1) if turn % 2 else (1, 0):
            (model, chat), start = sides[side], time.perf_counter()
            [ids] = chat.answers(model, [prompt], limits[side][turn])
            seconds[side] += time.perf_counter() - start
            sizes[side] += len(chat.text(model, ids).replace("\ufffd", "").encode())
    return [size / took for size, took in zip(sizes, seconds, strict=True)]
