"""Both models answer the user's own tests."""

from collections.abc import Sequence
from statistics import fmean

from tokmend.corpus.user_tests import UserTest
from tokmend.model.data.chat import Chat
from tokmend.model.data.generate import clip, generate
from tokmend.model.data.objective import Objective
from tokmend.report.quality import Skill, SkillStatus, TestResult

SKILL = "your tests"
_ANSWER_BYTES = 1000
"""An answer has this much room beyond what it must hold."""


def run_tests(
    tests: Sequence[UserTest], chat: Chat | None, old: Objective, new: Objective
) -> tuple[TestResult, ...]:
    before, after = (_answers(tests, chat, model) for model in (old, new))
    return tuple(
        TestResult(
            line=test.line,
            name=test.name,
            prompt=test.messages[-1]["content"],
            expected=test.expected,
            required=test.required,
            before=first,
            after=second,
            passed_before=test.is_passed_by(first),
            passed_after=test.is_passed_by(second),
        )
        for test, first, second in zip(tests, before, after, strict=True)
    )


def as_skill(results: Sequence[TestResult], margin: float) -> Skill:
    """The tests are all that the user asks for and no sample of it, so there is no interval."""
    before = fmean(each.passed_before for each in results)
    after = fmean(each.passed_after for each in results)
    kept = after / before if before else None
    status: SkillStatus = "absent"
    if kept is not None:
        status = "lost" if kept < 1 - margin - 1e-9 else "kept"
    return Skill(
        name=SKILL,
        measure="share passed",
        prompts=len(results),
        status=status,
        before=before,
        after=after,
        kept=kept,
    )


def _answers(tests: Sequence[UserTest], chat: Chat | None, model: Objective) -> list[str]:
    """A model with no template goes on from the messages' text, to the end of a line."""
    rooms = [_ANSWER_BYTES + len(test.expected.encode()) for test in tests]
    if chat:
        prompts = [chat.render(test.messages, test.tools, thinks=None) for test in tests]
        return [reply.text for reply in chat.replies(model, prompts, rooms)]
    texts = ("\n".join(each["content"] for each in test.messages) for test in tests)
    decode = model.tokenizer.decode

    def is_done(row: int, ids: list[int]) -> bool:
        return "\n" in (text := decode(ids).lstrip()) or len(text.encode()) > rooms[row]

    rows = [[*model.prefix, *model.encode(text)] for text in texts]
    written = generate(model, rows, rooms, enough=is_done)
    lines = (decode(ids).strip().partition("\n")[0] for ids in written)
    return list(map(clip, lines, rooms))
