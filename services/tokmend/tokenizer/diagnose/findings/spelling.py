"""Find a corpus that is not spelled as its language usually is, so that its saving is its own."""

import unicodedata

import regex

from tokmend.report.tokenizer import Finding
from tokmend.tokenizer.diagnose.findings.evidence import Evidence
from tokmend.tokenizer.format.measure import example
from tokmend.tokenizer.format.pretokens import PreTokenizer

_LEAST_SHARE = 0.1
_ZAWGYI_LINES, _ZAWGYI_CHARACTERS, _ZAWGYI_ODDS = 200, 300, 0.95
_PRESENTATION_FORM = regex.compile(r"[\p{dt=init}\p{dt=med}\p{dt=fin}\p{dt=iso}\p{dt=nar}]")


def unusual_spelling(evidence: Evidence) -> Finding | None:
    found = _other_form(evidence) or _zawgyi(evidence)
    if found is None:
        return None
    spelling, way_out, word = found
    return Finding(
        code="unusual-spelling",
        message=f"The corpus is {spelling}, which is not how the language is usually written. "
        f"Tokens that are learned from it save little on ordinary text. Unless your traffic is "
        f"spelled so too, convert it to {way_out}.",
        example=example(evidence.file, word),
    )


def _other_form(evidence: Evidence) -> tuple[str, str, str] | None:
    """A form that the tokenizer's own normaliser undoes does no harm."""
    words = [word for line in evidence.corpus_lines for word in line.split()]
    words = [word for word in words if evidence.target.occurs_in(word + _composed(word))]
    normalize = PreTokenizer(evidence.file).normalize
    decomposed = [word for word in words if len(_composed(word)) < len(word)]
    shaped = [word for word in words if _PRESENTATION_FORM.search(word)]
    kinds = (
        ("in decomposed characters (NFD)", "NFC", decomposed),
        ("in presentation or half-width forms", "NFKC", shaped),
    )
    for spelling, form, suspects in kinds:
        usual = {word: unicodedata.normalize(form, word) for word in suspects}  # type: ignore[arg-type]
        odd = [word for word in suspects if normalize(word) != normalize(usual[word])]
        if len(odd) > _LEAST_SHARE * len(words):
            return spelling, f"Unicode's {form}", odd[0][:24]
    return None


def _composed(word: str) -> str:
    return unicodedata.normalize("NFC", word)


def _zawgyi(evidence: Evidence) -> tuple[str, str, str] | None:
    if "Mymr" not in evidence.target.codes:
        return None
    from myanmartools import ZawgyiDetector

    odds = ZawgyiDetector().get_zawgyi_probability
    lines = [line[:_ZAWGYI_CHARACTERS] for line in evidence.corpus_lines[:_ZAWGYI_LINES]]
    odd = [line for line in lines if odds(line) > _ZAWGYI_ODDS]
    if len(odd) <= _LEAST_SHARE * len(lines):
        return None
    return "in the Zawgyi font's encoding", "Unicode", max(odd[0].split(), key=odds)[:24]
