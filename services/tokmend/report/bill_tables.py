"""Set the bills of several models side by side."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from tokmend.report.bills import Bill, Bills, Usage
from tokmend.report.figures import MISSING, count, money, percent
from tokmend.report.tables import Table

SCOPE = "This compares cost, and not quality: another model, or a repair, may answer worse."


class Bar(NamedTuple):
    """It is certain up to `low`, and may reach `high`. Both are shares of the longest bar."""

    label: str
    low: float
    high: float


def table(bills: Bills) -> Table:
    columns = ("Model", "Input tokens", "Output tokens", "Cost a month", "Context used")
    rows: list[tuple[str, ...]] = []
    for bill in bills.models:
        shares = bill.mean_context_share, bill.most_context_share
        context = "{}, at most {}".format(*map(percent, shares)) if shares[0] else MISSING
        rows.append((bill.model, *_figures(bills, bill), context, MISSING))
        if found := bill.forecast:
            ranges = zip(_figures(bills, found.most), _figures(bills, found.least), strict=True)
            months = map(str, found.paid_back_in_month or [MISSING])
            rows.append((_repaired(bill), *map(_range, ranges), MISSING, _range((*months,))))
    return Table.known((*columns, "Paid back in month"), rows)


def bars(bills: Bills) -> tuple[str, list[Bar]]:
    """Give what is drawn, which is money where every model has a price, and the bars."""
    is_priced = all(each.cost is not None for each in bills.models)
    size: Callable[[Usage], float] = _cost if is_priced else _tokens
    longest, found = max(map(size, bills.models)) or 1, []
    for bill in bills.models:
        found.append(Bar(bill.model, size(bill) / longest, size(bill) / longest))
        if each := bill.forecast:
            found.append(
                Bar(_repaired(bill), size(each.most) / longest, size(each.least) / longest)
            )
    return "Cost" if is_priced else "Tokens", found


def notes(bills: Bills) -> Iterator[str]:
    span = "one month" if bills.months == 1 else f"{bills.months:.3g} of a month"
    yield f"Tokens are for the log's {count(bills.requests)} requests, taken as {span}."
    for bill in bills.models:
        said = [*bill.notes, *([bill.forecast.rests_on] if bill.forecast else ())]
        if bill.price and bill.price.cached != bill.price.input:
            share = percent(bill.cached_tokens / max(bill.input_tokens, 1))
            said.append(f"{share} of its input is billed as cached, if the cache never expires.")
        if said:
            yield f"{bill.model}: {' '.join(said)}"
    yield SCOPE


def _figures(bills: Bills, usage: Usage) -> tuple[str, str, str]:
    monthly = None if usage.cost is None else usage.cost / bills.months
    return count(usage.input_tokens), count(_written(usage)), money(monthly)


def _written(usage: Usage) -> int:
    return (isinstance(usage, Bill) and usage.generated_tokens) or usage.output_tokens


def _tokens(usage: Usage) -> float:
    return usage.input_tokens + _written(usage)


def _cost(usage: Usage) -> float:
    return usage.cost or 0


def _range(ends: tuple[str, ...]) -> str:
    return " to ".join(dict.fromkeys(ends))


def _repaired(bill: Bill) -> str:
    return f"{bill.model}, repaired"
