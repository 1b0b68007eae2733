"""Gather the tokenizer, the target and the text, before any figure is drawn."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from tokmend.corpus import prepare
from tokmend.corpus.mix import Corpus
from tokmend.corpus.prepare import Text
from tokmend.corpus.read import read_entries, read_parallel
from tokmend.corpus.words import Words
from tokmend.errors import InputError
from tokmend.progress import Progress
from tokmend.report.source import Source
from tokmend.report.text import TextUsed
from tokmend.report.tokenizer import ScriptRank
from tokmend.request import JobRequest
from tokmend.scripts import detect
from tokmend.scripts.languages import Language
from tokmend.scripts.target import Target, target_of
from tokmend.tokenizer.diagnose.eval_text import EvalText
from tokmend.tokenizer.diagnose.ranking import rank_scripts
from tokmend.tokenizer.format.file import TokenizerFile
from tokmend.tokenizer.format.original import is_plain_bytes, read_original

_MEASURING_SAMPLE_BYTES = 512_000
_TRAINING_SAMPLE_BYTES = 128_000_000
_TELLING_CHARACTERS = 60_000


@dataclass(frozen=True)
class TokenizerInputs:
    request: JobRequest
    source: Source
    original: TokenizerFile
    target: Target
    language: Language | None
    text: Text | None
    """A repair learns from this. Only a diagnosis can do without."""
    excluded: tuple[str, ...]
    included: tuple[str, ...]
    eval_text: EvalText
    """This text is never learned from."""
    ranking: tuple[ScriptRank, ...]

    @property
    def words(self) -> Words:
        return self.text.split.words if self.text else Words(())

    @property
    def corpora(self) -> tuple[Corpus, ...]:
        return self.text.corpora if self.text else ()

    @cached_property
    def corpus_languages(self) -> list[Language | None]:
        """Find the language that each source resembles: one that was asked for, if it can be."""
        corpora, target = self.corpora, self.target
        texts = [" ".join(each.split.train[:2000])[:_TELLING_CHARACTERS] for each in corpora]
        return [detect.language_among(text, target.chosen, target.languages) for text in texts]

    @property
    def text_used(self) -> TextUsed | None:
        return self.text.used(has_parallel=bool(self.request.parallel)) if self.text else None


def gather_inputs(
    request: JobRequest, source: Source, locate: Callable[[str], str], progress: Progress
) -> TokenizerInputs:
    original = read_original(source)
    if request.kind == "repair" and is_plain_bytes(original):
        message = f"{source.model} reads bytes, so it has no vocabulary to repair"
        raise InputError("nothing-to-repair", f"{message}; choose a model with a tokenizer")
    trains = request.kind == "repair" and request.trains
    size = _TRAINING_SAMPLE_BYTES if trains else _MEASURING_SAMPLE_BYTES
    parallel = _read_parallel(request, locate)
    text = None
    if request.corpus:
        text = prepare.read_corpus(
            request.corpus,
            locate,
            sample_bytes=size,
            progress=progress,
            weights=request.corpus_weights,
        )
    own_lines = parallel[0] or (text.split.held_out + text.split.train[:2000] if text else ())
    own_text = " ".join(own_lines)[:_TELLING_CHARACTERS]
    ranking = rank_scripts(original) if request.kind != "repair" and not request.script else ()
    target = _choose_target(request, own_text, ranking)
    if text:
        prepare.require_script(text, target)
        text = text.for_target(target)
    elif request.kind == "repair":
        text = prepare.find_text(target, sample_bytes=size, progress=progress)
    elif not is_plain_bytes(original):  # A diagnosis should take seconds, so it streams nothing.
        text = prepare.lexicon_text(target)
    language = target.language or detect.resembled_language(own_text, target.languages)
    return TokenizerInputs(
        request=request,
        source=source,
        original=original,
        target=target,
        language=language,
        text=text,
        excluded=read_entries(request.exclude_tokens, locate),
        included=read_entries(request.include_tokens, locate),
        eval_text=_eval_text(
            parallel, text, (language and language.sample) or target.sample, target
        ),
        ranking=ranking,
    )


def _read_parallel(
    request: JobRequest, locate: Callable[[str], str]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    if request.parallel is None:
        return (), ()
    pairs = read_parallel(request.parallel, locate)
    return tuple(line for line, _ in pairs), tuple(english for _, english in pairs)


def _choose_target(request: JobRequest, own_text: str, ranking: tuple[ScriptRank, ...]) -> Target:
    """Take the script that was named, or the language's, or the text's, or the worst served."""
    if request.script or request.language:
        return target_of(request.script, request.language, request)
    script = detect.main_scripts(own_text) or ranking[0].script
    language = detect.latin_language(own_text).code if script == "Latin" else None
    return target_of(script, language, request)


def _eval_text(
    parallel: tuple[tuple[str, ...], tuple[str, ...]],
    text: Text | None,
    sample: tuple[str, ...],
    target: Target,
) -> EvalText:
    if lines := parallel[0]:
        if not target.occurs_in("".join(lines)):
            message = f"the first parallel file has no {target.title} letters"
            raise InputError("corpus-wrong-script", f"{message}; give the English one second")
        return EvalText(kind="parallel", lines=lines, translation=parallel[1])
    if text and text.holds_enough_out:
        return EvalText(
            kind="held-out", lines=tuple(text.split.held_out), others=text.held_out_others
        )
    if not sample:
        raise InputError(
            "corpus-required",
            f"there is no built-in {target.title} text to measure on; give a corpus of 50 kB "
            "or more with --corpus, so that some can be held out",
        )
    return EvalText(kind="built-in-sample", lines=sample)
