"""How rows are initialised and how a model is trained. The defaults won the screens."""

from typing import Literal

from tokmend.jobs.request import RowMethod
from tokmend.record import Record


class Recipe(Record):
    rows: RowMethod = "fitted"
    """`mean` is the mean of a token's old pieces, and leaves a tied head tied."""
    layer_share: float = 1.0
    """The share of the layers, counted from the last, that get adapters."""
    rank: int = 32
    layer_rate: float = 1e-3
    input_rate: float = 1e-3
    output_rate: float = 1e-3
    replay_weight: float = 1.0
    clock: Literal["wall", "processor"] = "wall"
    """`processor` counts this process's CPU time, for a fair comparison on a busy machine."""
