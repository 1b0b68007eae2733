import json

import pytest

from tokmend import InputError
from tokmend.corpus.user_tests import UserTest, read_tests

ASK = [{"role": "user", "content": "Hi"}]


def passes(answer, **check):
    return UserTest(line=1, messages=ASK, **check).is_passed_by(answer)


@pytest.mark.parametrize(
    ("encoding", "mark"), [("utf-8-sig", ";"), ("utf-16", "\t"), ("utf-8", ",")]
)
def test_a_table_as_excel_saves_it(tmp_path, encoding, mark):
    rows = ["sep=|", "Our tests, May", "Prompt|Equals|Contains|Required|Remarks"]
    rows += ['"두\r\n줄"|42||TRUE|checked', "|||", "Hi||네|"]
    (path := tmp_path / "t.csv").write_bytes("\r\n".join(rows).replace("|", mark).encode(encoding))
    first, second = read_tests(str(path)).tests
    assert (first.messages[0]["content"], first.equals, first.required) == ("두\n줄", "42", True)
    assert (second.line, second.contains, second.required) == (7, "네", False)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"messages": ASK}, "one of equals"),
        ({"messages": ASK, "equals": "a", "regex": "a"}, "one of equals"),
        ({"messages": ASK, "regex": "("}, "not a regular expression"),
        ({"messages": ASK, "regex": "((a{999}){999}){999}"}, "repeats"),
        ({"messages": ASK, "equals": "a", "requierd": True}, "requierd: no such field"),
        ({"messages": [*ASK, {"role": "assistant"}], "equals": "a"}, "is an answer"),
        ({"messages": [{"role": "user.", "content": "Hi"}], "equals": "a"}, "needs a role"),
        ({"equals": "a"}, "messages or a prompt"),
    ],
)
def test_a_bad_row_is_refused_by_its_line(tmp_path, row, cause):
    good = json.dumps({"prompt": "Hi", "equals": 4})
    (path := tmp_path / "t.jsonl").write_text(f"{good}\n\n{json.dumps(row)}\n")
    with pytest.raises(InputError, match=f"line 3: .*{cause}"):
        read_tests(str(path))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("question,equals\nHi,4\n", "no header with a column named prompt"),
        ('# ours\n{"prompt": "Hi", "equals": 4}\n', "line 1: not valid JSON"),
    ],
)
def test_a_file_that_opens_wrongly_is_refused_for_that(tmp_path, text, cause):
    (path := tmp_path / "tests").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_tests(str(path))


def test_each_check():
    assert passes(" e\u0301\n", equals="é") and not passes("é!", equals="é")
    assert passes("It is 42.", contains="42") and not passes("It is 24.", contains="42")
    assert passes("No. 7", regex=r"\d$") and not passes("7 no", regex=r"\d$")
    assert not passes("a" * 900 + "!", regex=r"^(a|aa)+$")


@pytest.mark.parametrize(
    "call",
    [
        '<tool_call>{"name": "pay", "arguments": {"to": "CITY", "sum": 3}}</tool_call>',
        '{"function": {"name": "pay", "arguments": "{\\"to\\": \\"CITY\\"}"}}',
        "<function=pay><parameter=to>\nCITY\n</parameter>",
        '[pay(to="CITY")]',
    ],
)
def test_a_tool_call_in_each_syntax(call):
    wanted = {"name": "pay", "arguments": {"to": "서울"}}
    assert passes(call.replace("CITY", "서울"), tool_call=wanted)
    assert not passes(call.replace("CITY", "서울역"), tool_call=wanted)
    assert not passes(call.replace("CITY", "서울").replace("pay", "repay"), tool_call=wanted)
