"""Learn a repair: the pattern, the missing characters, then BPE on top of the old merges."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import regex

from tokmend.collector import collector_paused
from tokmend.corpus.prepare import Text
from tokmend.corpus.words import Words
from tokmend.errors import InputError
from tokmend.request import JobOptions
from tokmend.scripts.target import Target
from tokmend.tokenizer.diagnose.findings.splits import is_split
from tokmend.tokenizer.format import pattern
from tokmend.tokenizer.format.file import TokenizerFile
from tokmend.tokenizer.format.marks import keeping_marks
from tokmend.tokenizer.format.pretokens import PreTokenizer
from tokmend.tokenizer.format.rule import TokenRule
from tokmend.tokenizer.repair.bpe import MergeSearch
from tokmend.tokenizer.repair.characters import ESSENTIAL, missing_characters
from tokmend.tokenizer.repair.plan import Addition, Plan, Revival, apply_plan
from tokmend.tokenizer.repair.private import (
    LEAST_CONVERSATIONS,
    Names,
    spellings,
    without,
    without_entries,
)
from tokmend.tokenizer.repair.revival import revive_at_new_ids, revive_in_place
from tokmend.tokenizer.repair.symbols import Segmenter, Segments
from tokmend.tokenizer.repair.uses import LearnedMerges

FORECAST_TOKENS = 32_000
"""The curve goes this far whatever was asked for, since the longer run costs little more."""
LEAST_USES = 2
LONGEST_TOKEN_BYTES = 72
"""Past this a token is a repeated sentence, not a word."""
_WORTH_A_PATTERN, _DRAWN_WORDS = 0.02, 4000
"""llama.cpp cannot follow a new pattern, so its cuts must be this share of the tokens."""


@dataclass(frozen=True)
class LearnedPlan:
    """This pairs a plan with the segmenter of the tokenizer that its additions build on."""

    plan: Plan
    segmenter: Segmenter


@collector_paused()
def learn(
    original: TokenizerFile,
    target: Target,
    words: Words,
    options: JobOptions,
    excluded: Sequence[str] = (),
    text: Text | None = None,
) -> LearnedPlan:
    """`words` are of `text`. A token from its chats must stand in many, and be no name."""
    file = with_pattern(original, target, words, options)
    plan = _revive(file, target, words, options)
    if options.regex != "keep" and (kept := keeping_marks(original, target)) is not original:
        original = kept
        plan = plan.model_copy(update={"normalizer": kept.data["normalizer"]})
    base = apply_plan(original, plan, ())
    rule = TokenRule(original, target)
    # Without a revival the vocabulary is the original's, whose engine is needed anyway.
    characters = missing_characters(base if plan.revival.dead else original, target, words, rule)
    added = [token["content"] for token in base.added_tokens if target.occurs_in(token["content"])]
    if base.family == "byte-level-bpe":
        added += [character.token for character in characters]
    segmenter = Segmenter(base, cut_at=added)
    entries = spellings(excluded)
    segments = segmenter.segment(without_entries(words, entries))
    most = max(options.new_tokens or 0, FORECAST_TOKENS)
    if plan.recyclable is not None:
        most = len(plan.recyclable) - len(plan.revival.characters)
    usable = {*base.vocab, *(character.token for character in characters)}
    names = Names(text.conversations if text else ())
    allowed = _MergeFilter(original, rule, usable, sorted(entries), names)
    learned = LearnedMerges(segmenter, {})
    merges = list(_merges(base, learned, segments, allowed, most))
    counts = segmenter.counts(segments)
    if words.unweighted:
        true_counts = segmenter.counts(segmenter.segment(words.unweighted))
        uses, scale = learned.uses(words.unweighted), true_counts.total() / counts.total()
        characters = _unweighted(characters, uses, scale)
        merges = [each for each in _unweighted(merges, uses, scale) if each.uses >= LEAST_USES]
        counts = true_counts
    if text and text.conversations:
        merges = _in_many_conversations(merges, learned, text, names)
    # No merge gains more than its parts do, and the sort is stable, so parts stay in front.
    additions = sorted([*characters, *merges], key=lambda addition: -addition.gain)[:most]
    left_out = tuple(sorted(filter(target.occurs_in, names.words | names.numbers)))
    fields = {"additions": tuple(additions), "counts": dict(counts), "names_left_out": left_out}
    return LearnedPlan(plan.model_copy(update=fields), segmenter)


def _unweighted(additions: Sequence[Addition], uses: Counter[str], scale: float) -> list[Addition]:
    """Give each its true uses. Its gain stays that on the mix, scaled to the text's length."""
    return [
        Addition(token, parts, uses[token], gain if gain == ESSENTIAL else round(gain * scale))
        for token, parts, _, gain in additions
    ]


def _in_many_conversations(
    merges: Sequence[Addition], learned: LearnedMerges, text: Text, names: Names
) -> list[Addition]:
    unnamed = [without(names.words, each) for each in text.conversations]
    said = learned.records(unnamed, LEAST_CONVERSATIONS)
    others = (each for each in text.corpora if not each.has_chats)
    elsewhere = learned.uses(Words(tuple(g for each in others for g in each.split.words.groups)))
    return [
        merge
        for merge in merges
        if said[merge.token] >= LEAST_CONVERSATIONS or elsewhere[merge.token] >= LEAST_USES
    ]


def with_pattern(
    original: TokenizerFile, target: Target, words: Words, options: JobOptions
) -> TokenizerFile:
    """A pattern that does the target little harm is left as it is."""
    if options.regex == "keep" or not is_split(original, target, words):
        return original
    if options.regex == "portable":
        return pattern.portable(original)
    scoped, lines = pattern.scoped(original, target), _running_words(words) or target.sample
    joined = PreTokenizer(original).count(lines) - PreTokenizer(scoped).count(lines)
    return scoped if joined >= _WORTH_A_PATTERN * original.count(lines) else original


def _running_words(words: Words) -> list[str]:
    """Draw words as often as the text has them."""
    rng, groups = random.Random(0), [(count, text.split("\n")) for count, text in words.groups]
    weights = [count * len(group) for count, group in groups]
    drawn = rng.choices(groups, weights, k=_DRAWN_WORDS) if any(weights) else []
    return [rng.choice(group) for _, group in drawn]


def _revive(file: TokenizerFile, target: Target, words: Words, options: JobOptions) -> Plan:
    pre_tokenizer = file.data.get("pre_tokenizer")
    if options.strategy == "extend":
        revival = revive_at_new_ids(file, target)
        fits = options.new_tokens is None or len(revival.characters) <= options.new_tokens
        return Plan(pre_tokenizer=pre_tokenizer, revival=revival if fits else Revival())
    missing = missing_characters(file, target, words, TokenRule(file, target))
    wanted = Counter({each.token: each.uses for each in missing if file.model.get("byte_fallback")})
    revival, recyclable = revive_in_place(file, target, wanted, options.new_tokens or 0)
    if not recyclable:
        raise InputError(
            "no-dead-tokens",
            "this tokenizer has no unreachable tokens whose ids could be reused; "
            "use --strategy extend",
        )
    return Plan(pre_tokenizer=pre_tokenizer, revival=revival, recyclable=recyclable)


class _MergeFilter:
    """This decides which merges may be made."""

    def __init__(
        self,
        original: TokenizerFile,
        rule: TokenRule,
        usable: set[str],
        excluded: Sequence[str],
        names: Names,
    ) -> None:
        self._original, self._rule, self._usable = original, rule, usable
        self._names = names
        entries = (regex.escape(entry.encode()) for entry in excluded)
        self._excluded = regex.compile(b"|".join(entries) or b"(?!)")

    def admits(self, left: str, right: str, token: str) -> bool:
        original = self._original
        if original.is_bpe and (token in original.ids or not self._usable >= {left, right}):
            return False
        if original.merges_are_strings and " " in token:
            return False
        data = original.to_bytes(token)
        if len(data) > LONGEST_TOKEN_BYTES or not self._rule.allows(data):
            return False
        if self._excluded.search(data) or not self._rule.can_stand_alone(data):
            return False
        if self._names.is_private(data):
            return False
        self._usable.add(token)
        return True


def _merges(
    base: TokenizerFile,
    learned: LearnedMerges,
    segments: Segments,
    allowed: _MergeFilter,
    most: int,
) -> Iterator[Addition]:
    """Yield the new tokens, and note every merge in `learned`."""
    segmenter = learned.segmenter
    search = MergeSearch(segments.symbols, segments.weights, least=LEAST_USES)
    known, found = set(base.ids), 0
    for left_symbol, right_symbol, uses in search:
        if found >= most:
            return
        left, right = segmenter.names[left_symbol], segmenter.names[right_symbol]
        token = segmenter.joined(left, right)
        if allowed.admits(left, right, token):
            search.accept(segmenter.number(token))
            learned.parts.setdefault(token, (left, right))
            if token not in known:  # A word that came as characters can pass through old pieces.
                known.add(token)
                found += 1
                yield Addition(token, (left, right), uses, gain=uses)
