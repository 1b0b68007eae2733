import json
import shlex

import pytest
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt

from tests.support.reports import WEIGHTS, sample_report
from tests.support.repos import card, model_files, write_files
from tokmend.publish.folder import assemble, files_in
from tokmend.publish.redact import redact
from tokmend.report import Report
from tokmend.source.resolve import resolve

STALE = ["vocab.json", "merges.txt", "tokenizer.model", "spiece.model", "vocab.txt"]
STALE += ["sentencepiece.bpe.model", "pytorch_model.bin", "modeling_own.py", "customers.csv"]
CARRIED = [
    "generation_config.json",
    "chat_template.jinja",
    "LICENSE",
    "USE_POLICY.md",
    "Notice.txt",
]
CARRIED += ["special_tokens_map.json", "additional_chat_templates/tools.jinja"]
HOSTILE = "<img src=x onerror=alert(1)> ![a](http://x) `b` | *c* _d_\n# e ```"


@pytest.fixture
def build(tmp_path):
    def build(files=None, config=None, *, on_hub=True, **fields):
        folder = write_files(tmp_path / "my models" / "tiny", model_files(config, files))
        source = resolve(str(folder), need_weights=False)
        if on_hub:
            source = source.model_copy(update={"model": "acme/tiny", "revision": "a" * 40})
        report = sample_report(source, **fields)
        tokenizer = {"tokenizer.json": "new", "tokenizer_config.json": "new"}
        checkpoint = {"config.json": "new", "model.safetensors": "new"}
        assemble(
            tmp_path / "out",
            report=report,
            source_files=folder,
            tokenizer=write_files(tmp_path / "tokenizer", tokenizer),
            checkpoint=report.evaluation and write_files(tmp_path / "checkpoint", checkpoint),
        )
        return tmp_path / "out"

    return build


def read_card(out):
    return ModelCard.load(out / "README.md")


def quoting(samples):
    answers = [sample | {"skill": "quoting"} for sample in samples]
    return WEIGHTS["evaluation"] | {"samples": samples, "answers": answers}


def test_every_source_file_is_carried_over_rewritten_or_listed(build, tmp_path):
    out = build({name: f"old {name}" for name in [*STALE, *CARRIED, "onnx/model.onnx"]})
    assert set(files_in(out)) == {
        *model_files(),
        *CARRIED,
        "README.md",
        "report.json",
        "report.html",
    }
    assert all((out / name).read_text() == f"old {name}" for name in CARRIED)
    assert all((out / name).read_text() == "new" for name in model_files())
    assert all(f"| `{name}` | " in read_card(out).text for name in [*STALE, "onnx/"])
    assert (out / "model.safetensors").samefile(tmp_path / "checkpoint" / "model.safetensors")


def test_the_old_names_of_renamed_specials_are_not_carried_over(build):
    renamed = [{"id": 1, "old_token": "<s>", "new_token": "<|s|>"}]
    out = build({"special_tokens_map.json": "{}"}, rebuild={"renamed_specials": renamed})
    assert not (out / "special_tokens_map.json").exists()


def test_the_metadata_is_what_the_hub_expects(build):
    gate = {"extra_gated_prompt": "Agree:\n---\nfirst", "extra_gated_fields": {"Name": "text"}}
    original = card(
        license="mit", language="en", pipeline_tag="text-generation", tags=["x"], **gate
    )
    out = build({"README.md": original}, request={"corpus": ["hf://datasets/acme/news/ne/*"]})
    assert read_card(out).data.to_dict() == gate | {
        "license": "mit",
        "library_name": "transformers",
        "pipeline_tag": "text-generation",
        "base_model": "acme/tiny",
        "base_model_relation": "finetune",
        "language": ["en", "ne"],
        "tags": ["tokmend", "devanagari"],
    }


def test_the_card_shows_the_reports_figures_losses_included(build):
    text = read_card(build()).text
    for expected in [
        "Devanagari text needs 75.0% fewer tokens",
        "| 20,000 | 5,000 | -75.0% |",
        "| Target language | 1.300 | 1.170 | -10.0% | -12.0% to -8.0% |",
        "| English | 1.000 | 1.004 | +0.4% |",
        "| Hindi (estimate) | 2,000 | 900 | -55.0% |",
        "| 301, 302 |",
        "| Stranded | 1 |",
        "| transformers 5 | verified in this job |",
        "| transformers 4.57 | not checked |",
        "| llama.cpp | known not to work |",
        "no longer tied",
        "draft models",
    ]:
        assert expected in text


def test_the_card_shows_the_control_and_what_went_wrong_in_generation(build):
    run = {"matched": "steps", "seconds": 200, "steps": 90, "tokens": 50_000}
    loss = WEIGHTS["evaluation"]["losses"][0] | {"control": 1.1, "control_interval": (0.05, 0.08)}
    shares = {key: {"before": 0.25, "after": 0.5} for key in ("valid_utf8", "in_script", "looping")}
    reading = {"prompt_bytes": 2000, "prompt_seconds": {"before": 2, "after": 0.5}}
    evaluation = {
        "losses": [loss],
        "generation": shares | reading | {"kv_cache_bytes": None, "new_token_share": 0.8},
        "chat": [{"name": "a turn ends", "status": "failed", "detail": "it ran on"}],
    }
    out = build(
        calibration=WEIGHTS["calibration"] | {"control": run},
        evaluation=WEIGHTS["evaluation"] | evaluation,
    )
    text = read_card(out).text
    assert text.strip().startswith("> [!WARNING]\n> A chat check failed (a turn ends): it ran on")
    for expected in [
        "for as many steps (3 min, 90 steps, 50,000 tokens)",
        "| Target language | 1.100 | 1.170 | +6.4% | +5.0% to +8.0% |",
        "| Samples that loop | 25.0% | 50.0% |",
        "| Quoting | chrF | 0.80 | 0.76 | 95.0% | 91.0% to 99.0% | 32 | kept |",
        "| Tool calls | chrF | 0.00 | n/a | n/a | n/a | 4 | the original lacks it |",
        "| Seconds to read a prompt of 2 kB | 2.00 | 0.50 |",
        "step 80 were best",
    ]:
        assert expected in text
    assert "KV cache" not in text and "replacement" not in text


def test_a_tokenizer_only_release_warns_first_and_has_no_false_config(build):
    out = build(weights=False)
    first, second = read_card(out).text.strip().splitlines()[:2]
    assert first == "> [!WARNING]"
    assert "must be initialised and trained" in second
    assert set(files_in(out)) == {
        "tokenizer.json",
        "tokenizer_config.json",
        "README.md",
        "report.json",
        "report.html",
    }


def test_a_config_that_is_still_true_is_kept_without_its_remote_code(build):
    config = {"auto_map": {"AutoModel": "own.Own"}, "_name_or_path": "/home/me/tiny"}
    out = build(config=config, weights=False, rebuild={"vocabulary_after": 400})
    assert json.loads((out / "config.json").read_text()) == json.loads(model_files()["config.json"])


@pytest.mark.parametrize(
    ("files", "notice", "credit"),
    [
        ({"README.md": card(license="llama3.1")}, "Llama 3.1 is licensed under", True),
        ({"LICENSE.txt": "LLAMA 3.2 COMMUNITY LICENSE AGREEMENT"}, "Llama 3.2 is licensed", True),
        ({"README.md": card(license="gemma"), "NOTICE": "Ours"}, "Gemma Terms of Use", False),
    ],
)
def test_a_licences_notice_and_credit_are_given(build, files, notice, credit):
    out = build(files)
    assert notice in (out / "NOTICE").read_text()
    assert files.get("NOTICE", "") in (out / "NOTICE").read_text()
    assert ("**Built with Llama**" in read_card(out).text) == credit


def test_no_local_path_is_published(build, tmp_path):
    corpus = str(tmp_path / "our clients" / "ne.txt")
    calibration = WEIGHTS["calibration"] | {"replay_source": f"2 MB of {tmp_path}/up/en.txt"}
    request = {"corpus": [corpus], "parallel": [corpus, corpus], "exclude_tokens": corpus}
    out = build(on_hub=False, request=request, calibration=calibration)
    for name in ("README.md", "report.json", "report.html"):
        text = (out / name).read_text()
        assert not [part for part in (tmp_path.name, "our clients", "my models") if part in text]
    report = Report.read(out / "report.json")
    assert (report.request.model, report.request.corpus) == ("tiny", ("ne.txt",))
    assert report.calibration.replay_source == "2 MB of en.txt"
    assert read_card(out).data.base_model is None


def test_text_from_users_and_models_stays_text(build):
    name = HOSTILE.replace("\n", " ").replace("/", "")
    example = {"text": HOSTILE, "pieces": [HOSTILE]}
    samples = [{"prompt": HOSTILE, "before": HOSTILE, "after": HOSTILE}]
    out = build(
        {name: "x", "README.md": card(license=HOSTILE)},
        request={"corpus": [name]},
        rebuild={"examples_before": [example], "examples_after": [example], "notes": [HOSTILE]},
        evaluation=quoting(samples),
    )
    page = MarkdownIt().enable("table").render(read_card(out).text)
    assert not [tag for tag in ("<img", "<a ", "<em>", "<code>b<") if tag in page]
    assert page.count("<h1>") == 1
    assert page.count("<td>&lt;img src=x onerror=alert(1)&gt; ![a](http://x) `b` | *c* _d_") == 1


@pytest.mark.parametrize(
    ("link", "is_kept"),
    [
        ("https://example.com/terms", True),
        ("LICENSE.md", True),
        ("javascript:alert(1)", False),
        (" JaVa\tScript:alert(1)", False),
        ("data:text/html,x", False),
        (["javascript:alert(1)"], False),
    ],
)
def test_only_a_link_to_the_web_or_the_repo_is_inherited(build, link, is_kept):
    out = build({"README.md": card(license="other", license_link=link)})
    assert read_card(out).data.get("license_link") == (link if is_kept else None)


def test_the_command_for_a_tokenizer_repeats_the_request_from_the_same_commit(build):
    request = {"corpus": ["a b.txt", "c.txt"], "new_tokens": 0, "hold": True, "push": "acme/x"}
    out = build(weights=False, request=request | {"tokenizer_only": True})
    tokens = MarkdownIt().parse(read_card(out).text)
    _, command = [token.content for token in tokens if token.type == "fence"]
    assert shlex.split(command) == [
        *("tokmend", "repair", f"acme/tiny@{'a' * 40}", "Devanagari", "--out", "repaired"),
        *("--corpus", "CORPUS_1", "--corpus", "CORPUS_2", "--new-tokens", "0"),
        "--tokenizer-only",
    ]


def test_a_sample_that_holds_an_excluded_name_is_not_quoted():
    samples = [
        {"prompt": "Dear Zo", "before": "e\u0308 Smith", "after": ""},
        {"prompt": "Dear reader", "before": "", "after": ""},
    ]
    kept = redact(sample_report(evaluation=quoting(samples)), [" ZOË ", ""]).evaluation
    assert [answer.prompt for answer in kept.answers] == ["Dear reader"]
    assert [sample.prompt for sample in kept.samples] == ["Dear reader"]
