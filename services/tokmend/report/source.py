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
