import shlex
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from tests.support.reports import WEIGHTS, sample_report
from tokmend.publish.card import render_card
from tokmend.publish.licence import find_terms
from tokmend.publish.redact import redact
from tokmend.report import Outcome, wording
from tokmend.report.html.charts import trade_chart
from tokmend.report.opening import job_opening, opening
from tokmend_api.cli import _parser
from tokmend_api.cli.options import build_request
from tokmend_api.cli.views import show_outcome


def parsed(command):
    _, *words = shlex.split(command)
    return _parser(words[0]).parse_args(words)


def trained(**changes):
    return WEIGHTS["calibration"] | changes


@pytest.mark.parametrize(
    ("fields", "decision", "asked"),
    [
        ({"verdict": "worse"}, "Don't ship it:", {"budget_seconds": 720}),
        ({"verdict": "unmeasured"}, "Don't ship it yet", {"corpus": ("ne.txt", "MORE_TEXT")}),
        ({"calibration": trained(real_text=False)}, "Ship", {"corpus": ("YOUR_TEXT",)}),
        (
            {"weights": False, "request": {"tokenizer_only": True}},
            "Train",
            {"tokenizer_only": False},
        ),
    ],
)
def test_the_next_command_is_the_same_job_with_what_it_lacked(fields, decision, asked):
    report = sample_report(**fields)
    found = opening(report)
    assert found.decision.startswith(decision)
    pinned = {"model": f"acme/tiny@{'a' * 40}"}
    assert build_request(parsed(found.command)) == report.request.model_copy(update=asked | pinned)


def test_a_good_repair_is_published_next_and_then_verified():
    report = sample_report(request={"push": "acme/out"})
    held, published = (Outcome(report=report, publication=p) for p in ("held", "published"))
    assert parsed(job_opening(held).command).id == "job-1"
    assert parsed(job_opening(published).command).model == "acme/out"
    downloaded = job_opening(Outcome(report=sample_report()), Path("my model"))
    assert parsed(downloaded.command).folder == Path("my model")


def test_a_worse_repair_that_training_cannot_mend_is_never_sent_on_to_publish():
    rows = WEIGHTS["initialization"] | {"adapter": True}
    report = sample_report(verdict="worse", calibration=None, initialization=rows)
    assert job_opening(Outcome(report=report)).command.startswith("peft.")
    whole = sample_report(verdict="worse", calibration=None)
    assert parsed(job_opening(Outcome(report=whole)).command).models == ["repaired"]


@pytest.mark.parametrize(
    ("loss_ratio", "decision", "command"),
    [
        (1.7, "Neither model can write the language", "--budget-seconds 120"),
        (1.3, "Ship it", "tokmend verify"),
    ],
)
def test_a_run_without_a_step_gives_one_answer_and_the_budget_to_train(
    loss_ratio, decision, command
):
    run = trained(steps=0, seconds=22, budget_seconds=5)
    rows = WEIGHTS["initialization"] | {"loss_ratio": loss_ratio}
    found = opening(sample_report(calibration=run, initialization=rows))
    assert found.decision.startswith(decision) and command in found.command
    assert (found.tone == "better") == (decision == "Ship it")
    assert found.warnings[0].startswith("No training step was taken: setting up took 22 s")
    assert "--budget-seconds 120" in found.warnings[0]


def searched(*passed, **fields):
    tried = [
        {"new_tokens": 50 * n, "saving": 0.06 * n, "reading": 1 - n / 20, "loss_change": 0}
        | {"passed": each}
        for n, each in enumerate(passed, 1)
    ]
    taught = {"exchanges": 9, "tokens_offered": 900, "tokens_dropped": 5, "tried": tried}
    margins = {"target": 0.01, "regression": 0.02, "generation": 0.1}
    return sample_report(
        initialization=WEIGHTS["initialization"] | {"distillation": taught},
        evaluation=WEIGHTS["evaluation"] | {"margins": margins},
        **fields,
    )


def test_a_search_in_which_nothing_passed_says_so_with_the_budget_to_try():
    found = opening(searched(False, False, verdict="worse"))
    assert "not even one that saves 6.0%. Try --budget-seconds 720." in found.warnings[0]
    assert "--budget-seconds 720" in found.command and "read" not in found.command
    assert not opening(searched(True, False, verdict="worse")).warnings


def test_a_size_that_passed_the_search_and_failed_the_verdict_is_halved_not_trained_longer():
    found = opening(searched(True, True, False, verdict="worse"))
    assert found.changes == {"new_tokens": 50}
    assert build_request(parsed(found.command)).new_tokens == 50
    assert not opening(searched(True, True, False, verdict="better")).changes


def test_a_resumed_repair_is_not_told_to_change_its_tokens():
    found = opening(searched(True, verdict="worse", request={"resume": "repaired"}))
    assert "new_tokens" not in found.changes and "budget_seconds" in found.changes


@pytest.mark.parametrize(("seconds", "budget"), [(183, None), (300, 1200)])
def test_a_budget_that_setting_up_overran_is_not_advised_again(seconds, budget):
    run = trained(seconds=seconds, steps=1)
    found = opening(searched(verdict="worse", request={"new_tokens": 5000}, calibration=run))
    assert found.changes.get("budget_seconds") == budget


def test_a_size_that_was_asked_for_and_failed_is_left_to_the_search():
    found = opening(searched(verdict="worse", request={"new_tokens": 5000}))
    assert build_request(parsed(found.command)).new_tokens is None


def test_the_chart_plots_the_sizes_tried_and_the_weakest_skill():
    chart = trade_chart(searched(True, False))
    assert "weakest skill: quoting" in chart and "Prompt tokens saved" in chart
    assert trade_chart(sample_report()) is None


def test_prompts_and_answers_have_a_saving_and_a_bill_each():
    same = {"before": 1, "after": 1}
    generation = dict.fromkeys(("prompt_seconds", "valid_utf8", "in_script", "looping"), same)
    generation |= {"prompt_bytes": 1, "kv_cache_bytes": None, "new_token_share": 0.2}
    generation |= {"written_tokens": {"before": 200, "after": 180}}
    report = sample_report(
        request={"price": 1, "monthly_tokens": 100_000_000},
        evaluation=WEIGHTS["evaluation"] | {"generation": generation},
    )
    saves = dict(opening(report).lines)["Saves"]
    assert "75.0% fewer tokens" in saves and "On answers it is 10.0%" in saves
    assert "prompts: That is 75.00 a month less" in saves
    assert "answers: That is 10.00 a month less" in saves


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--price 0.3 --monthly-tokens 5B", "1,125.00 a month less, on a bill of 1,500.00"),
        ("--price 0.15", "costs 0.15 now will cost 0.0375"),
        ("--monthly-tokens 2,000,000", "2M tokens a month become 500K"),
    ],
)
def test_a_price_and_a_months_tokens_give_money(flags, words):
    request = build_request(parsed(f"tokmend repair acme/tiny Deva --out x {flags}"))
    assert words in dict(opening(sample_report(request=request.model_dump())).lines)["Saves"]


def test_the_card_and_the_terminal_open_alike_and_fold_the_rest(capsys, tmp_path):
    report = sample_report(verdict="worse")
    card = render_card(
        report, source_metadata={}, terms=find_terms(tmp_path), left_out={}, chart=None
    )
    body = card.partition("---\n\n")[2]
    top = body.partition("<details>")[0]
    assert len([line for line in top.splitlines() if line]) < 10 and "|" not in top
    page = MarkdownIt().enable("table").render(body)
    assert page.count("<details>") == page.count("</details>") and "| ---" not in page

    found = opening(report)
    for details in (False, True):
        show_outcome(Outcome(report=report), found, details=details)
        printed = capsys.readouterr().out
        assert printed.startswith(found.decision) and ("Bits per byte" in printed) == details
    for text in (found.decision, *dict(found.lines).values(), found.command):
        assert text in top and text in printed


@pytest.mark.parametrize("folder", ["", "/data/our news/"])
def test_the_cards_command_tells_files_of_one_name_apart_and_parses(folder):
    names = ["2023/news.txt", "2024/news.txt", "-draft.txt", "logs-*/all.txt"]
    paths = [folder + name for name in names]
    report = redact(sample_report(request={"corpus": paths, "parallel": paths[1:3]}), [])
    request = build_request(parsed(wording.command(report.request, None)))
    assert [name.removeprefix("./") for name in request.corpus] == names
    assert request.parallel == request.corpus[1:3]
    assert "our news" not in report.model_dump_json()


@pytest.mark.parametrize("lora_layers", [0, 28])
@pytest.mark.parametrize(
    ("verdict", "status", "english", "is_harmed"),
    [
        ("unmeasured", "unclear", {}, True),
        ("worse", "unclear", {}, True),
        ("worse", "kept", {"after": 1.04}, True),
        ("unmeasured", "kept", {"change_interval": (-0.05, 0.06)}, True),
        ("worse", "kept", {}, False),
    ],
)
def test_a_repair_with_lora_that_harms_a_skill_or_english_is_sent_to_the_rows_alone(
    lora_layers, verdict, status, english, is_harmed
):
    taught = {"exchanges": 9, "tokens_offered": 9, "tokens_dropped": 0, "lora_layers": lora_layers}
    found = WEIGHTS["evaluation"] | {
        "verdict": verdict,
        "skills": (WEIGHTS["evaluation"]["skills"][0] | {"status": status},),
        "losses": tuple(each | english for each in WEIGHTS["evaluation"]["losses"]),
        "margins": {"target": 0.01, "regression": 0.02, "generation": 0.1, "skill": 0.1},
    }
    rows = WEIGHTS["initialization"] | {"distillation": taught}
    report = sample_report(verdict=verdict, initialization=rows, evaluation=found)
    assert ("--lora-rank 0" in opening(report).command) == bool(lora_layers and is_harmed)
