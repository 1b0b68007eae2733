"""The diagnose stage leaves these text files for calibration and evaluation."""

import random
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import orjson

from tokmend.corpus.prepare import find_english
from tokmend.corpus.user_tests import UserTests, read_tests
from tokmend.errors import InputError
from tokmend.filenames import TEXTS
from tokmend.model.inputs import Texts
from tokmend.record import Record
from tokmend.report.source import Source
from tokmend.report.tokenizer import MEASURED_ON
from tokmend.source.chat_template import REFUSALS, load_as_served
from tokmend.stage import Workspace
from tokmend.tokenizer.diagnose.inputs import TokenizerInputs

_TRAIN, _HELD_OUT, _ENGLISH = "train.txt", "held-out.txt", "english.txt"
_CHATS, _CORPUS, _TESTS = "chats.jsonl", "held-out-{}.txt", "tests.json"
_PARALLEL = ("parallel-target.txt", "parallel-english.txt")


class _Labels(Record):
    format_version: Literal[1] = 1
    held_out_source: str
    real_text: bool
    english_source: str | None
    has_parallel: bool
    corpora: tuple[str, ...] = ()


def write_texts(
    inputs: TokenizerInputs, workspace: Workspace, *, held_out_source: str = MEASURED_ON["held-out"]
) -> None:
    text, eval_text, out = inputs.text, inputs.eval_text, workspace.out
    assert text is not None
    if inputs.request.tests:
        _usable_tests(inputs.request.tests, inputs.source, workspace).write(out / _TESTS)
    _write(out / _TRAIN, text.split.train)
    _write(out / _HELD_OUT, text.split.held_out if text.holds_enough_out else eval_text.lines)
    english = find_english(inputs.request.replay, workspace.locate, workspace.progress)
    if english:
        _write(out / _ENGLISH, english[0])
    if eval_text.translation:
        _write(out / _PARALLEL[0], eval_text.lines)
        _write(out / _PARALLEL[1], eval_text.translation)
    if chats := [chat for corpus in text.corpora for chat in corpus.training_chats]:
        random.Random(0).shuffle(chats)
        _write(out / _CHATS, [orjson.dumps({"messages": chat}).decode() for chat in chats])
    corpora = text.corpora if len(text.corpora) > 1 else ()
    for number, corpus in enumerate(corpora):
        _write(out / _CORPUS.format(number), corpus.split.held_out)
    _Labels(
        held_out_source=held_out_source if text.holds_enough_out else MEASURED_ON[eval_text.kind],
        real_text=text.kind != "lexicon",
        english_source=english[1] if english else None,
        has_parallel=bool(eval_text.translation),
        corpora=tuple(corpus.source for corpus in corpora),
    ).write(out / TEXTS)


def read_texts(folder: Path) -> Texts:
    labels = _Labels.read(folder / TEXTS)
    return Texts(
        train=folder / _TRAIN,
        held_out=folder / _HELD_OUT,
        held_out_source=labels.held_out_source,
        real_text=labels.real_text,
        english=folder / _ENGLISH if labels.english_source else None,
        english_source=labels.english_source,
        parallel=(folder / _PARALLEL[0], folder / _PARALLEL[1]) if labels.has_parallel else None,
        chats=folder / _CHATS if (folder / _CHATS).exists() else None,
        corpora=tuple(
            (name, folder / _CORPUS.format(at)) for at, name in enumerate(labels.corpora)
        ),
        tests=folder / _TESTS if (folder / _TESTS).exists() else None,
    )


def _usable_tests(name: str, source: Source, workspace: Workspace) -> UserTests:
    """Refuse now, and not after the training, what the model could not be asked."""
    if source.shape and not source.shape.causal:
        message = f"{source.model} writes no answers, so it cannot take tests; leave them out"
        raise InputError("tests-unsupported", message)
    found = read_tests(name, workspace.locate)
    _, template = load_as_served(source)
    if template is None:
        return found
    for test in found.tests:
        try:
            template.render(test.messages, test.tools)
        except REFUSALS as error:
            message = f"{name}, line {test.line}: the chat template refuses it ({error}); mend it"
            raise InputError("tests-malformed", message) from error
    return found


def _write(path: Path, lines: Sequence[str]) -> None:
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{line}\n" for line in lines)
