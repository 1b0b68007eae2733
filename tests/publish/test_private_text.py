"""A private corpus repeats a customer's name, which must not leave the machine unread."""

import json
import re
import shlex

import pytest

from tests.support.corpora import json_lines
from tests.support.repairs import made_up_text
from tests.support.repos import write_files
from tests.support.tiny_models import ENGLISH, tiny_model
from tests.support.workload import nepali_text
from tokmend import InputError
from tokmend.local import run_job
from tokmend.report import Report
from tokmend.request import JobRequest
from tokmend.tokenizer.format.file import read_tokenizer
from tokmend.tokenizer.repair.recipe import Recipe
from tokmend_api.cli import main

NAME, PHRASE, NUMBER = "झलकमान", "ढुकुटी खोल्ने छड्के", "९८४१७"


@pytest.fixture
def repair(hub, tmp_path):
    hub.add_model("acme/tiny", tiny_model(tmp_path / "model", "llama"))
    corpus, replay = tmp_path / "ne.txt", tmp_path / "en.txt"
    lines = enumerate(nepali_text().splitlines() * 10)
    corpus.write_text("".join(f"{NAME} {line} {NAME} {number}\n" for number, line in lines))
    replay.write_text("\n".join(ENGLISH * 10))

    def repair(**fields):
        text = {"corpus": [str(corpus)], "replay": [str(replay)], "budget_seconds": 0}
        request = JobRequest(model="acme/tiny", script="Deva", push="acme/out", **text | fields)
        return run_job(request, tmp_path / "out")

    return repair


def test_the_new_tokens_can_be_read_before_anything_is_published(hub, repair, tmp_path):
    assert repair(hold=True, tokenizer_only=True).publication == "held"
    tokens = json.loads((tmp_path / "out" / "new_tokens.json").read_text())["tokens"]
    assert NAME in [token["text"].strip() for token in tokens]
    assert list(hub.repos) == ["acme/tiny"]
    assert main(["publish", str(tmp_path / "out")]) == 0
    assert NAME.encode() in hub.repos["acme/out"].files["README.md"]


def test_an_excluded_name_is_in_no_file_of_the_repair(repair, tmp_path):
    (tmp_path / "names.txt").write_text(f"{NAME}\n")
    repair(exclude_tokens=str(tmp_path / "names.txt"), tokenizer_only=True)
    files = {path.name: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    assert {"README.md", "report.json", "report.html", "new_tokens.json"} <= files.keys()
    parts = [NAME[at : at + 4].encode() for at in range(len(NAME) - 3)]
    assert [name for name in files for part in parts if part in files[name]] == []


def test_an_excluded_term_is_in_no_error(repair, tmp_path):
    (tmp_path / "names.txt").write_text(f"{NAME}\n")
    (tmp_path / "terms.txt").write_text(f"नेपाल\n{NAME * 20}\n")
    with pytest.raises(InputError, match="term 2 of --include-tokens") as caught:
        repair(exclude_tokens=f"{tmp_path}/names.txt", include_tokens=f"{tmp_path}/terms.txt")
    assert NAME not in str(caught.value)


def private_log(lines):
    """A secret opens every chat, one long conversation has a name, and many have a number."""
    for number in range(150):
        messages = [{"role": "system", "content": f"आज {number} गते, गोप्य शब्द {PHRASE} हो।"}]
        for role in ("user", "assistant") * (12 if number == 0 else 1):
            words = next(lines).split()
            words.insert(5, NAME if number == 0 else NUMBER * (number < 30))
            messages = [*messages, {"role": role, "content": " ".join(words)}]
            if role == "assistant":
                yield {"messages": messages, f"notes on {NAME}": {"author": "a b"}}


def test_nothing_planted_in_a_private_corpus_or_its_options_is_pushed(hub, repair, tmp_path):
    log = tmp_path / f"{NAME}.jsonl"
    log.write_text(json_lines(private_log(iter(made_up_text("ne", 400).splitlines()))))
    options = {"price": 7.3197, "monthly_tokens": 918_273_645, "new_tokens": 2000}
    report = repair(corpus=[str(log)], force_push=True, **options).report
    quoted = [sample.prompt.strip() for sample in report.evaluation.samples]
    money = [": 7.3197", "--price", "918273645", "918M", "on a bill of"]
    pushed = hub.repos["acme/out"].files
    files = {name: data.decode(errors="ignore") for name, data in pushed.items()}
    tokenizer = read_tokenizer(tmp_path / "out/tokenizer.json")
    tokens = [tokenizer.to_bytes(token).decode(errors="ignore") for token in tokenizer.ids]
    files["the tokens"] = "\n".join(tokens)
    assert " अधिकार" in tokens and {"model.safetensors", "report.html"} <= files.keys()
    planted = [NAME[:4], *(word[:4] for word in PHRASE.split()), NUMBER[:3], *money, *quoted]
    assert [(name, each) for name in files for each in planted if each in files[name]] == []
    own = Report.read(tmp_path / "out/report.json")
    assert quoted and (own.request.price, own.evaluation.samples) == (
        7.3197,
        report.evaluation.samples,
    )


def test_the_cards_command_builds_a_thinned_vocabulary_again(hub, repair, tmp_path, monkeypatch):
    def thinned(inputs, plan):
        recipe = whole(inputs, plan)
        parts = {part for each in recipe.plan.additions for part in each.parts}
        kept = [a for at, a in enumerate(recipe.plan.additions) if at % 2 or a.token in parts]
        plan = recipe.plan.model_copy(update={"additions": tuple(kept)})
        return recipe.model_copy(update={"plan": plan})

    whole = Recipe.of
    with monkeypatch.context() as patch:
        patch.setattr(Recipe, "of", thinned)
        assert repair(new_tokens=80, force_push=True).report.rebuild.new_tokens < 80
    pushed = hub.repos["acme/out"].files
    monkeypatch.chdir(write_files(tmp_path / "copy", pushed))
    command = re.findall(r"```sh\ntokmend (.*)", pushed["README.md"].decode())[-1]
    assert main(shlex.split(command.replace("CORPUS", "../ne.txt --replay ../en.txt"))) == 3
    assert (tmp_path / "rebuilt/tokenizer.json").read_bytes() == pushed["tokenizer.json"]
