"""The model that a job started from."""

from tokmend.record import Record


class Shape(Record):
    """The sizes that the cost of a token depends on, read without downloading weights."""

    parameters: int | None
    rows: int
    """Rows of the embedding, which can be more than the tokenizer has tokens."""
    hidden_size: int
    tied: bool
    kv_bytes_per_token: int | None
    context_tokens: int | None
    causal: bool = False
    """Whether the config names an architecture that predicts the next token."""

    @property
    def parameters_per_token(self) -> int:
        return self.hidden_size * (1 if self.tied else 2)

    @property
    def untying_parameters(self) -> int:
        """What fitted rows add to a tied model, beyond the new rows."""
        return self.rows * self.hidden_size if self.tied and self.causal else 0


class Source(Record):
    model: str
    """A Hub id, or a folder's absolute path."""
    revision: str | None
    """The pinned commit; None for a folder."""
    files: tuple[str, ...]
    """Every file of a Hub repo. A folder's subfolders are named whole, like `onnx/`."""
    model_type: str | None = None
    shape: Shape | None = None
    """None where there is only a tokenizer."""
