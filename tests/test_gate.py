"""The user's own tests, the exit status and the JUnit file, as a CI job meets them."""

import json
import shutil

import pytest
from junitparser import JUnitXml
from safetensors.torch import load_file, save_file

import tokmend
from tests.support.logs import write_log
from tests.support.model_jobs import sentences
from tests.support.speaker import speaking_model
from tokmend.model.evaluate.user_tests import as_skill
from tokmend.model.evaluate.verdict import judge
from tokmend.report.quality import Loss, Margins
from tokmend.report.quality import TestResult as Result
from tokmend.request import JobOptions
from tokmend_api.cli import main

SECRET = "Zanzibar-7731"


@pytest.fixture(autouse=True)
def short_answers(monkeypatch):
    monkeypatch.setattr("tokmend.model.evaluate.user_tests._ANSWER_BYTES", 8)


@pytest.fixture(scope="module")
def given(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gate")
    (folder / "ne.txt").write_text("\n".join(sentences(600)))
    return str(speaking_model(folder)), str(folder / "ne.txt")


def test_the_original_passes_its_own_answers_and_a_ruined_model_exits_with_3(
    given, tmp_path, capsys
):
    model, corpus = given
    tests, junit = tmp_path / "tests.jsonl", tmp_path / "new/junit.xml"
    options = ["--base", model, "--corpus", corpus, "--tests", str(tests), "--junit", str(junit)]
    write_log(
        tests, [{"prompt": "Hello", "regex": "(?s)."}, {"prompt": "Bye", "equals": "<&\x01>"}]
    )
    assert main(["evaluate", model, *options, "--json"]) == 0
    first = json.loads(capsys.readouterr().out)["models"][0]["evaluation"]["tests"][0]
    [suite] = JUnitXml.fromfile(str(junit))
    assert (suite.tests, suite.failures, suite.skipped) == (3, 0, 1)

    write_log(tests, [{"prompt": "Hello", "contains": first["before"][:6], "required": True}])
    weights = shutil.copytree(model, tmp_path / "ruined") / "model.safetensors"
    tensors = load_file(weights)
    save_file(tensors | {"model.norm.weight": -tensors["model.norm.weight"]}, weights)
    assert main(["evaluate", str(weights.parent), *options]) == 3
    assert "The original passes" in capsys.readouterr().out
    [suite] = JUnitXml.fromfile(str(junit))
    assert [case.name for case in suite if not case.is_passed] == ["verdict", "line 1"]


def test_a_required_test_decides_alone_and_the_others_as_one_skill():
    def verdict(lost, required):
        results = [
            Result(
                **dict.fromkeys(("prompt", "before", "after", "name", "expected"), ""),
                line=line,
                required=required,
                passed_before=True,
                passed_after=line >= lost,
            )
            for line in range(20)
        ]
        same = Loss(text="target", source="", bytes=9999, before=1, after=1, change_interval=(0, 0))
        skills = [as_skill(results, 0.1)]
        return judge([same], None, (), Margins.of(JobOptions()), skills, tests=results)[0]

    assert [verdict(2, False), verdict(3, False), verdict(1, True)] == ["even", "worse", "worse"]


def test_tests_are_never_pushed_nor_trained_on(given, tmp_path, hub):
    model, corpus = given
    tests = write_log(tmp_path / f"{SECRET}.jsonl", [{"prompt": SECRET, "contains": SECRET}])
    options = {"tests": tests, "budget_seconds": 0, "out": tmp_path / "out"}
    with pytest.raises(tokmend.InputError, match="holds the tests"):
        tokmend.repair(model, "deva", corpus=[corpus, tmp_path], **options)
    push = {"push": "acme/tested", "force_push": True}
    outcome = tokmend.repair(model, "deva", corpus=corpus, **options, **push)
    assert outcome.report.evaluation.tests[0].prompt == SECRET
    pushed = hub.repos["acme/tested"].files
    assert b"your tests" in pushed["report.json"]
    assert [name for name, data in pushed.items() if SECRET.encode() in data] == []
