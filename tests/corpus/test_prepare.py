from tests.support.corpora import RECORDS, json_lines
from tokmend.corpus.prepare import read_corpus
from tokmend.report import wording


def test_the_report_gives_the_records_read_and_passed_over(tmp_path):
    path = tmp_path / "a.jsonl"
    path.write_text(
        json_lines([*RECORDS * 300, {"text": None, "author": "Ram Rai"}]), encoding="utf-8"
    )
    text = read_corpus([str(path)], str, sample_bytes=1000, progress=lambda *_, **__: None)
    used = text.used(has_parallel=False)
    assert (used.records_read, used.records_passed_over) == (1500, 1)
    assert "Records: 1,500 read, 1 passed over." in wording.text_used(used)
    assert used.left_unread == ("author",) and "the text: author." in wording.text_used(used)
