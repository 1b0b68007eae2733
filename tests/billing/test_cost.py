"""`tokmend cost`, against transformers' own rendering."""

import csv
import json

import pytest
from transformers import AutoTokenizer

import tokmend
from tests.support.logs import requests, write_log
from tests.support.repairs import repair_tokenizer
from tests.support.shared import real_tokenizer
from tests.support.tiny_models import tiny_model
from tokmend_api.cli import main


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return str(tiny_model(tmp_path_factory.mktemp("model"), "qwen3"))


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return write_log(tmp_path_factory.mktemp("log") / "log.jsonl", requests(300))


def billed(folder, records):
    tokenizer, read, written = AutoTokenizer.from_pretrained(folder), 0, 0
    for record in records:
        *messages, answer = record["messages"]
        given = {"tools": record.get("tools"), "add_generation_prompt": True, "return_dict": True}
        read += len(tokenizer.apply_chat_template(messages, **given)["input_ids"])
        written += len(tokenizer.encode(answer["content"], add_special_tokens=False)) + 1
    return read, written


def counted(bill):
    return bill.input_tokens, bill.output_tokens


@pytest.mark.parametrize("name", ["qwen3", "llama3_1", "gemma3"])
def test_the_count_is_the_templates_own_with_every_repeat(tmp_path, name):
    records, folder = requests(12) * 2, real_tokenizer(name)
    [bill] = tokmend.cost(folder, corpus=write_log(tmp_path / "log.jsonl", records)).models
    assert counted(bill) == billed(folder, records)
    assert bill.cached_tokens > bill.input_tokens / 2


def test_a_log_counts_the_same_in_each_form(model, tmp_path):
    records = requests(6)
    wrapped = [
        {
            "request": each | {"messages": each["messages"][:-1]},
            "response": {"choices": [{"message": each["messages"][-1]}]},
        }
        for each in records
    ]
    (tmp_path / "array.json").write_text(json.dumps(records, indent=1), "utf-16")
    with (tmp_path / "table.csv").open("w", encoding="utf-8-sig", newline="") as file:
        rows = ([json.dumps(each["messages"]), json.dumps(each.get("tools"))] for each in records)
        csv.writer(file).writerows([["messages", "tools"], *rows])
    write_log(tmp_path / "wrapped.jsonl", wrapped)
    for path in tmp_path.iterdir():
        assert counted(tokmend.cost(model, corpus=path).models[0]) == billed(model, records), path

    speakers = {"system": "system", "user": "human", "assistant": "gpt"}
    turns = [{"from": speakers[m["role"]], "value": m["content"]} for m in records[0]["messages"]]
    shared = write_log(tmp_path / "sharegpt.jsonl", [{"conversations": turns}] * 2)
    assert counted(tokmend.cost(model, corpus=shared).models[0]) == billed(model, records[:1] * 2)


def test_a_turn_of_an_unknown_role_counts_and_a_cut_off_answer_has_no_end(model, tmp_path):
    _, record = requests(2)
    system, *turns, answer = record["messages"]
    turns[0] = turns[0] | {"role": "caller"}
    response = {"choices": [{"message": answer, "finish_reason": "length"}]}
    log = [
        record | {"messages": [system, *turns, answer]},
        record | {"messages": record["messages"][:-1], "response": response},
    ]
    [bill] = tokmend.cost(model, corpus=write_log(tmp_path / "log.jsonl", log)).models
    read, written = billed(model, [record] * 2)
    assert counted(bill) == (read, written - 1)


def test_a_cell_that_a_spreadsheet_cut_is_refused(model, tmp_path):
    cells = [json.dumps(each["messages"]) for each in requests(2)]
    with (table := tmp_path / "log.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["id", "messages"], [1, cells[0]], [2, cells[1][:200]]])
    with pytest.raises(tokmend.InputError, match="not valid JSON"):
        tokmend.cost(model, corpus=table)


def test_plain_text_has_no_template_and_no_answers(model, tmp_path):
    (text := tmp_path / "a.txt").write_text("किसान भात खान्छ\n" * 3)
    each = len(AutoTokenizer.from_pretrained(model).encode("किसान भात खान्छ"))
    assert counted(tokmend.cost(model, corpus=text).models[0]) == (3 * each, 0)


def test_the_forecast_holds_a_repairs_bill_and_the_diagnosis_agrees(model, log, tmp_path):
    repaired, report = repair_tokenizer(model, tmp_path, corpus=log, price=1, monthly_tokens=10**6)
    prices = {"prices": ["2/1/8", f"{repaired}=2/2/8"], "gpu_price": 3, "monthly_requests": 600}
    bills = tokmend.cost(model, repaired, corpus=log, **prices)
    before, after = bills.models
    read, written = counted(before)
    assert before.cost == pytest.approx((2 * read - before.cached_tokens + 8 * written) / 1e6)
    assert bills.months == 0.5
    least, most = before.forecast.least, before.forecast.most
    assert 0.97 * most.input_tokens < after.input_tokens < least.input_tokens < read
    assert before.forecast.paid_back_in_month[0] < before.forecast.paid_back_in_month[1]
    # A tokenizer alone has shown no saving on answers.
    assert after.generated_tokens == pytest.approx(written, rel=0.1)

    saved, point = 1 - sum(counted(after)) / (read + written), report.diagnosis.forecast[-1]
    assert point.monthly_saving == pytest.approx(saved, abs=0.04)
    assert point.saving > saved + 0.1


def test_the_command_shows_a_table_a_chart_and_its_scope(model, log, capsys):
    assert main(["cost", model, "--corpus", str(log), "--prices", "0.2/0.6"]) == 0
    shown = capsys.readouterr().out
    assert all(part in shown for part in ("Cost a month", ", repaired", "█░", "not quality"))
    for prices, cause in (("cheap", "no price"), ("acme/other=1", "not one of the models")):
        assert main(["cost", model, "--corpus", str(log), "--prices", prices]) == 2
        assert cause in capsys.readouterr().err
