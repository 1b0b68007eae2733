"""Quantise a GGUF file, and measure a quantised repair against its original quantised alike."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from tokmend.llama_cpp.programs import find_program, make_file
from tokmend.llama_cpp.server import answer, serving
from tokmend.record import Record

PROGRAM = "llama-quantize"
TYPES = ("Q8_0", "Q6_K", "Q5_K_M", "Q4_K_M", "Q4_0")
SENTENCES = 24

_QUOTE = "Type out the line below letter for letter, and nothing else.\n\n{}"
_TRANSLATE = "How would you say the sentence below in English? Give that and nothing else.\n\n{}"
_ENGLISH_TOKENS = 48


class QuantizedScore(Record):
    """Both are a mean chrF, of models that were quantised alike."""

    skill: str
    sentences: int
    original: float
    repaired: float


def quantize(whole: Path, kind: str, out: Path) -> Path:
    command = [find_program(PROGRAM), str(whole.absolute()), str(out.absolute()), kind]
    return make_file(PROGRAM, command, out, "try another type")


def compare(
    whole: Path, original: Path, repaired: Path, sentences: Sequence[str]
) -> tuple[QuantizedScore, ...]:
    """Translations are scored against those of `whole`, the original before it was quantised."""
    from sacrebleu.metrics import CHRF

    with serving(whole) as server:
        english = [answer(server, _TRANSLATE.format(s), _ENGLISH_TOKENS) for s in sentences]
    chrf, quoting, reading = CHRF(), [], []

    def score(answers: Sequence[str], wanted: Sequence[str]) -> float:
        return fmean(
            chrf.sentence_score(a, [b]).score for a, b in zip(answers, wanted, strict=True)
        )

    for model in (original, repaired):
        with serving(model) as server:
            quoted = [answer(server, _QUOTE.format(s), len(s.encode()) + 8) for s in sentences]
            read = [answer(server, _TRANSLATE.format(s), _ENGLISH_TOKENS) for s in sentences]
        quoting.append(score(quoted, sentences))
        reading.append(score(read, english))
    return tuple(
        QuantizedScore(skill=skill, sentences=len(sentences), original=old, repaired=new)
        for skill, (old, new) in (("quoting", quoting), ("translating into English", reading))
    )
