"""Built-in text in every script, on which the promises are checked."""

import inspect
import textwrap
from functools import cache

from tokmend.scripts.languages import all_languages, main_language_of_each_script

_AWKWARD = (
    "Don't   panic:\t3.14159 + 1,000,000 = x²  \n\n",
    '{"name": "get_weather", "arguments": {"city": "Zürich", "days": [1, 2]}}',
    "<p>Was <s>$20</s>, now <b>$9.99</b></p>",
    "∀x ∈ ℝ: ∫₀^∞ e^(−x²) dx = √π / 2",
    "👩\u200d👩\u200d👧 ❤\ufe0f 🇳🇵 1\ufe0f\u20e3",
    "cafe\u0301 a\u200db a\u200cb \u200d \u0951 x\u064e । ॥ 、。ー ฿5",
)
_MOST_SPOKEN = 25


@cache
def probe_texts() -> dict[str, tuple[str, ...]]:
    """Passages by name: each script's main language, the most spoken ones, code and symbols."""
    spoken = [each for each in all_languages() if each.has_sample][:_MOST_SPOKEN]
    texts = {each.name: each.sample[:4] for each in (*main_language_of_each_script(), *spoken)}
    return texts | {"code": (inspect.getsource(textwrap),), "symbols": _AWKWARD}
