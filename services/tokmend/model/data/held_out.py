"""The passages that every model of a job is scored on."""

from collections.abc import Sequence
from dataclasses import dataclass

from tokmend.model.checkpoint.load import LanguageModel
from tokmend.model.data import passages
from tokmend.model.data.replay import Replay
from tokmend.model.inputs import Texts
from tokmend.report.quality import TextName

PASSAGE_BYTES = 400


@dataclass(frozen=True)
class HeldOut:
    name: TextName
    source: str
    passages: list[str]


def held_out(texts: Texts, replay: Replay, model: LanguageModel) -> list[HeldOut]:
    """Cut by bytes alone, and short enough to fit the context at one token a byte."""
    most, size = passage_bytes(replay.prefix, model), model.preset.held_out_bytes
    target = list(passages.cut(passages.read_lines(texts.held_out), most))
    english = list(passages.cut(replay.held_out_english, most))
    code = passages.code_passages(passages.SCORED_MODULES, most)
    found = [
        HeldOut("target", texts.held_out_source, passages.spread(target, size)),
        HeldOut("english", replay.source, passages.spread(english, size * 3 // 4)),
        HeldOut("code", passages.CODE_SOURCE, passages.spread(code, size // 2)),
    ]
    return [each for each in found if each.passages]


def held_out_by_corpus(texts: Texts, replay: Replay, model: LanguageModel) -> list[HeldOut]:
    """The sources share the bytes that are scored of the target, but each has a quarter of them."""
    size = model.preset.held_out_bytes // min(max(len(texts.corpora), 1), 4)
    found = []
    for source, path in texts.corpora:
        own = list(passages.cut(passages.read_lines(path), passage_bytes(replay.prefix, model)))
        found.append(HeldOut("target", source, passages.spread(own, size)))
    return [each for each in found if each.passages]


def passage_bytes(prefix: Sequence[int], model: LanguageModel) -> int:
    return min(PASSAGE_BYTES, model.context_tokens - len(prefix) - 8)
