"""A 22-model organisation, through the commands of docs/batches.md and a real daemon."""

import csv
import io
import json
import re
import shlex
import shutil
import subprocess
from collections import Counter, namedtuple

import pytest
from safetensors.numpy import load
from tokenizers import Regex, Tokenizer, pre_tokenizers, trainers

from tests.support.daemon import TOKMEND, Daemon, until
from tests.support.hub import StandInHub
from tests.support.repos import card
from tests.support.shared import ROOT
from tests.support.tiny_models import ENGLISH, tiny_model, tiny_tokenizer
from tests.support.workload import nepali_text, small_request

DRY_RUN, REAL_RUN = re.findall(r"```sh\ntokmend (.*)\n```", (ROOT / "docs/batches.md").read_text())
Run = namedtuple("Run", "status out requests jobs")
FAMILIES = {"qwen3": 3, "llama": 3, "gpt2": 2}
GOOD = [f"{family}-{number}" for family, size in FAMILIES.items() for number in range(size)]
SKIPS = {
    **{f"healthy-{number}": "healthy" for number in range(3)},
    **{f"gated-{number}": "model-gated" for number in range(2)},
    **dict.fromkeys(
        ["4bit", "gguf", "lora", "pickle", "remote-code", "empty"], "model-unsupported"
    ),
    "huge": "model-too-large",
    "repaired": "tokmend-output",
}


def add_organisation(hub, folder):
    for name in GOOD:
        family, number = name.split("-")
        # The second of each family is an untied model with far more rows than tokens.
        shape = {"padding_rows": 300, "tied": False} if number == "1" else {}
        model = tiny_model(folder / name, family, seed=int(number), layers=1, **shape)
        config = json.loads((model / "tokenizer_config.json").read_text())
        files = {"README.md": card(license="llama3.1" if family == "llama" else "mit")}
        if number == "0":  # A base model, beside its instruct models.
            files["tokenizer_config.json"] = json.dumps(config | {"chat_template": None})
        hub.add_model(f"acme/{name}", model, files, private=number == "2")
    hub.add_model("acme/name-taken", folder / "qwen3-0")
    hub.add_model("acme-repaired/name-taken-devanagari", files={"notes.txt": "ours"})
    add_unusable(hub, folder, folder / "qwen3-0")


def add_unusable(hub, folder, good):
    def add(name, config=None, weights="model.safetensors", files=None, **settings):
        copy = shutil.copytree(good, folder / name)
        (copy / "model.safetensors").rename(copy / weights)
        changed = json.loads((copy / "config.json").read_text()) | (config or {})
        files = {"config.json": json.dumps(changed)} | (files or {})
        hub.add_model(f"acme/{name}", copy, files, **settings)

    healthy = tiny_model(folder / "healthy", "llama", healthy_tokenizer(folder / "tokenizer"))
    for number in range(3):
        hub.add_model(f"acme/healthy-{number}", healthy)
    add("gated-0", gated="manual")
    add("gated-1", gated="auto")
    add("4bit", {"quantization_config": {"quant_method": "gptq", "bits": 4}})
    add("gguf", weights="model.gguf")
    add("lora", weights="adapter_model.safetensors", files={"adapter_config.json": "{}"})
    add("pickle", weights="pytorch_model.bin")
    add("remote-code", {"model_type": "own", "auto_map": {"AutoModel": "own.Own"}})
    header = json.dumps({"w": {"shape": [70_000, 1_000_000]}}).encode()
    add("huge", files={"model.safetensors": len(header).to_bytes(8, "little") + header})
    add("repaired", files={"report.json": "{}", "new_tokens.json": "{}"})
    hub.add_model("acme/empty")


def healthy_tokenizer(folder):
    path = str(tiny_tokenizer(folder, "llama") / "tokenizer.json")
    tokenizer = Tokenizer.from_file(path)
    words = pre_tokenizers.Split(Regex(r" ?\S+"), "isolated")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([words, tokenizer.pre_tokenizer[1]])
    specials = list(tokenizer.get_added_tokens_decoder().values())
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(initial_alphabet=alphabet, special_tokens=specials)
    tokenizer.train_from_iterator([*nepali_text().splitlines(), *ENGLISH], trainer)
    tokenizer.save(path)
    return folder


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """What each command printed and asked of the Hub, and the jobs that there were after it."""
    folder = tmp_path_factory.mktemp("organisation")
    (folder / "ne.txt").write_text(nepali_text(), encoding="utf-8")
    (folder / "en.txt").write_text("\n".join(ENGLISH * 10), encoding="utf-8")
    options = "--corpus ne.txt --replay en.txt --new-tokens 100 --budget-seconds 0 --force-push"
    with StandInHub(page_size=7) as hub:
        add_organisation(hub, folder / "models")
        with Daemon(folder / "daemon", hub) as daemon:

            def run(command):
                hub.requests.clear()
                arguments = [*TOKMEND, *shlex.split(command), "--url", daemon.url]
                done = subprocess.run(
                    arguments, cwd=folder, capture_output=True, text=True, timeout=900
                )
                jobs = daemon.http.get("/v1/jobs", params={"limit": 100}).json()["data"]
                assert done.stdout, done.stderr
                return Run(done.returncode, done.stdout, list(hub.requests), jobs)

            found = {"hub": hub, "dry": run(f"{DRY_RUN} {options}")}
            batch_id = run(f"{REAL_RUN} {options} --no-wait").out.strip()
            found["single"] = overtake(daemon, batch_id)
            found["real"] = run(f"batch show {batch_id} --wait --json")
            found["again"] = run(f"{REAL_RUN} {options} --csv")
            found["list"], found["show"] = run("batch list"), run(f"batch show {batch_id}")
            yield found


def overtake(daemon, batch_id):
    """A single job that comes when all of the batch's jobs are in the queue."""

    def count_jobs():
        items = daemon.http.get(f"/v1/batches/{batch_id}").json()["items"]
        return sum(item["job"] is not None for item in items)

    until(lambda: count_jobs() == len(GOOD), pause=0.5)
    return daemon.wait(daemon.submit(**small_request(daemon, "acme/gpt2-0", new_tokens=50)))


def repo_of(name):
    return f"acme-repaired/{name}-devanagari"


def test_the_dry_run_pages_through_the_organisation_without_weights(runs):
    dry = runs["dry"]
    assert dry.status == 0
    assert dry.out.rstrip().endswith("succeeded: 9 forecast, 13 skipped")
    assert dry.requests.count("GET /api/models") == 4
    assert not [request for request in dry.requests if request.endswith(".safetensors")]
    assert [job["request"]["kind"] for job in dry.jobs] == ["diagnose"] * 4
    savings = [float(share) for share in re.findall(r"([\d.]+)% +100 ", dry.out)]
    assert len(savings) == 9
    assert savings == sorted(savings, reverse=True)


def test_each_model_is_published_skipped_or_failed_with_its_reason(runs):
    items = json.loads(runs["real"].out)["items"]
    endings = {
        item["model"].removeprefix("acme/"): (item["status"], (item["reason"] or {}).get("code"))
        for item in items
    }
    assert len(items) == 22
    assert endings == {
        **dict.fromkeys(GOOD, ("succeeded", None)),
        **{name: ("skipped", code) for name, code in SKIPS.items()},
        "name-taken": ("failed", "push-name-taken"),
    }
    assert runs["real"].status == runs["show"].status == 1
    assert "acme-repaired/name-taken-devanagari exists" in runs["show"].out


def test_each_repo_is_private_and_has_one_commit(runs):
    hub = runs["hub"]
    assert Counter(commit.repo for commit in hub.commits) == Counter(map(repo_of, GOOD))
    for name in GOOD:
        repo = hub.repos[repo_of(name)]
        report = json.loads(repo.files["report.json"])
        assert (repo.private, report["diagnosis"]["source"]["model"]) == (True, f"acme/{name}")
        assert ("NOTICE" in repo.files) == name.startswith("llama")


def test_three_tokenizers_give_three_rebuilds(runs):
    stages = [stage for job in runs["real"].jobs if job["batch"] for stage in job["stages"]]
    rebuilds = [stage["reused_from"] for stage in stages if stage["name"] == "rebuild"]
    assert (len(rebuilds), rebuilds.count(None)) == (len(GOOD), 3)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_still_shares_one_tokenizer_with_equal_row_counts(runs, family):
    outputs = [runs["hub"].repos[repo_of(name)].files for name in GOOD if name.startswith(family)]
    assert len({files["tokenizer.json"] for files in outputs}) == 1
    tensors = [load(files["model.safetensors"]).items() for files in outputs]
    rows = {len(t) for each in tensors for name, t in each if re.search("embed_|wte|lm_head", name)}
    assert len(rows) == 1
    templates = [json.loads(files["tokenizer_config.json"])["chat_template"] for files in outputs]
    assert [bool(template) for template in templates] == [False] + [True] * (len(outputs) - 1)


def test_a_single_job_overtakes_the_batch(runs):
    single = runs["single"]
    later = [job for job in runs["real"].jobs if job["finished_at"] > single["finished_at"]]
    assert single["status"] == "succeeded"
    assert len(later) >= len(GOOD) / 2


def test_running_it_again_does_nothing(runs):
    again = runs["again"]
    rows = csv.DictReader(io.StringIO(again.out))
    assert Counter(row["status"] for row in rows) == {"unchanged": 8, "skipped": 13, "failed": 1}
    assert again.jobs == runs["real"].jobs
    assert {request.split()[0] for request in again.requests} == {"GET", "HEAD"}
    assert len(re.findall(r"batch_\w+ .* acme ", runs["list"].out)) == 3
