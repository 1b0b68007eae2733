"""A token that begins a longer one is trained before the rest of it."""

import random
from dataclasses import replace
from itertools import islice

from tests.support.model_jobs import DEEDS
from tests.support.teaching import classroom_of
from tokmend.model.checkpoint.grow import Growth
from tokmend.model.data import sources
from tokmend.model.data.pieces import OldPieces
from tokmend.report.tokenizer import NewToken


def test_a_token_is_split_wherever_its_beginning_holds_a_new_token():
    spellings = {10: (1, 2), 11: (1, 2, 3), 12: (1, 2, 3, 4), 13: (5, 1, 2), 14: (5, 1, 2, 6)}
    tokens = tuple(
        NewToken(id=each, text="", kind="new", count=1, old_ids=pieces)
        for each, pieces in spellings.items()
    )
    assert OldPieces(Growth(10, 15, tokens)).splits == {
        11: [[10, 3]],
        12: [[10, 3, 4], [11, 4]],
        14: [[13, 6]],
    }


def test_a_token_that_no_text_has_is_taught_inside_the_one_that_it_begins(taught):
    classroom = classroom_of(taught)
    growth, material = classroom.growth, classroom.material
    word = next(token for token in growth.tokens if token.text == DEEDS[0].split()[1])
    part = word.model_copy(update={"id": growth.rows, "old_ids": word.old_ids[:2]})
    pieces = OldPieces(replace(growth, tokens=(*growth.tokens, part)))
    batches = islice(sources.texts(replace(material, pieces=pieces), random.Random(0)), 12)
    rows = [example.answer for batch in batches for example in batch]
    whole, split = (sum(row.count(token.id) for row in rows) for token in (word, part))
    assert 0.3 < split / (whole + split) < 0.7
    rest = list(word.old_ids[2:])
    for row in rows:
        following = [row[at + 1 :][: len(rest)] for at, each in enumerate(row) if each == part.id]
        assert all(each == rest for each in following)
