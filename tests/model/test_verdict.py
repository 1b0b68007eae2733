import pytest

from tokmend.model.evaluate.chat_checks import whole_characters
from tokmend.model.evaluate.generation import looping_share, whole_share
from tokmend.model.evaluate.score import Scores, change_interval, paired
from tokmend.model.evaluate.verdict import judge
from tokmend.report.quality import BeforeAfter, ChatCheck, Generation, Loss, Margins, Skill

MARGINS = Margins(target=0.01, regression=0.02, generation=0.1)
SAME = BeforeAfter(before=0.5, after=0.5)


def loss(after, text="target", width=0.002, **fields):
    interval = (after - 1 - width, after - 1 + width)
    fields = {"bytes": 5000, "change_interval": interval} | fields
    return Loss(text=text, source="a test", before=1, after=after, **fields)


def generation(**fields):
    same = dict.fromkeys(("prompt_seconds", "valid_utf8", "in_script", "looping"), SAME)
    return Generation(prompt_bytes=1, kv_cache_bytes=None, new_token_share=1, **same | fields)


@pytest.mark.parametrize(
    ("losses", "verdict", "words"),
    [
        ([loss(0.9)], "better", "10.0% better"),
        ([loss(1.1)], "worse", "10.0% worse"),
        ([loss(0.995)], "even", "about as well"),
        ([loss(0.98, width=0.03)], "even", "about as well"),
        ([loss(0.9, width=0.2)], "unmeasured", "the target language up to 10.0% worse"),
        ([loss(1.15, width=0.2)], "unmeasured", "the target language up to 35.0% worse"),
        ([loss(0.9), loss(3, "english", change_interval=None)], "unmeasured", "English up to 200"),
        ([loss(0.9), loss(1.15, "english", width=0.2)], "unmeasured", "English up to 35.0%"),
        ([loss(0.9), loss(1, "code", width=0.1)], "unmeasured", "code up to 10.0%"),
        ([loss(0.9, bytes=200)], "unmeasured", "too little"),
        ([loss(1, "english")], "unmeasured", "too little"),
        ([loss(0.9), loss(1.01, "english")], "better", "10.0% better"),
        ([loss(0.9), loss(1.05, "english")], "worse", "It predicts English 5.0% worse. The model"),
        ([loss(0.9), loss(1.05, "code")], "worse", "code 5.0% worse"),
        ([loss(0.9, control=0.8, control_interval=(0.1, 0.2))], "better", "train the original"),
        ([loss(0.8, control=0.9, control_interval=(-0.2, -0.1))], "better", "11.1% ahead"),
    ],
)
def test_the_verdict_follows_the_losses(losses, verdict, words):
    found, explanation = judge(losses, generation(), (), MARGINS)
    assert found == verdict
    assert words in explanation


def test_a_gain_on_the_mix_does_not_hide_a_loss_on_one_source():
    verdict, explanation = judge([loss(0.9)], None, (), MARGINS, corpora=[loss(0.8), loss(1.05)])
    assert verdict == "worse" and "predicts a test 5.0% worse" in explanation


@pytest.mark.parametrize(
    ("name", "after"), [("valid_utf8", 0.1), ("in_script", 0.1), ("looping", 0.9), ("chrf", 0.3)]
)
def test_broken_writing_outweighs_a_better_loss_unless_the_margin_allows_it(name, after):
    found = generation(**{name: BeforeAfter(before=0.5, after=after)})
    assert judge([loss(0.9)], found, (), MARGINS)[0] == "worse"
    lenient = MARGINS.model_copy(update={"generation": 0.5})
    assert judge([loss(0.9)], found, (), lenient)[0] == "better"


@pytest.mark.parametrize(
    ("loops", "verdict"), [(0, "better"), (2, "better"), (4, "worse"), (16, "worse")]
)
def test_looping_counts_once_it_is_more_than_chance(loops, verdict):
    looping = paired([0] * 16, [1] * loops + [0] * (16 - loops))
    assert judge([loss(0.9)], generation(looping=looping), (), MARGINS)[0] == verdict


def test_a_grave_harm_that_may_be_chance_is_not_better():
    looping = BeforeAfter(before=0.2, after=0.5, interval=(-0.1, 0.6))
    assert judge([loss(0.9)], generation(looping=looping), (), MARGINS)[0] == "unmeasured"


def skill(status):
    figures = {"before": 0.5, "after": 0.4, "kept": 0.8, "kept_interval": (0.7, 0.9)}
    return Skill(name="quoting", measure="chrF", prompts=16, status=status, **figures)


@pytest.mark.parametrize(
    ("status", "verdict", "words"),
    [
        ("kept", "better", "keeps the original's skills: quoting"),
        ("absent", "better", "60.0% better"),
        ("unclear", "unmeasured", "too few or too varied"),
        ("lost", "worse", "only 80% of its skill at quoting (70% to 90%)"),
    ],
)
def test_a_skill_outweighs_any_gain_in_bits_per_byte(status, verdict, words):
    found, explanation = judge([loss(0.4)], generation(), (), MARGINS, [skill(status)])
    assert (found, words in explanation) == (verdict, True)


def test_no_gain_counts_over_an_implausible_baseline():
    verdict, explanation = judge([loss(0.4)], None, (), MARGINS, doubt="it is random")
    assert verdict == "unmeasured"
    assert "it is random" in explanation


def test_a_failed_chat_check_makes_it_worse():
    check = ChatCheck(name="English turns end", status="failed", detail="")
    assert judge([loss(0.9)], None, [check], MARGINS)[0] == "worse"


def test_the_interval_is_paired():
    before = Scores((10.0, 200.0, 3000.0), (1, 1, 1))
    halved = Scores((5.0, 100.0, 1500.0), (1, 1, 1))
    assert change_interval(before, halved) == pytest.approx((-0.5, -0.5))
    low, high = change_interval(before, Scores((20.0, 100.0, 3000.0), (1, 1, 1)))
    assert low < 0 < high


def test_loops_and_broken_characters_are_counted():
    assert looping_share(["राम राम राम राम राम", "राम भात खान्छ", "wait" + "." * 30, "ab"]) == 0.25
    assert whole_share(["रा\ufffd", "म"]) == 0.75


@pytest.mark.parametrize(
    ("counts", "verdict"),
    [([(0, 2), (0, 1)], "worse"), ([(0, 1), (0, 0)], "even"), ([(4, 5), (3, 5)], "even")],
)
def test_answers_with_a_broken_character_are_counted_over_all_skills(counts, verdict):
    kept = {"name": "a skill", "measure": "", "prompts": 16, "status": "kept", "before": 1}
    skills = [Skill(**kept, broken_answers=BeforeAfter(before=a, after=b)) for a, b in counts]
    assert judge([loss(1)], generation(), [whole_characters(skills)], MARGINS)[0] == verdict
