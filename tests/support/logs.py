"""A log of chat requests, with a system prompt, tools and several turns."""

import json

from tests.support.repairs import made_up_text

SYSTEM = {"role": "system", "content": "You are the help desk of a bank. Answer briefly. " * 6}
PARAMETERS = {"type": "object", "properties": {"sum": {"type": "number", "minimum": 0.25}}}
TOOLS = [
    {
        "type": "function",
        "function": {"name": "pay", "description": "Pay.", "parameters": PARAMETERS},
    }
]


def requests(count, language="ne"):
    """Each has its answer last. Every second one has tools, and every third a history."""
    lines, found = iter(made_up_text(language, 4 * count).splitlines()), []
    for number in range(count):
        roles = ["user", "assistant"] * (1 if number % 3 else 2)
        messages = [SYSTEM, *({"role": role, "content": next(lines)} for role in roles)]
        found.append({"messages": messages} | ({"tools": TOOLS} if number % 2 else {}))
    return found


def write_log(path, records):
    path.write_text("".join(json.dumps(each) + "\n" for each in records))
    return path
