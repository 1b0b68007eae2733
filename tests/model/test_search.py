"""The search for the largest vocabulary that passes, from the tokens' harm to the finished repo."""

import json
from functools import partial
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import load_file
from tokenizers import Tokenizer, models

import tokmend
from tests.support.model_jobs import sentences
from tests.support.repairs import made_up_text
from tests.support.teaching import classroom_of
from tests.support.tiny_models import ENGLISH, tiny_model
from tokmend.model.data import passages
from tokmend.model.data.held_out import passage_bytes
from tokmend.model.data.vocabularies import Vocabularies
from tokmend.model.evaluate.score import score
from tokmend.model.journal import Journal
from tokmend.model.search import harm
from tokmend.model.search.size import largest_passing
from tokmend.model.search.validation import Validation
from tokmend.report.quality import Margins, TriedSize
from tokmend.report.tokenizer import NewToken

MERGES = [("a", "b"), ("c", "d"), ("ab", "e"), ("f", "g")]
LINES = ["abe"] * 10 + ["cd"] * 10 + ["fg"] * 10


def vocabularies(optional=("ab", "cd", "abe", "fg")):
    vocab = {name: at for at, name in enumerate([*"abcdefg", *map("".join, MERGES)])}
    tokens = [
        NewToken(id=vocab[name], text=name, kind="new", count=count, old_ids=map(vocab.get, name))
        for name, count in {"ab": 0, "cd": 10, "abe": 10, "fg": 10}.items()
    ]
    student = SimpleNamespace(
        tokenizer=Tokenizer(models.BPE(vocab, MERGES, ignore_merges=True)),
        using=lambda tokenizer: SimpleNamespace(tokenizer=tokenizer),
    )
    inputs = SimpleNamespace(new_tokens=SimpleNamespace(tokens=tokens), optional_tokens=optional)
    return Vocabularies(inputs, student)


def kept(found, harms):
    return [set(found.names) - size.dropped for size in found.sizes(harms, LINES, 70)]


def test_tokens_come_in_the_order_of_their_saving_for_their_harm_and_bring_their_parts():
    sizes = kept(vocabularies(), [9, 5, 1, 2])
    assert sizes == [{"ab", "abe"}, {"ab", "abe", "fg"}, {"ab", "abe", "fg", "cd"}]


def test_a_token_that_is_not_optional_is_in_every_vocabulary_with_its_parts():
    sizes = kept(vocabularies(optional=("ab", "cd", "fg")), [9, 1, 9, 2])
    assert all(each >= {"ab", "abe"} for each in sizes) and len(sizes) == 3


def test_a_smaller_vocabulary_keeps_the_ids_and_writes_no_dropped_token():
    smaller = vocabularies().without({"cd", "abe"}).tokenizer
    assert [smaller.encode(text).ids for text in ("cd", "abe", "fg")] == [[2, 3], [7, 4], [10]]


@pytest.mark.parametrize("lines", [LINES, ["abe"], ["cdab", "efg"], ["ab", "cd"]])
def test_a_sizes_saving_is_that_of_its_whole_tokenizer(lines):
    found, before = vocabularies(), len("".join(lines))
    for size in found.sizes([9, 5, 1, 2], lines, before):
        encoded = found.without(size.dropped).tokenizer.encode_batch(lines)
        assert size.saving == 1 - sum(len(each.ids) for each in encoded) / before


def test_errors_are_laid_on_the_token_that_causes_them_and_not_on_its_neighbours(monkeypatch):
    ids = torch.randint(6, (400, 12), generator=torch.Generator().manual_seed(0))
    errors = 0.1 + 0.8 * torch.nn.functional.pad(ids == 1, (1, -1))
    softmax = SimpleNamespace(slots=torch.tensor([0, 1, 2, -1, -1, -1]))
    monkeypatch.setattr(harm, "mismatch", lambda _: errors)
    found = harm._errors(
        iter([SimpleNamespace(softmax=softmax, batch=SimpleNamespace(ids=ids))]), 3
    )
    assert found[1] > 5 * max(found[0], found[2]) > 0


@pytest.mark.parametrize(("power", "most_tries"), [(1, 3), (0.1, 8), (0.6, 7), (2, 7), (30, 9)])
@pytest.mark.parametrize("limit", [0.01, 0.052, 0.08, 0.15, 0.27, 0.9])
def test_the_size_found_passes_and_is_near_the_largest_that_does(power, most_tries, limit):
    savings, tried = [0.05 * 1.06**at for at in range(30)], []

    def harm_at(at):
        tried.append(at)
        return (savings[at] / limit) ** power

    found = largest_passing(savings, 14, harm_at, lambda: False)
    best = max((at for at, saving in enumerate(savings) if saving <= limit), default=0)
    assert best - (1 if power >= 0.5 else 9) <= found <= best
    assert found in tried and len(set(tried)) == len(tried) <= most_tries


def test_a_size_that_just_fails_is_followed_by_its_neighbour():
    savings = [0.137 * 1.063**at for at in range(-12, 13)]
    harms, tried = {15: 0.78, 16: 0.924, 17: 1.001, 19: 1.108}, []

    def harm_at(at):
        tried.append(at)
        return harms[at]

    assert largest_passing(savings, 15, harm_at, lambda: False) == 16
    assert tried == [15, 19, 17, 16]


@pytest.mark.parametrize("limit", [0.06, 0.2])
def test_a_search_that_is_late_goes_on_only_until_a_size_passes(limit):
    savings, tried = [0.05 * 1.06**at for at in range(30)], []

    def harm_at(at):
        tried.append(at)
        return (savings[at] / limit) ** 2

    found = largest_passing(savings, 14, harm_at, lambda: True)
    assert [at for at in tried if savings[at] <= limit] == [found] == tried[-1:]


def test_a_search_with_time_for_two_tries_gains_by_the_second_where_harm_rises_steeply():
    savings, tried = [0.05 * 1.06**at for at in range(30)], []

    def harm_at(at):
        tried.append(at)
        return (savings[at] / 0.17) ** 4

    assert largest_passing(savings, 14, harm_at, lambda: len(tried) > 1) > 14


def test_the_search_aims_inside_each_margin_of_the_verdict():
    margins = Margins(target=0.01, regression=0.01, generation=0.1, skill=0.1)
    validation = SimpleNamespace(_inputs=SimpleNamespace(margins=margins))
    alone, adapted = (partial(Validation.harm, validation, has_lora=on) for on in (False, True))
    assert alone(1 - 0.9 * margins.skill, 0) > 1
    assert alone(None, 0.9 * margins.target) > 1
    assert adapted(1 - 0.4 * margins.skill, 0.8 * margins.target) < 1
    assert alone(1 - 0.6 * margins.skill, 0) < 1 < adapted(1 - 0.6 * margins.skill, -0.05)


def test_the_search_scores_passages_as_long_as_the_verdicts(taught, monkeypatch):
    student, scored = classroom_of(taught).student, []
    lines = [". ".join(sentences(6, seed)) for seed in range(20)]

    def noted(model, texts, *tokens):
        scored.append(texts)
        return score(model, texts, *tokens)

    monkeypatch.setattr("tokmend.model.search.passage_loss.score", noted)
    validation = Validation(taught.inputs, student, None, lines, 8, None, Journal())
    validation.measure(student, 1, 0.1, has_lora=False)
    most = passage_bytes(student.prefix, student.model)
    assert len(scored) == 2 and scored[0] == scored[1]
    assert set(scored[0]) <= set(passages.cut(lines, most))
    assert max(len(text.encode()) for text in scored[0]) > 0.8 * most


def test_a_repair_ships_the_largest_size_that_passes_and_a_resumed_one_takes_tokens_back(
    tmp_path, monkeypatch
):
    def repair(name, most_saving, **options):
        def measure(_, student, new_tokens, saving, has_lora):
            return TriedSize(
                new_tokens=new_tokens,
                saving=saving,
                reading=None,
                loss_change=0.0085 * saving / most_saving,
                passed=saving <= most_saving,
            )

        monkeypatch.setattr(Validation, "measure", measure)
        options |= {"corpus": str(corpus), "replay": str(english), "budget_tokens": 3000}
        report = tokmend.repair(source, "deva", out=tmp_path / name, **options).report
        assert [check.status for check in report.promises] == ["kept"] * 7
        vocab = json.loads((tmp_path / name / "tokenizer.json").read_bytes())["model"]["vocab"]
        return report, vocab, load_file(tmp_path / name / "model.safetensors")

    def changed_layers(weights):
        before = load_file(source / "model.safetensors").items()
        return [name for name, old in before if not old.equal(weights[name][: len(old)])]

    monkeypatch.setattr("tokmend.model.initialize.KNOWN_LOSS_RATIO", 100)
    source, corpus, english = tiny_model(tmp_path / "m", "llama"), tmp_path / "ne", tmp_path / "en"
    corpus.write_text(made_up_text("ne", 600), encoding="utf-8")
    english.write_text("\n".join(ENGLISH), encoding="utf-8")
    first, vocab, weights = repair("first", 0.55)
    tried = first.initialization.distillation.tried
    best = max((size for size in tried if size.passed), key=lambda size: size.saving)
    assert first.rebuild.new_tokens == best.new_tokens
    assert 0.5 < best.saving <= 0.55
    assert first.initialization.distillation.tokens_dropped > 0
    assert first.initialization.parameters_after == sum(map(torch.numel, weights.values()))
    second, larger, _ = repair("second", 0.7, resume=tmp_path / "first")
    assert larger.items() > vocab.items()
    assert second.rebuild.target.after < 0.9 * first.rebuild.target.after
    assert not changed_layers(repair("alone", 1)[2])
    adapted, _, weights = repair("adapted", 0.15)
    assert len(changed_layers(weights)) == adapted.initialization.distillation.lora_layers > 0
    resumed, _, weights = repair("resumed", 1, resume=tmp_path / "adapted")
    assert len(changed_layers(weights)) == resumed.initialization.distillation.lora_layers > 0
    with monkeypatch.context() as wide:
        wide.setattr("tokmend.model.search.reach._TRAINED_SAVINGS", (0.99, 0.99))
        probed, _, weights = repair("probed", 0.05, lora_rank=0)
    assert not changed_layers(weights)
    [smallest] = probed.initialization.distillation.tried
    assert probed.rebuild.new_tokens == smallest.new_tokens <= min(t.new_tokens for t in tried)
    monkeypatch.setattr("tokmend.model.teach._LATE", 0)
    hurried = repair("hurried", 1, budget_seconds=600)[0]
    [only] = hurried.initialization.distillation.tried
    assert hurried.rebuild.new_tokens == only.new_tokens < second.rebuild.new_tokens


@pytest.mark.parametrize(("language", "is_cut"), [("pl", True), ("ne", False)])
def test_without_a_teacher_only_a_language_mostly_in_ascii_is_held_to_its_budget(
    tmp_path, monkeypatch, language, is_cut
):
    class Planned(Exception):
        pass

    def stop(inputs, *_):
        raise Planned(len(inputs.new_tokens.tokens))

    monkeypatch.setattr("tokmend.model.initialize._fit_to_corpus", stop)
    source, corpus, english = tiny_model(tmp_path / "m", "llama"), tmp_path / "xx", tmp_path / "en"
    corpus.write_text(made_up_text(language, 600), encoding="utf-8")
    english.write_text("\n".join(ENGLISH), encoding="utf-8")
    options = {"corpus": str(corpus), "replay": str(english), "budget_tokens": 3000}
    with pytest.raises(Planned) as planned:
        tokmend.repair(source, language=language, out=tmp_path / "out", **options)
    assert (planned.value.args[0] < 150) == is_cut
