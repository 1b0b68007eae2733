"""The recipes that were tried against the default, each trained for a minute.

    python -m benchmarks.screen [WORDS ...]

It runs the trials whose names hold any of WORDS, or all. Results are kept in .cache/quality.
"""

import argparse
import json
from dataclasses import asdict, replace

from benchmarks.quality.jobs import Job, apart, digest
from benchmarks.screen import changes, learners
from benchmarks.screen.trial import Result, Trial
from tokmend.model.recipe import Recipe

_POLISH = Job("pl", new_tokens=500)
_NO_TRIGRAMS = Recipe(ngram_weight=0)
_CONTROL = Trial("", recipe=Recipe().for_control(), is_control=True)


def _control(rate: float) -> Trial:
    recipe = _CONTROL.recipe.model_copy(update={"layer_rate": rate})
    return replace(_CONTROL, name=f"Control at a rate of {rate}", recipe=recipe)


TRIALS = (
    Trial("Untouched", seconds=0, is_control=True),
    Trial("Mean of pieces, tied", seconds=0, change=changes.mean_rows),
    Trial("First piece out, last piece in", seconds=0, change=changes.first_and_last),
    Trial("Frequency prior, tied", seconds=0, change=changes.tied_prior),
    Trial("Frequency prior, untied", seconds=0, change=changes.frequency_prior),
    Trial("Fitted rows", seconds=0),
    Trial("The default"),
    Trial("From mean rows, tied", change=changes.mean_rows),
    Trial("No trigram labels", recipe=_NO_TRIGRAMS),
    Trial("No trigram labels, rare-safe Adam", recipe=_NO_TRIGRAMS, learner=learners.rare_safe),
    Trial("The head alone, on cached states", learner=learners.head_on_cached_states),
    Trial("2,000 new tokens", Job(new_tokens=2000)),
    Trial("No layer rests", recipe=Recipe(resting_share=0)),
    *map(_control, (0.0075, 0.015, 0.03)),
    Trial("Polish: untouched", _POLISH, seconds=0, is_control=True),
    Trial("Polish: the default", _POLISH),
    Trial("Polish: distilling states", _POLISH, learner=learners.distilling_states),
    Trial("Polish: distilling chances", _POLISH, learner=learners.distilling_chances),
    Trial("Polish: costly tokens dropped", _POLISH, change=changes.without_costly_tokens),
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""])
    words = parser.parse_args().words
    chosen = [trial for trial in TRIALS if any(word in trial.name for word in words)]
    if not chosen:
        parser.error(f"no trial has such a name; they are {'; '.join(t.name for t in TRIALS)}")
    for trial in chosen:
        trial.job.through("initialize")
        got = _kept(trial)
        print(
            f"| {trial.name} | {got.target:.3f} | {got.english:.3f} | {got.token_share:.2f} "
            f"| {got.parameters / 1e6:.0f}M | {got.steps} |",
            flush=True,
        )


def _kept(trial: Trial) -> Result:
    path = trial.job.folder / f"trial-{digest(trial.name)}.json"
    if not path.exists():
        path.write_text(json.dumps(asdict(apart(trial.run))))
    return Result(**json.loads(path.read_text()))


if __name__ == "__main__":
    main()
