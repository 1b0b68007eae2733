"""What a log of requests costs on each model."""

from typing import Literal, Self

from tokmend.record import Record
from tokmend.request import Price


class Usage(Record):
    input_tokens: int
    cached_tokens: int
    """So many of the input's are whole turns that opened an earlier request too."""
    output_tokens: int
    cost: float | None

    @classmethod
    def of(cls, read: int, cached: int, written: int, price: Price | None) -> Self:
        cost = None
        if price:
            cost = ((read - cached) * price.input + cached * price.cached) / 1e6
            cost += written * price.output / 1e6
        return cls(input_tokens=read, cached_tokens=cached, output_tokens=written, cost=cost)

    def scaled(self, input_saving: float, output_saving: float, price: Price | None) -> "Usage":
        read, cached = (n * (1 - input_saving) for n in (self.input_tokens, self.cached_tokens))
        written = self.output_tokens * (1 - output_saving)
        return Usage.of(round(read), round(cached), round(written), price)


class Forecast(Record):
    """A repair saves between what `least` and `most` do."""

    scripts: tuple[str, ...]
    language: str | None
    least: Usage
    most: Usage
    rests_on: str
    gpu_hours: float | None
    """This is the default budget on a GPU."""
    paid_back_in_month: tuple[int, int] | None
    """Those hours are paid back in this month at the soonest, and at the latest."""


class Bill(Usage):
    model: str
    revision: str | None
    price: Price | None
    mean_context_share: float | None
    most_context_share: float | None
    generated_tokens: int | None = None
    """A repair would write the answers in about this many tokens, on which its `cost` rests."""
    forecast: Forecast | None = None
    notes: tuple[str, ...] = ()


class Bills(Record):
    format_version: Literal[1] = 1
    requests: int
    months: float
    """The log holds this many months of requests."""
    models: tuple[Bill, ...]
