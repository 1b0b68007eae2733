"""How much work each part of a job does, by the device and the size of the model."""

from dataclasses import dataclass, replace
from typing import Self


@dataclass(frozen=True)
class Preset:
    row_tokens: int
    target_rows: int
    """One step takes this many rows of target text on each device."""
    replay_tokens: int
    replay_rows: int
    replay_every: int
    """One step in this many has replay."""
    validation_rows: int
    windows: int
    """One step through the first layers reads this many, and one through all, `examples`."""
    examples: int
    logits_at_once: int
    held_out_bytes: int
    """At most this much of the target's held-out text is scored."""
    samples: int
    sample_tokens: int
    timed_rounds: int
    cached_tokens: int
    """One batch of generation holds about this many tokens in its KV cache."""
    skill_prompts: int
    """Each skill is asked about in rounds of this many prompts, until the result is clear."""
    long_passage_bytes: int

    def halved(self) -> Self:
        """Halve the batches. What is measured stays the same."""
        names = "target_rows replay_rows windows examples logits_at_once cached_tokens"
        return replace(self, **{name: max(getattr(self, name) // 2, 1) for name in names.split()})


_CPU = Preset(
    row_tokens=128,
    target_rows=3,
    replay_tokens=64,
    replay_rows=2,
    replay_every=3,
    validation_rows=8,
    windows=16,
    examples=6,
    logits_at_once=7_000_000,
    held_out_bytes=16_000,
    samples=8,
    sample_tokens=32,
    timed_rounds=3,
    cached_tokens=14_000,
    skill_prompts=16,
    long_passage_bytes=2_000,
)
PRESETS = {
    "cpu": _CPU,
    "mps": replace(
        _CPU, target_rows=8, replay_every=1, windows=64, examples=16, logits_at_once=30_000_000
    ),
    "cuda": Preset(
        row_tokens=512,
        target_rows=12,
        replay_tokens=512,
        replay_rows=4,
        replay_every=1,
        validation_rows=32,
        windows=256,
        examples=32,
        logits_at_once=150_000_000,
        held_out_bytes=250_000,
        samples=32,
        sample_tokens=64,
        timed_rounds=5,
        cached_tokens=32_000,
        skill_prompts=64,
        long_passage_bytes=12_000,
    ),
}
