"""Build the tables of a diagnosis and of a comparison, as plain text."""

from tokmend.report.comparison import Ways
from tokmend.report.figures import change, compact, count, decimal, money, percent, size
from tokmend.report.tables import Row, Table
from tokmend.report.tokenizer import MEASURED_ON, Diagnosis


def measures(diagnosis: Diagnosis) -> Table:
    estimate = " (estimate)" * diagnosis.premium_estimate
    floor, repaired = diagnosis.floor_tokens, diagnosis.repaired_floor_tokens
    rows = [
        ("Tokens", count(diagnosis.tokens)),
        (f"Tokens per English token{estimate}", decimal(diagnosis.premium)),
        ("Characters per token", decimal(diagnosis.characters_per_token)),
        ("Floor: the fewest tokens that any vocabulary allows", count(floor)),
        ("Tokens above the floor", percent(diagnosis.above_floor)),
    ]
    if repaired < floor:
        rows += [
            ("Floor with a repaired pattern", count(repaired)),
            ("Excess due to the pattern", percent(diagnosis.pattern_share)),
            ("Excess due to the vocabulary", percent(diagnosis.vocabulary_share)),
        ]
    shares = {"Byte fallback": diagnosis.byte_fallback_share, "Unknown": diagnosis.unknown_share}
    rows += [(name, percent(share)) for name, share in shares.items() if share]
    return Table((f"On {MEASURED_ON[diagnosis.measured_on]}", ""), tuple(rows))


def forecast(diagnosis: Diagnosis) -> Table:
    """A page is 3,000 characters."""
    columns: Row = ("New tokens", "Saved", "Saved on all text", "Bill saved", "Per English token")
    columns += ("Added parameters", "Of the model")
    columns += ("KV cache a page", "Characters in context", "Cost of 1,000 pages", "Saved a month")
    rows = [
        (
            count(point.new_tokens),
            percent(point.saving),
            percent(point.saving_on_all_text),
            percent(point.billed_saving),
            decimal(point.premium),
            compact(point.added_parameters),
            percent(point.added_parameter_share),
            size(point.kv_bytes_per_page),
            compact(point.context_characters),
            decimal(point.cost_per_1000_pages),
            money(point.monthly_saving),
        )
        for point in diagnosis.forecast
    ]
    return Table.known(columns, rows)


def ranking(diagnosis: Diagnosis) -> Table:
    columns = ("Script", "Language", "Speakers", "Per English token", "Unknown", "Findings")
    rows = [
        (
            rank.script,
            rank.language,
            compact(rank.speakers),
            decimal(rank.premium),
            percent(rank.unknown_share or None),
            ", ".join(rank.codes),
        )
        for rank in diagnosis.ranking
    ]
    return Table.known(columns, rows)


def ways(found: Ways) -> Table:
    columns: Row = (f"On {MEASURED_ON[found.measured_on]}", "New tokens", "Tokens", "Change")
    columns += ("Per English token", "Other passages changed", "Matches inside a word")
    rows = [
        (
            way.name,
            count(way.new_tokens),
            count(way.tokens),
            change(found.ways[0].tokens, way.tokens),
            decimal(way.premium),
            count(way.other_text_changed),
            percent(way.inside_word_share),
        )
        for way in found.ways
    ]
    return Table.known(columns, rows)
