"""The corpora that are timed, made once and kept in .cache."""

import gzip
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"
CACHE = ROOT / ".cache" / "benchmarks"

COINED_SHARE = 0.08
ZIPF_EXPONENT = 1.1
WORDS_A_LINE = 20


def real(*languages: str, copies: int = 1) -> Path:
    path = CACHE / f"{'-'.join(languages)}-x{copies}.txt"
    if not path.exists():
        packed = (SHARED / "data" / "train" / f"{language}.txt.gz" for language in languages)
        _keep(path, [b"".join(gzip.decompress(each.read_bytes()) for each in packed)] * copies)
    return path


def generated(megabytes: int) -> Path:
    """Nepali and Hindi words at their real frequencies, in random order. 8% are coined from the
    start of one real word and the end of another. Each coinage has a number, drawn from an
    unbounded Zipf distribution, so some recur and new ones never stop coming."""
    path = CACHE / f"generated-{megabytes}.txt"
    if not path.exists():
        _keep(path, _blocks(real("ne", "hi").read_text("utf-8").split(), megabytes * 10**6))
    return path


def _blocks(running: list[str], size: int):
    draw = np.random.default_rng(0)
    distinct = sorted(set(running))
    starts = np.array([word[: len(word) // 2 + 1].encode() for word in distinct], object)
    ends = np.array([word[len(word) // 2 :].encode() for word in distinct], object)
    words = np.array([word.encode() for word in running], object)
    while size > 0:
        block = words[draw.integers(len(words), size=500_000)]
        coined = np.flatnonzero(draw.random(len(block)) < COINED_SHARE)
        numbers = draw.zipf(ZIPF_EXPONENT, len(coined)) % 2**40
        block[coined] = starts[numbers * 7919 % len(starts)] + ends[numbers * 613 // 5 % len(ends)]
        text = b"".join(
            b" ".join(line) + b"\n" for line in block.reshape(-1, WORDS_A_LINE).tolist()
        )
        size -= len(text)
        yield text


def _keep(path: Path, blocks) -> None:
    CACHE.mkdir(parents=True, exist_ok=True)
    with path.with_suffix(".part").open("wb") as file:
        file.writelines(blocks)
    path.with_suffix(".part").rename(path)
