"""Make each of the user's own terms one token, at the start of a line and after a space."""

from collections.abc import Sequence
from itertools import pairwise

from tokmend.errors import InputError
from tokmend.scripts.detect import main_scripts
from tokmend.scripts.target import Target
from tokmend.tokenizer.format.file import Pair, TokenizerFile
from tokmend.tokenizer.format.pretokens import PreTokenizer
from tokmend.tokenizer.format.reachability import unreachable
from tokmend.tokenizer.format.rule import TokenRule
from tokmend.tokenizer.repair.plan import Addition, Plan, apply_plan

MOST_TERMS, LONGEST_TERM = 10_000, 100


def check_terms(
    terms: Sequence[str], target: Target, excluded: Sequence[str], *, allow_ascii: bool
) -> None:
    """Refuse a term whose token would change text that has none of the target's characters."""
    if len(terms) > MOST_TERMS:
        message = f"--include-tokens has {len(terms):,} terms; give at most {MOST_TERMS:,}"
        raise InputError("term-refused", message)
    for number, term in enumerate(terms, start=1):
        if any(entry.casefold() in term.casefold() for entry in excluded):  # Errors are logged.
            message = f"term {number} of --include-tokens holds an entry of --exclude-tokens"
            raise InputError("term-refused", f"{message}; take it off one list")
        if len(term) > LONGEST_TERM:
            raise _refusal(term, f"is over {LONGEST_TERM} characters; give one term a line")
        if target.occurs_in(term) or (allow_ascii and term.isascii()):
            continue
        if term.isascii():
            way_out = "English and code that hold it; add --allow-ascii to accept that"
        else:
            script = main_scripts(term) or "other"
            way_out = f"{script} text; add its language to --language, or take it off the list"
        raise _refusal(term, f"has no {target.title} letter, so its token would change {way_out}")


def required_additions(
    original: TokenizerFile, plan: Plan, target: Target, terms: Sequence[str]
) -> tuple[Addition, ...]:
    """List what the terms are built from: some of the plan's additions, then more of their own.

    A word is joined by merges, which never cut into a longer word. A term that the pattern cuts
    in two can only be an added token.
    """
    if not terms:
        return ()
    base = apply_plan(original, plan, plan.additions)
    forms = [form for term in terms for form in _forms(base, term)]
    whole: set[str] = set()
    while True:
        builder = _Builder(original, base, target)
        needed = {form: builder.add(form, whole=form in whole) for form in forms}
        known = {each.token: each for each in (*plan.additions, *builder.made.values())}
        file = apply_plan(original, plan, [*known.values()])
        dead = unreachable(file, builder.made, target)
        failed = [
            form
            for form, ids in zip(forms, file.encode(forms), strict=True)
            if not _is_token_of(form, ids, file) or dead & _ancestors([needed[form]], known)
        ]
        if not failed:
            wanted = _ancestors([*needed.values()], known)
            return tuple(each for token, each in known.items() if token in wanted)
        if original.family != "byte-level-bpe" or whole.issuperset(failed):
            cause = "cannot be one token in this tokenizer; give its words one a line"
            raise _refusal(failed[0].strip(), cause)
        whole.update(failed)


class _Builder:
    def __init__(self, original: TokenizerFile, base: TokenizerFile, target: Target) -> None:
        self.made: dict[str, Addition] = {}
        self._base, self._target = base, target
        self._rule, self._cutter = TokenRule(original, target), PreTokenizer(base)

    def add(self, form: str, *, whole: bool) -> str:
        """Add what makes `form` one token, and return that token."""
        base = self._base
        pieces = [str(base.engine.id_to_token(each)) for each in base.encode([form])[0]]
        words = self._cutter.exact(form)
        if len(pieces) == 1 and base.ids[pieces[0]] != base.unknown_id:
            return pieces[0]
        if not base.is_bpe:
            return self._whole("".join(words))
        if base.family == "sentencepiece-bpe":
            pieces = self._without_bytes(pieces)
        elif whole or len(words) > 1 or not self._target.occurs_in(form):
            return self._whole(form)
        return self._merged(pieces)

    def _whole(self, token: str) -> str:
        if token not in self._base.ids:
            self.made.setdefault(token, Addition(token, None, 0, 0))
        return token

    def _without_bytes(self, pieces: list[str]) -> list[str]:
        """Byte fallback is never merged, so its characters are added first."""
        joined: list[str] = []
        data = b""
        for piece in [*pieces, ""]:
            if self._base.ids.get(piece) in self._base.byte_ids:
                data += bytes([int(piece[3:5], 16)])
            else:
                joined += [*map(self._whole, data.decode()), piece]
                data = b""
        return joined[:-1]

    def _merged(self, pieces: list[str]) -> str:
        while len(pieces) > 1:
            pairs = list(pairwise(pieces))
            # The merges of earlier terms come first, as they will in the tokenizer.
            earlier = {each.parts for each in map(self.made.get, map("".join, pairs)) if each}
            if known := [pair for pair in pairs if pair in earlier]:
                pair = min(known, key=lambda each: [*self.made].index("".join(each)))
            else:
                pair = max(pairs, key=self._is_free)
                if not self._is_free(pair)[0]:  # The caller will find that the term has failed.
                    break
                self.made["".join(pair)] = Addition("".join(pair), pair, 0, 0)
            at = pairs.index(pair)
            pieces = [*pieces[:at], "".join(pair), *pieces[at + 2 :]]
        return pieces[0]

    def _is_free(self, pair: Pair) -> tuple[bool, bool]:
        """Tell whether the pair makes a new token, and whether promise 1 allows that."""
        token = "".join(pair)
        data = self._base.to_bytes(token)
        is_new = token not in self._base.ids and token not in self.made
        return is_new, self._rule.allows(data) and self._rule.can_stand_alone(data)


def _forms(file: TokenizerFile, term: str) -> list[str]:
    """A tokenizer that puts a space before its text sees both places alike."""
    return [term] if file.continuation or PreTokenizer(file).adds_space else [term, f" {term}"]


def _is_token_of(form: str, ids: Sequence[int], file: TokenizerFile) -> bool:
    if len(ids) != 1 or ids[0] == file.unknown_id:
        return False
    return file.family != "byte-level-bpe" or "\ufffd" not in file.engine.decode(ids)


def _ancestors(tokens: list[str], known: dict[str, Addition]) -> set[str]:
    found = set()
    while tokens:
        if addition := known.get(tokens.pop()):
            found.add(addition.token)
            tokens += addition.parts or ()
    return found


def _refusal(term: str, cause: str) -> InputError:
    return InputError(
        "term-refused", f"the term {term[:LONGEST_TERM]!r} of --include-tokens {cause}"
    )
