"""The three model stages on their own, with a tokenizer repair made of whole words."""

import random
import shutil
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import torch
from tokenizers import Tokenizer

from tests.support.tiny_models import ENGLISH, tiny_model
from tokmend.model.calibrate import calibrate
from tokmend.model.device import best_device
from tokmend.model.evaluate.stage import evaluate
from tokmend.model.init.student import open_initialized
from tokmend.model.initialize import initialize
from tokmend.model.inputs import ModelInputs, Texts
from tokmend.model.train.budget import Budget
from tokmend.model.train.distributed import World
from tokmend.model.train.job import TrainJob
from tokmend.model.train.launch import launch
from tokmend.model.train.snapshot import Snapshot
from tokmend.model.train.trainer import Trainer
from tokmend.progress import silent
from tokmend.report.tokenizer import NewToken, NewTokens

SUBJECTS = ("राम", "सीता", "किसान", "शिक्षक")
DEEDS = ("भात खान्छ", "पानी पिउँछ", "किताब पढ्छ")
WORDS = (*SUBJECTS, *" ".join(DEEDS).split())


def sentences(count, seed=0):
    """A language in which the verb follows from the word before it."""
    rng = random.Random(seed)
    return [
        " र ".join(f"{rng.choice(SUBJECTS)} {rng.choice(DEEDS)}" for _ in range(3))
        for _ in range(count)
    ]


def model_inputs(folder, source, *, held_out=60, english=True, real_text=True, **fields):
    folder = Path(folder)
    (folder / "tokenizer").mkdir(parents=True)
    old, new = (Tokenizer.from_file(str(source / "tokenizer.json")) for _ in range(2))
    new.add_tokens(list(WORDS))
    new.save(str(folder / "tokenizer" / "tokenizer.json"))
    shutil.copy(source / "tokenizer_config.json", folder / "tokenizer")
    train = sentences(400)
    counts = Counter(i for each in new.encode_batch(train) for i in each.ids)
    tokens = [
        NewToken(
            id=new.token_to_id(word),
            text=word,
            kind="new",
            count=counts[new.token_to_id(word)],
            old_ids=old.encode(word, add_special_tokens=False).ids,
        )
        for word in WORDS
    ]
    texts = Texts(
        train=write_lines(folder / "train.txt", train),
        held_out=write_lines(folder / "held-out.txt", sentences(held_out, seed=1)),
        held_out_source="held-out sentences",
        real_text=real_text,
        english=write_lines(folder / "english.txt", ENGLISH[:6] * 20) if english else None,
        english_source="six sentences" if english else None,
        parallel=None,
    )
    defaults = {"budget_seconds": 0.5, "control": False, "seed": 0}
    return ModelInputs(
        source=source,
        old_tokenizer=source / "tokenizer.json",
        tokenizer=folder / "tokenizer",
        new_tokens=NewTokens(total_count=counts.total(), tokens=tokens),
        target_pattern=r"\p{Script=Devanagari}",
        texts=texts,
        **defaults | fields,
    )


def write_lines(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


@dataclass
class Stages:
    inputs: ModelInputs
    folder: Path

    def __post_init__(self):
        for name in ("initialized", "calibrated", "checkpoints"):
            (self.folder / name).mkdir(parents=True, exist_ok=True)

    @property
    def checkpoint(self):
        return self.folder / "calibrated" / "checkpoint"

    def initialize(self):
        return initialize(self.inputs, self.folder / "initialized", silent)

    def calibrate(self, progress=silent):
        folders = (self.folder / name for name in ("initialized", "calibrated", "checkpoints"))
        return calibrate(self.inputs, *folders, progress)

    def evaluate(self):
        return evaluate(
            self.inputs, self.folder / "initialized", self.folder / "calibrated", silent
        )

    def finish(self):
        """The checkpoint with its tokenizer beside it, as it is published."""
        self.initialization, self.calibration = self.initialize(), self.calibrate()
        return shutil.copytree(self.inputs.tokenizer, self.checkpoint, dirs_exist_ok=True)

    def job(self, steps):
        """Training that is counted in steps, and so is the same on a busy machine."""
        return TrainJob(self.inputs, self.folder / "initialized", Budget("steps", steps))

    def train(self, steps, progress=silent, name="run"):
        snapshot = Snapshot(self.folder / "checkpoints" / name)
        return launch(self.job(steps), snapshot, progress)

    def trainer(self):
        student, rows = open_initialized(self.inputs, self.folder / "initialized", best_device())
        torch.manual_seed(0)
        return Trainer(student, rows, self.inputs.config, World())


def gradients(trainer, ngram_weight=0.5):
    """Of one step that moves nothing."""
    dataset = trainer.dataset
    rows = [*islice(dataset.target_rows(0), 4)], [*islice(dataset.replay_rows(0), 2)]
    with torch.no_grad():
        for parameter in trainer.adapters.parameters():
            dice = torch.Generator(parameter.device).manual_seed(0)
            parameter.normal_(0, 0.02, generator=dice)
    torch.manual_seed(0)
    trainer.step(*rows, 0, ngram_weight)
    parts = [p.grad.flatten() for p in trainer.adapters.parameters() if p.grad is not None]
    return torch.cat(parts)


def tiny_stages(folder, architecture="llama", model=None, **fields):
    """`model` has options for `tiny_model`, and `fields` for `model_inputs`."""
    source = tiny_model(folder / "source", architecture, **(model or {}))
    return Stages(model_inputs(folder, source, **fields), folder)
