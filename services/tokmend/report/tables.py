"""Build a report's tables as plain text, for each view to draw in its own way."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

from tokmend.report import Report
from tokmend.report.figures import MISSING, change, compact, count, decimal, percent, signed, size
from tokmend.report.quality import BeforeAfter, Evaluation
from tokmend.report.tokenizer import Rebuild, TokenCounts

Row = tuple[str, ...]

_TEXTS = {"target": "Target language", "english": "English", "code": "Code"}
_VERIFIED, BROKEN, _UNCHECKED = "verified in this job", "known not to work", "not checked"


@dataclass(frozen=True)
class Table:
    columns: Row
    rows: tuple[Row, ...]

    @classmethod
    def known(cls, columns: Row, rows: Sequence[Row]) -> Self:
        """Build a table without the columns that have no figure at all."""
        kept = [at for at in range(len(columns)) if any(row[at] != MISSING for row in rows)]
        cut = [tuple(row[at] for at in kept) for row in (columns, *rows)]
        return cls(cut[0], tuple(cut[1:]))


def tokens(report: Report) -> Table:
    diagnosis, rebuild = report.diagnosis, report.rebuild
    rows = [_counts(rebuild.target, f"Tokens on {rebuild.target.text}")]
    if rebuild.all_text:
        rows.append(_counts(rebuild.all_text, f"Tokens on {rebuild.all_text.text}"))
    if rebuild.premium_before is not None:
        label = _marked("Tokens per English token", diagnosis.premium_estimate)
        before, after = rebuild.premium_before, rebuild.premium_after
        rows.append((label, decimal(before), decimal(after), change(before, after)))
    shares = {
        "Byte fallback": (diagnosis.byte_fallback_share, rebuild.byte_fallback_share_after),
        "Unknown tokens": (diagnosis.unknown_share, rebuild.unknown_share_after),
    }
    rows += [(name, percent(a), percent(b), "") for name, (a, b) in shares.items() if a or b]
    sizes = rebuild.vocabulary_before, rebuild.vocabulary_after
    rows.append(("Vocabulary", *map(count, sizes), change(*sizes)))
    if weights := report.initialization:
        sizes = weights.parameters_before, weights.parameters_after
        rows.append(("Parameters", *map(compact, sizes), change(*sizes)))
    return Table(("", "Before", "After", "Change"), tuple(rows))


def neighbours(rebuild: Rebuild) -> Table:
    rows = [
        (*_counts(each, each.text), _interval(each.change_range)) for each in rebuild.neighbours
    ]
    return Table.known(("Language", "Tokens before", "After", "Change", "Range by passage"), rows)


def changed_ids(rebuild: Rebuild) -> Table:
    kinds = (
        ("Woken", rebuild.woken_ids, "no text could produce them before, and some text now does"),
        ("Stranded", rebuild.stranded_ids, "no text produces them any more"),
        ("Recycled", rebuild.recycled_ids, "they mean something else: see replacement_map.json"),
    )
    rows = [("New", count(rebuild.new_tokens), "listed in new_tokens.json", "")]
    rows += [(name, count(len(ids)), meaning, _first(ids)) for name, ids, meaning in kinds if ids]
    return Table(("Tokens", "Count", "Meaning", "Ids"), tuple(rows))


def losses(evaluation: Evaluation) -> Table:
    """Tabulate bits per byte, where lower is better."""
    columns: Row = ("Bits per byte", "Before", "After", "Change", "95% interval", "Measured on")
    rows = [
        (
            *(_TEXTS[loss.text], decimal(loss.before, 3), decimal(loss.after, 3)),
            *(change(loss.before, loss.after), _interval(loss.change_interval)),
            f"{size(loss.bytes)} of {loss.source}",
        )
        for loss in evaluation.losses
    ]
    return Table(columns, tuple(rows))


def control(evaluation: Evaluation) -> Table:
    """Tabulate the same losses against the model that was trained with its old tokenizer."""
    rows = [
        (
            *(_TEXTS[loss.text], decimal(loss.control, 3), decimal(loss.after, 3)),
            *(change(loss.control, loss.after), _interval(loss.control_interval)),
        )
        for loss in evaluation.losses
        if loss.control is not None
    ]
    return Table(("Bits per byte", "Control", "Repaired", "Change", "95% interval"), tuple(rows))


def embeddings(evaluation: Evaluation) -> Table:
    columns = (
        "Embeddings",
        "Passages",
        "Mean cosine",
        "5th percentile",
        "Same top 10",
        "Identical",
    )
    rows = tuple(
        (
            _TEXTS[each.text],
            count(each.passages),
            *(decimal(cosine, 3) for cosine in (each.cosine, each.low_cosine)),
            *map(percent, (each.shared_neighbours, each.identical)),
        )
        for each in evaluation.embeddings
    )
    return Table(columns, rows)


def speeds(evaluation: Evaluation) -> Table:
    rows = tuple(
        (_TEXTS[s.text], decimal(s.before, 0), decimal(s.after, 0), change(s.before, s.after))
        for s in evaluation.speeds
    )
    return Table(("Bytes generated a second", "Before", "After", "Change"), rows)


def generation(evaluation: Evaluation) -> Table:
    columns, found = ("In the target language", "Before", "After"), evaluation.generation
    if found is None:
        return Table(columns, ())
    measures: tuple[tuple[str, BeforeAfter | None, Callable[[float], str]], ...] = (
        (f"Seconds to read a prompt of {size(found.prompt_bytes)}", found.prompt_seconds, decimal),
        ("KV cache for that prompt", found.kv_cache_bytes, lambda value: size(round(value))),
        ("Tokens for this model's samples", found.written_tokens, lambda n: count(round(n))),
        ("Written characters that are whole", found.valid_utf8, percent),
        ("Written letters that stay in the script", found.in_script, percent),
        ("Samples that loop", found.looping, percent),
        (f"chrF++ from English, on {found.chrf_sentences} sentences", found.chrf, decimal),
    )
    rows = [(name, show(pair.before), show(pair.after)) for name, pair, show in measures if pair]
    rows.append(("Written bytes that come from new tokens", "", percent(found.new_token_share)))
    return Table(columns, tuple(rows))


def chat(evaluation: Evaluation) -> Table:
    checks = (check for check in evaluation.chat if check.status != "not-applicable")
    return Table(("Chat", "Status", "Check"), tuple((c.name, c.status, c.detail) for c in checks))


def skills(evaluation: Evaluation) -> Table:
    columns = ("Skill", "Score", "Before", "After", "Kept", "95% interval", "Prompts", "Status")
    rows = [
        (
            *(skill.name[:1].upper() + skill.name[1:], skill.measure),
            *(decimal(skill.before), decimal(skill.after), percent(skill.kept)),
            " to ".join(map(percent, skill.kept_interval or ())) or MISSING,
            count(skill.prompts),
            "the original lacks it" if skill.status == "absent" else skill.status,
        )
        for skill in evaluation.skills
    ]
    return Table.known(columns, rows) if rows else Table(columns, ())


def answers(evaluation: Evaluation) -> Table:
    rows = tuple((f"({a.skill}) {a.prompt}", a.before, a.after) for a in evaluation.answers)
    return Table(("Prompt", "The original answers", "This model answers"), rows)


def lost_tests(evaluation: Evaluation) -> Table:
    rows = tuple(
        (f"({t.title}{', required' * t.required}; {t.expected}) {t.prompt}", t.before, t.after)
        for t in sorted(evaluation.tests, key=lambda test: not test.required)
        if t.is_lost
    )
    return Table(("Your test", "The original passes", "This model fails"), rows)


def samples(evaluation: Evaluation) -> Table:
    rows = tuple((sample.prompt, sample.before, sample.after) for sample in evaluation.samples)
    return Table(("Prompt", "The original continues", "This model continues"), rows)


def promises(report: Report) -> Table:
    rows = tuple((f"{p.number}. {p.name}", p.status, p.detail) for p in report.promises)
    return Table(("Promise", "Status", "Check"), rows)


def runtimes(report: Report) -> Table:
    loads = any(check.number == 5 and check.status == "kept" for check in report.promises)
    rows: list[Row] = []
    for line in ("4.57", "5"):
        if loads and report.transformers_version.startswith(f"{line}."):
            rows.append((f"transformers {line}", _VERIFIED, f"with {report.transformers_version}"))
        else:
            rows.append((f"transformers {line}", _UNCHECKED, "run tokmend verify with it"))
    rows.append(("raw tokenizers", _VERIFIED if loads else _UNCHECKED, "reads tokenizer.json"))
    rows.append(("llama.cpp", *llama_cpp(report)))
    rows.append(("vLLM", _UNCHECKED, "it tokenizes through transformers by default"))
    return Table(("Runtime", "Status", "Note"), tuple(rows))


def llama_cpp(report: Report) -> Row:
    rebuild = report.rebuild
    if report.diagnosis.source.model_type in ("t5", "mt5", "umt5"):
        return BROKEN, "its converter needs T5's own SentencePiece model, which is now stale"
    if rebuild.pattern_after == rebuild.pattern_before or rebuild.llama_cpp_pre_tokenizer:
        return _UNCHECKED, (
            "tokmend gguf converts it, mends what the converter alone gets wrong, "
            "compares the ids and has llama.cpp write some text"
        )
    return BROKEN, (
        "it converts without an error and then tokenizes with the old pattern; repair with "
        "--regex keep, or with --regex portable where llama.cpp has a pattern for the source"
    )


def _interval(bounds: tuple[float, float] | None) -> str:
    return " to ".join(map(signed, bounds)) if bounds else MISSING


def _counts(counts: TokenCounts, label: str) -> Row:
    figures = count(counts.before), count(counts.after), change(counts.before, counts.after)
    return _marked(label, counts.estimate), *figures


def _marked(label: str, estimate: bool) -> str:
    return f"{label} (estimate)" if estimate else label


def _first(ids: tuple[int, ...], limit: int = 8) -> str:
    shown = ", ".join(map(str, ids[:limit]))
    return shown if len(ids) <= limit else f"{shown} and more in report.json"
