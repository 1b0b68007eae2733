import shutil
from typing import get_args

import pytest

from tests.support.reports import WEIGHTS, sample_report
from tests.support.shared import ROOT
from tokmend.publish.fields import PRIVATE, PUBLIC
from tokmend.publish.outgoing import outgoing_files
from tokmend.publish.public import public_report
from tokmend.record import Record
from tokmend.report import Report
from tokmend.report.quality import Speed


def records_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, Record):
        yield annotation
        for name in set(PUBLIC.get(annotation, "").split()) & annotation.model_fields.keys():
            yield from records_in(annotation.model_fields[name].annotation)
    for argument in get_args(annotation):
        yield from records_in(argument)


def test_every_field_of_a_report_is_listed_as_public_or_private():
    faults = []
    for kind in set(records_in(Report)):
        public, private = (set(each.get(kind, "").split()) for each in (PUBLIC, PRIVATE))
        fields = kind.model_fields
        for fault, names in {
            "is in neither PUBLIC nor PRIVATE": fields.keys() - public - private,
            "is listed but does not exist": (public | private) - fields.keys(),
            "is in both lists": public & private,
            "is private, so it needs a default": {
                name for name in private & fields.keys() if fields[name].is_required()
            },
        }.items():
            faults += [f"{kind.__name__}.{name} {fault}" for name in names]
    assert not faults, "mend publish/fields.py"


def test_a_field_that_is_not_listed_is_not_published(monkeypatch):
    evaluation = type(sample_report().evaluation)
    assert public_report(sample_report()).evaluation.speeds == (
        Speed(text="target", before=30, after=120),
    )
    monkeypatch.setitem(PUBLIC, evaluation, PUBLIC[evaluation].replace("speeds", ""))
    assert public_report(sample_report()).evaluation.speeds == ()


@pytest.mark.parametrize("name", ["clients.txt", "upload:abc#notes", "hf://datasets/acme/clients"])
def test_files_are_named_only_by_their_use(name):
    loss = WEIGHTS["evaluation"]["losses"][0] | {"source": name}
    worse = {"corpus_losses": [loss], "explanation": f"It predicts {name} 3% worse."}
    report = sample_report(
        request={"corpus": ["a.txt", name], "exclude_tokens": "staff.txt"},
        evaluation=WEIGHTS["evaluation"] | worse,
    )
    public = public_report(report)
    assert public.evaluation.explanation == "It predicts CORPUS_2 3% worse."
    assert public.request.exclude_tokens == "EXCLUDE_TOKENS"
    assert name not in public.model_dump_json()


def test_a_stored_repair_is_pushed_without_the_text_on_its_card(tmp_path):
    folder, scratch = tmp_path / "out", tmp_path / "scratch"
    folder.mkdir(), scratch.mkdir()
    stored = Report.read(shutil.copy(ROOT / "tests/formats/v1/report.json", folder / "report.json"))
    prompt = stored.evaluation.samples[0].prompt
    (folder / "README.md").write_text(f"---\nlicense: mit\n---\n{prompt}", encoding="utf-8")
    texts = {
        name: path.read_text("utf-8") for name, path in outgoing_files(folder, scratch).items()
    }
    assert "license: mit" in texts["README.md"]
    assert [name for name, text in texts.items() if prompt in text] == []
