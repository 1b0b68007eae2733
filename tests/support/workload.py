"""Small but whole jobs for a daemon: tiny models on the stand-in Hub, and text to train them on."""

import random

from tests.support.tiny_models import ENGLISH, tiny_model
from tokmend.scripts.languages import find_languages


def add_tiny_models(hub, folder, architectures):
    """The ids of the models, such as `acme/tiny-qwen3`."""
    return [
        hub.add_model(f"acme/tiny-{name}", tiny_model(folder / name, name)).id
        for name in architectures
    ]


def nepali_text():
    return _shuffled(find_languages("ne")[0].sample)


def small_request(api, model, **fields):
    """A request whose text has been uploaded to a daemon."""
    return {
        "model": model,
        "script": "Devanagari",
        "corpus": [api.upload(nepali_text())],
        "replay": [api.upload(_shuffled(ENGLISH))],
        "new_tokens": 100,
        "budget_seconds": 0.5,
        **fields,
    }


def training_fractions(api, job_id):
    """The shares that the training loop has reported, in a list for each attempt at it."""
    attempts = [[]]
    for event in api.events(job_id):
        if event["type"] == "retry" and event["stage"] == "calibrate":
            attempts.append([])
        elif event["progress"] and "loss" in event["progress"]["metrics"]:
            attempts[-1].append(event["progress"]["fraction"])
    return attempts


def _shuffled(lines):
    dice, words = random.Random(0), " ".join(lines).split()
    return "".join(" ".join(dice.choices(words, k=12)) + "\n" for _ in range(300))
