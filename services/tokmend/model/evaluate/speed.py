"""How fast two models read and generate, timed in turns so that both meet the same machine."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from tokmend.model.data.decoder import Decoder
from tokmend.model.data.generate import Sampling, generate
from tokmend.model.data.objective import Objective
from tokmend.report.quality import BeforeAfter

_Result = TypeVar("_Result")


def writing_speed(
    old: Objective, new: Objective, prompts: Sequence[str], tokens: int
) -> BeforeAfter:
    """Give bytes a second, one prompt at a time, reading included.

    Both are timed for what the repair writes: the original takes the steps that it would need for
    that text. Two short samples differ more in bytes per token than most repairs change it.
    """
    size, old_seconds, new_seconds = 0, 0.0, 0.0
    for model in (old, new):  # A first call loads kernels and grows the allocator.
        generate(model, [model.prefix], 2)
    for seed, prompt in enumerate(prompts):
        written, took = _write(new, prompt, tokens, seed)
        read, decode = new.encode(prompt), new.tokenizer.decode
        text = decode(read + written)[len(decode(read)) :].replace("\ufffd", "")
        steps = max(len(old.encode(prompt + text)) - len(old.encode(prompt)), 1)
        size, new_seconds = size + len(text.encode()), new_seconds + took
        written, took = _write(old, prompt, steps, seed)
        old_seconds += took * steps / len(written)  # Its context can end first.
    return BeforeAfter(before=size / old_seconds, after=size / new_seconds)


def reading_cost(
    old: Objective, new: Objective, prompt: str
) -> tuple[BeforeAfter, BeforeAfter | None]:
    """Give the seconds to read a prompt, and the bytes of any KV cache that it fills."""
    (old_bytes, old_seconds), (new_bytes, new_seconds) = (
        _timed(partial(_cache_bytes, model, prompt)) for model in (old, new)
    )
    cache = BeforeAfter(before=old_bytes, after=new_bytes) if old_bytes else None
    return BeforeAfter(before=old_seconds, after=new_seconds), cache


def _write(model: Objective, prompt: str, tokens: int, seed: int) -> tuple[list[int], float]:
    ids = [*model.prefix, *model.encode(prompt)]
    [written], took = _timed(partial(generate, model, [ids], tokens, Sampling(seed)))
    return written, took


def _cache_bytes(objective: Objective, prompt: str) -> int:
    decoder = Decoder(objective.model, objective.start)
    decoder.read([[objective.start, *objective.encode(prompt)]])[0, 0, 0].item()  # Waits for it.
    return decoder.cache_bytes


def _timed(work: Callable[[], _Result]) -> tuple[_Result, float]:
    start = time.perf_counter()
    return work(), time.perf_counter() - start
