"""One pass over a corpus holds some out, samples some, and counts the words of the rest."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from tokmend.compiled import cores
from tokmend.corpus.counts import SHARDS, Shard, gather
from tokmend.corpus.repeats import Repeats
from tokmend.corpus.sample import Sample
from tokmend.corpus.scan import END, HASH, START, Scan, is_held_out, scan
from tokmend.corpus.words import Words

HELD_OUT_BYTES = 256 << 10


@dataclass(frozen=True)
class Split:
    words: Words
    train: list[str]
    """This is a shuffled sample of distinct training passages."""
    held_out: list[str]
    train_bytes: int
    """The words of this much text were counted: each sentence once."""
    digest: str
    pruned: bool


def split_text(
    blocks: Iterable[bytes],
    *,
    sample_bytes: int,
    threads: int | None = None,
    hashed: Callable[[bytes], None] = lambda _: None,
    repeats: Repeats | None = None,
) -> Split:
    """`hashed` is given what the digest is. It and `repeats` can span several splits."""
    threads, repeats = threads or min(cores(), SHARDS), repeats or Repeats()
    shards = [Shard(number) for number in range(SHARDS)]
    train, held_out = Sample(sample_bytes), Sample(HELD_OUT_BYTES)
    digest, train_bytes = hashlib.sha256(), 0
    with ThreadPoolExecutor(threads) as pool:
        for whole in _scan_ahead(iter(blocks), pool, threads):
            scans = [repeats.removed(each) for each in whole]
            counting = [pool.submit(shard.add, scans) for shard in shards]
            for each in scans:
                held = is_held_out(each.passages)
                _offer(train, each.block, each.passages[~held])
                _offer(held_out, each.block, each.passages[held])
                digest.update(hashes := each.passages[:, HASH].astype("<i8").tobytes())
                hashed(hashes)
                train_bytes += int(each.words[:, END].sum() - each.words[:, START].sum())
            for task in counting:
                task.result()
    words, pruned = gather(shards)
    return Split(words, train.texts(), held_out.texts(), train_bytes, digest.hexdigest(), pruned)


def _scan_ahead(
    blocks: Iterator[bytes], pool: ThreadPoolExecutor, size: int
) -> Iterator[list[Scan]]:
    """Yield batches of scans. Each block is scanned while the next ones are read."""
    ready = [pool.submit(scan, block) for block in islice(blocks, size)]
    while ready:
        following = [pool.submit(scan, block) for block in islice(blocks, size)]
        yield [task.result() for task in ready]
        ready = following


def _offer(sample: Sample, block: bytes, passages: NDArray[np.int64]) -> None:
    likely = passages[passages[:, HASH] < sample.ceiling].tolist()
    sample.offer((key, block[start:end]) for start, end, key in likely)
