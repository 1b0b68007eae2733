"""What it costs to push a finished repair into writing its new tokens.

    python -m benchmarks.chat.writing LANGUAGE [PUSH ...]

Each push trains the repair's rows further, with one more loss in the lessons that have a teacher.
Measures are on the validation split, and answers are greedy.
"""

import argparse
import json
import math
import random
import tempfile
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import regex
import torch
from torch.nn.functional import softplus

from benchmarks.chat.models import GRANITE
from benchmarks.quality.jobs import LANGUAGES, Job
from tokmend.model.checkpoint.grow import Growth, grow
from tokmend.model.checkpoint.load import LanguageModel
from tokmend.model.checkpoint.save import save_checkpoint
from tokmend.model.data.chat import Chat
from tokmend.model.data.conversations import Teaching, sentences
from tokmend.model.data.dataset import split_lines
from tokmend.model.data.replay import Replay
from tokmend.model.device import best_device
from tokmend.model.evaluate.generation import looping_share, script_share
from tokmend.model.evaluate.stage import evaluate_finished
from tokmend.model.init.student import LORA, REPLAY, TEACHING
from tokmend.model.init.token_rows import TaughtRows
from tokmend.model.inputs import ModelInputs
from tokmend.model.journal import Journal
from tokmend.model.losses.old_spelling import old_spelling
from tokmend.model.losses.outputs import Outputs
from tokmend.model.recipes import Lesson
from tokmend.model.search.validation import Validation
from tokmend.model.train.budget import Budget, TrainState
from tokmend.model.train.classroom import Classroom, int8_layers
from tokmend.model.train.distributed import World
from tokmend.model.train.loop import train
from tokmend.model.train.row_trainer import RowTrainer
from tokmend.progress import silent
from tokmend.report.quality import Evaluation

_PROMPTS, _PROMPT_BYTES, _ANSWER_TOKENS = 48, 130, 48


@dataclass(frozen=True)
class Push:
    """Cross-entropy of a new token against all old ids, on the teacher's kept states."""

    weight: float
    least: float
    """It applies where the teacher gives all of the token's pieces at least this probability."""

    def __call__(self, outputs: Outputs) -> torch.Tensor:
        seen = outputs.memory.sample(16, 128)
        logits = outputs.softmax.new_logits(seen.states, outputs.output_rows)
        odds = logits.gather(1, seen.slots.clamp(min=0)[:, None])[:, 0] - seen.old_total
        return (softplus(-odds) * (seen.slots >= 0) * (seen.spelled.exp() >= self.least)).mean()

    def added_to(self, lesson: Lesson) -> Lesson:
        keeps_states = self.weight and old_spelling in dict(lesson.losses)
        losses = (*lesson.losses, (self, self.weight))
        return replace(lesson, losses=losses) if keeps_states else lesson


PUSHES = {
    "none": Push(0, math.inf),
    "sure": Push(0.5, 0.5),
    "sure-hard": Push(3, 0.5),
    "always": Push(0.3, 0),
}


class _Runner:
    """The model is loaded once for all runs."""

    def __init__(self, job: Job, inputs: ModelInputs) -> None:
        folder, device = job.through("initialize"), best_device()
        if (folder / LORA).exists():
            raise SystemExit("this repair has LoRA; choose a language whose repair is rows alone")
        self._inputs, self._replay = inputs, Replay.read(folder / REPLAY)
        self._teaching, unseen = Teaching.read(folder / TEACHING), split_lines(inputs.texts)[1]
        model = LanguageModel.load(inputs.source, device)
        original = self._replay.objective(model, inputs.old_tokenizer)
        self._int8, self._chat = (
            int8_layers(inputs, original),
            Chat.find(inputs.tokenizer, original),
        )
        given = self._chat, unseen, _PROMPTS, self._int8, Journal()
        self._validation = Validation(inputs, original, *given)
        texts = islice(sentences(unseen, _PROMPT_BYTES, random.Random(1)), _PROMPTS)
        self._questions = [f"Explain this in {inputs.language}.\n\n{text}" for text in texts]
        self._student = self._replay.objective(model, inputs.tokenizer / "tokenizer.json")
        size, tokens = self._student.vocabulary_size, inputs.new_tokens.tokens
        self._growth = Growth.plan(model.rows, size, tokens, 0)
        grow(model, self._growth, untie=False)
        finished = LanguageModel.load(job.through("calibrate") / "checkpoint", device)
        self._rows = TaughtRows(*(matrix[self._growth.ids] for matrix in finished.matrices))

    def __call__(self, push: Push, seconds: float) -> dict[str, float]:
        torch.manual_seed(0)
        self._rows.apply(self._student.model, self._growth.ids)
        given = self._student, self._growth, self._replay, self._teaching, self._int8
        room = Classroom(self._inputs, *given)
        lessons = [*map(push.added_to, room.recipe.lessons)]
        trainer = RowTrainer(room, lessons, [room.material], self._inputs.config, World())
        steps = train(trainer, Budget("time", seconds), TrainState(), None, 0, silent).steps
        room.rows.write()
        tried = self._validation.measure(self._student, len(self._growth.ids), 0, has_lora=False)
        written = self._chat.answers(self._student, self._questions, _ANSWER_TOKENS)
        texts = [self._chat.text(self._student, ids) for ids in written]
        ids = [each for answer in written for each in answer]
        return {
            "steps": steps,
            "answers save": 1 - len(ids) / len(room.pieces.spell(ids)),
            "bits per byte": tried.loss_change,
            "reading": tried.reading,
            "in the script": script_share(texts, regex.compile(self._inputs.target_pattern)),
            "looping": looping_share(texts),
        }

    def judge(self) -> Evaluation:
        """Give the verdict on the rows of the last push."""
        with tempfile.TemporaryDirectory() as scratch:
            save_checkpoint(
                self._student.model, self._growth, [], folder := Path(scratch, "pushed")
            )
            return evaluate_finished(self._inputs, folder, Path(scratch), silent)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("language", choices=LANGUAGES)
    parser.add_argument("pushes", nargs="*", choices=[*PUSHES, []])
    parser.add_argument("--seconds", type=float, default=75)
    parser.add_argument("--seed", type=int, default=0, help="of the repair")
    parser.add_argument("--judge", action="store_true", help="also give each push's verdict")
    args = parser.parse_args()
    job = Job(args.language, GRANITE, 1800, args.seed)
    with job.inputs() as inputs, torch.no_grad():
        run = _Runner(job, inputs)
        for name in args.pushes or PUSHES:
            found = run(PUSHES[name], args.seconds)
            print(name, json.dumps({k: round(v, 4) for k, v in found.items()}), flush=True)
            if args.judge:
                print(run.judge().model_dump_json(exclude={"samples"}), flush=True)


if __name__ == "__main__":
    main()
