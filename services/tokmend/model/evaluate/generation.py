"""What two models write in the target language, since bits per byte can hide a broken one."""

from collections.abc import Callable, Sequence

import regex

from tokmend.model.data import passages
from tokmend.model.data.generate import Sampling, clip, generate
from tokmend.model.data.objective import Objective
from tokmend.model.evaluate.score import paired
from tokmend.model.evaluate.speed import reading_cost
from tokmend.model.evaluate.translation import translate
from tokmend.model.inputs import ModelInputs
from tokmend.model.presets import Preset
from tokmend.report.quality import BeforeAfter, Generation, Sample
from tokmend.report.tokenizer import NewToken

_OPENING_BYTES, _PROMPT_BYTES = 60, 1000
_SHOWN_SAMPLES, _BYTES_A_TOKEN = 3, 4
_LOOP = regex.compile(r"(?=.{0,40}\p{L})(.{2,40}?)\1{3}", regex.DOTALL)
_LETTER = regex.compile(r"[\p{L}\p{M}]")


def openings(texts: Sequence[str], count: int, most_bytes: int = _OPENING_BYTES) -> list[str]:
    """The first words of some passages, from first to last."""
    chosen = [texts[index * len(texts) // count] for index in range(count)]
    return [next(passages.cut([text.strip()], most_bytes)) for text in chosen]


def measure_generation(
    old: Objective, new: Objective, target: Sequence[str], inputs: ModelInputs, preset: Preset
) -> tuple[Generation, tuple[Sample, ...]]:
    prompts = openings(target, 2 * preset.samples)
    prompt = next(
        passages.cut([" ".join(target)], min(_PROMPT_BYTES, old.model.context_tokens // 2))
    )
    room = _BYTES_A_TOKEN * preset.sample_tokens
    _, before = _continue(old, prompts, room, inputs.seed)
    written, after = _continue(new, prompts, room, inputs.seed)
    target_letter = regex.compile(inputs.target_pattern)
    usual = script_share(target, target_letter) or 1

    def both(measure: Callable[[list[str]], float]) -> BeforeAfter:
        return paired(*([measure([text]) for text in texts] for texts in (before, after)))

    seconds, cache = reading_cost(old, new, prompt)
    parallel = inputs.texts.parallel
    chrf, sentences = translate(old, new, parallel, 2 * preset.samples) if parallel else (None, 0)
    generation = Generation(
        prompt_bytes=len(prompt.encode()),
        prompt_seconds=seconds,
        kv_cache_bytes=cache,
        new_token_share=_new_share(new, written, {token.id for token in inputs.new_tokens.tokens}),
        written_tokens=_written_tokens(written, inputs.new_tokens.tokens),
        valid_utf8=both(whole_share),
        in_script=both(lambda texts: min(script_share(texts, target_letter) / usual, 1)),
        looping=both(looping_share),
        chrf=chrf,
        chrf_sentences=sentences,
    )
    shown = list(zip(prompts, before, after, strict=True))[:_SHOWN_SAMPLES]
    return generation, tuple(Sample(prompt=p, before=b, after=a) for p, b, a in shown)


def whole_share(texts: Sequence[str]) -> float:
    text = "".join(texts)
    return 1 - text.count("\ufffd") / len(text) if text else 0.0


def script_share(texts: Sequence[str], target_letter: regex.Pattern[str]) -> float:
    letters = _LETTER.findall("".join(texts))
    return sum(bool(target_letter.match(letter)) for letter in letters) / max(len(letters), 1)


def looping_share(texts: Sequence[str]) -> float:
    return sum(bool(_LOOP.search(text)) for text in texts) / len(texts)


def _continue(
    model: Objective, prompts: Sequence[str], room: int, seed: int
) -> tuple[list[list[int]], list[str]]:
    """Write `room` bytes after each prompt, however many tokens that takes."""
    read, decode = [model.encode(prompt) for prompt in prompts], model.tokenizer.decode

    def text(row: int, ids: list[int]) -> str:
        return str(decode(read[row] + ids)[len(decode(read[row])) :])

    def is_full(row: int, ids: list[int]) -> bool:
        return len(text(row, ids).encode()) >= room

    rows = [[*model.prefix, *ids] for ids in read]
    written = generate(model, rows, room, Sampling(seed), enough=is_full)
    return written, [clip(text(row, ids), room) for row, ids in enumerate(written)]


def _written_tokens(written: list[list[int]], tokens: Sequence[NewToken]) -> BeforeAfter:
    pieces = {token.id: len(token.old_ids) for token in tokens}
    ids = [each for row in written for each in row]
    return BeforeAfter(before=sum(pieces.get(each, 1) for each in ids), after=len(ids))


def _new_share(model: Objective, written: list[list[int]], new_ids: set[int]) -> float:
    ids = [each for row in written for each in row]
    texts = model.tokenizer.decode_batch([[each] for each in ids])
    sizes = [len(text.replace("\ufffd", "?").encode()) for text in texts]
    new = sum(size for each, size in zip(ids, sizes, strict=True) if each in new_ids)
    return new / max(sum(sizes), 1)
