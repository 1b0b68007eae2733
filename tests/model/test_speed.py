"""The speed in a report, on a clock that counts tokens."""

from types import SimpleNamespace

import pytest

from tests.support.model_jobs import WORDS
from tests.support.teaching import classroom_of
from tokmend.model.evaluate import speed


@pytest.mark.parametrize("is_whole", [True, False])
@pytest.mark.parametrize("context", [3, 1000])
def test_speed_follows_the_tokens_saved_and_not_what_the_original_happens_to_write(
    taught, monkeypatch, is_whole, context
):
    classroom, clock = classroom_of(taught), SimpleNamespace(now=0)
    new = classroom.student
    old = classroom.replay.objective(new.model, taught.inputs.old_tokenizer)
    text = "".join(WORDS[1:4])
    written, own = (new if is_whole else old).encode(text), old.encode(" the")[:1]

    def generate(model, prompts, tokens, sampling=None):
        ids = written if model is new else own * min(tokens, context)
        clock.now += len(ids)
        return [ids]

    monkeypatch.setattr(speed, "generate", generate)
    monkeypatch.setattr(speed, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    found = speed.writing_speed(old, new, [WORDS[0], WORDS[4]], len(written))
    assert found.before == pytest.approx(len(text.encode()) / len(old.encode(text)))
    assert found.after == pytest.approx(len(text.encode()) / len(written))
    assert (found.after > found.before) == is_whole
