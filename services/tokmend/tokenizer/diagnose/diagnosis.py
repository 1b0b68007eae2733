"""Work out the figures, findings and recommendation for one tokenizer and one target."""

from tokmend.corpus.prepare import by_language
from tokmend.report.tokenizer import Diagnosis, Finding, ForecastPoint
from tokmend.tokenizer.diagnose import advice
from tokmend.tokenizer.diagnose.eval_text import EvalText
from tokmend.tokenizer.diagnose.findings.catalogue import find_defects
from tokmend.tokenizer.diagnose.findings.evidence import Evidence
from tokmend.tokenizer.diagnose.forecast import SizeCurve, forecast
from tokmend.tokenizer.diagnose.inputs import TokenizerInputs
from tokmend.tokenizer.format import pattern
from tokmend.tokenizer.format.measure import measure
from tokmend.tokenizer.format.original import is_plain_bytes, specials_in_use
from tokmend.tokenizer.format.pretokens import PreTokenizer

_SPELLING_LINES, _SPELLING_CHARACTERS = 500, 300


def diagnose(inputs: TokenizerInputs, curve: SizeCurve | None) -> Diagnosis:
    file, request, eval_text = inputs.original, inputs.request, _own_text(inputs)
    lines, stats = eval_text.lines, measure(file, eval_text.lines)
    tokens, characters = stats.tokens, sum(map(len, lines))
    english_tokens = eval_text.english_tokens(file)
    premium = tokens / english_tokens
    floor, repaired_floor = _floors(inputs, eval_text, tokens)
    pattern_share = (floor - repaired_floor) / max(tokens - repaired_floor, 1)
    points: tuple[ForecastPoint, ...] = ()
    findings: tuple[Finding, ...] = ()
    chosen = None
    if curve:
        points = forecast(file, curve, inputs.eval_text, request, inputs.source.shape)
        chosen = next(point for point in points[1:] if point.new_tokens == curve.chosen)
    if is_plain_bytes(file):
        recommendation = advice.NO_VOCABULARY
    else:
        in_use = specials_in_use(file, inputs.source)
        own = _corpus_lines(inputs)
        evidence = Evidence(file, inputs.target, lines, inputs.words, stats, premium, in_use, own)
        findings = find_defects(evidence)
        recommendation = advice.recommend(findings, chosen, request.strategy)
        if inputs.text and request.corpus and curve:
            recommendation = advice.too_little(inputs.text, inputs.target) or recommendation
    languages = [*inputs.target.chosen] or [
        *filter(None, (inputs.language, *inputs.corpus_languages))
    ]
    return Diagnosis(
        source=inputs.source,
        family="bytes" if is_plain_bytes(file) else file.family,
        scripts=inputs.target.names,
        language=inputs.language and inputs.language.code,
        languages=tuple(dict.fromkeys(each.code for each in languages)),
        measured_on=eval_text.kind,
        estimate=eval_text.estimate,
        characters=characters,
        tokens=tokens,
        floor_tokens=floor,
        repaired_floor_tokens=repaired_floor,
        english_tokens=round(english_tokens) if eval_text.translation else None,
        premium=premium,
        premium_estimate=not eval_text.translation,
        pattern_share=pattern_share,
        vocabulary_share=1 - pattern_share,
        characters_per_token=characters / max(tokens, 1),
        byte_fallback_share=stats.byte_fallback_share,
        unknown_share=stats.unknown_share,
        findings=findings,
        recommendation=recommendation,
        forecast=points,
        text=inputs.text_used,
        ranking=inputs.ranking,
    )


def _own_text(inputs: TokenizerInputs) -> EvalText:
    """The untouched tokenizer has learned nothing, so a diagnosis can read all of a corpus."""
    request, text = inputs.request, inputs.text
    if request.kind == "repair" or request.parallel or not (request.corpus and text):
        return inputs.eval_text
    lines, _ = by_language((*text.split.held_out, *text.split.train), inputs.target)
    return EvalText(kind="corpus", lines=lines) if lines else inputs.eval_text


def _corpus_lines(inputs: TokenizerInputs) -> list[str]:
    own = inputs.text.split.train[:_SPELLING_LINES] if inputs.text and inputs.request.corpus else []
    return [line[:_SPELLING_CHARACTERS] for line in own]


def _floors(inputs: TokenizerInputs, eval_text: EvalText, tokens: int) -> tuple[int, int]:
    file = inputs.original
    if is_plain_bytes(file):
        return tokens, tokens
    floor = min(PreTokenizer(file).count(eval_text.lines), tokens)
    repaired = pattern.scoped(file, inputs.target)
    if repaired is file:
        return floor, floor
    return floor, min(PreTokenizer(repaired).count(eval_text.lines), floor)
