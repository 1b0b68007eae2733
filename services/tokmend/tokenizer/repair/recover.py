"""Read a finished repair's plan back from its files, so that a sibling can be given the same."""

from collections import Counter
from collections.abc import Sequence

from tokmend.report.tokenizer import NewTokens, Replacement
from tokmend.tokenizer.format.file import Pair, TokenizerFile
from tokmend.tokenizer.repair import changes
from tokmend.tokenizer.repair.plan import Addition, Plan, Revival


def recover_plan(
    base: TokenizerFile, repaired: TokenizerFile, renamed: Sequence[Replacement], listed: NewTokens
) -> Plan:
    specials = {each.new_token for each in renamed}
    fresh = [token for token in changes.new_tokens(base, repaired) if token not in specials]
    # A repair takes some of the old merges out, and puts its own at the end.
    old, new = iter(_merges(base)), _merges(repaired)
    kept = next((at for at, merge in enumerate(new) if merge not in old), len(new))
    parts = {"".join(merge): merge for merge in new[kept:] if "".join(merge) not in base.ids}
    revived = tuple(merge for merge in new[kept:] if "".join(merge) in base.ids)
    dead = {"".join(merge) for merge in {*_merges(base)} - {*new[:kept]}}
    recycled = {each.new_token: each.old_token for each in changes.replacements(base, repaired)}
    in_place = any(token in recycled for token in fresh)
    if in_place:
        ranks = {token: rank for rank, token in enumerate(parts)}
        fresh.sort(key=lambda token: ranks.get(token, -1))
    by_id = {token.id: token.count for token in listed.tokens}
    counts = Counter({token: by_id[at] for token, at in repaired.ids.items() if at in by_id})
    counts[""] = listed.total_count - counts.total()  # This stands for all the other tokens.
    scores = dict(repaired.model["vocab"]) if base.family == "unigram" else {}
    normalizer = repaired.data.get("normalizer")
    return Plan(
        pre_tokenizer=repaired.data.get("pre_tokenizer"),
        normalizer=normalizer if normalizer != base.data.get("normalizer") else None,
        revival=Revival(merges=revived, dead=tuple(sorted(dead))),
        recyclable=tuple(recycled[token] for token in fresh) if in_place else None,
        additions=tuple(Addition(token, parts.get(token), 0, 0) for token in fresh),
        counts=counts,
        scores={token: scores[token] for token in fresh if scores},
    )


def has_same_vocabulary(first: TokenizerFile, second: TokenizerFile) -> bool:
    """Tell whether two tokenizers differ only in their added tokens, as a chat model's may."""
    added = first.added_names | second.added_names
    differing = {token for token, _ in first.vocab.items() ^ second.vocab.items()}
    return (
        first.family == second.family and differing <= added and _merges(first) == _merges(second)
    )


def _merges(file: TokenizerFile) -> list[Pair]:
    return [(left, right) for left, right in file.merges]
