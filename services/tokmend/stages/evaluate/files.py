"""Pin both models, choose the text that neither has learned from, and count its tokens."""

from dataclasses import replace
from typing import Literal

from tokmend import filenames
from tokmend.collector import collector_paused
from tokmend.corpus.mix import Corpus, in_proportion, size
from tokmend.corpus.prepare import Text
from tokmend.errors import InputError
from tokmend.record import Record
from tokmend.report import Report
from tokmend.report.source import Source
from tokmend.report.tokenizer import MEASURED_ON, CorpusCounts, NewToken, NewTokens, TokenCounts
from tokmend.request import JobRequest
from tokmend.scripts.target import Target
from tokmend.source.repaired import read_report, resolve_original
from tokmend.source.resolve import resolve
from tokmend.stage import Workspace
from tokmend.stages.texts import write_texts
from tokmend.tokenizer.diagnose import diagnosis
from tokmend.tokenizer.diagnose.inputs import gather_inputs
from tokmend.tokenizer.format.file import TokenizerFile, write_tokenizer
from tokmend.tokenizer.format.original import read_original
from tokmend.tokenizer.repair import changes
from tokmend.tokenizer.repair.languages import count_corpus
from tokmend.tokenizer.repair.recipe import held_out_corpora

_ENOUGH_HELD_OUT_BYTES = 16_000
_LEAST_KEPT_IDS = 0.5


class Candidate(Record):
    """This is the model that is measured. The diagnosis beside it is of the original."""

    format_version: Literal[1] = 1
    source: Source
    target_pattern: str
    language: str | None
    tokens: TokenCounts
    corpora: tuple[CorpusCounts, ...]


@collector_paused()
def diagnose(workspace: Workspace) -> None:
    request, out, progress = workspace.request, workspace.out, workspace.progress
    progress("finding the models", 0)
    source = resolve(workspace.locate(request.model), need_weights=True)
    report = read_report(source)
    original = resolve_original(source, report, request.base)
    if filenames.TOKENIZER not in source.files:
        message = f"{request.model} has no {filenames.TOKENIZER}; give a repaired model"
        raise InputError("model-unsupported", message)
    old, new = read_original(original), read_original(source)
    if len(old.ids.items() & new.ids.items()) < _LEAST_KEPT_IDS * len(old.ids):
        message = f"{request.model} does not keep the token ids of {original.model}"
        raise InputError("wrong-base", f"{message}; give its own original with --base")

    progress("reading the text", 0.1)
    inputs = gather_inputs(request, original, workspace.locate, progress)
    assert inputs.text is not None
    text, source_name = _unseen(inputs.text, request, report)
    text = text if text is inputs.text else text.for_target(inputs.target)
    lines = text.split.held_out
    if not text.holds_enough_out:
        raise InputError(
            "corpus-too-small",
            f"only {size(lines):,} bytes of the corpus can be measured on, since a model's "
            "training text does not count; give 1 kB or more of new text",
        )
    inputs = replace(inputs, text=text)
    progress("measuring", 0.7)
    diagnosis.diagnose(inputs, None).write(out / filenames.DIAGNOSIS)
    write_tokenizer(old, out / filenames.ORIGINAL)
    _new_tokens(old, new, inputs.target).write(out / filenames.NEW_TOKENS)
    write_texts(inputs, workspace, held_out_source=source_name)
    Candidate(
        source=source,
        target_pattern=inputs.target.pattern.pattern,
        language=inputs.language and inputs.language.name.partition(" (")[0],
        tokens=TokenCounts(
            text=source_name, estimate=False, before=old.count(lines), after=new.count(lines)
        ),
        corpora=tuple(count_corpus(old, new, each) for each in held_out_corpora(inputs)),
    ).write(out / filenames.CANDIDATE)


def _unseen(text: Text, request: JobRequest, report: Report | None) -> tuple[Text, str]:
    """Every job holds the same passages out, so those are safe whatever a model was trained on.
    Where they are too few, all of a source is used, unless it is the model's own training text."""
    used = report.diagnosis.text if report else None
    learned = {used.digest, *used.corpus_digests} if used else set()

    def is_whole(corpus: Corpus) -> bool:
        is_new = learned.isdisjoint((corpus.split.digest, text.split.digest))
        return is_new and size(corpus.split.held_out) < _ENOUGH_HELD_OUT_BYTES

    if not any(map(is_whole, text.corpora)):
        return text, MEASURED_ON["held-out"]
    corpora = tuple(_all_held_out(each) if is_whole(each) else each for each in text.corpora)
    split = replace(text.split, held_out=in_proportion(corpora, request.corpus_weights))
    return replace(text, split=split, corpora=corpora), MEASURED_ON["corpus"]


def _all_held_out(corpus: Corpus) -> Corpus:
    split = corpus.split
    return replace(corpus, split=replace(split, held_out=[*split.held_out, *split.train]))


def _new_tokens(old: TokenizerFile, new: TokenizerFile, target: Target) -> NewTokens:
    """The measures ask only which ids are new, and how the original spells them."""
    fresh = [
        *changes.new_tokens(old, new),
        *changes.reach(old, new, target, every_mark=False).woken,
    ]
    tokens = (
        NewToken(id=new.ids[token], text=token, kind="new", count=0, old_ids=tuple(pieces))
        for token, pieces in zip(fresh, changes.old_ids(old, new, fresh), strict=True)
    )
    return NewTokens(total_count=0, tokens=tuple(tokens))
