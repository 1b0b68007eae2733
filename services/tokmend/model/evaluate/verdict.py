"""Whether the repaired model is better than the untouched one, and why, in plain words."""

from collections.abc import Iterator, Sequence

from tokmend.report.quality import (
    GRAVE,
    BeforeAfter,
    ChatCheck,
    Generation,
    Loss,
    Margins,
    Skill,
    TestResult,
    Verdict,
)

LEAST_BYTES = 1000
"""Of held-out target text. Less gives no verdict."""

_NAMES = {"english": "English", "code": "code"}
_OPENINGS = {
    1: "The model predicts the target language {change:.1%} worse than it did",
    0: "The model predicts the target language about as well as it did",
    -1: "The model predicts the target language {change:.1%} better than it did",
}


def judge(
    losses: Sequence[Loss],
    generation: Generation | None,
    chat: Sequence[ChatCheck],
    margins: Margins,
    skills: Sequence[Skill] = (),
    *,
    corpora: Sequence[Loss] = (),
    tests: Sequence[TestResult] = (),
    doubt: str | None = None,
) -> tuple[Verdict, str]:
    """`doubt` says why the original's losses cannot be believed."""
    writing = list(_broken_writing(generation, margins.generation))
    lost = [what for what, is_sure in writing if is_sure]
    lost += [f"it keeps only {_share(skill)}" for skill in skills if skill.status == "lost"]
    if lines := [str(test.line) for test in tests if test.required and test.is_lost]:
        lost.insert(
            0, f"it fails a required test that the original passes (line {', '.join(lines)})"
        )
    rises = list(_rises(losses, corpora, margins))
    harms = [*lost, *(what for what, is_sure in rises if is_sure)]
    harms += [f'it fails the chat check "{c.name}"' for c in chat if c.status == "failed"]
    unclear = [what for what, is_sure in (*writing, *rises) if not is_sure]
    unclear += [f"it keeps {_share(skill)}" for skill in skills if skill.status == "unclear"]

    target = next((loss for loss in losses if loss.text == "target"), None)
    side, opening = _on_target(target, margins, doubt)
    if target and side in (0, -1) and target.may_have_risen(margins.target):
        unclear.append(_possible_rise(target, "the target language"))
    sentences = [opening]
    if harms:
        harm = "; ".join(harms)
        sentences.insert(0, f"{harm[0].upper()}{harm[1:]}.")  # What decides comes first.
    elif unclear:
        sentences.append(f"The samples are too few or too varied to be sure: {'; '.join(unclear)}.")
    elif kept := [skill.name for skill in skills if skill.status == "kept"]:
        sentences.append(f"It keeps the original's skills: {', '.join(kept)}.")
    if count := sum(t.required and not (t.passed_before or t.passed_after) for t in tests):
        sentences.append(f"Both models fail {count} of the required tests.")
    if target and side is not None:
        sentences += _against_control(target, margins)
    if harms or side == 1:
        return "worse", " ".join(sentences)
    if side is None or unclear:
        return "unmeasured", " ".join(sentences)
    return "better" if side else "even", " ".join(sentences)


def _on_target(target: Loss | None, margins: Margins, doubt: str | None) -> tuple[int | None, str]:
    if target is None or target.change_interval is None or target.bytes < LEAST_BYTES:
        return None, "There is too little held-out text in the target language to tell."
    if doubt:
        return None, f"The original's loss is implausible, so no gain over it counts: {doubt}."
    side = _side(target.change, target.change_interval, margins.target)
    figures = f"{target.after:.3f} bits per byte, from {target.before:.3f}"
    return side, f"{_OPENINGS[side].format(change=abs(target.change))} ({figures})."


def _share(skill: Skill) -> str:
    bounds = " ({:.0%} to {:.0%})".format(*skill.kept_interval) if skill.kept_interval else ""
    return f"{skill.kept:.0%} of its skill at {skill.name}{bounds}"


def _side(change: float, interval: tuple[float, float] | None, margin: float) -> int:
    """1 for a rise and -1 for a fall, where it is past the margin and is not chance."""
    if interval is None or abs(change) <= margin or interval[0] <= 0 <= interval[1]:
        return 0
    return 1 if change > 0 else -1


def _possible_rise(loss: Loss, name: str) -> str:
    _, highest = loss.change_interval or (0, loss.change)
    return f"it may predict {name} up to {highest:.1%} worse"


def _rises(
    losses: Sequence[Loss], corpora: Sequence[Loss], margins: Margins
) -> Iterator[tuple[str, bool]]:
    """Yield each rise in a loss that is not ruled out, and whether it is sure.

    Each corpus counts by itself, so that a gain on the heaviest hides no loss on a light one.
    """
    named = [
        (each, _NAMES[each.text], margins.regression) for each in losses if each.text in _NAMES
    ]
    named += [(each, each.source, margins.target) for each in corpora if each.bytes >= LEAST_BYTES]
    for loss, name, margin in named:
        if _side(loss.change, loss.change_interval, margin) == 1:
            yield f"it predicts {name} {loss.change:.1%} worse", True
        elif loss.may_have_risen(margin):
            yield _possible_rise(loss, name), False


def _broken_writing(found: Generation | None, margin: float) -> Iterator[tuple[str, bool]]:
    """Yield each harm past the margin that is sure, and each grave one that may be chance."""
    if found is None:
        return
    measures: list[tuple[str, BeforeAfter, float]] = [
        ("it writes broken characters more often", found.valid_utf8, -1),
        ("it leaves the script more often", found.in_script, -1),
        ("it repeats itself more often", found.looping, 1),
    ]
    if (chrf := found.chrf) and chrf.before:
        fall = f"its translations fell from {chrf.before:.1f} to {chrf.after:.1f} chrF++"
        measures.append((fall, chrf, -1 / chrf.before))
    for what, pair, harm_per_unit in measures:
        harm = (pair.after - pair.before) * harm_per_unit
        is_sure = pair.interval is None or not pair.interval[0] <= 0 <= pair.interval[1]
        if harm > margin * (1 if is_sure else GRAVE):
            yield what, is_sure


def _against_control(target: Loss, margins: Margins) -> list[str]:
    if target.control is None:
        return []
    change = target.after / target.control - 1
    control = "the original tokenizer with the same training"
    return {
        1: [
            f"It is {change:.1%} behind {control}: unless fewer tokens matter more to you, "
            "train the original instead."
        ],
        0: [f"It is even with {control}."],
        -1: [f"It is {-change:.1%} ahead of {control}."],
    }[_side(change, target.control_interval, margins.target)]
