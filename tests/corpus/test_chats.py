import json
import random

import pytest

from tests.support.corpora import LINES, json_lines, lines_of, parquet, table
from tests.support.repairs import made_up_text
from tokmend.corpus.prepare import read_corpus
from tokmend.corpus.read import RecordCounts, read_blocks
from tokmend.progress import silent

SYSTEM, QUESTION, ANSWER = LINES[:3]
MESSAGES = [
    {"role": "system", "content": SYSTEM},
    {"role": "user", "content": QUESTION},
    {"role": "assistant", "content": ANSWER},
]
AS_PARTS = [
    {"role": m["role"], "content": [{"type": "text", "text": m["content"]}]} for m in MESSAGES
]
SHAPES = {
    "messages": {"id": "a b", "messages": MESSAGES},
    "parts": {"messages": AS_PARTS},
    "sharegpt": {
        "conversations": [
            {"from": role, "value": text}
            for role, text in zip(("system", "human", "gpt"), LINES, strict=False)
        ]
    },
    "system apart": {"system": SYSTEM, "messages": MESSAGES[1:]},
    "api log": {
        "response": {"choices": [{"message": MESSAGES[2]}]},
        "request": {"model": "our model", "messages": MESSAGES[:2]},
    },
    "gemini": {
        "contents": [
            {"role": role, "parts": [{"text": text}]}
            for role, text in zip(("system", "user", "model"), LINES, strict=False)
        ]
    },
    "answer apart": {"messages": MESSAGES[:2], "response": ANSWER},
    "alpaca": {"system": SYSTEM, "instruction": QUESTION, "input": "", "output": ANSWER},
    "responses": {
        "instructions": SYSTEM,
        "input": QUESTION,
        "output": [{"role": "assistant", "content": [{"type": "output_text", "text": ANSWER}]}],
        "output_text": ANSWER,
    },
    "streamed": {
        "messages": MESSAGES[:2],
        "response": [
            {"id": "c-1", "choices": [{"delta": {"content": ANSWER[at : at + 3]}}]}
            for at in range(0, len(ANSWER), 3)
        ],
    },
    "ollama": {
        "messages": MESSAGES[:2],
        "response": [{"message": MESSAGES[2] | {"content": c}, "done": False} for c in ANSWER],
    },
    "events": {
        "messages": MESSAGES[:2],
        "response": "".join(f"data: {json.dumps({'delta': {'text': c}})}\n\n" for c in ANSWER)
        + "data: [DONE]",
    },
    "string of JSON": {
        "request": json.dumps({"messages": MESSAGES[:2]}),
        "response": json.dumps({"choices": [{"message": MESSAGES[2]}]}),
    },
    "parts with value": {
        "messages": [m | {"content": [{"type": "text", "value": m["content"]}]} for m in MESSAGES]
    },
    "own names": {"bot_response": ANSWER, "user_message": QUESTION, "system_prompt": SYSTEM},
    "with its rendering": {"text": f"<s>{SYSTEM} {QUESTION} {ANSWER}", "messages": MESSAGES},
    "prompt and completion": {"completion": MESSAGES[2:], "prompt": MESSAGES[:2]},
}
WRITERS = {
    "a.jsonl": lambda records: json_lines(records).encode(),
    "a.json": lambda records: json.dumps({"data": records}, indent=1).encode(),
    "a.parquet": parquet,
    "a.csv": lambda rows: table([rows[0], *(map(cell, row.values()) for row in rows)]).encode(),
}


def cell(value):
    return value if isinstance(value, str) else json.dumps(value)


def read(*paths):
    return read_corpus([*map(str, paths)], str, sample_bytes=10**6, progress=silent)


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_of_chat_is_read_whole(tmp_path, shape, name):
    path = tmp_path / name
    path.write_bytes(WRITERS[name]([SHAPES[shape]] * 2))
    assert lines_of(path) == LINES[:3] * 2
    text = read(path)
    assert text.used(has_parallel=False).chats.turns == {"system": 2, "user": 2, "assistant": 2}
    assert text.corpora[0].training_chats == (MESSAGES,)


ASIDE, EARLIER = LINES[3], {"role": "user", "content": LINES[3]}
TOOLS = [{"type": "function", "function": {"name": "f", "description": ASIDE}}]


@pytest.mark.parametrize(
    ("record", "trained"),
    [
        (
            {"instruction": QUESTION, "output": ANSWER, "history": [[ASIDE, SYSTEM]]},
            [EARLIER, {"role": "assistant", "content": SYSTEM}, *MESSAGES[1:]],
        ),
        ({"messages": [*MESSAGES[:2], MESSAGES[2] | {"reasoning_content": ASIDE}]}, MESSAGES),
        ({"system": SYSTEM, "rejected": ASIDE, "chosen": ANSWER, "prompt": QUESTION}, MESSAGES),
        ({"chosen": MESSAGES, "rejected": [*MESSAGES[:2], EARLIER | {"role": "gpt"}]}, MESSAGES),
        ({"tools": TOOLS, "messages": MESSAGES[:2], "response": ANSWER}, MESSAGES),
        ({"messages": [*MESSAGES, {"from": "observation", "value": ASIDE}]}, MESSAGES),
    ],
    ids=["history", "reasoning", "preference", "preferred chat", "tools", "observation"],
)
@pytest.mark.parametrize("indent", [None, 1])
def test_prose_beside_the_turns_is_read_once(tmp_path, record, trained, indent):
    path = tmp_path / "a.json"
    path.write_text(json.dumps(record, indent=indent), encoding="utf-8")
    assert sorted(lines_of(path)) == sorted(LINES[:4])
    assert read(path).corpora[0].training_chats == (trained,)


def test_a_turn_that_is_written_in_json_stays_as_it_is(tmp_path):
    turns = [MESSAGES[1], MESSAGES[2] | {"content": '{"उत्तर": "हो", "n": 3}'}]
    (tmp_path / "a.jsonl").write_text(json_lines([{"messages": turns}]), encoding="utf-8")
    assert read(tmp_path / "a.jsonl").corpora[0].training_chats == (turns,)


def logged(turns, window):
    """The requests of one conversation, each with as much of it as fits the window."""
    return [{"messages": turns[max(end - window, 0) : end]} for end in range(2, len(turns) + 1, 2)]


LOGS = {
    "growing": lambda turns, _: logged(turns, 99),
    "newest first": lambda turns, _: logged(turns, 99)[::-1],
    "sliding": lambda turns, _: logged(turns, 4),
    "flattened": lambda turns, _: [
        {"prompt": " ".join(m["content"] for m in earlier), "response": last["content"]}
        for *earlier, last in (request["messages"] for request in logged(turns, 99))
    ],
    "a row for each turn": lambda turns, number: [{"session_id": number, **m} for m in turns],
}


@pytest.mark.parametrize("kind", LOGS)
def test_a_conversation_counts_once_however_it_is_logged(tmp_path, kind):
    lines = (f"{line}।" for line in made_up_text("ne", 99).replace("।", "").splitlines())
    opening = [{"role": "user", "content": "नमस्ते।"}, {"role": "assistant", "content": "भन्नुहोस्।"}]
    records = []
    for number in range(3):
        turns = [{"role": role, "content": next(lines)} for role in ("user", "assistant") * 12]
        records += LOGS[kind]([*opening, *turns], number)
    paths = [tmp_path / "monday.jsonl", tmp_path / "tuesday.jsonl"]
    for path, part in zip(paths, (records[:20], records[20:]), strict=True):
        path.write_text(json_lines(part), encoding="utf-8")
    assert read(*paths).used(has_parallel=False).chats.conversations == 3


KEYS = ["messages", "content", "text", "input", "output", "response", "history", "choices", "meta"]
KEYS += ["rejected", "reasoning", "title", "name", "user", "data", "x", "parts", "tool_calls", "7"]


def nested(dice, prose, depth):
    """Wrap new sentences of `prose` in objects, lists, turns and strings of JSON."""
    kind = dice.choice(["object", "turn", "list", "json", "leaf"]) if depth else "leaf"
    if kind == "leaf":
        prose.append(f"यो वाक्य {len(prose):05} हो।")
        return prose[-1]
    if kind == "json":
        return json.dumps({"x": nested(dice, prose, depth - 1)}, ensure_ascii=dice.random() < 0.5)
    items = {key: nested(dice, prose, depth - 1) for key in dice.sample(KEYS, dice.randint(1, 3))}
    role = {"role": dice.choice(["user", "assistant", "tool", "critic"])} if kind == "turn" else {}
    return [*items.values(), 3, None] if kind == "list" else {"id": "a-1", **role, **items}


@pytest.mark.parametrize("indent", [None, 1])
def test_prose_in_any_nesting_is_read_once_or_its_field_is_named(tmp_path, indent):
    dice, path, totals = random.Random(0), tmp_path / "a.json", [0, 0]
    for _ in range(100):
        prose, counts = [], RecordCounts()
        records = [{dice.choice(KEYS): nested(dice, prose, 4)} for _ in range(2)]
        path.write_text("\n".join(json.dumps(each, indent=indent) for each in records))
        text = b"".join(read_blocks([str(path)], counts=counts)).decode()
        read_once = [line for line in prose if text.count(line) == 1]
        left = " ".join(line for field in counts.left for line in lines_of(f"{path}#{field}"))
        assert [line for line in prose if text.count(line) > 1 or line not in text + left] == []
        totals = totals[0] + len(read_once), totals[1] + len(prose)
    assert totals[0] > totals[1] / 2


def test_training_chats_end_in_an_answer_and_hold_no_held_out_text(tmp_path):
    lines = made_up_text("ne", 1400).splitlines()
    system = {"role": "system", "content": "\n".join(lines[1200:])}
    call = {"role": "assistant", "content": None, "tool_calls": [{"function": {"name": "f"}}]}
    turns = [
        {"role": ("user", "assistant")[at % 2], "content": each} for at, each in enumerate(lines)
    ]
    path = tmp_path / "a.jsonl"
    records = ({"messages": [system, *turns[at : at + 3], call]} for at in range(0, 1200, 4))
    path.write_text(json_lines(records), encoding="utf-8")
    text = read(path)
    chats = text.corpora[0].training_chats
    assert len(chats) > 260 and {len(chat) for chat in chats} == {3}
    trained = {line for chat in chats for turn in chat for line in turn["content"].split("\n")}
    assert len(text.split.held_out) > 15 and trained.isdisjoint(text.split.held_out)
