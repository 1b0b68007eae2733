"""Counting word by word gives what the tokenizer gives for the whole text."""

import pytest
from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers, trainers
from tokenizers.pre_tokenizers import ByteLevel, Metaspace

from tokmend.billing.lengths import Lengths

TEXTS = ["될 수 있다", "on top of it", "<end> of it", "  of   it \n of", "", "ab", "扡"]


def trained(pre_tokenizer=None, decoder=None, normalizer=None, text=("of", "it")):
    engine = Tokenizer(models.BPE())
    engine.pre_tokenizer, engine.decoder, engine.normalizer = pre_tokenizer, decoder, normalizer
    alphabet = [*ByteLevel.alphabet(), "▁", "扡"]
    trainer = trainers.BpeTrainer(initial_alphabet=alphabet, show_progress=False)
    engine.train_from_iterator(text, trainer)
    return engine


def swallowing():
    engine = trained(ByteLevel(add_prefix_space=False))
    engine.add_special_tokens([AddedToken("<end>", rstrip=True)])
    return engine


ENGINES = {
    "words": lambda: trained(ByteLevel(add_prefix_space=False), text=TEXTS),
    "phrases of bytes": lambda: trained(
        ByteLevel(add_prefix_space=False, use_regex=False), decoders.ByteLevel(), text=TEXTS
    ),
    "phrases of pieces": lambda: trained(Metaspace(split=False), decoders.Metaspace(), text=TEXTS),
    "a first space": lambda: trained(
        normalizer=normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    ),
    "a token that swallows spaces": swallowing,
}


@pytest.mark.parametrize("kind", ENGINES)
def test_each_length_is_that_of_the_whole_text(kind, monkeypatch):
    engine = ENGINES[kind]()
    lengths, whole = Lengths(engine), [len(engine.encode(text)) for text in TEXTS]
    assert [lengths.of([text])[0] for text in TEXTS] == whole
    monkeypatch.setattr("tokmend.billing.lengths._MOST_REMEMBERED_BYTES", 0)
    assert lengths.of(TEXTS * 2) == whole * 2
