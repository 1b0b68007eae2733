"""The time and memory of `tokmend cost` on three models."""

import argparse
import gzip
import random
import tempfile
import time
from pathlib import Path

import orjson

import tokmend
from benchmarks.quality.jobs import own_peak_bytes
from benchmarks.rebuild.texts import SHARED
from tests.support.logs import SYSTEM, TOOLS
from tests.support.shared import real_tokenizer


def main(requests: int) -> None:
    """Each turn is a random run of words. Half the requests have tools, and a third a history."""
    words = gzip.decompress((SHARED / "data/train/ko.txt.gz").read_bytes()).decode().split()
    models, rng = [*map(real_tokenizer, ("qwen3", "llama3_1", "gemma3"))], random.Random(0)
    with tempfile.TemporaryDirectory() as folder:
        with (log := Path(folder, "log.jsonl")).open("wb") as file:
            for number in range(requests):
                messages = [SYSTEM]
                for role in ["user", "assistant"] * (1 if number % 3 else 2):
                    start = rng.randrange(len(words))
                    text = " ".join(words[start : start + rng.randint(5, 35)])
                    messages.append({"role": role, "content": text})
                file.write(
                    orjson.dumps({"messages": messages, "tools": TOOLS * (number % 2)}) + b"\n"
                )
        began, worked = time.monotonic(), time.process_time()
        bills = tokmend.cost(*models, corpus=log)
        took, size = time.monotonic() - began, log.stat().st_size
    spent = f"{took:.0f} s, {time.process_time() - worked:.0f} s of CPU"
    print(f"{requests:,} requests, {size / 1e6:.0f} MB: {spent}, {own_peak_bytes() / 1e9:.2f} GB")
    for bill in bills.models:
        print(bill.model_dump_json(include={"input_tokens", "output_tokens", "forecast", "notes"}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=100_000)
    main(parser.parse_args().requests)
