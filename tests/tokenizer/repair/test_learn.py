import random
from collections import Counter
from itertools import pairwise

import pytest

from tests.support.repairs import FAMILIES, learned, made_up_text, small_tokenizer
from tokmend.corpus.split import split_text
from tokmend.corpus.words import Words
from tokmend.request import JobOptions
from tokmend.scripts.target import resolve_target
from tokmend.tokenizer.format import pattern
from tokmend.tokenizer.format.bytelevel import unspell
from tokmend.tokenizer.format.file import read_tokenizer
from tokmend.tokenizer.format.reachability import unreachable
from tokmend.tokenizer.format.rule import TokenRule
from tokmend.tokenizer.repair.learn import learn
from tokmend.tokenizer.repair.plan import apply_plan
from tokmend.tokenizer.repair.sizes import chosen_size, token_counts

DEVANAGARI = resolve_target("Devanagari")


def tiny(tmp_path, family="qwen3"):
    return read_tokenizer(small_tokenizer(tmp_path, family) / "tokenizer.json")


def words_in(text):
    return split_text([text.encode()], sample_bytes=0).words


def reference_merges(file, counts, allowed):
    """Textbook BPE on top of what the tokenizers library makes of each word."""
    numbers, merges, words = dict(file.ids), [], []
    for word, count in counts.items():
        for piece, _ in file.engine.pre_tokenizer.pre_tokenize_str(word):
            words.append(([token.value for token in file.engine.model.tokenize(piece)], count))
    while True:
        pairs = Counter()
        for symbols, count in words:
            for pair in pairwise(symbols):
                pairs[pair] += count
        usable = [p for p, uses in pairs.items() if uses >= 2 and allowed(unspell("".join(p)))]
        if not usable:
            return merges
        best = min(usable, key=lambda pair: (-pairs[pair], numbers[pair[0]], numbers[pair[1]]))
        merges.append(best)
        numbers.setdefault("".join(best), len(numbers))
        for symbols, _ in words:
            at = 0
            while at < len(symbols) - 1:
                if (symbols[at], symbols[at + 1]) == best:
                    symbols[at : at + 2] = ["".join(best)]
                at += 1


@pytest.mark.parametrize("seed", range(6))
def test_merges_equal_a_plain_reference(tmp_path, seed):
    dice, original = random.Random(seed), tiny(tmp_path)
    letters = "कककखगमािे्\u200dthe.1"[: 3 + 3 * seed]
    counts = {
        dice.choice(["", " "]) + "".join(dice.choices(letters, k=dice.randint(1, 7))): count
        for count in dice.choices([1, 1, 2, 3, 40], k=80)
    }
    words = Words.of((word.encode(), count) for word, count in counts.items())
    plan = learn(original, DEVANAGARI, words, JobOptions()).plan
    rule = TokenRule(original, DEVANAGARI)
    expected = reference_merges(
        pattern.scoped(original, DEVANAGARI),
        counts,
        lambda data: rule.allows(data) and rule.can_stand_alone(data),
    )
    assert len(expected) > 5
    assert [addition.parts for addition in plan.additions] == expected


@pytest.mark.parametrize("family", FAMILIES)
def test_one_run_of_merges_forecasts_every_size_exactly(tmp_path, family):
    original, text = tiny(tmp_path, family), made_up_text("ne")
    learned = learn(original, DEVANAGARI, words_in(text), JobOptions())
    lines, sizes, plan = made_up_text("hi", 20).splitlines(), [0, 7, 60, 400], learned.plan
    built = [apply_plan(original, plan, plan.additions[:size]).count(lines) for size in sizes]
    assert token_counts(original, learned, lines, sizes) == built
    assert len(set(built)) > 2


def test_the_default_size_grows_with_the_text(tmp_path):
    original, sizes = tiny(tmp_path), []
    for lines in (20, 1500):
        plan = learn(original, DEVANAGARI, words_in(made_up_text("ne", lines)), JobOptions()).plan
        sizes.append(chosen_size(plan, JobOptions()))
    assert sizes[0] < sizes[1] <= len(plan.additions)


def test_no_token_is_only_a_step_on_the_way_to_a_joiner(tmp_path):
    original, word = tiny(tmp_path), "गर्\u200dयो"
    text = "".join(f"{number} {word} गर्\u200cयो\n" for number in range(50))
    repaired = learned(original, DEVANAGARI, words_in(f"{text}क\n"))
    assert not unreachable(repaired, repaired.ids.keys() - original.ids.keys(), DEVANAGARI)
    assert repaired.count([f" {word}"]) == 1


@pytest.mark.parametrize("script", ["Adlam", "Ol Chiki"])
def test_a_script_that_shares_its_first_bytes_gets_whole_characters(tmp_path, script):
    original, target = tiny(tmp_path), resolve_target(script)
    letters = target.letters[:12]
    repaired = learned(original, target, words_in(" ".join(letters * 9) + "\n" + letters[0] + "\n"))
    assert set(letters) <= repaired.added_names
    assert repaired.count(["".join(letters)]) == len(letters)
    assert repaired.encode(["𞠀 ᰀ 😀"]) == original.encode(["𞠀 ᰀ 😀"])


def test_unigram_keeps_old_scores_and_its_lowest(tmp_path):
    original = tiny(tmp_path, "t5")
    old = original.model["vocab"]
    new = learned(original, DEVANAGARI, words_in(made_up_text("ne"))).model["vocab"]
    assert new[: len(old)] == old
    assert min(score for _, score in new[len(old) :]) >= min(score for _, score in old)


@pytest.mark.parametrize("family", ["t5", "bert"])
def test_a_tokenizer_without_merges_grows_by_runs_of_its_own_pieces(tmp_path, family):
    text = made_up_text("ne")
    original = learned(tiny(tmp_path, family), DEVANAGARI, words_in(text), new_tokens=600)
    words = words_in(text)
    plan = learn(original, DEVANAGARI, words, JobOptions()).plan
    repaired = apply_plan(original, plan, plan.additions[:100])

    def ends(file):
        return {end for _, end in file.engine.encode(text, add_special_tokens=False).offsets}

    assert len(ends(repaired)) < 0.9 * len(ends(original))
    assert len(ends(repaired) - ends(original)) < 0.01 * len(ends(repaired))
