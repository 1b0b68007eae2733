"""The little that tells a user's turn from an answer, in the words that logs and data sets use."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

PAIR = ("user", "assistant")
ASIDES = frozenset({"reasoning", "rejected", "tool", "tools"})
"""Their text is read, but is no turn of the conversation that is trained on."""
STREAMED = frozenset({"assistant", "reasoning", "tool"})

_SPEAKER_KEYS = ("role", "from", "speaker", "author", "sender", "type")
_SPEAKERS = {
    "system": "system developer",
    "user": "user human prompter customer",
    "assistant": "assistant gpt model bot ai chatbot agent",
    "reasoning": "reasoning thinking",
    "tool": "tool function observation function_call function_call_output tool_use tool_result",
}
# In the order of a conversation. Any key that is not listed stands at `*`.
_KEYS = (
    ("system", "system system_prompt system_instruction instructions"),
    ("", "history chat_history *"),
    ("user", "instruction prompt question query human user_message context input"),
    ("reasoning", "reasoning reasoning_content thinking"),
    ("assistant", "chosen output output_text response completion answer reply assistant bot"),
    ("assistant", "assistant_message choices candidates delta deltas"),
    ("tool", "tool_calls function_call"),
    ("tools", "tools functions tool_choice"),
    ("rejected", "rejected"),
)
_SPEAKER_ROLES = {word: role for role, words in _SPEAKERS.items() for word in words.split()}
_KEY_ROLES = {key: role for role, keys in _KEYS for key in keys.split()}
_PLACES = {key: at for at, key in enumerate(_KEY_ROLES)}
_CONVERSATION = re.compile(r"(^|[._])(conv(ersation)?|session|thread|chat|dialog(ue)?)[._]?id$")
_CHUNK = re.compile(r"(^|[._])(deltas?|chunks?|stream)([._]|$)")


def stated(fields: Mapping[str, object]) -> str:
    """Return the role that an object gives itself, as `{"from": "gpt"}` does, or nothing."""
    for key in _SPEAKER_KEYS:
        value = fields.get(key)
        value = value.get("role") if isinstance(value, dict) else value
        word = value.strip().casefold()[:40] if isinstance(value, str) else ""
        if word in _SPEAKER_ROLES or (word and key == "role"):
            return _SPEAKER_ROLES.get(word, word)
    return ""


def of_key(key: str) -> str:
    """`bot_response` is a `response`."""
    return _KEY_ROLES.get(key) or _KEY_ROLES.get(key.rpartition("_")[2], "")


def place(key: str) -> int:
    known = (each for each in (key, key.rpartition("_")[2], "*") if each in _PLACES)
    return _PLACES["prompt" if key == "user" else next(known)]


def takes_turns(field: str, items: Sequence[object]) -> bool:
    """In a history of bare strings, the user and the assistant speak in turn."""
    return field.endswith("history") and all(isinstance(item, str) for item in items)


@lru_cache(maxsize=4096)
def is_chunk(field: str, role: str) -> bool:
    return role in STREAMED and bool(_CHUNK.search(field))


@lru_cache(maxsize=4096)
def names_conversation(field: str) -> bool:
    return bool(_CONVERSATION.search(field))
