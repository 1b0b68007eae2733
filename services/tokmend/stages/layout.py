"""The names of each stage's artifacts, and the records that only stages read."""

from typing import Literal

from tokmend.record import Record
from tokmend.report.tokenizer import PromiseCheck, Rebuild

# diagnose
DIAGNOSIS = "diagnosis.json"
RECIPE = "recipe.json"
LOADED = "loaded.json"
TEXTS = "texts.json"
# diagnose and rebuild
ORIGINAL = "original.json"
# rebuild
TOKENIZER = "tokenizer.json"
NEW_TOKENS = "new_tokens.json"
REPLACEMENT_MAP = "replacement_map.json"
REBUILT = "rebuilt.json"
# initialize, calibrate and evaluate
RESULT = "result.json"
CHECKPOINT = "checkpoint"
WEIGHTS_CHECK = "weights-check.json"
# publish
REPO = "repo"
OUTCOME = "outcome.json"


class Rebuilt(Record):
    format_version: Literal[1] = 1
    rebuild: Rebuild
    promises: tuple[PromiseCheck, ...]
