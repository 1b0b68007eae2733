"""Build the repaired tokenizer from a recipe, with an account of what changed."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Literal

from tokmend.corpus.words import Words
from tokmend.errors import InputError
from tokmend.report.tokenizer import (
    MEASURED_ON,
    NewToken,
    NewTokens,
    Rebuild,
    Replacement,
    TokenCounts,
)
from tokmend.tokenizer.diagnose.findings.catalogue import remaining
from tokmend.tokenizer.diagnose.findings.evidence import Evidence
from tokmend.tokenizer.format import pattern, specials
from tokmend.tokenizer.format.file import TokenizerFile
from tokmend.tokenizer.format.measure import example, measure
from tokmend.tokenizer.format.pieces import show_bytes
from tokmend.tokenizer.format.pretokens import PreTokenizer
from tokmend.tokenizer.format.reachability import unreachable
from tokmend.tokenizer.repair import changes
from tokmend.tokenizer.repair.languages import count_corpus, neighbours
from tokmend.tokenizer.repair.plan import Addition, apply_plan
from tokmend.tokenizer.repair.recipe import Recipe

_EXAMPLES = 3


@dataclass(frozen=True)
class Repair:
    original: TokenizerFile
    file: TokenizerFile
    recipe: Recipe
    additions: Sequence[Addition]
    """These are the recipe's additions that some text produces."""
    reach: changes.Reachability
    replacements: tuple[Replacement, ...]
    """These are recycled ids and renamed specials."""


def repair(original: TokenizerFile, recipe: Recipe) -> Repair:
    target, additions = recipe.target, recipe.additions
    while True:
        file = specials.renamed(apply_plan(original, recipe.plan, additions), recipe.renamed)
        dead = unreachable(file, (addition.token for addition in additions), target)
        if not dead:
            break
        additions = _without(additions, dead, keeps_parts=original.is_bpe)
    if file is original:
        raise InputError(
            "nothing-to-repair",
            f"with this text and these options nothing would change for {target.title}; give "
            "more text with --corpus, or more tokens with --new-tokens",
        )
    reach = changes.reach(original, file, target, every_mark=recipe.regex == "portable")
    return Repair(original, file, recipe, additions, reach, changes.replacements(original, file))


def _without(
    additions: Sequence[Addition], dead: set[str], *, keeps_parts: bool
) -> tuple[Addition, ...]:
    gone = set(dead)
    for token, parts, _, _ in additions:
        if keeps_parts and parts and not gone.isdisjoint(parts):
            gone.add(token)
    return tuple(addition for addition in additions if addition.token not in gone)


def list_new_tokens(repair: Repair) -> NewTokens:
    old, new = repair.original, repair.file
    renamed = {each.new_token for each in repair.recipe.renamed}
    fresh = [token for token in changes.new_tokens(old, new) if token not in renamed]
    tokens = [*fresh, *repair.reach.woken]
    counts = _counts(new, repair.recipe, repair.additions)

    def kind(token: str) -> Literal["new", "recycled", "woken"]:
        return "woken" if token in old.ids else "recycled" if new.ids[token] < old.size else "new"

    listed = (
        NewToken(
            id=new.ids[token],
            text=show_bytes(new.to_bytes(token)),
            kind=kind(token),
            count=max(counts[token], 0),
            old_ids=tuple(ids),
        )
        for token, ids in zip(tokens, changes.old_ids(old, new, tokens), strict=True)
    )
    with_inherited = _with_inherited(list(listed), repair.recipe.inherited, old, counts)
    return NewTokens(total_count=counts.total(), tokens=with_inherited)


def _with_inherited(
    listed: list[NewToken], inherited: Sequence[NewToken], old: TokenizerFile, counts: Counter[str]
) -> tuple[NewToken, ...]:
    """Add the ids that an earlier repair left without rows, and spell none with such ids."""
    if not inherited:
        return tuple(listed)
    earlier = {token.id: token for token in inherited}
    by_id = {old.ids[token]: count for token, count in counts.items() if token in old.ids}
    tokens = {
        token.id: token.model_copy(update={"count": max(by_id.get(token.id, 0), 0)})
        for token in inherited
    }
    for token in listed:
        pieces = (earlier[each].old_ids if each in earlier else (each,) for each in token.old_ids)
        tokens[token.id] = token.model_copy(update={"old_ids": tuple(chain.from_iterable(pieces))})
    return tuple(tokens.values())


def _counts(file: TokenizerFile, recipe: Recipe, additions: Sequence[Addition]) -> Counter[str]:
    if file.is_bpe:
        return recipe.plan.counts_with(additions)
    ids = file.tally(recipe.counted_lines)
    return Counter({token: ids[each] for token, each in file.ids.items() if each in ids})


def describe(repair: Repair, *, other_scripts_changed: Sequence[str]) -> Rebuild:
    old, new, recipe = repair.original, repair.file, repair.recipe
    eval_text = recipe.eval_text
    before, after = measure(old, eval_text.lines), measure(new, eval_text.lines)
    words = Evidence(old, recipe.target, eval_text.lines, Words(()), before).real_words[:_EXAMPLES]
    if not PreTokenizer(old).adds_space and not old.continuation:  # As they stand in a sentence.
        text = "\n".join(eval_text.lines)
        words = [f" {word}" if f" {word}" in text else word for word in words]
    own = (each.name for each in recipe.target.languages if each.code == recipe.text_language)
    measured = [corpus.language for corpus in recipe.corpora] or list(own)
    estimates, unestimated = neighbours(
        old, new, recipe.target, measured=measured, learned=recipe.learned_samples
    )
    private = [new.to_bytes(token) for token in recipe.names_and_numbers if token in new.ids]
    names = tuple(dict.fromkeys(show_bytes(data).strip() for data in private))
    return Rebuild(
        strategy="extend" if recipe.plan.recyclable is None else "in-place",
        regex=recipe.regex,
        pattern_before=pattern.word_pattern(old),
        pattern_after=pattern.word_pattern(new),
        llama_cpp_pre_tokenizer=pattern.llama_cpp_type(new) if recipe.regex == "portable" else None,
        vocabulary_before=old.size,
        vocabulary_after=new.size,
        new_tokens=new.size - old.size,
        woken_ids=tuple(old.ids[token] for token in repair.reach.woken),
        stranded_ids=tuple(old.ids[token] for token in repair.reach.stranded),
        recycled_ids=tuple(each.id for each in repair.replacements if each not in recipe.renamed),
        renamed_specials=recipe.renamed,
        target=TokenCounts(
            text=MEASURED_ON[eval_text.kind],
            estimate=eval_text.estimate,
            before=before.tokens,
            after=after.tokens,
        ),
        all_text=_all_text(repair, before.tokens, after.tokens),
        premium_before=before.tokens / eval_text.english_tokens(old),
        premium_after=after.tokens / eval_text.english_tokens(new),
        byte_fallback_share_after=after.byte_fallback_share,
        unknown_share_after=after.unknown_share,
        examples_before=tuple(example(old, word) for word in words),
        examples_after=tuple(example(new, word) for word in words),
        neighbours=estimates,
        more_neighbours=unestimated,
        corpora=tuple(count_corpus(old, new, corpus) for corpus in recipe.corpora),
        names_and_numbers=names,
        names_left_out=recipe.plan.names_left_out,
        other_scripts_changed=tuple(other_scripts_changed),
        remaining_findings=remaining(
            Evidence(new, recipe.target, eval_text.lines, Words(()), after)
        ),
        notes=tuple(_notes(repair)),
    )


def _all_text(repair: Repair, before: int, after: int) -> TokenCounts | None:
    if not (others := repair.recipe.eval_text.others):
        return None
    return TokenCounts(
        text="all held-out text, in any script",
        estimate=False,
        before=before + repair.original.count(others),
        after=after + repair.file.count(others),
    )


def _notes(repair: Repair) -> Iterator[str]:
    old, new, recipe = repair.original, repair.file, repair.recipe
    if dropped := len(recipe.additions) - len(repair.additions):
        yield f"{dropped:,} learned tokens were left out, because no text produced them."
    if recipe.plan.normalizer:
        yield "The normaliser now keeps the target's marks, and strips other accents as before."
    added = new.added_names - old.added_names - {each.new_token for each in recipe.renamed}
    if whole := sum(len(token) == 1 for token in added):
        yield (
            f"{whole:,} characters are added tokens, because their first bytes also begin "
            "characters of other scripts."
        )
    if terms := len({token.strip() for token in added if len(token) > 1}):
        yield f"{terms:,} of the request's terms are added tokens, which match inside words too."
    if names := len(recipe.plan.names_left_out):
        yield f"{names:,} words of the chats got no token, since they look like names or numbers."
