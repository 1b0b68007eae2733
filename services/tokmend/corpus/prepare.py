"""A job's text is the request's corpus, else FineWeb-2, else the lexicon."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from operator import not_
from typing import Literal

from fontTools.unicodedata import script, script_name

from tokmend.corpus.chats import Conversations
from tokmend.corpus.counts import KEPT_BYTES
from tokmend.corpus.fineweb import fineweb2, fineweb_english
from tokmend.corpus.lexicon import LEXICON, read_lexicon
from tokmend.corpus.mix import LEAST_HELD_OUT_BYTES, Corpus, mix, size
from tokmend.corpus.read import RecordCounts, read_blocks
from tokmend.corpus.repeats import Repeats
from tokmend.corpus.split import Split, split_text
from tokmend.errors import InputError
from tokmend.hub import UnreachableError
from tokmend.progress import Progress
from tokmend.report import figures
from tokmend.report.text import ChatsRead, TextKind, TextUsed
from tokmend.request import MOST_WEIGHTS
from tokmend.scripts.detect import main_scripts
from tokmend.scripts.target import Target

FINEWEB_BYTES = 100_000_000
ENGLISH_BYTES = 32_000_000
_LEAST_TARGET_SHARE = 0.01
_CHARACTERS_READ = 2_000_000
_MOST_NAMED = 12


@dataclass(frozen=True)
class Text:
    split: Split
    kind: TextKind
    sources: tuple[str, ...]
    records: tuple[RecordCounts, ...] = ()
    corpora: tuple[Corpus, ...] = ()
    """These are the parts of the request's own text, one for each source."""
    conversations: tuple[str, ...] = ()
    """What was said in each conversation of the sources that hold chats."""
    languages: tuple[str, ...] = ()
    """These were sampled from FineWeb-2."""
    held_out_others: tuple[str, ...] = ()
    """Held-out passages in other scripts, which the target's figures leave out."""

    def for_target(self, target: Target) -> "Text":
        own, others = by_language(self.split.held_out, target)
        split = replace(self.split, held_out=list(own))
        return replace(self, split=split, held_out_others=others)

    @property
    def holds_enough_out(self) -> bool:
        return size(self.split.held_out) >= LEAST_HELD_OUT_BYTES

    def used(self, *, has_parallel: bool) -> TextUsed:
        bounded = (
            f"Merges were learned from the most frequent distinct words, {figures.size(KEPT_BYTES)}"
            " at most; rarer ones were left out to bound memory."
        )
        sampled = f"The sample's languages are {', '.join(self.languages)}."
        instead: Literal["parallel", "built-in-sample"]
        instead = "parallel" if has_parallel else "built-in-sample"
        return TextUsed(
            kind=self.kind,
            sources=self.sources,
            digest=self.split.digest,
            train_bytes=self.split.train_bytes,
            held_out_bytes=size(self.split.held_out),
            held_out_from="same-text" if self.holds_enough_out else instead,
            records_read=sum(each.read for each in self.records) if self.records else None,
            records_passed_over=sum(each.passed_over for each in self.records)
            if self.records
            else None,
            chats=self._chats_read(),
            left_unread=_left(self.records),
            corpus_digests=tuple(corpus.split.digest for corpus in self.corpora),
            notes=(bounded,) * self.split.pruned + (sampled,) * bool(self.languages),
        )

    def _chats_read(self) -> ChatsRead | None:
        logs = [each.chats for each in self.records if each.chats.count]
        if not logs:
            return None
        return ChatsRead(
            count=sum(log.count for log in logs),
            conversations=len(self.conversations),
            fields=tuple(sorted({name for log in logs for name in log.fields})[:_MOST_NAMED]),
            turns=dict(sum((log.roles for log in logs), Counter[str]()).most_common(_MOST_NAMED)),
        )


def read_corpus(
    sources: Sequence[str],
    locate: Callable[[str], str],
    *,
    sample_bytes: int,
    progress: Progress,
    weights: Sequence[float] = (),
) -> Text:
    """Each source is split on its own, unless there are too many to hold in memory."""
    groups = [[each] for each in sources] if len(sources) <= MOST_WEIGHTS else [list(sources)]
    digest, repeats, corpora, counts = hashlib.sha256(), Repeats(), [], []
    for group in groups:
        name, records = ", ".join(group[:3]) + ", ..." * (len(group) > 3), RecordCounts()
        blocks = _reported(read_blocks(group, locate, records), progress)
        split = split_text(blocks, sample_bytes=sample_bytes, hashed=digest.update, repeats=repeats)
        if not split.train and not split.held_out:
            way_out = "give a source that does"
            if records.left:
                way_out = (
                    f"to read a field that was left, add it, as in #{next(iter(records.left))}"
                )
            raise InputError("corpus-empty", f"{name} holds no text; {way_out}")
        if records.left:
            progress(f"{name}: left unread: {', '.join(_left([records]))}", 0.1)
        corpora.append(Corpus(name, split))
        counts.append(records)
    corpora, conversations = _conversations(corpora, counts)
    split = corpora[0].split
    if len(corpora) > 1:
        split = mix(corpora, weights, digest=digest.hexdigest(), sample_bytes=sample_bytes)
    return Text(split, "corpus", tuple(sources), tuple(counts), tuple(corpora), conversations)


def _conversations(
    corpora: Sequence[Corpus], counts: Sequence[RecordCounts]
) -> tuple[list[Corpus], tuple[str, ...]]:
    """Return the sources with their chats, and what was said in each conversation of them all."""
    found, joined, passages = [], Conversations(), list[str]()
    for corpus, records in zip(corpora, counts, strict=True):
        chats = records.chats.sample()
        for chat in chats:
            joined.add(chat)
        messages = [chat.messages for chat in chats]
        found.append(Corpus.of_chats(corpus.source, corpus.split, messages) if chats else corpus)
        if chats and records.chats.count < records.read:
            # In a folder that has other text too, each passage of that stands for a conversation.
            said = "\n".join(each["content"] for chat in messages for each in chat)
            in_chats = set(said.replace("\r", "\n").split("\n"))
            passages += (line for line in corpus.split.train if line not in in_chats)
    return found, (*joined.texts(), *passages)


def _left(counts: Iterable[RecordCounts]) -> tuple[str, ...]:
    fields = sum((each.left for each in counts), Counter[str]())
    named = tuple(name[:80] for name, _ in fields.most_common(_MOST_NAMED))
    return named + (f"{len(fields) - len(named)} more",) * (len(fields) > len(named))


def by_language(passages: Sequence[str], target: Target) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the target's passages and the others. Where none is mainly its, any with it counts."""
    is_own = [*map(target.is_language_of, passages)]
    is_own = is_own if any(is_own) else [*map(target.occurs_in, passages)]
    return tuple(compress(passages, is_own)), tuple(compress(passages, map(not_, is_own)))


def require_script(text: Text, target: Target) -> None:
    """Refuse a corpus that lacks one of the target's scripts, for which nothing would be saved."""
    missing, has_some = _missing_script(text, target)
    if missing:
        actual = main_scripts("".join(_samples(text)))
        raise InputError(
            "corpus-wrong-script",
            f"the corpus is {f'written in {actual}' if actual else 'without letters'}, with "
            f"{'almost ' * has_some}no {missing} letters; change the script or the corpus",
        )


def _missing_script(text: Text, target: Target) -> tuple[str | None, bool]:
    """Name a script that no source has enough of, and say whether there is any at all."""
    letters, writings = [*map(Counter, _samples(text))], target.writings
    for codes in writings:
        found = [
            sum(n for c, n in each.items() if c in target.characters and script(c) in codes)
            for each in letters
        ]
        # A Latin language's own letters can be rare in it, and so can one script among several.
        least = 0 if "Latn" in codes else _LEAST_TARGET_SHARE / len(writings) ** 2
        if not any(n > least * each.total() for n, each in zip(found, letters, strict=True)):
            name = ", ".join(map(script_name, codes)) if len(writings) > 1 else target.title
            return name, any(found)
    return None, True


def _samples(text: Text) -> list[str]:
    splits = [corpus.split for corpus in text.corpora] or [text.split]
    most = _CHARACTERS_READ // len(splits)
    return ["".join((*each.held_out, *each.train[:5000]))[:most] for each in splits]


def find_text(target: Target, *, sample_bytes: int, progress: Progress) -> Text:
    """Find text for a request that brought none."""
    if found := fineweb2(target, max_bytes=FINEWEB_BYTES):
        step = f"reading FineWeb-2 in {', '.join(found.languages)}"
        progress(step, 0.1)
        split = split_text(_reported(found.blocks(), progress, step), sample_bytes=sample_bytes)
        text: Text | None = Text(split, "fineweb-2", found.sources, languages=found.languages)
    else:
        text = lexicon_text(target)
    missing = _missing_script(text, target)[0] if text else target.title
    if text and missing is None:
        return text
    raise InputError(
        "corpus-required",
        f"there is no {missing} text to learn from, in FineWeb-2 or in the lexicon, that "
        "this machine can reach; give some with --corpus",
    )


def lexicon_text(target: Target) -> Text | None:
    """Return None where the lexicon lacks the script, or is out of reach for more than a moment."""
    try:
        split = read_lexicon(target)
    except (InputError, UnreachableError):
        return None
    return Text(split, "lexicon", (LEXICON,)) if split else None


def find_english(
    replay: Sequence[str], locate: Callable[[str], str], progress: Progress
) -> tuple[list[str], str] | None:
    """Find English passages and their source. With None, the original model writes some."""
    if replay:
        split = read_corpus(replay, locate, sample_bytes=ENGLISH_BYTES, progress=progress).split
        return split.train + split.held_out, ", ".join(replay)
    if found := fineweb_english(max_bytes=ENGLISH_BYTES):
        split = split_text(found.blocks(), sample_bytes=ENGLISH_BYTES)
        return split.train + split.held_out, ", ".join(found.sources)
    return None


def _reported(
    blocks: Iterable[bytes], progress: Progress, step: str = "reading the text"
) -> Iterator[bytes]:
    read = 0
    for block in blocks:
        read += len(block)
        progress(step, 0.1, megabytes=read / 1e6)
        yield block
