"""Compare the ways to repair a tokenizer on the same text."""

from collections.abc import Sequence

import regex

from tokmend.proof.tokens import TokenizerPair
from tokmend.report.comparison import Way, Ways
from tokmend.tokenizer.diagnose.inputs import TokenizerInputs
from tokmend.tokenizer.format.file import TokenizerFile, added_token
from tokmend.tokenizer.format.rule import split_whole
from tokmend.tokenizer.repair.learn import learn, with_pattern
from tokmend.tokenizer.repair.plan import Addition, apply_plan
from tokmend.tokenizer.repair.sizes import chosen_size

_INSIDE_A_WORD = regex.compile(r"(?<=[\p{L}\p{M}])[\p{L}\p{M}]")


def compare(inputs: TokenizerInputs) -> Ways:
    original, request, target, words = inputs.original, inputs.request, inputs.target, inputs.words
    full = learn(original, target, words, request, inputs.excluded, inputs.text).plan
    additions = full.additions[: chosen_size(full, request)]
    unchanged_pattern = request.model_copy(update={"regex": "keep"})
    kept = learn(original, target, words, unchanged_pattern, inputs.excluded, inputs.text).plan
    added = _with_added_tokens(original, additions)
    inside = _inside_word_share(added, original.size, inputs.eval_text.lines)
    ways = (
        _way("original", original, inputs),
        _way("pattern alone", with_pattern(original, target, words, request), inputs),
        _way("merges alone", apply_plan(original, kept, kept.additions[: len(additions)]), inputs),
        _way("added tokens", added, inputs).model_copy(update={"inside_word_share": inside}),
        _way("full repair", apply_plan(original, full, additions), inputs),
    )
    return Ways(measured_on=inputs.eval_text.kind, text=inputs.text_used, ways=ways)


def _way(name: str, file: TokenizerFile, inputs: TokenizerInputs) -> Way:
    original, lines = inputs.original, inputs.eval_text.lines
    tokens = file.count(lines)
    pair = TokenizerPair(original, file, inputs.target, (), lines=lines)
    return Way(
        name=name,
        new_tokens=len(file.ids.keys() - original.ids.keys()),
        tokens=tokens,
        premium=tokens / inputs.eval_text.english_tokens(original),
        other_text_changed=len(pair.changed),
    )


def _with_added_tokens(original: TokenizerFile, additions: Sequence[Addition]) -> TokenizerFile:
    """Add the full repair's tokens as `add_tokens` would, ahead of the pattern."""
    parts = (split_whole(original.to_bytes(addition.token)) for addition in additions)
    texts = dict.fromkeys(text for tail, text, start in parts if not tail and not start)
    fresh = enumerate((text for text in texts if text not in original.ids), original.size)
    tokens = [added_token(text, token_id) for token_id, text in fresh]
    return original.edited(added_tokens=original.added_tokens + tokens)


def _inside_word_share(file: TokenizerFile, first_id: int, lines: Sequence[str]) -> float:
    encodings = file.engine.encode_batch(list(lines), add_special_tokens=False)
    inside = [
        bool(_INSIDE_A_WORD.match(line, start))
        for line, encoding in zip(lines, encodings, strict=True)
        for token_id, (start, _) in zip(encoding.ids, encoding.offsets, strict=True)
        if token_id >= first_id
    ]
    return sum(inside) / max(len(inside), 1)
