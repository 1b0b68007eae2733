import random
from collections import Counter
from itertools import pairwise

import pytest

from tests.support.repairs import made_up_text
from tokmend.corpus import counts
from tokmend.corpus.split import split_text


def cut_at_random(text, seed):
    dice, lines = random.Random(seed), text.splitlines(keepends=True)
    edges = [0, *sorted(dice.sample(range(1, len(lines)), 9)), len(lines)]
    return ["".join(lines[start:end]).encode() for start, end in pairwise(edges)]


def counted(words):
    return Counter({word: n for n, group in words.groups for word in group.split("\n")})


def unique_words(lines):
    return "".join(f"शब्द{n} सधैं आउँछ अर्को{n % 700}\n" for n in range(lines))


@pytest.mark.parametrize("room", [None, 64])
def test_threads_and_chunks_do_not_matter_even_when_pruning(monkeypatch, room):
    if room:
        monkeypatch.setattr(counts, "SHARD_WORDS", room)
    text = unique_words(3000)
    whole = split_text([text.encode()], sample_bytes=5000, threads=1)
    assert whole.pruned == bool(room)
    assert counted(whole.words).most_common(1)[0][1] > 2800
    for threads in (1, 2, 5):
        assert split_text(cut_at_random(text, threads), sample_bytes=5000, threads=threads) == whole


def test_held_out_text_is_never_counted_and_its_copies_follow_it():
    text = made_up_text("ne", 800).replace("।", "क")
    split = split_text([text.encode() * 2], sample_bytes=10**7)
    assert 10 < len(split.held_out) < 50
    assert sorted(split.held_out + split.train) == sorted(text.splitlines())
    words = (word for line in split.train for word in line.replace(" ", "\n ").split("\n"))
    assert counted(split.words) == Counter(words)


def test_a_repeated_sentence_counts_once_wherever_it_stands():
    secret = "गोप्य वाक्यांश झ्याउकिरी हो।"
    text = "".join(f"{secret}\nआज {n} गते हो। {secret} प्रश्न {n}?\n" for n in range(100))
    words = counted(split_text([text.encode()], sample_bytes=0).words)
    assert words[" झ्याउकिरी"] == 1 and words[" गते"] > 90


def test_one_long_line_without_spaces_is_still_split():
    dice = random.Random(0)
    text = "".join(dice.choices("กขคงจฉชซ", k=300_000))
    split = split_text([f"{text}\n".encode()], sample_bytes=10**7)
    assert split.held_out
    assert sum(map(len, split.held_out + split.train)) == len(text)
    assert max(len(word.encode()) for word in counted(split.words)) < 400
