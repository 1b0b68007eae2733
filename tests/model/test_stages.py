from dataclasses import replace

import pytest

from tests.support.model_jobs import Stages, sentences, tiny_stages, write_lines
from tests.support.tiny_models import CAUSAL_ARCHITECTURES, ENGLISH
from tokmend.model.checkpoint.verify import check_weights
from tokmend.model.config import TrainConfig
from tokmend.model.data.replay import GENERATED
from tokmend.report.quality import Margins


@pytest.mark.parametrize("architecture", [*CAUSAL_ARCHITECTURES, "bert", "t5"])
def test_each_architecture_goes_through_all_three_stages(tmp_path, architecture):
    stages = tiny_stages(tmp_path, architecture, english=architecture != "gpt2")
    finished = stages.finish()
    evaluation, promise = stages.evaluate()
    assert promise.status == "kept", promise.detail
    assert check_weights(finished, stages.inputs.source, evaluation.logits).status == "kept"
    target, english, code = evaluation.losses
    assert (target.text, english.text, code.text) == ("target", "english", "code")
    assert target.after < target.before
    assert (english.source == GENERATED) == (architecture == "gpt2")
    assert (evaluation.generation is not None) == (architecture in CAUSAL_ARCHITECTURES)


def test_the_report_has_generation_speed_translation_and_chat(tmp_path):
    inputs = tiny_stages(tmp_path, "qwen3").inputs
    parallel = write_lines(tmp_path / "ne", sentences(6)), write_lines(tmp_path / "en", ENGLISH[:6])
    stages = Stages(replace(inputs, texts=replace(inputs.texts, parallel=parallel)), tmp_path)
    stages.finish()
    evaluation, _ = stages.evaluate()
    found = evaluation.generation
    assert found.kv_cache_bytes.before > 4 * found.kv_cache_bytes.after > 0
    assert found.new_token_share > 0.5
    assert found.in_script.after > 0.5 > found.in_script.before
    assert found.chrf_sentences == 4
    assert found.chrf.after > found.chrf.before
    assert [speed.text for speed in evaluation.speeds] == ["target", "english"]
    assert all(sample.before != sample.after for sample in evaluation.samples)
    assert (len(evaluation.samples), len(evaluation.chat)) == (3, 4)
    assert [skill.name for skill in evaluation.skills][-2:] == [
        "translating into English",
        "translating from English",
    ]
    assert all(skill.status == "absent" and skill.prompts <= 4 for skill in evaluation.skills)
    assert evaluation.verdict != "better"  # The original is random.
    assert "implausible" in evaluation.explanation
    assert evaluation.margins == inputs.margins


@pytest.mark.parametrize("match", ["time", "steps", "bytes"])
def test_a_control_gets_as_much_as_the_repaired_model(tmp_path, match):
    stages = tiny_stages(tmp_path, control=True, control_match=match, budget_seconds=0)
    inputs = replace(stages.inputs, budget_seconds=stages.initialize().seconds + 0.7)
    stages = Stages(inputs, tmp_path)
    ours = stages.calibrate()
    control, target = ours.control, stages.evaluate()[0].losses[0]
    assert control.matched == match
    assert {
        "time": control.seconds >= ours.seconds,
        "steps": control.steps == ours.steps,
        "bytes": control.steps >= 3 * ours.steps,  # It reads each word letter by letter.
    }[match]
    assert target.after < target.control
    assert (target.control < target.before - 1e-4) == (control.steps > 0)
    assert target.control_interval[1] < 0


@pytest.mark.parametrize("architecture", ["llama", "t5"])
def test_a_lexicon_gives_rows_but_no_training_and_no_control(tmp_path, architecture):
    stages = tiny_stages(tmp_path, architecture, real_text=False, control=True, budget_seconds=1000)
    stages.finish()
    calibration, target = stages.calibration, stages.evaluate()[0].losses[0]
    assert (calibration.steps, calibration.real_text, calibration.control) == (0, False, None)
    assert target.after < target.before


@pytest.mark.parametrize("architecture", ["llama", "t5"])
def test_frozen_weights_can_be_bf16_as_on_a_gpu(tmp_path, bf16, architecture):
    stages = tiny_stages(tmp_path, architecture, {"dtype": "bfloat16"})
    stages.finish()
    assert stages.train(6).state.kept_step > 0
    evaluation, promise = stages.evaluate()
    assert promise.status == "kept", promise.detail
    assert evaluation.losses[0].after < evaluation.losses[0].before


def test_the_default_budget_ends_after_four_passes_over_a_small_corpus(tmp_path):
    stages = tiny_stages(tmp_path, budget_seconds=None)
    size = write_lines(stages.inputs.texts.train, sentences(20)).stat().st_size
    stages.initialize()
    calibration = stages.calibrate()
    assert 3 * size < stages.train(calibration.steps).state.target_bytes < 5 * size


def test_without_held_out_text_there_is_no_verdict(tmp_path):
    lenient = Margins(target=0.01, regression=1, generation=1)
    stages = tiny_stages(tmp_path, "bert", held_out=0, budget_seconds=0, margins=lenient)
    stages.finish()
    assert stages.evaluate()[0].verdict == "unmeasured"


def test_fitted_rows_start_better_than_means(tmp_path):
    after = {}
    for rows in ("fitted", "mean"):
        stages = tiny_stages(tmp_path / rows, config=TrainConfig(rows=rows), budget_seconds=0)
        stages.finish()
        after[rows] = stages.evaluate()[0].losses[0].after
    assert after["fitted"] < 0.95 * after["mean"]  # Seeds give 0.87 to 0.91.
