"""Whether a chat model still ends its turns, answers as it did, calls tools, and writes UTF-8."""

import json
import math
from collections.abc import Sequence
from functools import partial
from itertools import chain

from tokmend.model.data.chat import Chat
from tokmend.model.data.decoder import Decoder
from tokmend.model.data.objective import Objective
from tokmend.report.quality import ChatCheck, Skill

LEAST_AGREEMENT = 0.9
_CHANCE = 1.645
"""A rise of this many standard deviations comes by chance once in twenty."""

_QUESTIONS = (
    "What is the capital of France?",
    "Say hello.",
    "What is 2 + 3? Answer in one sentence.",
    "Name one colour of the rainbow.",
    "Who wrote Romeo and Juliet?",
    "Explain in a sentence why ice floats.",
)
_TOOL_CALLS = (
    'Here is a tool call for Rome:\n{"name": "get_weather", "arguments": {"city": "Rome"}}\n'
    "Write the same JSON for Paris.",
    'Reply with JSON only, like {"name": "add", "arguments": {"a": 1, "b": 2}}. '
    "Call the function add on 7 and 9.",
)


def check_chat(chat: Chat, old: Objective, new: Objective, tokens: int) -> tuple[ChatCheck, ...]:
    """The original's answers are the repair's drafts, so it writes only those that it changes."""
    count, questions = len(_QUESTIONS), (*_QUESTIONS, *_TOOL_CALLS)
    before = chat.answers(old, questions, tokens)
    choices = list(map(partial(_first_choices, new), chat.prompts(new, questions), before))
    changed = [at for at, answer in enumerate(before) if choices[at] != answer]
    written = iter(chat.answers(new, [questions[at] for at in changed], tokens))
    after = [next(written) if at in changed else answer for at, answer in enumerate(before)]
    calls = [
        [_call(each, ids) for ids in answers[count:]]
        for each, answers in ((old, before), (new, after))
    ]
    return (
        _turns_end(chat, before, after),
        _same_answers(before[:count], choices[:count]),
        _same_calls(*calls),
    )


def whole_characters(skills: Sequence[Skill]) -> ChatCheck:
    """One broken character costs the whole answer, since llama-server fails its request."""
    counted = [(skill.prompts, skill.broken_answers) for skill in skills if skill.broken_answers]
    old, new = sum(each.before for _, each in counted), sum(each.after for _, each in counted)
    asked = sum(prompts for prompts, _ in counted)
    detail = f"{new:.0f} of {asked} answers break a character, and {old:.0f} of the original's"
    is_chance = new - old <= _CHANCE * math.sqrt(new + old)
    return _check("Characters stay whole", is_chance if asked else None, detail)


def _turns_end(chat: Chat, before: list[list[int]], after: list[list[int]]) -> ChatCheck:
    """Most of the original's answers must end. One more may run a little past the limit."""
    old, new = (sum(ids[-1] in chat.stops for ids in answers) for answers in (before, after))
    detail = f"{new} of {len(after)} answers ended, and {old} of the original's"
    return _check("English turns end", new >= old - 1 if old > len(before) / 2 else None, detail)


def _first_choices(model: Objective, prompt: list[int], answer: list[int]) -> list[int]:
    """Give the greedy token at each place of the answer, teacher-forced."""
    ids = [*prompt, *answer[:-1]][-model.model.context_tokens :]
    return Decoder(model.model, model.start).read([ids], len(answer))[0].argmax(1).tolist()


def _same_answers(before: list[list[int]], choices: list[list[int]]) -> ChatCheck:
    """One near tie changes all that follows, so each token is judged after the original's own."""
    agreed = sum(map(int.__eq__, chain(*before), chain(*choices)))
    share, same = agreed / sum(map(len, before)), sum(map(list.__eq__, before, choices))
    detail = (
        f"{share:.0%} of the original's tokens are still the first choice, where "
        f"{LEAST_AGREEMENT:.0%} must be; {same} of {len(before)} answers are word for word the same"
    )
    return _check("English answers stay", share >= LEAST_AGREEMENT, detail)


def _same_calls(before: list[object], after: list[object]) -> ChatCheck:
    kept = [old == new for old, new in zip(before, after, strict=True) if old is not None]
    detail = f"{sum(kept)} of the original's {len(kept)} valid calls are unchanged"
    return _check("Tool-call JSON stays", all(kept) if kept else None, detail)


def _call(objective: Objective, ids: list[int]) -> object | None:
    text = objective.tokenizer.decode(ids)
    try:
        found: object = json.JSONDecoder().raw_decode(text, text.index("{"))[0]
    except ValueError:
        return None
    return found


def _check(name: str, passed: bool | None, detail: str) -> ChatCheck:
    """`passed` is None where the original could not do it either."""
    if passed is None:
        return ChatCheck(name=name, status="not-applicable", detail=detail)
    return ChatCheck(name=name, status="passed" if passed else "failed", detail=detail)
