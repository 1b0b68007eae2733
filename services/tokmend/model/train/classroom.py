"""A frozen model, made ready to run as both the student and the teacher."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from itertools import islice

from torch import Tensor

from tokmend.model.checkpoint.grow import Growth
from tokmend.model.checkpoint.quantize import Int8Layers
from tokmend.model.compute import Compute
from tokmend.model.data import passages
from tokmend.model.data.chat import Chat
from tokmend.model.data.chat_rows import ChatRows
from tokmend.model.data.collator import Example, collate
from tokmend.model.data.conversations import Teaching
from tokmend.model.data.dataset import split_lines
from tokmend.model.data.material import Material
from tokmend.model.data.objective import Objective, TokenBatch, TokenRow
from tokmend.model.data.pieces import OldPieces
from tokmend.model.data.prefix_cache import PrefixCache
from tokmend.model.data.replay import Replay
from tokmend.model.init.token_rows import TokenRows
from tokmend.model.inputs import ModelInputs
from tokmend.model.losses.kept_states import KeptStates
from tokmend.model.losses.outputs import Outputs
from tokmend.model.losses.replay import english_states
from tokmend.model.losses.softmax import Softmax
from tokmend.model.losses.state_matching import mixers_of
from tokmend.model.recipes import RECIPES, Lesson
from tokmend.model.train.target_lora import TargetLora

_MOST_WATCHED = 12
"""The states of this many attention layers are matched, spread over the depth that is run."""
_REPLAYED_BATCHES = 12
_BYTES_A_TOKEN, _LEAST_BYTES, _MOST_BYTES = 8, 2_000_000, 64_000_000
"""Examples are drawn from this much text for each token of the budget."""
_TARGET_TOKENS, _OTHER_TOKENS, _LEAST_WIDTH, _SAMPLED_ROWS = 2, 4, 512, 8
"""LoRA's directions are found from so many tokens for each dimension of the model's width."""


def int8_layers(inputs: ModelInputs, objective: Objective) -> Int8Layers:
    model, lines = objective.model, split_lines(inputs.texts)[0]
    sample = objective.collate([next(objective.stream(lines, model.preset.replay_tokens, 0))])
    return Int8Layers(model, sample.inputs, wanted=inputs.config.int8)


class Classroom:
    def __init__(
        self,
        inputs: ModelInputs,
        student: Objective,
        growth: Growth,
        replay: Replay,
        teaching: Teaching,
        int8: Int8Layers,
    ) -> None:
        """The model has grown, and training begins from the rows that it holds."""
        self.model, self.student, self.recipe = student.model, student, RECIPES[inputs.mode]
        self.pieces, writes = OldPieces(growth), self.recipe.writes_new_tokens
        self.growth, self.replay, self.teaching = growth, replay, teaching
        self._int8, self._reader = int8, PrefixCache(self.model)
        self._preset = inputs.config.sized(self.model.preset)
        self._softmax = Softmax(student, self.pieces, writes_new_tokens=writes)
        self._memory = KeptStates()
        compute = Compute.of(inputs, self.model.device, self.model.stored.parameters)
        size = min(max(_BYTES_A_TOKEN * compute.tokens, _LEAST_BYTES), _MOST_BYTES)
        self._lines = passages.spread(split_lines(inputs.texts)[0], int(size))
        self._chat = chat = Chat.find(inputs.tokenizer, student)
        length = self._preset.row_tokens
        self._logs = ChatRows(student, chat, length).rendered(inputs.texts.chats) if chat else []
        self.material, self.lora = self.material_for(student), TargetLora(self.model)
        self._softmax.include(self.material.text.to(self.model.device))
        rows = replay.rows(student, inputs.seed)
        count = self._preset.replay_rows
        replayed = (student.collate([*islice(rows, count)]) for _ in range(_REPLAYED_BATCHES))
        with self.quantized():
            self.rows = TokenRows(self.model, self.pieces, student.prefix[0], writes=writes)
            self._english = english_states(self._softmax, replayed)

    def material_for(self, student: Objective) -> Material:
        return Material(
            student=student,
            pieces=self.pieces,
            preset=self._preset,
            lines=self._lines,
            chat=self._chat,
            rounds=self.teaching.rounds,
            logs=self._logs,
            replay=self.replay,
            writes_new_tokens=self.recipe.writes_new_tokens,
        )

    def add_lora(self, material: Material, rank: int, earlier: Mapping[str, Tensor]) -> None:
        """Aim it at the text of `material`, as the rows now read it."""
        student, length = material.student, self._preset.replay_tokens
        tokens = max(self.model.embedding.weight.shape[1], _LEAST_WIDTH)

        def batches(rows: Iterator[TokenRow], tokens: int) -> Iterator[TokenBatch]:
            for _ in range(math.ceil(tokens / length / _SAMPLED_ROWS)):
                yield student.collate([*islice(rows, _SAMPLED_ROWS)])

        target = batches(student.stream(self._lines, length, 0), _TARGET_TOKENS * tokens)
        other = batches(material.other_rows(0), _OTHER_TOKENS * tokens)
        self.rows.write()
        with self.quantized():
            self.lora.start(rank, target, other, earlier)

    def quantized(self) -> AbstractContextManager[None]:
        return self._int8.enabled()

    def outputs(self, lesson: Lesson, examples: Sequence[Example]) -> Outputs:
        batch, blocks = collate(examples, self.pieces, self.model.device), self.model.blocks()
        self._softmax.include(batch.old_ids)
        depth = math.ceil(lesson.depth * len(blocks))
        run = blocks[1:depth] or blocks[:depth]
        watched = [*mixers_of(run[:: math.ceil(len(run) / _MOST_WATCHED) or 1]), *run[-1:]]
        stop = blocks[depth] if depth < len(blocks) else None
        (inputs, outputs), kept = self.rows(), (self._english, self._memory, self.lora.applied)
        return Outputs(batch, self._reader, self._softmax, inputs, outputs, watched, stop, *kept)
