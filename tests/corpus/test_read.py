import bz2
import gzip
import io
import json
import lzma
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.corpora import LINES, RECORDS, TEXT, json_lines, lines_of, parquet, table
from tokmend.corpus.read import RecordCounts, check_sources, read_blocks, read_lines, read_parallel
from tokmend.errors import InputError
from tokmend.pipeline import check_request
from tokmend.request import JobRequest

ROWS = [list(RECORDS[0]), *(list(record.values()) for record in RECORDS)]
NUMBERED = list(enumerate(LINES))
BYTES = TEXT.encode()


def write(folder, name, content):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def refusal(source):
    with pytest.raises(InputError) as caught:
        lines_of(source)
    assert "\n" not in caught.value.message
    return caught.value


def tar(content):
    out, entry = io.BytesIO(), tarfile.TarInfo("a.txt")
    entry.size = len(content)
    with tarfile.open(fileobj=out, mode="w:gz") as archive:
        archive.addfile(entry, io.BytesIO(content))
    return out.getvalue()


FORMS = {
    "plain.txt": TEXT,
    "no-last-newline.txt": TEXT.rstrip(),
    "bom-crlf.txt": "\ufeff" + TEXT.replace("\n", "\r\n"),
    "cr.txt": TEXT.replace("\n", "\r"),
    "joined-with-cat.txt": "".join(f"\ufeff{line}\n" for line in LINES),
    "blank-lines.txt": "\n" + TEXT.replace("\n", "\n\n"),
    **{f"{name}.txt": TEXT.encode(name) for name in ("utf-16", "utf-16-le", "utf-16-be", "utf-32")},
    "a.txt.gz": gzip.compress(BYTES),
    "members.gz": gzip.compress(BYTES[:50]) + gzip.compress(BYTES[50:]),
    "frames.zst": zstandard.compress(BYTES[:50]) + zstandard.compress(BYTES[50:]),
    "skippable.zst": b"\x50\x2a\x4d\x18\0\0\0\0" + zstandard.compress(BYTES),
    "a.xz": lzma.compress(BYTES),
    "a.bz2": bz2.compress(BYTES),
    "not-compressed.gz": TEXT,
    "a.jsonl": json_lines(RECORDS),
    "a.JSONL.ZST": zstandard.compress(json_lines(RECORDS).encode("utf-16")),
    "lines.json": json_lines(RECORDS),
    "strings.jsonl": json_lines(LINES),
    "any-case.jsonl": json_lines({"Text" if n % 2 else "TEXT ": line} for n, line in NUMBERED),
    "nulls.jsonl": json_lines([{"id": 9}, *RECORDS, {"text": None}]),
    "title.jsonl": json_lines({"title": "नयाँ खबर", "content": line} for line in LINES),
    "chat.jsonl": json_lines({"messages": [{"role": "user", "content": line}]} for line in LINES),
    "one-record.jsonl": json_lines([{"text": TEXT.replace("\n", "\r\n")}]),
    "joined.jsonl": json_lines(RECORDS[:2]) + json_lines(RECORDS[2:]).replace("}\n", "}"),
    "indented.jsonl": "".join(json.dumps({"body": "अरू", **r}, indent=1) for r in RECORDS),
    "nan.json": json.dumps([{"score": float("nan"), **record} for record in RECORDS], indent=1),
    "described.json": json.dumps({"metadata": "समाचारका वाक्य " * 50, "data": {"text": LINES}}),
    "records.txt": json_lines(RECORDS),
    "array.json": json.dumps(RECORDS, indent=2),
    "strings.json": json.dumps(LINES),
    "wrapped.json": json.dumps({"version": "1.0", "data": RECORDS}),
    "pandas.json": json.dumps({"id": dict.fromkeys("01234", 1), "text": dict(NUMBERED)}),
    "a.csv": table(ROWS),
    "a.tsv": table(ROWS, delimiter="\t"),
    "unquoted.tsv": "id\tSentence\n" + "".join(f"{n}\t{line}\n" for n, line in NUMBERED),
    "excel.txt": table(ROWS, delimiter="\t").encode("utf-16"),
    "semicolons.csv": "\ufeffsep=;\n" + table(ROWS, delimiter=";"),
    "pipes.csv": table(ROWS, delimiter="|"),
    "title.csv": "Sentences\nExported on Monday,,,\n\n" + table(ROWS).replace("text", " TEXT"),
    "repeated-header.csv": table([*ROWS[:3], [], ["", "", "", ""], ROWS[0], *ROWS[3:]]),
    "joined.csv": table([*ROWS[:3], *(row[::-1] for row in (ROWS[0], *ROWS[3:]))]),
    "joined-narrower.csv": table([*ROWS[:3], ["Text", "id"], *([line, 1] for line in LINES[2:])]),
    "other-name.csv": table([("no", "kind", "नेपाली"), *((n, "article", t) for n, t in NUMBERED)]),
    "no-header.csv": table(NUMBERED),
    "one-column.csv": table([["Text"], *([line] for line in LINES)]),
    "one-column-unquoted.csv": "text\n" + TEXT,
    "line-breaks.csv": table([["id", "text"], [1, TEXT]]),
    "a.parquet": parquet(RECORDS, row_group_size=2),
    "other-name.parquet": parquet([{"n": n, "Nepali": line} for n, line in NUMBERED]),
    "nested.parquet": parquet([{"id": "x", "page": {"body": [line]}} for line in LINES]),
    "binary.parquet": parquet([{"text": line.encode()} for line in LINES]),
    "a.parquet.gz": gzip.compress(parquet(RECORDS)),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_clean_text(tmp_path, name):
    path = write(tmp_path, name, FORMS[name])
    check_sources([str(path)])
    assert lines_of(path) == LINES


@pytest.mark.parametrize(
    "name", ["a.txt.gz", "a.JSONL.ZST", "array.json", "strings.json", "title.csv", "a.parquet"]
)
def test_a_file_with_no_telling_name_is_known_by_its_content(tmp_path, name):
    assert lines_of(write(tmp_path, "upload", FORMS[name])) == LINES


@pytest.mark.parametrize(
    "start",
    [
        *("[1] पहिलो", "{नाम} आउनुभयो", "text", "a\0b", "क, text, ख", "PAR1 हो", "BZh हो"),
        *('{"a": 1} is an object', '{"text": "क ख"}', '["a", "b"] is a list', "body\tशरीर"),
    ],
)
def test_prose_is_not_mistaken_for_another_format(tmp_path, start):
    assert lines_of(write(tmp_path, "a.txt", f"{start}\n{TEXT}")) == [start, *LINES]


FAULTS = {
    "latin.txt": (BYTES + b"caf\xe9\n", "corpus-undecodable", "line 6: the bytes E9"),
    "even.txt": (b"caf\xe9\n ", "corpus-undecodable", "line 1: the bytes E9"),
    "cut.txt": (BYTES + "न".encode()[:2], "corpus-undecodable", "line 6"),
    "half.txt": (TEXT.encode("utf-16") + b"\0\xd8a\0", "corpus-undecodable", "line 6"),
    "half.jsonl": ('{"text": "a"}\n{"text": "\\ud83d"}\n', "corpus-undecodable", "line 2"),
    "bytes.parquet": (parquet([{"text": b"\xff"}]), "corpus-undecodable", "UTF-8"),
    "cut.gz": (gzip.compress(BYTES)[:-9], "corpus-unreadable", "whole"),
    "damaged.gz": (gzip.compress(BYTES)[:12] + b"\xff" * 200, "corpus-unreadable", "whole"),
    "cut.zst": (zstandard.compress(BYTES)[:-9], "corpus-unreadable", "whole"),
    "cut.parquet": (parquet(RECORDS)[:-9], "corpus-malformed", "Parquet"),
    "cut.jsonl": (json_lines(RECORDS)[:-9], "corpus-malformed", "line 5"),
    "cut.json": (json.dumps(RECORDS)[:-1], "corpus-malformed", "JSON"),
    "half.json": ('[\n"a b",\n"\\ud83d"\n]', "corpus-undecodable", "line 3"),
    "deep.jsonl": ('"a"\n' + "[" * 500 + "]" * 500, "corpus-malformed", "line 2"),
    "deep-objects.json": ('{"a":' * 1000 + "1" + "}" * 1000, "corpus-malformed", "nested"),
    "hash.csv": (table(ROWS) + "#7,u,k,एक, दुई\n", "corpus-malformed", "line 7"),
    "short.csv": (table(ROWS) + "#नेपाल सुन्दर छ\n", "corpus-malformed", "line 7"),
    "deep.json": ("[" * 100_000, "corpus-malformed", "nested"),
    "comma.csv": (table(ROWS) + "7,u,k,एक, दुई\n", "corpus-malformed", "line 7"),
    "quote.csv": (table(ROWS) + '7,u,k,"एक\n8,u,k,दुई\n', "corpus-malformed", "line 7"),
    "a.xlsx": (b"PK\x03\x04\0\0", "corpus-not-text", "CSV"),
    "a.tar.gz": (tar(BYTES), "corpus-not-text", "unpack"),
    "a.png": (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01", "corpus-not-text", "not text"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_named_with_its_file(tmp_path, name):
    content, code, words = FAULTS[name]
    error = refusal(write(tmp_path, name, content))
    assert error.code == code
    assert name in error.message
    assert words in error.message


@pytest.mark.parametrize(
    ("name", "content", "column"),
    [
        ("a.csv", table([("EN", "NE"), *(("In English", line) for line in LINES)]), "ne"),
        ("a.txt", "".join(f"In English\t{line}\n" for line in LINES), "2"),
        ("a.jsonl", json_lines({"text": "x", "t": {"NE": line}} for line in LINES), "t.ne"),
        ("a.parquet", parquet([{"text": "x", "ne": line} for line in LINES]), "NE"),
    ],
    ids=["csv", "number", "json", "parquet"],
)
def test_a_column_can_be_chosen(tmp_path, name, content, column):
    path = write(tmp_path, name, content)
    assert lines_of(f"{path}#{column}") == LINES
    assert refusal(f"{path}#nope").code == "corpus-column-missing"


def test_folders_and_globs_are_read_in_order_without_their_bookkeeping(tmp_path):
    for name, line in zip(
        ["a#1.txt", "b/[x].txt", "b/wiki_00", "c.txt", "d.txt"], LINES, strict=True
    ):
        write(tmp_path, name, line)
    for name in ("README.md", ".git/config", "b/.DS_Store", "dataset_info.json"):
        write(tmp_path, name, "not the corpus")
    write(tmp_path, "empty.jsonl", "")
    assert lines_of(tmp_path) == lines_of(tmp_path / "**") == LINES
    assert lines_of(tmp_path / "[cd].txt") == LINES[3:]
    assert lines_of(tmp_path / "b/[x].txt", tmp_path / "a#1.txt") == [LINES[1], LINES[0]]


@pytest.mark.parametrize(
    ("source", "code"),
    [
        ("missing.txt", "corpus-not-found"),
        ("*.none", "corpus-not-found"),
        ("blank.txt", "corpus-empty"),
        ("empty.gz", "corpus-empty"),
        ("header.csv", "corpus-empty"),
        ("empty.json", "corpus-empty"),
        ("numbers.csv", "corpus-empty"),
        ("pipe", "corpus-unreadable"),
        ("hf://models/acme/tiny", "corpus-not-found"),
        ("s3://bucket/text.txt", "corpus-not-found"),
    ],
)
def test_missing_and_empty_sources_are_refused(tmp_path, monkeypatch, source, code):
    monkeypatch.chdir(tmp_path)
    write(tmp_path, "blank.txt", "\ufeff \r\n\n")
    write(tmp_path, "empty.gz", gzip.compress(b""))
    write(tmp_path, "header.csv", "id,text\n")
    write(tmp_path, "empty.json", "[]")
    write(tmp_path, "numbers.csv", "1,2\n3,4\n")
    os.mkfifo("pipe")
    with pytest.raises(InputError) as caught:
        check_sources([source])
    assert caught.value.code == code


def test_read_lines_keeps_lines_aligned(tmp_path):
    assert read_lines(str(write(tmp_path, "a.txt", "a\r\n\r\nb\u2028c"))) == ["a", "", "b\u2028c"]
    pairs = write(tmp_path, "a.csv", table([["ne", "en"], ["क\nख", "a b"], ["", "c"]]))
    assert read_lines(f"{pairs}#ne") == ["क ख", ""]
    assert read_lines(f"{pairs}#en") == ["a b", "c"]


def test_parallel_lines_pair_by_number(tmp_path):
    nepali = str(write(tmp_path, "ne.txt", "एक\n\nतीन\nचार\nपाँच\n\n\n"))
    for name, header in (("en.txt", ""), ("en.csv", "text\n")):
        english = str(write(tmp_path, name, f"{header}one\ntwo\nthree\n\nfive"))
        pairs = read_parallel((nepali, english))
        assert pairs == [("एक", "one"), ("तीन", "three"), ("पाँच", "five")]
    short = str(write(tmp_path, "short.txt", "one\nthree\nfour\nfive\n"))
    with pytest.raises(InputError, match=r"has 7 lines and \S+ has 4") as caught:
        read_parallel((nepali, short))
    assert caught.value.code == "parallel-misaligned"


def counts_of(source):
    counts = RecordCounts()
    list(read_blocks([str(source)], counts=counts))
    return counts.read, counts.passed_over


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", f"\n{TEXT}\n"),
        ("a.jsonl", json_lines([{"error": "not found"}, *RECORDS, {"text": " "}])),
        ("a.json", json.dumps({"version": "1", "data": [{"id": 1}, *RECORDS, {"text": None}]})),
        (
            "pandas.json",
            json.dumps({"kind": {"0": "a"}, "text": dict(enumerate([*LINES, "", ""]))}),
        ),
        ("a.csv", table([*ROWS, [7, "u", "k", ""], [], ["", "", "", ""]])),
        ("a.parquet", parquet([*RECORDS, {"text": None}, {"text": ""}])),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 12 else "",
)
def test_records_read_and_passed_over_are_counted(tmp_path, name, content):
    assert counts_of(write(tmp_path, name, content)) == (5, 2)


WRITERS = {
    "a.jsonl": json_lines,
    "a.json": json.dumps,
    "indented.json": lambda records: "\n".join(json.dumps(r, indent=1) for r in records),
    "a.parquet": lambda records: parquet([{**dict.fromkeys(records[-1]), **r} for r in records]),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(
    "other", [{"messages": [{"role": "user", "content": LINES[1]}]}, {"output": LINES[1]}]
)
def test_records_with_their_text_in_another_field_are_read(tmp_path, name, other):
    records = [{"text": LINES[0]}] * 300 + [other] * 100
    path = write(tmp_path, name, WRITERS[name](records))
    assert lines_of(path) == [LINES[0]] * 300 + [LINES[1]] * 100
    assert counts_of(f"{path}#text") == (300, 100)


def left_of(source):
    counts = RecordCounts()
    list(read_blocks([str(source)], counts=counts))
    return set(counts.left)


def test_prose_beside_a_documents_text_is_named(tmp_path):
    records = [{"title": "नयाँ खबर", "url": "a.html", "text": line} for line in LINES]
    path = write(tmp_path, "a.jsonl", json_lines(records))
    assert (lines_of(path), left_of(path)) == (LINES, {"title"})


def test_a_picture_in_a_folder_is_passed_over_with_a_note(tmp_path):
    write(tmp_path, "a.md", TEXT)
    write(tmp_path, "0/a.PNG", FAULTS["a.png"][0])
    check_sources([str(tmp_path)])
    assert (lines_of(tmp_path), left_of(tmp_path)) == (LINES, {"pictures, sound or video (*.PNG)"})
    assert counts_of(tmp_path) == (5, 0)


@pytest.mark.parametrize(
    ("top", "cue"),
    [("", "{0}\n00:00:0{0},000 --> 00:00:09,000"), ("WEBVTT", "00:0{0}.000 --> 00:09.000")],
    ids=["srt", "vtt"],
)
def test_only_the_cues_of_subtitles_are_read(tmp_path, top, cue):
    lines = [LINES[0], LINES[1], LINES[4]]
    cues = (f"{cue.format(n)}\n<i>{line}</i>" for n, line in enumerate(lines, start=1))
    assert lines_of(write(tmp_path, "upload", "\n\n".join([top, *cues]))) == lines


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "name,n\nAcme,1\nZenith,2\n"),
        ("a.jsonl", json_lines([{"term": "Acme"}, {"term": "Zenith"}])),
        ("a.json", json.dumps({"n": {"0": 1, "1": None}, "term": {"0": "Acme", "1": "Zenith"}})),
    ],
    ids=["csv", "jsonl", "pandas"],
)
def test_a_list_of_single_words_is_read_from_its_only_column(tmp_path, name, content):
    assert read_lines(str(write(tmp_path, name, content))) == ["Acme", "Zenith"]


def test_a_list_with_two_columns_of_prose_is_refused(tmp_path):
    path = write(tmp_path, "a.jsonl", json_lines([{"ne": "क ख", "en": "a b"}]))
    with pytest.raises(InputError, match="#ne") as caught:
        read_lines(str(path))
    assert caught.value.code == "corpus-column-ambiguous"


def repeated(value, rows):
    return pa.DictionaryArray.from_arrays(np.zeros(rows, np.int32), [value])


BOMBS = {
    "rows.parquet": lambda: repeated("क " * 250_000, 5000),
    "list.parquet": lambda: pa.ListArray.from_arrays([0, 5000], repeated("क " * 250_000, 5000)),
    "nulls.parquet": lambda: pa.ListArray.from_arrays([0, 5_000_000], repeated("", 5_000_000)),
    "value.parquet": lambda: pa.array(["a" * 70_000_000]),
}


@pytest.mark.parametrize("name", BOMBS)
def test_a_small_parquet_file_that_unpacks_without_end_is_refused(tmp_path, name):
    options = {"compression": "zstd", "store_schema": False, "write_statistics": False}
    options["dictionary_pagesize_limit"] = 1 << 30
    pq.write_table(pa.table({"text": BOMBS[name]()}), tmp_path / name, **options)
    assert (tmp_path / name).stat().st_size < 30_000
    with pytest.raises(InputError, match="unpacks to far more") as caught:
        check_sources([str(tmp_path / name)])
    assert caught.value.code == "corpus-too-large"


def test_a_list_that_unpacks_without_end_is_refused_with_the_request(tmp_path):
    path = str(write(tmp_path, "names.zst", zstandard.compress(b"name\n" * 2**20) * 500))
    with pytest.raises(InputError, match="under 8 MiB"):
        check_request(JobRequest(model="acme/tiny", script="Deva", exclude_tokens=path), str)


@pytest.mark.parametrize("column", ["", "#messages.content", "#messages.content.text"])
def test_a_chat_may_hold_strings_and_lists_of_parts(tmp_path, column):
    parts = [{"type": "text", "text": line} for line in LINES[1:3]]
    contents = [
        LINES[0],
        [*parts, {"type": "image_url", "image_url": {"url": "a.png"}}],
        *LINES[3:],
    ]
    chat = {"messages": [{"role": "user", "content": content} for content in contents]}
    assert lines_of(f"{write(tmp_path, 'a.jsonl', json_lines([chat] * 2))}{column}") == LINES * 2


@pytest.mark.parametrize("position", [4, 2500, 9000])
@pytest.mark.parametrize("cell", [LINES[2], '"कहिल्यै बन्द नहुने'])
@pytest.mark.parametrize(("name", "prefix"), [("a.tsv", "id\t"), ("a.txt", "id\t"), ("a.csv", "")])
def test_where_a_quote_stands_in_an_unquoted_table_does_not_matter(
    tmp_path, name, prefix, cell, position
):
    lines = ['"सबै उद्धरण"', *[LINES[0]] * position, cell, LINES[4]]
    path = write(tmp_path, name, "".join(f"{prefix}{line}\n" for line in ["text", *lines]))
    check_sources([str(path)])
    assert lines_of(path) == lines


@pytest.mark.parametrize(
    "lines",
    [
        [*json_lines(RECORDS * 1000).splitlines(), LINES[0]],
        ["body\tid", *[f"{LINES[0]}\t1"] * 5000, LINES[0]],
        ["body\tशरीर", "head\tटाउको", "hand\tहात"],
    ],
    ids=["json", "table", "glossary"],
)
def test_a_txt_that_is_not_json_or_a_table_throughout_is_plain_text(tmp_path, lines):
    assert lines_of(write(tmp_path, "a.txt", "\n".join(lines))) == lines


@pytest.mark.parametrize("line", [1, 11, 21])
@pytest.mark.parametrize("broken", ['{"text": "क"', '{"text": "क', '{"text": }'])
def test_a_broken_upload_is_named_as_the_user_knows_it(tmp_path, line, broken):
    lines = json_lines(RECORDS * 4).splitlines()
    lines.insert(line - 1, broken)
    path = write(tmp_path, "news.jsonl", "\n".join(lines) + "\n")
    with pytest.raises(InputError) as caught:
        check_sources(["upload:1"], lambda _: str(path))
    assert caught.value.message.startswith(f"news.jsonl, line {line}: not valid JSON")


@pytest.mark.parametrize(("end", "line"), [('"क"\n', 3), ('x,\n"ख"]\n', 3), ('"क",\n{"a" 1}]', 4)])
def test_a_fault_in_a_json_document_has_its_line(tmp_path, end, line):
    assert f"line {line}:" in refusal(write(tmp_path, "a.json", f'[\n"a b",\n{end}')).message


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("start", ["", "क"])
def test_utf_16_is_known_when_its_sample_ends_inside_a_character(tmp_path, encoding, start):
    lines = [f"{start}𞤀𞤣𞤤𞤢𞤥", *["𞤀𞤣𞤤𞤢𞤥𞤆𞤵𞤤𞤢𞤪  𞤆𞤵𞤤𞤢𞤪 "] * 3000]
    assert lines_of(write(tmp_path, "a.txt", "\n".join(lines).encode(encoding))) == lines


def test_a_json_document_keeps_the_limits_and_errors_of_its_file(tmp_path, monkeypatch):
    document = json.dumps(RECORDS * 500, indent=1).encode()
    assert refusal(write(tmp_path, "a.json.gz", gzip.compress(document)[:-9])).code == (
        "corpus-unreadable"
    )
    monkeypatch.setattr("tokmend.corpus.json_text.MAX_LINE_BYTES", 1000)
    assert lines_of(write(tmp_path, "a.json", document)) == LINES * 500
    assert (
        refusal(write(tmp_path, "b.json", json.dumps(["a " * 600]))).code == "corpus-line-too-long"
    )


def test_limits_are_refused(tmp_path, monkeypatch):
    endless = zstandard.compress(b"ok\n" + b"a" * (65 << 20))
    assert "line 2: a line is over 64 MiB" in refusal(write(tmp_path, "a.zst", endless)).message
    monkeypatch.setattr("tokmend.corpus.sources.MAX_SOURCE_BYTES", 100)
    assert refusal(write(tmp_path, "a.txt", TEXT)).code == "corpus-too-large"
    monkeypatch.setattr("tokmend.corpus.decode.MAX_SOURCE_BYTES", 100)
    assert refusal(write(tmp_path, "a.gz", gzip.compress(b"\n" * 999))).code == "corpus-too-large"


def test_a_large_file_comes_in_blocks_of_whole_lines(tmp_path):
    blocks = list(read_blocks([str(write(tmp_path, "a.txt", BYTES * 30_000))]))
    assert len(blocks) > 2
    assert all(block.endswith(b"\n") and len(block) < 5 << 20 for block in blocks)
    assert b"".join(blocks) == BYTES * 30_000


def test_a_bad_byte_deep_in_a_large_file_is_found(tmp_path):
    path = write(tmp_path, "a.txt", BYTES * 15_000 + b"\xed\xa0\x80" + BYTES * 15_000)
    assert "line 75001: the bytes ED " in refusal(path).message
    path = write(tmp_path, "b.txt", BYTES * 5_000 + "न".encode()[:2])
    assert "line 25001: the bytes E0 A4 " in refusal(path).message
    assert read_lines(str(write(tmp_path, "c.txt", BYTES * 5_000 + "न".encode())))[-1] == "न"


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    lines=st.lists(
        st.text(st.characters(codec="utf-8", exclude_characters="\r\n\ufeff\0"), min_size=1)
    ),
    encoding=st.sampled_from(["utf-8", "utf-16"]),
    chunk_bytes=st.integers(4, 40),
    as_json=st.booleans(),
)
def test_where_chunks_are_cut_does_not_matter(lines, encoding, chunk_bytes, as_json):
    lines = ["पहिलो", *lines]
    records = {"n": -12345.5e10, "data": [{"ok": True, "text": line} for line in lines]}
    text = json.dumps(records, indent=1) if as_json else "\n".join(lines)
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch("tokmend.corpus.decode.CHUNK_BYTES", chunk_bytes),
    ):
        name, content = "a.json" if as_json else "a.txt", text.replace("\n", "\r\n")
        path = write(Path(folder), name, content.encode(encoding))
        assert (lines_of(path) if as_json else read_lines(str(path))) == lines


@pytest.mark.parametrize(
    "bad", [b"\xff", b"\xc0\x80", b"\xe0\xa4", b"\xed\xa0\x80", b"\xf4\x90\x80\x80"]
)
@pytest.mark.parametrize("chunk_bytes", [16, 41, 100])
def test_a_bad_byte_is_placed_in_any_chunk(tmp_path, monkeypatch, bad, chunk_bytes):
    monkeypatch.setattr("tokmend.corpus.decode.CHUNK_BYTES", chunk_bytes)
    good = "पहिलो\n".encode() * 20
    error = refusal(write(tmp_path, "a.txt", good + bad + b"x" * 30 + b"\n" + good))
    assert error.code == "corpus-undecodable"
    assert f"line 21: the bytes {bad[0]:02X}" in error.message


def test_plain_text_needs_no_heavy_import(tmp_path):
    program = (
        "import sys; from tokmend.corpus import fineweb, read; read.read_lines(sys.argv[1]);"
        "print(*{'pyarrow', 'charset_normalizer', 'huggingface_hub'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", program, write(tmp_path, "a.txt", TEXT)]
    assert subprocess.check_output(command).strip() == b""
