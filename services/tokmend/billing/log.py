"""One pass over a log, which counts it for several models and keeps a fair sample of it."""

import gc
import random
from collections.abc import Iterable, Sequence
from itertools import islice

from tokmend.billing.counter import Counted, TokenCounter
from tokmend.collector import collector_paused
from tokmend.corpus.requests import Request, read_requests
from tokmend.corpus.sources import Locate
from tokmend.errors import InputError
from tokmend.progress import Progress
from tokmend.report.source import Source
from tokmend.report.tokenizer import BilledShares
from tokmend.scripts.target import Target

_SHARES_SAMPLE, _MOST_READ = 2000, 100_000
_SAMPLE, _MOST_SAMPLE_CHARACTERS = 8000, 50_000_000
_BATCH_CHARACTERS = 2_000_000


def count_log(
    requests: Iterable[Request], sources: Sequence[Source]
) -> tuple[list[Counted], list[Request]]:
    """Return each model's count, and the sample."""
    counters = [TokenCounter(source) for source in sources]
    sample = _sampled(requests, counters)
    return [counter.counted(sample[:_SHARES_SAMPLE]) for counter in counters], sample


@collector_paused()
def _sampled(requests: Iterable[Request], counters: Sequence[TokenCounter]) -> list[Request]:
    """The sample is in random order. It shrinks where the requests are long."""
    rng, sample, batch = random.Random(0), list[tuple[float, int, Request]](), list[Request]()
    size, highest = 0, 1.0

    def flush() -> None:
        nonlocal size, highest
        for counter in counters:
            counter.add(batch)
        sample.sort(key=lambda each: each[0])
        held = sum(each[1] for each in sample)
        while len(sample) > _SAMPLE or (held > _MOST_SAMPLE_CHARACTERS and len(sample) > 1):
            highest, length, _ = sample.pop()
            held -= length
        batch.clear()
        gc.collect(0)  # Any cycle that a template left is young.
        size = 0

    for request in requests:
        batch.append(request)
        length = 200 + sum(len(each["content"]) for each in request.messages)
        length += 500 * len(request.tools)
        if (draw := rng.random()) < highest:
            sample.append((draw, length, request))
        if (size := size + length) > _BATCH_CHARACTERS:
            flush()
    flush()
    return [request for *_, request in sample]


def billed_shares(
    source: Source, corpus: Sequence[str], locate: Locate, target: Target, progress: Progress
) -> BilledShares | None:
    """Give None where the log cannot be counted as requests, which a repair does not need."""
    progress("counting the requests", 0.75)
    try:
        sample = _sampled(islice(read_requests(corpus, locate), _MOST_READ), [])[:_SHARES_SAMPLE]
        [counted], _ = count_log(sample, [source])
    except InputError:
        return None
    prompts, answers = counted.prompts.share(target), counted.answers.share(target)
    read, written = counted.totals.input_tokens, counted.totals.output_tokens
    whole = max(read + written, 1)
    return BilledShares(prompts=prompts * read / whole, answers=answers * written / whole)
