"""What the student is shown. Each source yields batches without end, or none at all."""

import random
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from itertools import islice

import torch

from tokmend.model.data.chat_rows import ChatRows
from tokmend.model.data.collator import Example
from tokmend.model.data.conversations import (
    ECHOES,
    LABELS,
    LAYOUTS,
    LOOKUPS,
    MENTIONS,
    OPENINGS,
    REQUESTS,
    SEPARATORS,
    Round,
    Wording,
    sentences,
)
from tokmend.model.data.material import Material
from tokmend.model.data.objective import Objective
from tokmend.tokenizer.format.pieces import continuing_ids

BEFORE, _AFTER = 6, 7
"""A window has this many tokens on each side of the one that it was drawn for."""
_SORTED_BATCHES = 6
"""Examples for this many batches are sorted by length together, so that little is padding."""
_ROW_TOKENS_A_NOTE, _MOST_NOTES, _EXAMPLES_A_DOCUMENT = 5, 100, 16
"""A document is some four rows long, so a step takes few of them."""
_LEAST_ITEMS, _MOST_ITEMS, _MOST_BESIDE = 2, 4, 2
"""An item of a list has up to so many tokens on each side of the one that it was drawn for."""


Source = Callable[[Material, random.Random], Iterator[list[Example]]]


def windows(material: Material, rng: random.Random) -> Iterator[list[Example]]:
    """A few tokens round a new one, as a passage would hold them."""
    prefix = material.student.prefix
    for drawn in _windows(material, material.pieces.of, material.preset.windows, rng):
        if not (examples := material.fitting([Example(prefix, window) for window in drawn])):
            return
        yield examples


def texts(material: Material, rng: random.Random) -> Iterator[list[Example]]:
    """Sentences of the corpus, in new tokens.

    The first token is given, or the model would learn that every text is in this language.
    """
    student, preset = material.student, material.preset
    drawn = sentences(material.lines, preset.row_tokens, rng)

    def example(text: str) -> Example:
        ids = material.split(student.encode(text), rng)
        given = frozenset([0] if len(ids) > 1 else [])
        return replace(material.example(student.prefix, ids, lambda: True), given=given)

    count = _SORTED_BATCHES * preset.examples
    while found := material.batches([*map(example, islice(drawn, count))], rng):
        yield from found


def other_texts(material: Material, rng: random.Random) -> Iterator[list[Example]]:
    """Text that is not the target's."""
    rows, count = material.other_rows(rng.getrandbits(32)), 2 * material.preset.replay_rows
    while examples := material.fitting(
        [Example(row.ids[:1], [*row.ids[1:], row.labels[-1]]) for row in islice(rows, count)]
    ):
        yield examples


def echoes(material: Material, rng: random.Random) -> Iterator[list[Example]]:
    """A few words, and the request to quote them. It needs no generation."""
    return _framed(material, material.pieces.of, ECHOES, None, rng)


def fragments(material: Material, rng: random.Random) -> Iterator[list[Example]]:
    """The same, round the bytes that end a new token, where they end another character."""
    lasts = {pieces[-1] for pieces in material.pieces.of.values()}
    ids = sorted(lasts.intersection(continuing_ids(material.student.tokenizer)))
    return _framed(material, ids, ECHOES, None, rng)


def lookups(material: Material, rng: random.Random) -> Iterator[list[Example]]:
    """A document of many labelled notes, and the start of some of them, each after its label.

    Every other example is a sentence or less, where a row need not be found among many others.
    """
    preset = material.preset
    count = min(max(preset.row_tokens // _ROW_TOKENS_A_NOTE, 2), _MOST_NOTES)
    documents = (
        _lookup(material, drawn, rng)
        for drawn in _windows(material, material.pieces.of, count, rng)
    )
    size = max(preset.examples // _EXAMPLES_A_DOCUMENT, 1)
    while examples := material.fitting(list(islice(documents, size))):
        yield examples


def lists(material: Material, rng: random.Random) -> Iterator[list[Example]]:
    """A few short items, and the same in another layout, to the end of the turn.

    Quoting teaches a model to write whatever new token it has read. Here the teacher says
    otherwise at each marker, and a word can gain or lose the space before it.
    """
    student, chat, count = material.student, material.chat, material.preset.examples
    if not chat:
        return
    end = [] if chat.turn_end is None else [chat.turn_end]
    for drawn in _windows(material, material.pieces.of, count * _MOST_ITEMS, rng):
        layout, size = rng.choice(LAYOUTS), rng.randint(_LEAST_ITEMS, _MOST_ITEMS)
        ask, examples = material.frame(Wording(layout.question, rng.choice(OPENINGS))), []
        for at in range(count):
            items = [_item(student, each, rng) for each in drawn[at * size : (at + 1) * size]]
            prompt = ask(student.encode(rng.choice(SEPARATORS).join(items)))
            answer = student.encode(layout.answer(items)) + end
            examples.append(material.example(prompt, answer, lambda: True))
        if not (found := material.batches(examples, rng)):
            return
        yield from found


def mentions(material: Material, rng: random.Random) -> Iterator[list[Example]]:
    """A word or two in an English sentence, and the same in the middle of an English answer.

    Reading teaches a model to translate a new token there, where the teacher may keep it as a name.
    """
    student, count = material.student, material.preset.examples
    if not material.chat:
        return
    for drawn in _windows(material, material.pieces.of, 2 * count, rng):
        ask, examples = material.frame(rng.choice(MENTIONS)), []
        for at in range(0, len(drawn), 2):
            words = (_word(student, each, rng) for each in drawn[at : at + rng.randint(1, 2)])
            name = student.encode("".join(f" {word}" for word in words))
            examples.append(material.example(ask(name), name, lambda: rng.random() < 0.5))
        if not (found := material.batches(examples, rng)):
            return
        yield from found


def requests(material: Material, rng: random.Random) -> Iterator[list[Example]]:
    """A few words, a task to do with them, and the answer's first token, which sets its form."""
    return _framed(material, material.pieces.of, REQUESTS, 1, rng) if material.chat else iter(())


def readings(material: Material, rng: random.Random) -> Iterator[list[Example]]:
    """A sentence of the corpus, and the original's English for it."""
    return _answers(material, [each for each in material.rounds if each.is_reading], rng)


def replies(material: Material, rng: random.Random) -> Iterator[list[Example]]:
    """A sentence of the corpus, and the original's answer in the language."""
    return _answers(material, [each for each in material.rounds if not each.is_reading], rng)


def logs(material: Material, rng: random.Random) -> Iterator[list[Example]]:
    """Parts of the user's own chats, through the model's template."""
    if not (material.logs and material.chat):
        return
    preset = material.preset
    rows = ChatRows(material.student, material.chat, preset.row_tokens).logged(material.logs, rng)
    while found := material.batches(
        [
            material.example(row.ids[:1], row.labels, lambda: True)
            for row in islice(rows, preset.target_rows)
        ],
        rng,
    ):
        yield from found


def _framed(
    material: Material,
    ids: Collection[int],
    wordings: Sequence[Wording],
    answered: int | None,
    rng: random.Random,
) -> Iterator[list[Example]]:
    """The answer is that many of the words' own tokens."""
    student = material.student
    for drawn in _windows(material, ids, material.preset.examples, rng):
        ask, examples = material.frame(rng.choice(wordings)), []
        for window in drawn:
            words = student.encode(_words(student, window))
            examples.append(material.example(ask(words), words[:answered], lambda: True))
        if not (found := material.batches(examples, rng)):
            return
        yield from found


def _lookup(material: Material, windows: list[list[int]], rng: random.Random) -> Example:
    student, label = material.student, rng.choice(LABELS)
    texts = (_words(student, window) for window in windows)
    notes = [
        (label.format(number), text.partition(" ")[2] or text)  # The first word may be cut.
        for number, text in enumerate(texts, 1)
    ]
    document = "\n".join(map(" ".join, notes))
    prompt = material.frame(rng.choice(LOOKUPS))(student.encode(document))
    answer, whole, given = list[int](), list[int](), set[int]()
    for name, text in rng.sample(notes, (2 * len(notes) + 2) // 3):
        opening = "\n" * bool(answer) + name
        line = student.encode(f"{opening} {text[: len(text) // 2 + 1]}")
        part = material.example(prompt, line, lambda: True)
        given.update(range(len(answer), len(answer) + len(student.encode(opening))))
        answer, whole = answer + part.answer, whole + (part.whole or [])
    return Example(prompt, answer, whole, frozenset(given))


def _item(student: Objective, window: list[int], rng: random.Random) -> str:
    before, after = rng.choice((0, *range(_MOST_BESIDE + 1))), rng.randint(0, _MOST_BESIDE)
    return _words(student, window[BEFORE - before : BEFORE + after + 1]) or _words(student, window)


def _word(student: Objective, window: list[int], rng: random.Random) -> str:
    """Give the longest whole word, or a few tokens where the script has no spaces."""
    whole = _words(student, window).split()[1:-1]
    return max(whole, key=len) if whole else _item(student, window, rng)


def _words(student: Objective, window: list[int]) -> str:
    return " ".join(student.tokenizer.decode(window).replace("\ufffd", "").split())


def _answers(
    material: Material, rounds: Sequence[Round], rng: random.Random
) -> Iterator[list[Example]]:
    """A model writes some new tokens whole and spells others, so it must go on from either."""

    def example(prompt: str, answer: str) -> Example:
        ids = (material.student.encode(text, specials=True) for text in (prompt, answer))
        return material.example(next(ids), next(ids), lambda: rng.random() < 0.5)

    def batches(each: Round) -> list[list[Example]]:
        examples = (example(*exchange) for exchange in each.exchanges)
        known = material.pieces.of.keys()
        return material.batches([e for e in examples if not known.isdisjoint(e.prompt)], rng)

    while found := [batch for each in rounds for batch in batches(each)]:
        yield from rng.sample(found, len(found))


def _windows(
    material: Material, around: Collection[int], count: int, rng: random.Random
) -> Iterator[list[list[int]]]:
    """Rare tokens come above their share."""
    text, ids = material.text, torch.tensor(list(around), dtype=torch.long)
    dice = torch.Generator().manual_seed(rng.getrandbits(62))
    ordered, places = text.sort(stable=True)
    firsts = torch.searchsorted(ordered, ids)
    uses = torch.searchsorted(ordered, ids, right=True) - firsts
    while uses.any():
        slots = torch.multinomial(uses.sqrt(), count, replacement=True, generator=dice)
        nths = torch.randint(2**62, (count,), generator=dice) % uses[slots]
        centres = places[firsts[slots] + nths]
        yield text[(centres[:, None] + torch.arange(-BEFORE, _AFTER + 1)) % len(text)].tolist()
