"""How rows are initialised and how a model is trained. The defaults won the screens."""

from tokmend.jobs.request import RowMethod
from tokmend.record import Record


class Recipe(Record):
    rows: RowMethod = "fitted"
    """`mean` is the mean of a token's old pieces, and leaves a tied head tied."""
    layer_share: float = 1.0
    """The share of the layers, counted from the last, that get adapters."""
    rank: int = 16
    layer_rate: float = 1e-3
    input_rate: float = 0.03
    """Relative to the size of the embedding's entries."""
    output_rate: float = 1e-3
    shared_rate: float = 1.0
    """How much faster than a single row the map that all rows share is trained."""
    ngram_weight: float = 1.0
    """At 0, the labels are the text's own tokens alone."""
    replay_weight: float = 0.5
    control_layer_rate: float = 2e-3
    last: float = 0.3
    spreads: tuple[float, ...] = (0.0, 1.0)
