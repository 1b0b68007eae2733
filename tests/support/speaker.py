"""A tiny model that has learned a tiny language."""

from itertools import islice

import torch
from tokenizers import Tokenizer

from tests.support.model_jobs import WORDS, sentences
from tests.support.tiny_models import ENGLISH, tiny_model, tiny_tokenizer
from tokmend.model.checkpoint.load import LanguageModel
from tokmend.model.data.objective import Objective
from tokmend.model.device import best_device


def speaking_model(parent, *, in_bytes=False):
    """This model spells the language well, letter by letter or byte by byte."""
    letters = tiny_tokenizer(parent / "letters", "qwen2")
    tokenizer = Tokenizer.from_file(str(letters / "tokenizer.json"))
    tokenizer.add_tokens([] if in_bytes else sorted(set("".join(WORDS))))
    tokenizer.save(str(letters / "tokenizer.json"))
    folder = tiny_model(parent / "model", "llama", letters)
    model = LanguageModel.load(folder, best_device())
    objective = Objective(model, folder / "tokenizer.json")
    rows = objective.stream([*sentences(200, seed=5), *ENGLISH * 3], 48, 0)
    optimizer = torch.optim.Adam(model.module.requires_grad_().parameters(), 0.005, (0.9, 0.95))
    for _ in range(200):
        batch = objective.collate([*islice(rows, 6)])
        logits = model.logits(batch.inputs).flatten(0, 1)
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(logits, batch.labels.flatten()).backward()
        optimizer.step()
    model.module.save_pretrained(folder)
    return folder
