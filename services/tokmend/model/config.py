"""The hyperparameters of initialising and training."""

import math
from dataclasses import replace
from typing import Self

from tokmend.model.presets import Preset
from tokmend.record import Record
from tokmend.request import JobOptions, RowMethod

_WARM_UP_STEPS = 5


class TrainConfig(Record):
    rows: RowMethod = "fitted"
    """`mean` is the mean of a token's old pieces, and leaves a tied head tied."""
    keep_tied: bool = False
    has_teacher: bool | None = None
    """The original teaches its repair if it knows the language. By default that is measured."""
    row_tokens: int | None = None
    batch_tokens: int | None = None
    rank: int = 16
    learning_rate: float | None = None
    """This replaces the adapters' own, and every other rate changes in proportion."""
    layer_rate: float = 0.015
    """The adapters' learning rate is this share of the size of the layers' weights."""
    down_rate: float = 0.075
    """LoRA's A has this share of its first size as its rate."""
    input_rate: float = 0.03
    """The input rows' learning rate is this share of the size of the embedding's entries."""
    output_rate: float = 2e-3
    """This is in logits, for states that are whitened."""
    steady_steps: int = 40
    """Then rates fall with the root of the step, so that noise does not pile up in a long run."""
    ngram_weight: float = 1.0
    """At 0, the labels are the text's own tokens alone."""
    protected_directions: int = 48
    """Each adapter ignores this many of the main directions of its layer's input on English."""
    sink_weight: float = 1.0
    """This weighs the penalty on a token that turns into an attention sink."""
    int8: bool = True
    """On an x86 CPU that gains by it, training multiplies by the frozen layers in int8."""
    replay_weight: float = 1.2
    replay_labels: float = 0.2
    """The replay text has this share in its labels. The rest is what the original predicts."""

    @classmethod
    def of(cls, options: JobOptions) -> Self:
        return cls(
            rows=options.new_rows,
            keep_tied=options.keep_tied,
            row_tokens=options.sequence_length,
            batch_tokens=options.batch_tokens,
            rank=options.lora_rank,
            learning_rate=options.learning_rate,
        )

    def sized(self, preset: Preset) -> Preset:
        """Give a device's preset the lengths that the user asked for."""
        tokens = self.row_tokens or preset.row_tokens
        batch = self.batch_tokens or preset.target_rows * preset.row_tokens
        return replace(preset, row_tokens=tokens, target_rows=max(1, round(batch / tokens)))

    def rate(self, step: int, done: float) -> float:
        """Give the share of each peak rate at a step, from 1, with `done` of the budget spent."""
        by_step = min(step / _WARM_UP_STEPS, 1, math.sqrt(self.steady_steps / step))
        return by_step * min(1, 1.5 * (1 - done))

    def for_control(self) -> Self:
        """Give the settings under which the original tokenizer learns best."""
        plain = {"ngram_weight": 0.0, "protected_directions": 0}
        return self.model_copy(update=plain | {"replay_weight": 0.3, "replay_labels": 0.3})
