"""Real text and real tokenizers from the optional ../shared folder."""

import os
import subprocess
from pathlib import Path

import pytest
from filelock import FileLock

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"
# Each language's script, and NTREX's name for it.
LANGUAGES = {
    "ne": ("Devanagari", "nep"),
    "hi": ("Devanagari", "hin"),
    "bn": ("Bengali", "ben"),
    "ta": ("Tamil", "tam"),
    "th": ("Thai", "tha"),
    "ar": ("Arabic", "arb"),
    "ko": ("Hangul", "kor"),
    "si": ("Sinhala", "sin"),
}


def shared(relative):
    """A path in ../shared. Without it a test skips, or fails in CI."""
    path = SHARED / relative
    if not path.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs ../shared/{relative}")
    return path


def real_tokenizer(name):
    """A folder with the tokenizer of qwen3, llama3_1, llama2 or gemma3."""
    cache = ROOT / ".cache" / "tokenizers"
    with FileLock(cache.with_suffix(".lock")):
        subprocess.run([shared("tools/fetch-tokenizers"), cache, name], check=True)
    return cache / name


def ntrex(language):
    """The lines of one language of NTREX, which is only ever measured on."""
    return shared(f"data/ntrex/{language}.txt").read_text("utf-8").split("\n")[:-1]


def premium(file, language):
    return file.count(ntrex(language)) / file.count(ntrex("eng"))


def training_text(language):
    return shared(f"data/train/{language}.txt.gz")
